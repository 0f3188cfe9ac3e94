//! Launching each form.

use super::kernels::{self, COLUMNS, DEPTH, HALF, ROWS, STEPS};
use ptx_dsl::prelude::*;
use ptx_runtime::{Buffer, Device, Error, Grid};

/// How the sums leave.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Form {
    Bulk,
    Staged,
    Shuffled,
    CopyWarps,
}

/// Puts one product on the default stream.
pub type Launch<'a> = Box<dyn FnMut() -> Result<(), Error> + 'a>;

impl Form {
    pub const ALL: [Self; 4] = [Self::Bulk, Self::Staged, Self::Shuffled, Self::CopyWarps];

    pub fn name(self) -> &'static str {
        match self {
            Self::Bulk => "bulk",
            Self::Staged => "staged",
            Self::Shuffled => "shuffled",
            Self::CopyWarps => "copy_warps",
        }
    }

    /// Loads the kernel for `scores = queries * keysᵀ`. The number of keys is a multiple of 8.
    pub fn prepare<'a>(
        self,
        device: &Device,
        [queries, keys]: [&'a Buffer<bf16>; 2],
        scores: &'a mut Buffer<bf16>,
    ) -> Result<Launch<'a>, Error> {
        let shape @ [rows, columns] = [queries.len() / DEPTH, keys.len() / DEPTH];
        let (queries, keys) = (queries.view([rows, DEPTH])?, keys.view([columns, DEPTH])?);
        let grid = Grid::blocks_2d(columns.div_ceil(STEPS * COLUMNS), rows.div_ceil(ROWS));
        let kernel = match self {
            Self::Staged => kernels::staged(),
            Self::Shuffled => kernels::shuffled(),
            Self::CopyWarps => kernels::by_copy_warps(),
            Self::Bulk => {
                let kernel = device.load(kernels::by_bulk_store())?;
                let map = scores.view_mut(shape)?.store_map(HALF)?;
                return Ok(Box::new(move || kernel.launch(grid, (&queries, &keys, &map))));
            }
        };
        let kernel = device.load(kernel)?;
        Ok(Box::new(move || kernel.launch(grid, (&queries, &keys, scores.view_mut(shape)?))))
    }
}

/// One score, by its index, in higher precision.
pub fn reference(queries: &[bf16], keys: &[bf16], index: usize) -> f64 {
    let columns = keys.len() / DEPTH;
    let (query, key) = (&queries[index / columns * DEPTH..], &keys[index % columns * DEPTH..]);
    query.iter().zip(key).take(DEPTH).map(|(a, b)| a.to_f64() * b.to_f64()).sum()
}
