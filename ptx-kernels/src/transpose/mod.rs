//! The transpose of a matrix.

mod config;
mod kernels;

use crate::check::require;
use config::{Method, SIDE, TILE_BITS, short_vector_len, vector_len};
use kernels::{transpose_elements, transpose_gathering, transpose_vectors};
use ptx_dsl::{Element, Stage, View, ViewMut};
use ptx_runtime::access::{Exclusive, Shared};
use ptx_runtime::{Device, Error, Grid, LoadedKernel, Pod, Stream, Strided};
use rayon::prelude::*;
use std::collections::HashMap;

/// Sets `y[[column, row]]` to `x[[row, column]]`, for elements of 1, 2, 4 or 8 bytes.
pub fn transpose<T: Pod + Stage<Staged: Element>>(
    x: Strided<T, 2, Shared<'_>>,
    y: Strided<T, 2, Exclusive<'_>>,
) -> Result<(), Error> {
    check_element::<T>()?;
    let kernel = Loaded::new(x.device(), choose(&x, &y)?)?;
    kernel.launch(&x.device().default_stream(), x, y)
}

/// The plan of [`transpose`], for matrices of every shape and stride.
#[derive(Clone)]
pub struct Transpose<T: 'static> {
    kernels: HashMap<Method, Loaded<T>>,
}

impl<T: Pod + Stage<Staged: Element>> Transpose<T> {
    /// Compiles its kernels, unless the device has them already.
    pub fn new(device: &Device) -> Result<Self, Error> {
        check_element::<T>()?;
        let vectors =
            [vector_len, short_vector_len].map(|len| Method::Vectors(len(size_of::<T>())));
        let methods = (0..=TILE_BITS).map(Method::Elements).chain(vectors).chain([Method::Gather]);
        let kernels = Vec::from_iter(methods)
            .into_par_iter()
            .map(|method| Ok((method, Loaded::new(device, method)?)));
        Ok(Self { kernels: kernels.collect::<Result<_, Error>>()? })
    }

    /// Puts the transpose on a stream.
    pub fn run(
        &self,
        stream: &Stream,
        x: Strided<T, 2, Shared<'_>>,
        y: Strided<T, 2, Exclusive<'_>>,
    ) -> Result<(), Error> {
        self.kernels[&choose(&x, &y)?].launch(stream, x, y)
    }
}

fn choose<T: Pod, A>(
    x: &Strided<T, 2, A>,
    y: &Strided<T, 2, Exclusive<'_>>,
) -> Result<Method, Error> {
    let (shape @ [rows, columns], output) = (x.shape(), y.shape());
    require(output == [columns, rows], || {
        format!(
            "the transpose of shape {shape:?} has shape {:?}, but the output has {output:?}",
            [columns, rows]
        )
    })?;
    Ok(Method::choose(shape, size_of::<T>(), x.has_aligned_rows(16) && y.has_aligned_rows(16)))
}

fn check_element<T>() -> Result<(), Error> {
    let bytes = size_of::<T>();
    require(matches!(bytes, 1 | 2 | 4 | 8), || {
        format!("a transpose takes elements of 1, 2, 4 or 8 bytes, but these have {bytes}")
    })
}

#[derive(Clone)]
enum Loaded<T: 'static> {
    Vectors(usize, LoadedKernel<(View<'static, T, 2, 16>, ViewMut<'static, T, 2, 16>, u32)>),
    Gather(LoadedKernel<(View<'static, T, 2>, ViewMut<'static, T, 2>)>),
    Elements(u32, LoadedKernel<(View<'static, T, 2>, ViewMut<'static, T, 2>, u32)>),
}

impl<T: Pod + Stage<Staged: Element>> Loaded<T> {
    fn new(device: &Device, method: Method) -> Result<Self, Error> {
        Ok(match method {
            Method::Vectors(len) => Self::Vectors(
                len,
                device.load_once(len, |len| match len {
                    2 => transpose_vectors::<T, 2>(),
                    4 => transpose_vectors::<T, 4>(),
                    _ => transpose_vectors::<T, 8>(),
                })?,
            ),
            Method::Gather => Self::Gather(device.load_once((), |()| transpose_gathering::<T>())?),
            Method::Elements(bits) => {
                Self::Elements(bits, device.load_once(bits, transpose_elements::<T>)?)
            }
        })
    }

    fn launch<A>(
        &self,
        stream: &Stream,
        x: Strided<T, 2, A>,
        y: Strided<T, 2, Exclusive<'_>>,
    ) -> Result<(), Error> {
        let [rows, columns] = x.shape();
        // The launch refuses a grid so large that the tiles in a column are cut short.
        let tiles = |height: usize, width: usize| {
            let down = rows.div_ceil(height);
            (Grid::blocks(down.saturating_mul(columns.div_ceil(width))).allow_empty(), down as u32)
        };
        match self {
            Self::Gather(kernel) => {
                kernel.launch_on(stream, Grid::covering(rows * columns).allow_empty(), (x, y))
            }
            Self::Vectors(len, kernel) => {
                let side = SIDE * len;
                let (grid, down) = tiles(side, side);
                kernel.launch_on(stream, grid, (x, y, down))
            }
            Self::Elements(row_bits, kernel) => {
                let (grid, down) = tiles(1 << row_bits, 1 << (TILE_BITS - row_bits));
                kernel.launch_on(stream, grid, (x, y, down))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use ptx_runtime::Target;

    fn assert_no_conflicts<T: Pod + Stage<Staged: Element>>() -> Result<(), Error> {
        let device = Device::simulator(Target::Sm90a);
        for (method, kernel) in Transpose::<T>::new(&device)?.kernels {
            let [rows, columns] = match method {
                Method::Elements(bits) => [1 << bits, 1 << (TILE_BITS - bits)],
                _ => [128, 128],
            };
            let (x, mut y) = (device.zeros::<T>(rows * columns)?, device.zeros(rows * columns)?);
            let (x, y) = (x.view([rows, columns])?, y.view_mut([columns, rows])?);
            kernel.launch(&device.default_stream(), x, y)?;
            let report = match kernel {
                Loaded::Vectors(_, kernel) => kernel.report(),
                Loaded::Gather(kernel) => kernel.report(),
                Loaded::Elements(_, kernel) => kernel.report(),
            };
            report.expect("it has run").banks.assert_no_conflicts();
        }
        Ok(())
    }

    #[test]
    fn no_tile_has_bank_conflicts() -> Result<(), Error> {
        assert_no_conflicts::<u8>()?;
        assert_no_conflicts::<u16>()?;
        assert_no_conflicts::<u32>()?;
        assert_no_conflicts::<u64>()
    }
}
