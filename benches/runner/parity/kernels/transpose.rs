//! `ROWSxCOLUMNS`: transposes a matrix through padded tiles in shared memory.

use crate::Result;
use crate::parity::{Contest, Job, Outcome, Sizes, int, parse, pointer};
use ptx_dsl::prelude::*;

pub const SIZES: Sizes = Sizes { tiny: "70x45", small: "1600x2000", large: "9600x10400" };

const TILE: usize = 32;
const BLOCK_ROWS: usize = 8;

#[kernel(block = (TILE, BLOCK_ROWS), contract = true)]
pub fn transpose(rows: usize, columns: usize, input: &[f32], out: &mut [f32]) {
    let tile = shared::<[[f32; TILE + 1]; TILE]>();
    let (tx, ty) = (thread_index(), thread_index_y());
    let (left, top) = (block_index() * TILE, block_index_y() * TILE);
    for j in (0..TILE).step_by(BLOCK_ROWS) {
        let (row, column) = (top + ty + j, left + tx);
        if row < rows && column < columns {
            tile[ty + j][tx] = input[row * columns + column];
        }
    }
    sync_threads();
    for j in (0..TILE).step_by(BLOCK_ROWS) {
        let (row, column) = (top + tx, left + ty + j);
        if row < rows && column < columns {
            out[column * rows + row] = tile[tx][ty + j];
        }
    }
}

pub fn run(contest: &Contest, size: &str) -> Result<Outcome> {
    let [rows, columns] = parse(size)?;
    let (host_input, input) = contest.normal(rows * columns, 0)?;
    contest.run(Job {
        kernel: transpose(),
        blocks: [columns.div_ceil(TILE), rows.div_ceil(TILE)],
        launch: &|kernel, grid, out| kernel.launch(grid, (rows, columns, &input, out)),
        cuda_inputs: &[int(rows), int(columns), pointer(&input)],
        output_len: rows * columns,
        poison: f32::NAN,
        reference: &|i| host_input[i % rows * columns + i / rows].into(),
        samples: 1 << 20,
        tolerance: 0.0,
    })
}
