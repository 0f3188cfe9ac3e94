//! Time steps of a two-dimensional stencil.

mod config;
mod kernel;
mod load;
mod patch;
mod window;

pub use window::Neighbours;

use crate::check;
use config::{MAX_RADIUS, Method, Pass, Rule, Schedule};
use load::PassKernel;
use ptx_dsl::{Number, Stage, Staged};
use ptx_runtime::access::{Exclusive, Shared, Writable};
use ptx_runtime::{Buffer, Device, Error, Pod, Stream, Strided};
use std::collections::HashMap;

/// What a stencil does where a cell's neighbours would be outside the grid.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Boundary<T> {
    /// Every cell outside has this value.
    Constant(T),
    /// Cells within the radius of an edge keep their values.
    Fixed,
    /// A cell outside has the value of the nearest one inside.
    Clamp,
    /// The grid repeats in both directions.
    Wrap,
}

/// All that describes a stencil but its update.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct StencilOptions<T> {
    /// How many rows and columns away the update may look, up to 4.
    pub radius: usize,
    /// The rule at the edges, which holds at every step.
    pub boundary: Boundary<T>,
    /// How many times every cell is updated.
    pub steps: usize,
}

/// A `device_closure!` or `#[device]` function from a cell's [`Neighbours`] to its next value.
///
/// It also runs on values whose results are thrown away, so it must not fail on any.
pub trait StencilUpdate<T: Stage>:
    Fn(Neighbours<Staged<T>>) -> Staged<T> + Clone + Send + Sync + 'static
{
}

impl<T: Stage, F> StencilUpdate<T> for F where
    F: Fn(Neighbours<Staged<T>>) -> Staged<T> + Clone + Send + Sync + 'static
{
}

/// Sets `y` to the grid `x` after some steps, each of which updates all cells at once.
///
/// The update cannot capture anything; give one that does to a [`Stencil`].
pub fn stencil<T: Pod + Stage<Staged: Number>>(
    options: StencilOptions<T>,
    update: impl StencilUpdate<T>,
    x: Strided<T, 2, Shared<'_>>,
    y: Strided<T, 2, Exclusive<'_>>,
) -> Result<(), Error> {
    check::captures_nothing(&update);
    let (device, steps) = (x.device().clone(), Steps::new(options)?);
    check_shapes(x.shape(), y.shape())?;
    let mut workspace = device.scratch(steps.workspace_bytes(x.shape()))?;
    let kernel = |pass, method| PassKernel::load(&device, pass, method, update.clone());
    steps.run(&device.default_stream(), x, y, &mut workspace, kernel)
}

/// The plan of [`stencil`], for grids of every shape and stride.
#[derive(Clone)]
pub struct Stencil<T: 'static> {
    steps: Steps<T>,
    kernels: HashMap<(Pass, Method), PassKernel<T>>,
}

impl<T: Pod + Stage<Staged: Number>> Stencil<T> {
    /// Compiles up to six kernels.
    pub fn new(
        device: &Device,
        options: StencilOptions<T>,
        update: impl StencilUpdate<T>,
    ) -> Result<Self, Error> {
        let steps = Steps::new(options)?;
        let Schedule { deep, first, .. } = steps.schedule;
        let mut kernels = HashMap::new();
        for pass in std::iter::once(deep).chain((first != deep).then_some(first)) {
            for method in Method::ALL {
                let kernel = PassKernel::load(device, pass, method, update.clone())?;
                kernels.insert((pass, method), kernel);
            }
        }
        Ok(Self { steps, kernels })
    }

    /// The workspace that a grid of this shape needs: none if one pass takes all steps.
    pub fn workspace_bytes(&self, shape: [usize; 2]) -> usize {
        self.steps.workspace_bytes(shape)
    }

    /// Puts all the steps on a stream.
    pub fn run(
        &self,
        stream: &Stream,
        x: Strided<T, 2, Shared<'_>>,
        y: Strided<T, 2, Exclusive<'_>>,
        workspace: &mut Buffer<u8, impl Writable>,
    ) -> Result<(), Error> {
        check_shapes(x.shape(), y.shape())?;
        let kernel = |pass, method| Ok(self.kernels[&(pass, method)].clone());
        self.steps.run(stream, x, y, workspace, kernel)
    }
}

fn check_shapes(input: [usize; 2], output: [usize; 2]) -> Result<(), Error> {
    check::require(input == output, || {
        format!("a stencil's output must have its input's shape, {input:?}, but has {output:?}")
    })
}

/// Options that have been checked.
#[derive(Clone, Copy)]
struct Steps<T> {
    schedule: Schedule,
    fill: T,
}

impl<T: Pod + Stage<Staged: Number>> Steps<T> {
    fn new(StencilOptions { radius, boundary, steps }: StencilOptions<T>) -> Result<Self, Error> {
        check::require(radius <= MAX_RADIUS, || {
            format!("a stencil's radius can be at most {MAX_RADIUS}, but it is {radius}")
        })?;
        let (rule, fill) = match boundary {
            Boundary::Constant(value) => (Rule::Constant, value),
            Boundary::Fixed => (Rule::Fixed, T::zeroed()),
            Boundary::Clamp => (Rule::Clamp, T::zeroed()),
            Boundary::Wrap => (Rule::Wrap, T::zeroed()),
        };
        Ok(Self { schedule: Schedule::new(radius, rule, steps, size_of::<T>()), fill })
    }

    fn workspace_bytes(&self, [rows, columns]: [usize; 2]) -> usize {
        if self.schedule.passes > 1 {
            rows.saturating_mul(columns).saturating_mul(size_of::<T>())
        } else {
            0
        }
    }

    /// Passes write the output and the workspace in turn, so that the last writes the output.
    fn run<A>(
        &self,
        stream: &Stream,
        x: Strided<T, 2, A>,
        mut y: Strided<T, 2, Exclusive<'_>>,
        workspace: &mut Buffer<u8, impl Writable>,
        kernel: impl Fn(Pass, Method) -> Result<PassKernel<T>, Error>,
    ) -> Result<(), Error> {
        let (shape, Schedule { deep, first, passes }) = (x.shape(), self.schedule);
        let mut workspace = check::workspace::<T>(workspace, self.workspace_bytes(shape))?;
        if shape.contains(&0) {
            return Ok(());
        }
        let spare_shape = if passes > 1 { shape } else { [0, 0] };
        let mut spare = workspace.view_strided_mut(spare_shape, [shape[1], 1])?;
        let is_aligned =
            x.has_aligned_rows(16) && y.has_aligned_rows(16) && spare.has_aligned_rows(16);
        let sm_count = stream.device().sm_count();
        let kernel = |pass| kernel(pass, Method::choose(pass, shape, is_aligned, sm_count));
        let deep_kernel = kernel(deep)?;
        let first_kernel = if first == deep { deep_kernel.clone() } else { kernel(first)? };
        let fill = self.fill;
        if passes % 2 == 1 {
            first_kernel.launch(stream, first, fill, &x, &mut y)?;
        } else {
            first_kernel.launch(stream, first, fill, &x, &mut spare)?;
        }
        for remaining in (1..passes).rev() {
            if remaining % 2 == 1 {
                deep_kernel.launch(stream, deep, fill, &spare, &mut y)?;
            } else {
                deep_kernel.launch(stream, deep, fill, &y, &mut spare)?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use ptx_dsl::prelude::*;

    #[test]
    fn strips_give_the_bits_of_patches() -> Result<(), Error> {
        let device = Device::simulator(Target::Sm80);
        let boundaries = [Boundary::Constant(7), Boundary::Fixed, Boundary::Clamp, Boundary::Wrap];
        let cases = [(1, 5), (1, 9), (1, 3), (1, 4), (2, 2), (3, 2), (4, 3), (3, 2)];
        for ((radius, steps), boundary) in cases.into_iter().zip(boundaries.repeat(2)) {
            let r = radius as isize;
            let update = device_closure!(move |n: Neighbours<u32>| {
                let r = host!(r);
                let corners = (n.at(-r, -r) ^ (n.at(r, r) >> 1)).wrapping_add(n.at(r, -r));
                corners.wrapping_sub(n.at(-1, r)) ^ (n.at(0, 0) << 1)
            });
            let plan = Stencil::new(&device, StencilOptions { radius, boundary, steps }, update)?;
            for shape @ [rows, columns] in [[50, 244], [49, 245], [1, 1], [2, 121], [35, 4]] {
                let cells = (0..rows * columns).map(|i| (i as u32).wrapping_mul(0x9e37_79b9));
                let x = device.upload(&Vec::from_iter(cells))?;
                let by = |method| {
                    let (mut y, mut spare) = (device.zeros(x.len())?, device.scratch(4 * x.len())?);
                    let kernel = |pass, _| Ok(plan.kernels[&(pass, method)].clone());
                    let (from, to) = (x.view(shape)?, y.view_mut(shape)?);
                    plan.steps.run(&device.default_stream(), from, to, &mut spare, kernel)?;
                    y.to_vec()
                };
                let strips = if columns % 4 == 0 { Method::AlignedStrips } else { Method::Strips };
                assert!(by(strips)? == by(Method::Patches)?, "{boundary:?} on {shape:?}");
            }
        }
        Ok(())
    }
}
