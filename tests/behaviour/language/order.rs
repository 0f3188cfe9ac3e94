//! The order of evaluation, and references that are alive at an exit. Reduced from random programs.

agree! { a_receiver_is_copied_before_an_argument_changes_it_and_exits:
    fn third(x: u32) -> Option<u32> { (x % 3 == 0).then_some(x / 3) }
    fn g(mut x: u32) -> Option<u32> {
        let mut a = [x, 2];
        let first = x.wrapping_add({ x += 3; third(x)? });
        Some(first + a[0].max({ a[0] = 0; third(x * 3)? }) * 1000 + a[0])
    }
    pub fn f(x: u32) -> u32 { g(x).unwrap_or(1) }
}

agree! { nothing_after_an_exit_in_an_operand_happens:
    fn third(x: u32) -> Option<u32> { (x % 3 != 0).then_some(x / 3) }
    fn bump(count: &mut u32) -> usize { *count += 1; 1 }
    fn g(x: u32, count: &mut u32) -> Option<u32> {
        let mut grid = [[(x, 1u32); 2]; 2];
        let field = grid[third(x)? as usize % 2][bump(count)].0;
        let test = matches!(third(x / 2)?, 1..=9) as usize + bump(count);
        (grid[third(x / 5)? as usize % 2][0].1, *count) = (7, *count + 10);
        Some(field + test as u32 + grid[0][0].1)
    }
    pub fn f(x: u32) -> u32 {
        let mut count = 0;
        g(x, &mut count).unwrap_or(0) * 100 + count
    }
}

agree! { an_operand_changes_what_is_indexed_or_compared:
    pub fn f(mut x: u32) -> u32 {
        let mut a = [x, 1, 2];
        let read = a[{ a[1] = x + 5; x as usize % 3 }];
        let less = x < { x %= 7; 20 };
        read * 100 + x * 2 + less as u32
    }
}

agree! { an_element_chosen_at_run_time_is_written_around_exits:
    pub fn f(x: u32) -> u32 {
        let mut a = [1, 2, 3];
        for round in 0..3 {
            let element = &mut a[(x + round) as usize % 3];
            *element += 10;
            if x % 4 == round { break; }
            if x % 5 == 0 {
                *element = 5;
                if x % 2 == 0 { continue; }
            } else {
                *element = 5;
            }
            *element += x;
        }
        a[0] + a[1] * 1000 + a[2] * 1_000_000
    }
}

agree! { alternatives_in_brackets_bind_in_let_else:
    pub fn f(x: u32) -> u32 {
        let ((0, n) | (n, 1)) = (x % 3, x % 4) else { return 9 };
        n
    }
}

agree! { a_guard_is_tried_for_each_alternative:
    pub fn f(x: u32) -> u32 {
        match (x % 7, x % 5) {
            (n, 0..=3) | (1..=6, n) if n > 2 => n,
            _ => 100,
        }
    }
}

agree! { a_shorthand_field_is_read_before_a_later_one_changes_it_and_exits:
    struct Pair { x: u32, y: u32 }
    pub fn f(mut x: u32) -> u32 {
        let pair = Pair { x, y: { x += 1; if x % 3 == 0 { return 0 } x } };
        pair.x * 1000 + pair.y
    }
}

agree! { a_closure_changes_its_captures_in_each_call_of_its_function:
    fn twice(mut x: u32) -> u32 {
        let mut step = || x = x * 3 + 1;
        step();
        step();
        x
    }
    pub fn f(x: u32) -> u32 {
        let first = twice(x);
        if x % 2 == 0 { twice(first) } else { first }
    }
}

#[test]
fn a_pattern_copies_from_memory_when_it_matches() {
    use ptx_dsl::prelude::*;

    #[kernel(block = 1)]
    fn overwrite(input: &[u32], output: &mut [u32]) {
        let pair = local::<[u32; 2]>();
        *pair = [input[0], input[1]];
        if let [1, old] = *pair {
            pair[1] = 9;
            (output[0], output[1]) = (old, pair[1]);
        }
    }
    assert_eq!(super::run(overwrite(), &[1, 4]), [4, 9]);
}

#[test]
fn a_method_on_a_dereference_reads_memory_anew() {
    use ptx_dsl::prelude::*;

    #[kernel(block = 1)]
    fn accumulate(input: &[u32], output: &mut [u32]) {
        if block_index() > 0 {
            return;
        }
        let (first, rest) = output.split_at_mut(1);
        first[0] = input[0];
        let base = &first[0];
        for (element, step) in rest.iter_mut().zip(input) {
            *element = (*base).wrapping_add(*step);
        }
    }
    assert_eq!(super::run(accumulate(), &[5, 1, 2]), [5, 10, 6]);
}
