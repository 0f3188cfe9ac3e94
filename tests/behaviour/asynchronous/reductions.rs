//! Bulk and TMA reductions into global memory.

use super::hopper;
use ptx_dsl::prelude::*;
use ptx_runtime::{Error, Grid, Pod};
use std::fmt::Debug;

const LEN: usize = 32;

/// Each block reduces its row of `rows` into `by_bulk`, and through `by_map`.
#[kernel(block = LEN)]
fn combine<T: Element>(
    #[comptime] reduction: Reduction,
    rows: &[T],
    by_bulk: &mut [T],
    by_map: &StoreMap<T, 1>,
) {
    let mut tile = Tile::<T, 1>::new(host!(TileLayout::new([LEN])));
    tile[[thread_index()]] = rows[global_index()];
    fence::proxy_async_shared();
    sync_threads();
    if elect_one() {
        bulk::reduce(by_bulk, tile.as_slice(), reduction);
        tma::reduce(by_map, [0], &tile, reduction);
        bulk::commit_group();
        bulk::wait_sources_read(0);
    }
}

fn check<T>(reduction: Reduction, value: fn(usize) -> T, step: fn(T, T) -> T) -> Result<(), Error>
where
    T: Pod + Debug + PartialEq + ptx_dsl::Stage<Staged: Element>,
{
    const BLOCKS: usize = 9;
    let device = hopper();
    let values: Vec<T> = (0..(BLOCKS + 1) * LEN).map(|n| value(n * 37 % 23)).collect();
    let (start, rows) = values.split_at(LEN);
    let (mut by_bulk, mut by_map) = (device.upload(start)?, device.upload(start)?);
    let map = by_map.view_mut([LEN])?.store_map(TileLayout::new([LEN]))?;
    let arguments = (&device.upload(rows)?, &mut by_bulk, &map);
    device.load(combine::<T>(reduction))?.launch(Grid::blocks(BLOCKS), arguments)?;
    let column = |at| values[at..].iter().step_by(LEN).copied().reduce(step).unwrap();
    let expected: Vec<T> = (0..LEN).map(column).collect();
    assert_eq!(
        [by_bulk.to_vec()?, by_map.to_vec()?],
        [expected.clone(), expected],
        "{reduction:?}"
    );
    Ok(())
}

#[test]
fn blocks_reduce_into_the_same_elements() -> Result<(), Error> {
    use Reduction::*;
    check(Add, |n| n as f32 / 4.0, |a, b| a + b)?;
    check(Add, |n| n as f64 - 9.5, |a, b| a + b)?;
    check(Add, |n| bf16::from_f32(n as f32), |a, b| a + b)?;
    check(Add, |n| (n as u64) << 60, u64::wrapping_add)?;
    check(Min, |n| n as i64 - 9, i64::min)?;
    check(Min, |n| n as isize - 9, isize::min)?;
    check(Max, |n| f16::from_f32(n as f32 - 30.0), f16::max)?;
    check(And, |n| !(1i32 << n), |a, b| a & b)?;
    check(Or, |n| 1u64 << (2 * n), |a, b| a | b)?;
    check(Xor, |n| n as u32, |a, b| a ^ b)?;
    check(Increment, |_| 5u32, |old, new| if old >= new { 0 } else { old + 1 })?;
    check(Decrement, |_| 5u32, |old, new| if old == 0 || old > new { new } else { old - 1 })
}

#[test]
fn a_type_that_the_hardware_cannot_reduce_is_refused() {
    let minimum = combine::<f32>(Reduction::Min).ptx(Target::Sm90).unwrap_err().message;
    assert_eq!(
        minimum,
        "`Reduction::Min` needs elements of type u32, i32, u64, i64, f16 or bf16 here"
    );
    let through_map = combine::<i64>(Reduction::Add).ptx(Target::Sm90).unwrap_err().message;
    assert!(through_map.contains("u32, i32, u64, f16"), "{through_map}");
}
