//! C++ itself and CUDA's built-in functions, optimised and not, and from NVRTC.

use crate::compilers::{Source, source};
use crate::harness::Given::{Null, Output};
use crate::harness::{Kernel, buffer, errors, items, random, reals};
use half::{bf16, f16};
use ptx_runtime::{Class, ForeignArgument as Argument};
use rand::Rng;

const BUILDS: [Source; 3] = [
    source!("cuda/language.cu", Sm90, "--jump-table-density=50"),
    source!("cuda/language.cu", Sm75, "-G"),
    source!("cuda/language.cu", Sm70, "--device-int128"),
];

fn builds(name: &'static str) -> [Kernel; 3] {
    BUILDS.map(|source| Kernel::new(source, name))
}

fn maps(name: &'static str, expected: impl Fn(i32) -> i32) {
    let input = items(128);
    let expected = Vec::from_iter(input.iter().copied().map(expected));
    builds(name).into_iter().for_each(|it| it.gives(&[buffer(&input), Output(128)], &expected));
}

fn library_results(x: f64) -> [f64; 8] {
    let (sine, power) = ((x * 2f64.powi(40)).sin(), x.abs().powf(1.5));
    [sine, x.exp(), (x * x).ln_1p(), power, x.atan2(0.5), x.tanh(), x.cbrt(), x * 64.0 % 0.75]
}

fn integer_results(a: u32, b: u32) -> [u32; 8] {
    let gaps: [u8; 4] = std::array::from_fn(|at| a.to_le_bytes()[at].abs_diff(b.to_le_bytes()[at]));
    let by_halves = |combine: fn(u16, u16) -> u16| {
        let half =
            |shift: u32| u32::from(combine((a >> shift) as u16, (b >> shift) as u16)) << shift;
        half(0) | half(16)
    };
    let wide_gaps = by_halves(u16::abs_diff);
    [
        (a & 0xff_ffff).wrapping_mul(b & 0xff_ffff),
        a.abs_diff(b).wrapping_add(5),
        (0..32).filter(|bit| a >> bit & 1 == 1).nth(b as usize % 8).unwrap_or(u32::MAX),
        u32::from_le_bytes(gaps),
        by_halves(u16::saturating_add),
        gaps.into_iter().map(u32::from).sum::<u32>() + (wide_gaps >> 16) + (wide_gaps & 0xffff),
        by_halves(|a, b| (a as i16).max(b as i16).max(1) as u16),
        (u64::from(a) + u64::from(b)).div_ceil(2) as u32,
    ]
}

fn half_results(pair: &[f32]) -> impl Iterator<Item = f64> {
    let [x, y] = [pair[0], pair[1]].map(|value| f16::from_f32(value).to_f64());
    let brain = |value| bf16::from_f32(value).to_f64().max(0.5);
    let order = |a, b| f64::from(a > b) + if a == b { 4.0 } else { 2.0 };
    let rounded = [x * y + x.abs(), x * y + y.abs(), order(x, y), order(y, x), x.exp(), y.exp()];
    rounded.map(|it| f16::from_f64(it).to_f64()).into_iter().chain([brain(pair[0]), brain(pair[1])])
}

crate::tests! {
    fn struct_parameter() {
        let (input, factors) = (items(128), [3i16, -200, 7]);
        let expected = Vec::from_iter((0..128).map(|at| input[at] * i32::from(factors[at % 3]) + 9));
        for kernel in builds("by_struct") {
            kernel.computes(&expected, |device| {
                let (input, mut output) = (device.upload(&input)?, device.zeros(128)?);
                let (from, to) = (Argument::buffer(&input), Argument::buffer_mut(&mut output));
                let fields = [Argument::value(9i8), from, Argument::value(factors), to];
                kernel.launch(device, [Argument::structure(fields)])?;
                output.to_vec()
            });
        }
    }

    fn initialised_variables() {
        maps("tables", |x| {
            let (odd, low) = (x as usize & 1, x as usize & 3);
            let power = if odd == 1 { (x % 3 + 1).pow(3) } else { (x % 3).pow(2) };
            [[2, 3, 5, 7], [11, 13, 17, 19]][odd][low] + power + i32::from(b"warp"[low])
        });
    }

    fn local_array() {
        maps("local_array", |x| {
            let digits = if x == 0 { String::new() } else { (x * x).to_string() };
            digits.chars().map(|digit| digits.matches(digit).count() as i32).max().unwrap_or(0)
        });
    }

    fn recursion() {
        maps("recursion", |x| (0..x % 12).fold((0, 1), |(a, b), _| (b, a + b)).0);
    }

    fn pointers_into_the_stack() {
        maps("linked_frames", |x| (1..=x % 8).map(|n| n * n + n).sum());
    }

    fn function_pointers() {
        maps("function_pointers", |x| [2 * x, -x, x * x][x as usize % 3]);
    }

    fn virtual_calls() {
        maps("virtual_calls", |x| x * x / (1 + x % 2));
    }

    fn jump_table() {
        assert!(BUILDS[0].ptx().contains("brx.idx"));
        maps("jump_table", |x| {
            let (ones, zeros) = (x.count_ones() as i32, x.leading_zeros() as i32);
            [x / 3, x, ones, -x, zeros, x << 2, x % 7, x + 9][x as usize % 8]
        });
    }

    fn wide_integers() {
        let input: Vec<u128> = random(256, |rng| rng.random());
        let result = |&[a, b]: &[u128; 2]| a.wrapping_mul(b).wrapping_add(a / (b >> 40)).wrapping_sub(b);
        let expected = Vec::from_iter(input.as_chunks().0.iter().map(result));
        for kernel in builds("wide_integers") {
            kernel.gives(&[buffer(&input), Output(128)], &expected);
        }
    }

    fn carry_chain() {
        let input: Vec<u128> = random(384, |rng| rng.random());
        let result = |&[ab, c, d]: &[u128; 3]| ((ab >> 64) * (ab << 64 >> 64)).wrapping_add(c).wrapping_sub(d);
        let expected = Vec::from_iter(input.as_chunks().0.iter().map(result));
        for kernel in builds("carry_chain") {
            kernel.gives(&[buffer(&input), Output(128)], &expected);
        }
    }

    fn integer_intrinsics() {
        let input: Vec<u32> = random(256, |rng| rng.random());
        let expected = Vec::from_iter(input.chunks(2).flat_map(|two| integer_results(two[0], two[1])));
        for kernel in builds("integer_intrinsics") {
            kernel.gives(&[buffer(&input), Output(1024)], &expected);
        }
    }

    fn library_functions() {
        let singles = reals(128);
        let doubles = Vec::from_iter(singles.iter().copied().map(f64::from));
        let expected = Vec::from_iter(doubles.iter().copied().flat_map(library_results));
        for kernel in builds("library_functions<float>") {
            kernel.approximates::<f32>(&[buffer(&singles), Output(1024)], &expected, 5e-7);
        }
        for kernel in builds("library_functions<double>") {
            kernel.approximates::<f64>(&[buffer(&doubles), Output(1024)], &expected, 1e-15);
        }
    }

    fn half_pairs() {
        let mut input = reals(256);
        input[1] = input[0];
        let expected = Vec::from_iter(input.chunks(2).flat_map(half_results));
        for kernel in builds("half_pairs") {
            kernel.approximates::<f32>(&[buffer(&input), Output(1024)], &expected, 1e-3);
        }
    }

    fn vector_registers() {
        let input = items(256);
        let expected = Vec::from_iter(input.chunks(2).flat_map(|two| [two[0].max(two[1]); 2]));
        for kernel in builds("vector_registers") {
            kernel.gives(&[buffer(&input), Output(256)], &expected);
        }
    }

    fn bit_fields() {
        maps("bit_fields", |x| (x & 7) * (x << 26 >> 28));
    }

    fn loop_around_compare_and_swap() {
        let input = items(128);
        let product = input.iter().cycle().take(256).fold(1, |all, item| all * (item + 1) % 67);
        for kernel in builds("atomic_product") {
            kernel.blocks(2, 1).gives(&[buffer(&input), Output(1)], &[product - 1]);
        }
    }

    fn bfloat16_to_byte() {
        maps("brain_to_byte", |x| -3 * x / 2);
    }

    fn delay_loop() {
        maps("delay", |x| x);
    }

    fn printf_and_assert() {
        for kernel in builds("print_and_assert") {
            let run = |input: &[i32]| kernel.threads(3, 1).launch_with::<i32>(&kernel.simulator(), &[buffer(input)]);
            let report = run(&[7, 8, 9]).unwrap().1.unwrap();
            assert_eq!(report.output, "item 0 is 7, or 7.0\nitem 1 is 8, or 8.0\n");
            let failure = &errors(run(&[7, 8, -9]))[0];
            assert_eq!((failure.class, &*failure.message), (Class::Trap, "the assertion `item >= 0` failed"));
            assert_eq!(failure.locations[0].threads, [2]);
            assert_eq!(failure.locations[0].site.source[0].line, kernel.source.line_of("assert(item"));
        }
    }

    fn what_is_not_modelled_is_named_only_if_reached() {
        let input = items(128);
        for kernel in builds("texture_if_any") {
            kernel.gives(&[buffer(&input), Output(128), Null], &input);
            let refusal = |kernel: Kernel, given: &[_]| {
                kernel.launch_with::<i32>(&kernel.simulator(), given).unwrap_err().to_string()
            };
            let error = refusal(kernel, &[buffer(&input), Output(128), buffer(&[0])]);
            assert!(error.contains("does not model `tex.1d.v4.s32.s32`"), "{error}");
            let error = refusal(Kernel { name: "heap", ..kernel }, &[Output(2)]);
            assert!(error.contains("does not model a call of `malloc`"), "{error}");
        }
    }

    fn printed_text_reads_back() {
        for source in BUILDS {
            let printed = ptx_dsl_ir::parse(&source.ptx()).unwrap().print(true);
            let again = ptx_dsl_ir::parse(&printed).unwrap();
            ptx_dsl_ir::verify(&again).unwrap();
            assert!(again.print(true) == printed);
        }
    }
}
