//! The kernels of the `copy` rows.

use super::{Launch, Prepare};
use crate::Result;
use ptx_dsl::prelude::*;
use ptx_runtime::{Buffer, Device, Grid};

/// By the name that follows `copy/` in an id.
pub const KERNELS: &[(&str, Prepare)] = &[("plain", prepare_plain)];

/// One element for each thread, through a register: what the asynchronous copies must beat.
#[kernel(block = 256)]
fn plain(source: &[f32], target: &mut [f32]) {
    let i = global_index();
    if i < target.len() {
        target[i] = source[i];
    }
}

fn prepare_plain<'a>(
    device: &Device,
    source: &'a Buffer<f32>,
    target: &'a mut Buffer<f32>,
) -> Result<Launch<'a>> {
    let kernel = device.load(plain())?;
    Ok(Box::new(move || kernel.launch(Grid::covering(source.len()), (source, &mut *target))))
}
