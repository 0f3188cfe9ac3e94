//! Compiles the kernel of a pass for a user's update, and launches it.

use super::StencilUpdate;
use super::config::{Method, Pass, WARPS};
use super::kernel::stencil_pass;
use super::patch::stencil_patches;
use crate::load::load_with;
use ptx_dsl::{Number, Stage, View, ViewMut};
use ptx_runtime::access::Exclusive;
use ptx_runtime::{Device, Error, Grid, LoadedKernel, Pod, Stream, Strided};

type Loaded<T, const ALIGN: usize> =
    LoadedKernel<(View<'static, T, 2, ALIGN>, ViewMut<'static, T, 2, ALIGN>, T, u32, u32)>;

#[derive(Clone)]
pub(super) enum PassKernel<T: 'static> {
    Patches(LoadedKernel<(View<'static, T, 2>, ViewMut<'static, T, 2>, T)>),
    Aligned(Loaded<T, 16>),
    Strided(Loaded<T, 1>),
}

impl<T: Pod + Stage<Staged: Number>> PassKernel<T> {
    pub fn load(
        device: &Device,
        pass: Pass,
        method: Method,
        update: impl StencilUpdate<T>,
    ) -> Result<Self, Error> {
        match method {
            Method::Patches => {
                load_with(device, pass, &update, |pass, f| stencil_patches::<T>(pass, f))
                    .map(Self::Patches)
            }
            Method::AlignedStrips => {
                load_with(device, pass, &update, |pass, f| stencil_pass::<T, 16>(pass, f))
                    .map(Self::Aligned)
            }
            Method::Strips => {
                load_with(device, pass, &update, |pass, f| stencil_pass::<T, 1>(pass, f))
                    .map(Self::Strided)
            }
        }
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
        let bands = rows.div_ceil(height);
        let grid = Grid::blocks((bands * columns.div_ceil(pass.width())).div_ceil(WARPS));
        match self {
            Self::Patches(kernel) => {
                let [down, across] = pass.patches(x.shape());
                kernel.launch_on(stream, Grid::blocks_2d(across, down), (x, y, fill))
            }
            Self::Aligned(kernel) => {
                kernel.launch_on(stream, grid, (x, y, fill, height as u32, bands as u32))
            }
            Self::Strided(kernel) => {
                kernel.launch_on(stream, grid, (x, y, fill, height as u32, bands as u32))
            }
        }
    }
}
