//! Tensor maps in global memory.

use super::{assert_check_failed, hopper};
use crate::support::in_child_process;
use ptx_dsl::prelude::*;
use ptx_runtime::{Device, Error, Grid, Target};

const TILE: TileLayout<2> = TileLayout::new([4, 8]);

#[kernel(block = 1)]
fn copy_each(from: &MapArray<LoadMap<u32, 2>>, to: &MapArray<StoreMap<u32, 2>>) {
    let (mut tile, full) = (Tile::<u32, 2>::new(TILE), Mbarrier::new());
    full.init(1);
    full.arrive_expect_tx(tile.size_in_bytes());
    tma::load(&mut tile, &from.acquire(block_index()), [0, 0], full);
    full.wait_parity(0);
    tma::store(&to.acquire(to.len() - 1 - block_index()), [0, 0], &tile);
    bulk::commit_group();
    bulk::wait_sources_read(0);
}

#[test]
fn each_block_chooses_its_maps_which_keep_their_tensors_alive() -> Result<(), Error> {
    let device = hopper();
    let (mut sources, mut outputs, mut targets) = (Vec::new(), Vec::new(), Vec::new());
    for rows in 1..=3 {
        let source = device.upload(&vec![rows as u32; rows * 8])?;
        sources.push(source.view([rows, 8])?.load_map(TILE)?);
        let mut output = device.upload(&[9u32; 32])?;
        targets.push(output.view_mut([4, 8])?.store_map(TILE)?);
        outputs.push(output);
    }
    let (from, to) = (device.upload_maps(&sources)?, device.upload_maps(&targets)?);
    drop(sources);
    let stream = device.new_stream()?;
    device.load(copy_each())?.launch_on(&stream, Grid::blocks(3), (&from, &to))?;
    for (output, rows) in outputs.iter().zip([3, 2, 1]) {
        let expected = (0..32).map(|n| if n / 8 < rows { rows } else { 0 });
        assert_eq!(output.to_vec()?, Vec::from_iter(expected));
    }
    Ok(())
}

#[test]
fn an_array_has_one_tile_which_is_the_kernels() -> Result<(), Error> {
    let device = hopper();
    let mut buffer = device.zeros::<u32>(64)?;
    let view = buffer.view_mut([8, 8])?;
    let maps = [view.load_map(TILE)?, view.load_map(TileLayout::new([8, 8]))?];
    assert!(device.upload_maps(&maps).unwrap_err().to_string().contains("share one tile"));
    assert!(device.upload_maps(&maps[..0]).unwrap_err().to_string().contains("at least one"));
    let (from, to) =
        (device.upload_maps(&maps[1..])?, device.upload_maps(&[view.store_map(TILE)?])?);
    let error = device.load(copy_each())?.launch(Grid::blocks(1), (&from, &to)).unwrap_err();
    assert!(error.to_string().contains("argument `from`: the map has tile [8, 8]"), "{error}");
    Ok(())
}

/// For each `[start, rows, pitch]`, points the block's own map at that matrix and loads a tile.
#[kernel(block = 32)]
fn retarget(
    #[comptime] in_place: bool,
    maps: &mut MapArray<LoadMap<u32, 2>>,
    data: &[u32],
    groups: &[[usize; 3]],
    out: &mut [u32],
) {
    let (mut tile, full, own) = (Tile::<u32, 2>::new(TILE), Mbarrier::new(), block_index());
    if thread_index() == 0 {
        full.init(1);
    }
    for (round, group) in (own..groups.len()).step_by(maps.len()).enumerate() {
        let [start, rows, pitch] = groups[group];
        let editor = if host!(in_place) { maps.edit(own) } else { maps.draft(own) };
        if thread_index() == 0 {
            // SAFETY: each group lies in `data`, and the last round's load has been waited for.
            unsafe {
                editor.set_start(&data[start..]);
                editor.set_extent(0, rows);
                editor.set_stride(0, pitch);
            }
            if in_place {
                fence::release_tensor_maps();
            }
        }
        if !in_place {
            // SAFETY: as above, and no other block has this map.
            unsafe { maps.publish(own, &editor) };
        }
        if thread_index() == 0 {
            full.arrive_expect_tx(tile.size_in_bytes());
            tma::load(&mut tile, &maps.acquire(own), [0, 0], full);
        }
        sync_threads();
        full.wait_parity(round);
        out[32 * group + thread_index()] = tile.as_slice()[thread_index()];
        fence::proxy_async_shared();
        sync_threads();
    }
}

fn retargeted(in_place: bool, groups: &[[usize; 3]]) -> Result<Vec<u32>, Error> {
    let device = Some(hopper()).filter(|device| device.target() == Target::Sm90a);
    let device = device.unwrap_or_else(|| Device::simulator(Target::Sm90a));
    let data = device.upload(&Vec::from_iter(1..=256u32))?;
    let template = data.view([32, 8])?.load_map(TILE)?;
    let mut maps = device.upload_maps(&[template.clone(), template])?;
    let mut out = device.zeros(32 * groups.len())?;
    let arguments = (&mut maps, &data, &device.upload(groups)?, &mut out);
    device.load(retarget(in_place))?.launch(Grid::blocks(2), arguments)?;
    out.to_vec()
}

#[test]
fn a_kernel_edits_its_maps_in_place_or_through_a_draft() -> Result<(), Error> {
    let groups = [[8, 4, 8], [100, 2, 12], [0, 1, 16], [64, 3, 40], [4, 4, 20]];
    let tile = |[start, rows, pitch]: [usize; 3]| {
        (0..32)
            .map(move |n| if n / 8 < rows { (1 + start + n / 8 * pitch + n % 8) as u32 } else { 0 })
    };
    for in_place in [true, false] {
        assert_eq!(
            retargeted(in_place, &groups)?,
            Vec::from_iter(groups.into_iter().flat_map(tile))
        );
    }
    Ok(())
}

#[test]
fn an_edit_that_breaks_a_rule_fails_the_launch() {
    in_child_process(|| {
        let message = "an extent of a tensor map must be in 1..2^32, but it is 0";
        assert_check_failed(retargeted(true, &[[0, 0, 8]]), message);
    });
}
