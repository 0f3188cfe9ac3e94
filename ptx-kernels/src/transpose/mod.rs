//! The transpose of a matrix.

mod config;
mod kernels;

use config::{Method, TILE_BITS, vector_len};
use kernels::{transpose_elements, transpose_vectors};
use ptx_dsl::{Element, Stage, View, ViewMut};
use ptx_runtime::access::Exclusive;
use ptx_runtime::{Device, Error, Grid, LoadedKernel, Pod, Stream, Strided};

type VectorKernel<T> = LoadedKernel<(View<'static, T, 2, 16>, ViewMut<'static, T, 2, 16>, u32)>;
type ElementKernel<T> = LoadedKernel<(View<'static, T, 2>, ViewMut<'static, T, 2>, u32, u32, T)>;

/// Sets `y[[column, row]]` to `x[[row, column]]`, for elements of 1, 2, 4 or 8 bytes.
pub fn transpose<T: Pod + Stage<Staged: Element>, A>(
    x: Strided<T, 2, A>,
    y: Strided<T, 2, Exclusive<'_>>,
) -> Result<(), Error> {
    check_element::<T>()?;
    let device = x.device().clone();
    let elements = |is_square| load_elements(&device, is_square);
    launch(&device.default_stream(), x, y, || load_vectors(&device), elements)
}

/// The plan of [`transpose`], for matrices of every shape and stride.
#[derive(Clone)]
pub struct Transpose<T: 'static> {
    vectors: VectorKernel<T>,
    square: ElementKernel<T>,
    thin: ElementKernel<T>,
}

impl<T: Pod + Stage<Staged: Element>> Transpose<T> {
    /// Compiles its kernels, unless the device has them already.
    pub fn new(device: &Device) -> Result<Self, Error> {
        check_element::<T>()?;
        Ok(Self {
            vectors: load_vectors(device)?,
            square: load_elements(device, true)?,
            thin: load_elements(device, false)?,
        })
    }

    /// Puts the transpose on a stream.
    pub fn run<A>(
        &self,
        stream: &Stream,
        x: Strided<T, 2, A>,
        y: Strided<T, 2, Exclusive<'_>>,
    ) -> Result<(), Error> {
        let elements = |is_square| Ok(if is_square { &self.square } else { &self.thin }.clone());
        launch(stream, x, y, || Ok(self.vectors.clone()), elements)
    }
}

fn check_element<T>() -> Result<(), Error> {
    match size_of::<T>() {
        1 | 2 | 4 | 8 => Ok(()),
        bytes => Err(Error::Invalid(format!(
            "a transpose takes elements of 1, 2, 4 or 8 bytes, but these have {bytes}"
        ))),
    }
}

fn load_vectors<T: Pod + Stage<Staged: Element>>(
    device: &Device,
) -> Result<VectorKernel<T>, Error> {
    device.load_once((), |()| match vector_len(size_of::<T>()) {
        2 => transpose_vectors::<T, 2>(),
        4 => transpose_vectors::<T, 4>(),
        _ => transpose_vectors::<T, 8>(),
    })
}

fn load_elements<T: Pod + Stage<Staged: Element>>(
    device: &Device,
    is_square: bool,
) -> Result<ElementKernel<T>, Error> {
    device.load_once(is_square, transpose_elements::<T>)
}

/// Asks only for the kernel that these matrices need.
fn launch<T: Pod, A>(
    stream: &Stream,
    x: Strided<T, 2, A>,
    y: Strided<T, 2, Exclusive<'_>>,
    vectors: impl FnOnce() -> Result<VectorKernel<T>, Error>,
    elements: impl FnOnce(bool) -> Result<ElementKernel<T>, Error>,
) -> Result<(), Error> {
    let [rows, columns] = x.shape();
    if y.shape() != [columns, rows] {
        return Err(Error::Invalid(format!(
            "the transpose of shape {:?} has shape {:?}, but the output has {:?}",
            x.shape(),
            [columns, rows],
            y.shape()
        )));
    }
    if rows == 0 || columns == 0 {
        return Ok(());
    }
    let is_aligned = x.has_aligned_rows(16) && y.has_aligned_rows(16);
    let method = Method::choose(x.shape(), size_of::<T>(), is_aligned);
    let [height, width] = method.tile(size_of::<T>());
    let grid = Grid::blocks(rows.div_ceil(height) * columns.div_ceil(width));
    // The launch refuses a grid so large that this is cut short.
    let down = rows.div_ceil(height) as u32;
    match method {
        Method::Vectors => vectors()?.launch_on(stream, grid, (x, y, down)),
        Method::Square => {
            elements(true)?.launch_on(stream, grid, (x, y, down, TILE_BITS / 2, T::zeroed()))
        }
        Method::Thin(row_bits) => {
            elements(false)?.launch_on(stream, grid, (x, y, down, row_bits, T::zeroed()))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use ptx_runtime::Target;

    fn assert_no_conflicts<T: Pod + Stage<Staged: Element>>() -> Result<(), Error> {
        let device = Device::simulator(Target::Sm90a);
        let plan = Transpose::<T>::new(&device)?;
        let thin = (0..=TILE_BITS).map(|bits| [1 << bits, (1 << (TILE_BITS - bits)) - 1]);
        for [rows, columns] in [[128, 128], [65, 65], [4096, 1]].into_iter().chain(thin) {
            let (x, mut y) = (device.zeros::<T>(rows * columns)?, device.zeros(rows * columns)?);
            transpose(x.view([rows, columns])?, y.view_mut([columns, rows])?)?;
            let reports = [plan.vectors.report(), plan.square.report(), plan.thin.report()];
            assert!(reports.iter().any(Option::is_some));
            reports.iter().flatten().for_each(|report| report.banks.assert_no_conflicts());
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
