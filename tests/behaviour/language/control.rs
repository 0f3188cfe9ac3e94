//! Branches, loops, exits and calls.

agree! { if_chains:
    pub fn f(x: u32) -> u32 {
        let mut a = 1;
        let b = if x % 2 == 0 { a += x; 10 } else if x % 3 == 0 { 20 } else { a *= 7; x };
        if x > 100 { a += 1000; }
        a * 3 + b
    }
}

agree! { while_loop_with_swapped_variables:
    pub fn f(x: u32) -> u32 {
        let (mut a, mut b) = (x + 1, 84);
        while b != 0 {
            (a, b) = (b, a % b);
        }
        a
    }
}

agree! { loop_gives_a_value:
    pub fn f(x: u32) -> u32 {
        let (mut n, mut steps) = (x as u64 + 1, 0);
        loop {
            if n == 1 { break steps; }
            n = if n % 2 == 0 { n / 2 } else { 3 * n + 1 };
            steps += 1;
        }
    }
}

agree! { break_and_continue_skip_later_writes:
    pub fn f(x: u32) -> u32 {
        let (mut sum, mut last) = (0, 0);
        for i in 0..x {
            last += 1;
            if i % 3 == 1 { continue; }
            sum += i;
            if sum > 500 { break; }
            last = i;
        }
        sum * 1000 + last
    }
}

agree! { labelled_exits:
    pub fn f(x: u32) -> u32 {
        let mut count = 0;
        'outer: for i in 0..10 {
            for j in 0..=i {
                count += 1;
                if i * j == x { break 'outer; }
                if j == x % 7 { continue 'outer; }
                count += 100;
            }
            count += 10_000;
        }
        let kind = 'kind: {
            if x < 5 { break 'kind 1; }
            count += 3;
            if x % 2 == 0 { break 'kind 2; }
            3
        };
        count * 4 + kind
    }
}

agree! { return_ends_only_the_helper:
    fn double_even(x: u32) -> u32 {
        if x % 2 == 1 { return 0; }
        2 * x
    }
    fn first_factor(x: u32, calls: &mut u32) -> u32 {
        for d in 2..x {
            *calls += 1;
            if x % d == 0 { return d + double_even(d); }
            *calls += 10;
        }
        *calls += 5;
        x
    }
    pub fn f(x: u32) -> u32 {
        let mut calls = 0;
        double_even(x) + 1 + first_factor(x, &mut calls) * 1000 + calls * 7
    }
}

agree! { exits_inside_expressions:
    fn half(x: u32) -> Option<u32> { if x % 2 == 0 { Some(x / 2) } else { None } }
    fn add_halves(x: u32, total: &mut u32) -> Option<u32> {
        *total += half(x)?;
        *total = *total * 2 + half(x / 2)? + half(x / 4)?;
        Some(*total + 1)
    }
    pub fn f(x: u32) -> u32 {
        let (mut total, mut y) = (3, 0);
        for i in 0..4 {
            y += 1 + if (x + i) % 5 == 0 { break } else { i };
        }
        add_halves(x, &mut total).unwrap_or(77) * 1000 + total + y * 1_000_000
    }
}

agree! { logical_operators_short_circuit:
    fn bump(count: &mut u32, result: bool) -> bool { *count += 1; result }
    pub fn f(x: u32) -> u32 {
        let mut count = 0;
        let a = x % 2 == 0 && bump(&mut count, x % 3 == 0);
        let b = x % 5 == 0 || bump(&mut count, x > 50);
        let c = (x == 0) | bump(&mut count, false);
        let d = x != 0 && 100 / x > 3;
        count * 16 + a as u32 * 8 + b as u32 * 4 + c as u32 * 2 + d as u32
    }
}

agree! { a_copy_has_its_own_value:
    fn changed(mut value: (u32, [u32; 2])) -> u32 { value.0 += 1; value.1[1] += 2; value.0 + value.1[1] }
    pub fn f(x: u32) -> u32 {
        let mut j = x;
        for _ in 0..3 { j += 32; }
        let mut source = (x, [x, x + 1]);
        let copy = source;
        source.1[1] = 0;
        let x = x + changed(copy);
        x + j * 1000 + copy.1[1] * 1_000_000 + source.1[1]
    }
}

agree! { range_adapters:
    pub fn f(x: u32) -> u32 {
        let mut hash = 0u32;
        for i in (x % 7..x).step_by(5) { hash = hash.wrapping_mul(31).wrapping_add(i); }
        for i in (3..x % 20).rev() { hash = hash.wrapping_mul(31).wrapping_add(i); }
        for i in (0..=x % 11).rev().step_by(3) { hash = hash.wrapping_mul(31).wrapping_add(i); }
        for (k, i) in (x as i32 - 80..x as i32 - 70).step_by(2).enumerate().skip(1).take(x as usize % 6) {
            hash = hash.wrapping_mul(31).wrapping_add((i as u32).wrapping_add(k as u32));
        }
        for i in (250u8..=255).step_by(x as usize + 1) { hash = hash.wrapping_add(i as u32); }
        for i in (u32::MAX - x..u32::MAX).step_by(64) { hash ^= i; }
        for i in (-128i8..127).step_by(200) { hash = hash.wrapping_add(i as u32); }
        hash.wrapping_add((0..x).map(|i| i * i).sum::<u32>())
    }
}

agree! { match_with_ranges_and_guards:
    pub fn f(x: u32) -> u32 {
        let a = match x {
            0 => 1,
            1 | 2 | 3 => 2,
            n @ 4..=9 if n % 2 == 0 => n * 10,
            4..20 => 3,
            n => n,
        };
        let b = match (x % 2 == 0, x % 3 == 0) {
            (true, true) => 5,
            (true, false) => 6,
            (false, _) => 7,
        };
        let c = match x as u8 { 0..=99 => 1, 100..=255 => 2 };
        a * 100 + b * 10 + c + matches!(x, 7 | 70..80) as u32 * 100_000
    }
}

agree! { generics_traits_and_closures:
    trait Step { fn step(self, by: u32) -> Self; fn twice(self) -> Self where Self: Copy { self.step(1).step(2) } }
    impl Step for u32 { fn step(self, by: u32) -> u32 { self * 2 + by } }
    fn pick<T: Copy>(first: bool, pair: [T; 2]) -> T { if first { pair[0] } else { pair[1] } }
    fn repeat<const N: usize>(mut value: u32, f: impl Fn(u32) -> u32) -> u32 {
        for _ in 0..N { value = f(value); }
        value
    }
    pub fn f(x: u32) -> u32 {
        let offset = x % 4;
        let (a, b) = pick(x % 2 == 0, [(x, 1.5f32), (7, 2.5)]);
        let mut calls = 0;
        let mut count = || calls += 1;
        count();
        count();
        repeat::<3>(a.twice(), |v| if v > 40 { v - offset } else { v + offset }) + b as u32 + calls
    }
}

#[test]
fn a_loop_marked_no_unroll_stays_one() -> Result<(), ptx_runtime::Error> {
    use ptx_dsl::prelude::*;

    #[kernel(block = 1)]
    fn squares(y: &mut [u32]) {
        #[no_unroll]
        for i in 0..3 {
            y[i] = (i * i) as u32;
        }
    }
    let device = crate::support::device();
    let mut y = device.zeros(3)?;
    device.load(squares())?.launch(ptx_runtime::Grid::blocks(1), (&mut y,))?;
    assert_eq!(y.to_vec()?, [0, 1, 4]);
    assert!(squares().ptx(Target::Sm80)?.contains(".pragma \"nounroll\";"));
    Ok(())
}
