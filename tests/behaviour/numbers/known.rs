//! Answers that are written out, for mistakes that other compilers have made.

use super::targets;
use crate::support::device;
use ptx_dsl::prelude::*;
use ptx_runtime::{Error, Grid};

#[derive(Clone, Copy, PartialEq)]
enum Product {
    Narrow,
    Wrapping,
    Wide,
}

const NARROW_LINE: u32 = line!() + 5;

#[kernel(block = 1)]
fn offset<T: Int>(#[comptime] product: Product, row: T, stride: T, out: &mut [i64]) {
    out[0] = if product == Product::Narrow {
        (row * stride) as i64
    } else if product == Product::Wrapping {
        row.wrapping_mul(stride) as i64
    } else {
        row as i64 * stride as i64
    };
}

#[test]
fn row_times_stride_wraps_in_32_bits_unless_it_is_widened() {
    macro_rules! check {
        ($ty:ident, $row:literal, $wrapped:literal, $wide:literal) => {{
            let run = |product| -> Result<i64, Error> {
                let device = device();
                let mut out = device.zeros::<i64>(1)?;
                let arguments = ($row as $ty, 65_536 as $ty, &mut out);
                device.load(offset::<$ty>(product))?.launch(Grid::covering(1), arguments)?;
                Ok(out.to_vec()?[0])
            };
            assert_eq!(run(Product::Wide).unwrap(), $wide);
            assert_eq!(run(Product::Wrapping).unwrap(), $wrapped);
            if device().is_simulator() {
                let message = run(Product::Narrow).unwrap_err().to_string();
                let words =
                    format!("`mul` of {} and 65536 does not fit in {}", $row, stringify!($ty));
                assert!(message.contains(&words), "{message}");
                assert!(message.contains(&format!("known.rs:{NARROW_LINE}")), "{message}");
            } else {
                assert_eq!(run(Product::Narrow).unwrap(), $wrapped);
            }
        }};
    }
    check!(i32, 40_000, -1_673_527_296, 2_621_440_000);
    check!(u32, 65_536, 0, 4_294_967_296);
}

const AWKWARD: [f64; 8] =
    [300.7, -1.5, -200.0, 3e9, -2.9, f64::INFINITY, f64::NEG_INFINITY, f64::NAN];

#[kernel(block = 1)]
fn saturate<T: Float>(loaded: &[f64], out: &mut [[[i64; 5]; 2]]) {
    let casts = |x: T| [x as u8 as i64, x as i8 as i64, x as i32 as i64, x as i64, x as u64 as i64];
    #[unroll]
    for i in 0..AWKWARD.len() {
        out[i] = [loaded[i], AWKWARD[i]].map(|x| casts(T::from_f64(x)));
    }
}

#[test]
fn casts_to_integers_saturate() {
    let expected = [
        [255, 127, 300, 300, 300],
        [0, -1, -1, -1, 0],
        [0, -128, -200, -200, 0],
        [255, 127, 2_147_483_647, 3_000_000_000, 3_000_000_000],
        [0, -2, -2, -2, 0],
        [255, 127, 2_147_483_647, i64::MAX, -1],
        [0, -128, -2_147_483_648, i64::MIN, 0],
        [0; 5],
    ];
    let device = device();
    for kernel in [saturate::<f32>(), saturate::<f64>()] {
        let mut out = device.zeros(AWKWARD.len()).unwrap();
        let arguments = (&device.upload(&AWKWARD).unwrap(), &mut out);
        device.load(kernel).unwrap().launch(Grid::covering(1), arguments).unwrap();
        assert_eq!(out.to_vec().unwrap(), expected.map(|row| [row; 2]));
    }
}

#[kernel(block = 128)]
fn quantise(x: &[f32], small: &mut [E4m3], large: &mut [E5m2]) {
    let i = global_index() * 4;
    if i < x.len() {
        let x = x.load_vector::<4>(i);
        small.store_vector(i, x.map(E4m3::from_f32));
        large.store_vector(i, x.map(E5m2::from_f32));
    }
}

#[test]
fn eight_bit_floats_round_as_on_the_host_around_every_tie() {
    let around =
        |top: u32| [0, 1, 0x8_0000 - 1, 0x4_0000].map(|low| f32::from_bits(top << 19 | low));
    let x: Vec<f32> = (0..1 << 13).flat_map(around).collect();
    let device = device();
    for target in targets() {
        let (mut small, mut large) =
            (device.zeros(x.len()).unwrap(), device.zeros(x.len()).unwrap());
        let arguments = (&device.upload(&x).unwrap(), &mut small, &mut large);
        let kernel = device.load_for(target, quantise()).unwrap();
        kernel.launch(Grid::covering(x.len() / 4), arguments).unwrap();
        assert_eq!(kernel.ptx().contains("e4m3x2"), target.has_fp8());
        for (&x, (small, large)) in
            x.iter().zip(small.to_vec().unwrap().into_iter().zip(large.to_vec().unwrap()))
        {
            let host = (E4m3::from_f32(x).to_bits(), E5m2::from_f32(x).to_bits());
            assert_eq!((small.to_bits(), large.to_bits()), host, "`from_f32({x:e})` on {target}");
        }
    }
    assert_eq!(
        [E4m3::ONE, E4m3::MAX, E4m3::from_bits(1)].map(f32::from),
        [1.0, 448.0, 1.0 / 512.0]
    );
    assert_eq!(
        [E5m2::ONE, E5m2::MIN, E5m2::from_bits(1)].map(f32::from),
        [1.0, -57_344.0, 1.0 / 65_536.0]
    );
}

#[kernel(block = 1)]
fn dequantise(scale: Bf16x2, bias: E4m3, x: &[E4m3], y: &mut [Bf16x2]) {
    let x = x.load_vector::<4>(0).map(|x| x.to_f32() + bias.to_f32());
    y.store_vector(0, [Bf16x2::from_f32(x[0], x[1]), Bf16x2::from_f32(x[2], x[3])]);
    y[1] *= scale;
}

#[test]
fn small_floats_can_be_parameters_and_elements() {
    let device = device();
    let x = device.upload(&[1.0, 2.0, 3.0, -4.0].map(E4m3::from_f32)).unwrap();
    for target in targets() {
        let mut y = device.zeros(2).unwrap();
        let arguments = (Bf16x2::from_f32(10.0, 0.5), E4m3::ONE, &x, &mut y);
        device
            .load_for(target, dequantise())
            .unwrap()
            .launch(Grid::covering(1), arguments)
            .unwrap();
        assert_eq!(y.to_vec().unwrap(), [Bf16x2::from_f32(2.0, 3.0), Bf16x2::from_f32(40.0, -1.5)]);
    }
}

#[kernel(block = 1)]
fn ordered(x: &mut [F16x2]) {
    if x[0] < x[1] {
        x[0] = x[1];
    }
}

#[test]
fn pairs_have_no_order() {
    let error = ordered().ptx(Target::Sm80).unwrap_err().to_string();
    assert!(error.contains("compare the lanes of `to_array()`"), "{error}");
}
