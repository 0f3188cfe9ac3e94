//! Compiles the kernel of a pass for a user's update, and launches it.

use super::Update;
use super::config::Pass;
use super::kernel::stencil_pass;
use ptx_dsl::{Number, Stage, View, ViewMut};
use ptx_runtime::access::Exclusive;
use ptx_runtime::{Device, Error, Grid, LoadedKernel, Pod, Stream, Strided};
use std::hash::{Hash, Hasher};

type Loaded<T, const ALIGN: usize> =
    LoadedKernel<(View<'static, T, 2, ALIGN>, ViewMut<'static, T, 2, ALIGN>, T, u32)>;

#[derive(Clone)]
pub(super) enum PassKernel<T: 'static> {
    Aligned(Loaded<T, 16>),
    Strided(Loaded<T, 1>),
}

/// A function that captures nothing, so that its type says all about it.
#[derive(Clone)]
struct Stateless<F>(F);

impl<F> PartialEq for Stateless<F> {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl<F> Eq for Stateless<F> {}

impl<F> Hash for Stateless<F> {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}

fn load<T: Pod + Stage<Staged: Number>, F: Update<T>, const ALIGN: usize>(
    device: &Device,
    pass: Pass,
    update: F,
) -> Result<Loaded<T, ALIGN>, Error> {
    if size_of::<F>() > 0 {
        return device.load(stencil_pass::<T, ALIGN>(pass, update));
    }
    let key = (pass, Stateless(update));
    device.load_once(key, |(pass, update)| stencil_pass::<T, ALIGN>(pass, update.0))
}

impl<T: Pod + Stage<Staged: Number>> PassKernel<T> {
    pub fn load(
        device: &Device,
        pass: Pass,
        is_aligned: bool,
        update: impl Update<T>,
    ) -> Result<Self, Error> {
        Ok(if is_aligned {
            Self::Aligned(load::<T, _, 16>(device, pass, update)?)
        } else {
            Self::Strided(load::<T, _, 1>(device, pass, update)?)
        })
    }

    pub fn launch<A>(
        &self,
        stream: &Stream,
        pass: Pass,
        fill: T,
        x: &Strided<T, 2, A>,
        y: &mut Strided<T, 2, Exclusive<'_>>,
    ) -> Result<(), Error> {
        let [rows, columns] = x.shape();
        let height = pass.height(x.shape(), stream.device().sm_count());
        let grid = Grid::blocks(rows.div_ceil(height) * columns.div_ceil(pass.width()));
        match self {
            Self::Aligned(kernel) => kernel.launch_on(stream, grid, (x, y, fill, height as u32)),
            Self::Strided(kernel) => kernel.launch_on(stream, grid, (x, y, fill, height as u32)),
        }
    }
}
