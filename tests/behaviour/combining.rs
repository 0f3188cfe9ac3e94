//! Matches and bitwise reductions in a warp, and atomics on pairs and vectors.

use crate::support::device;
use Ordering::Relaxed;
use ptx_dsl::prelude::*;
use ptx_runtime::{Error, Grid};

#[test]
fn lanes_find_their_equals_and_combine_their_bits() -> Result<(), Error> {
    #[kernel(block = 32)]
    fn combine(keys: &[u64], out: &mut [[u64; 6]]) {
        let key = keys[thread_index()];
        let same = warp::match_all(key as i8 >> 3) as u64 + 2 * warp::match_all(key) as u64;
        out[thread_index()] = [
            warp::match_any(key) as u64,
            warp::match_any(key as u16) as u64,
            same,
            warp::bit_and(!key as i32) as u64,
            warp::bit_or(key),
            warp::bit_xor(key as u32) as u64,
        ];
    }
    let keys: Vec<u64> = (0..32).map(|lane| (lane % 7) | (lane % 2) << 40).collect();
    let device = device();
    let mut out = device.zeros(32)?;
    device.load(combine())?.launch(Grid::blocks(1), (&device.upload(&keys)?, &mut out))?;
    let equals = |key: u64, mask: u64| {
        keys.iter().rfold(0, |lanes, other| lanes << 1 | u64::from((key ^ other) & mask == 0))
    };
    let odd = keys.iter().fold(0, |odd, key| odd ^ key & 7);
    let expected = |&key: &u64| [equals(key, !0), equals(key, 7), 1, !7, 7 | 1 << 40, odd];
    assert_eq!(out.to_vec()?, keys.iter().map(expected).collect::<Vec<_>>());
    Ok(())
}

#[test]
fn packed_pairs_have_atomics() -> Result<(), Error> {
    #[kernel(block = 64)]
    fn add(halves: &mut [F16x2], brains: &mut [Bf16x2]) {
        atomic(&mut halves[0]).fetch_add(F16x2::from_f32(1.0, -2.0), Relaxed);
        atomic(&mut halves[1]).fetch_sub(F16x2::from_f32(0.5, 3.0), Relaxed);
        let own = Bf16x2::from_f32(thread_index() as f32, 7.0);
        atomic(&mut brains[0]).fetch_update(Relaxed, |old| old.max(own));
    }
    let device = device();
    let (mut halves, mut brains) = (device.zeros(2)?, device.zeros(1)?);
    device.load(add())?.launch(Grid::blocks(2), (&mut halves, &mut brains))?;
    assert_eq!(halves.to_vec()?, [F16x2::from_f32(128.0, -256.0), F16x2::from_f32(-64.0, -384.0)]);
    assert_eq!(brains.to_vec()?, [Bf16x2::from_f32(63.0, 7.0)]);
    Ok(())
}

/// Every thread adds 1 to N at `start`, and notes what it finds in the last.
#[kernel(block = 16)]
fn add_vector<const N: usize>(
    start: usize,
    singles: &mut [f32],
    halves: &mut [f16],
    seen: &mut [u8],
) {
    let (mut wide, mut narrow) = ([0.0; N], [f16::ZERO; N]);
    #[unroll]
    for k in 0..N {
        wide[k] = (k + 1) as f32;
        narrow[k] = f16::from_f32(wide[k]);
    }
    atomic_vector(singles, start).fetch_add(wide, Relaxed);
    let old = atomic_vector(halves, start).scope(Scope::System).fetch_add(narrow, Relaxed);
    seen[old[N - 1].to_f32() as usize / N] = 1;
}

fn run_vector<const N: usize>(start: usize) -> Result<(), Error> {
    let device = device();
    let (mut singles, mut halves, mut seen) =
        (device.zeros(20)?, device.zeros(20)?, device.zeros(32)?);
    let arguments = (start, &mut singles, &mut halves, &mut seen);
    device.load(add_vector::<N>())?.launch(Grid::blocks(2), arguments)?;
    let sum = |i: usize| if (start..start + N).contains(&i) { 32 * (i - start + 1) } else { 0 };
    let sums: [f32; 20] = std::array::from_fn(|i| sum(i) as f32);
    assert_eq!(singles.to_vec()?, sums);
    assert_eq!(halves.to_vec()?, sums.map(f16::from_f32));
    assert_eq!(seen.to_vec()?, [1; 32]);
    Ok(())
}

#[test]
fn vectors_of_any_length_add_up() -> Result<(), Error> {
    run_vector::<2>(6)?;
    run_vector::<3>(5)?;
    run_vector::<6>(2)?;
    run_vector::<8>(8)
}

#[test]
fn a_vector_must_be_aligned_and_inside() {
    let error = |start| run_vector::<8>(start).unwrap_err().to_string();
    assert!(error(2).contains("align"), "{}", error(2));
    assert!(error(16).contains("out of bounds"), "{}", error(16));
}

#[test]
fn a_vector_is_one_instruction_where_the_target_has_it() {
    let count = |target, text| add_vector::<8>().ptx(target).unwrap().matches(text).count();
    assert_eq!(count(Target::Sm90, "red.relaxed.gpu.global.add.v4.f32"), 2);
    assert_eq!(count(Target::Sm90, "atom.relaxed.sys.global.add.noftz.v4.f16x2"), 1);
    assert_eq!(count(Target::Sm80, "red.relaxed.gpu.global.add.f32"), 8);
    assert_eq!(count(Target::Sm80, ".relaxed.sys.global.add.noftz.f16x2"), 4);
}
