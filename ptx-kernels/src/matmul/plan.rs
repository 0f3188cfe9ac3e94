//! Compiles a product's kernels, and launches the best of them.

use super::cost::cheapest;
use super::dots_kernel::multiply_dots;
use super::epilogue::Epilogue;
use super::gather_kernel::multiply_gathering;
use super::jobs::Sizes;
use super::mma_kernel::multiply_mma;
use super::pack::{self, Packer};
use super::product::{Batch, MatmulInput, MatmulOutput, Product};
use super::tiling::MatmulMethod::{Dots, Gathering, Mma, Wgmma, WordMma};
use super::tiling::{Form, MOST, Problem, Tiling};
use super::variant::Variant;
use super::wgmma_kernel::multiply_wgmma;
use crate::access::VECTOR_BYTES;
use crate::check::{self, require};
use crate::load::load_with;
use ptx_dsl::{LoadMap, StoreMap, Target, View, ViewMut};
use ptx_runtime::access::{Exclusive, Writable};
use ptx_runtime::{Buffer, Device, Error, Grid, LoadedKernel, Report, Stream, Strided};
use rayon::prelude::*;
use std::ops::RangeInclusive;

/// A kernel's parameters are those for its factors, and then these.
macro_rules! kernel {
    ($($factor:ty),*) => {
        LoadedKernel<($($factor,)* Sizes, &'static [u32], &'static [f32], &'static [f32], &'static [U],
                      View<'static, U, 3, 2>, ViewMut<'static, U, 3, 2>)>
    };
}

type Map<T> = &'static LoadMap<T, 3>;
type Factor<T, const ALIGN: usize> = View<'static, T, 3, ALIGN>;

type WgmmaKernel<T, U> = kernel!(
    Map<T>,
    Map<T>,
    Map<T>,
    Option<Map<T>>,
    Option<Map<T>>,
    Option<&'static StoreMap<U, 3>>,
    Factor<T, 16>,
    Factor<T, 16>
);
type MmaKernel<T, U, const A: usize> = kernel!(Factor<T, A>, Factor<T, A>, Factor<T, A>);

#[derive(Clone)]
enum Loaded<T: 'static, U: 'static> {
    Wgmma(WgmmaKernel<T, U>),
    Mma(MmaKernel<T, U, 16>),
    WordMma(MmaKernel<T, U, 4>),
    Unaligned(MmaKernel<T, U, 2>),
}

fn load<T: MatmulInput, U: MatmulOutput>(
    device: &Device,
    variant @ Variant { target, tiling, .. }: Variant,
    epilogue: &impl Epilogue,
) -> Result<(Variant, Loaded<T, U>), Error> {
    require(size_of::<T>() > 1 || target.includes(Target::Sm89), || {
        format!("tensor cores multiply 8-bit floats from sm_89 on, and the device is {target}")
    })?;
    let kernel = match tiling.method {
        Wgmma => Loaded::Wgmma(load_with(device, variant, epilogue, multiply_wgmma::<T, U>)?),
        Mma => Loaded::Mma(load_with(device, variant, epilogue, multiply_mma::<T, U, 16>)?),
        WordMma => Loaded::WordMma(load_with(device, variant, epilogue, multiply_mma::<T, U, 4>)?),
        Gathering => {
            Loaded::Unaligned(load_with(device, variant, epilogue, multiply_gathering::<T, U>)?)
        }
        Dots => Loaded::Unaligned(load_with(device, variant, epilogue, multiply_dots::<T, U>)?),
    };
    Ok((variant, kernel))
}

/// Whether the rows of a result start and end on 16 bytes.
fn suits_store_map<U: MatmulOutput, const RANK: usize>(
    c: &Strided<U, RANK, Exclusive<'_>>,
) -> bool {
    c.has_aligned_rows(VECTOR_BYTES)
        && (c.shape()[RANK - 1] * size_of::<U>()).is_multiple_of(VECTOR_BYTES)
}

/// The plan of [`fused_matmul`](super::fused_matmul), and so of the other products.
#[derive(Clone)]
pub struct Matmul<T: 'static, U: 'static> {
    device: Device,
    form: Form,
    kernels: Vec<(Variant, Loaded<T, U>)>,
    packer: Option<Packer<T>>,
}

impl<T: MatmulInput, U: MatmulOutput> Matmul<T, U> {
    /// Compiles the kernels that suit products like `example` with any of these numbers of rows. It
    /// runs products of other sizes too, though more slowly, if their factors are transposed and aligned alike.
    pub fn new(
        epilogue: impl Epilogue,
        example: &Product<'_, T, U>,
        rows: RangeInclusive<usize>,
    ) -> Result<Self, Error> {
        // The estimates hardly change within this many rows, or beyond that many.
        const STEP: usize = 16;
        const MANY: usize = 1 << 15;
        check::some_lengths(&rows)?;
        let problem = example.check_shapes(example.shape(example.problem()))?;
        let (device, form) = (example.a.device(), example.form());
        let (mut tilings, [_, columns, depth]) = (Vec::new(), problem.shape);
        let counts = *rows.start()..MANY.min(*rows.end());
        for rows in counts
            .filter(|rows| rows.is_power_of_two() || rows % STEP == 0)
            .chain([*rows.start(), *rows.end()])
        {
            let problem = Problem { shape: [rows.min(MOST), columns, depth], ..problem };
            let best = Tiling::best(device.target(), form, problem, device.sm_count());
            tilings.extend(Some(best).filter(|best| !tilings.contains(best)));
        }
        Self::with_tilings(epilogue, example, tilings)
    }

    /// Every tiling that this target has for products like `example`. A device can also run those of
    /// older targets.
    pub fn tilings(target: Target, example: &Product<'_, T, U>) -> Vec<Tiling> {
        let (form, problem) = (example.form(), example.problem());
        Tiling::candidates(target, form).filter(|tiling| tiling.takes(form, problem)).collect()
    }

    /// Like [`new`](Self::new), with your own choice among the [`tilings`](Self::tilings).
    pub fn with_tilings(
        epilogue: impl Epilogue,
        example: &Product<'_, T, U>,
        tilings: impl IntoIterator<Item = Tiling>,
    ) -> Result<Self, Error> {
        let (device, form) = (example.a.device(), example.form());
        let target = device.target();
        let load = |tiling: Tiling| {
            let is_known = |target| Tiling::candidates(target, form).any(|known| known == tiling);
            require(is_known(target) || target.has_wgmma() && is_known(Target::Sm80), || {
                format!("{tiling:?} is not among the tilings of this product on {target}")
            })?;
            load(device, Variant { target, form, tiling, needs_store_map: false }, &epilogue)
        };
        let kernels =
            Vec::from_iter(tilings).into_par_iter().map(load).collect::<Result<_, _>>()?;
        Self::of(device, form, example.problem(), kernels)
    }

    fn of(
        device: &Device,
        form: Form,
        example: Problem,
        kernels: Vec<(Variant, Loaded<T, U>)>,
    ) -> Result<Self, Error> {
        require(!kernels.is_empty(), || "a plan needs at least one tiling".into())?;
        let copies = kernels.iter().any(|(variant, _)| variant.tiling.copied_bytes(example) > 0);
        let packer = copies.then(|| Packer::new(device)).transpose()?;
        Ok(Self { device: device.clone(), form, kernels, packer })
    }

    /// Runs a product with the best of all tilings, on the default stream.
    pub(super) fn once<const RANK: usize>(
        epilogue: impl Epilogue,
        product: Product<'_, T, U>,
        c: Strided<U, RANK, Exclusive<'_>>,
    ) -> Result<(), Error> {
        let (problem, form) = (product.check_shapes(c.shape())?, product.form());
        let (device, target) = (c.device().clone(), c.device().target());
        let tiling = Tiling::best(target, form, problem, device.sm_count());
        let needs_store_map = tiling.method == Wgmma && !form.is_grouped && suits_store_map(&c);
        let kernel = load(&device, Variant { target, form, tiling, needs_store_map }, &epilogue)?;
        let plan = Self::of(&device, form, problem, vec![kernel])?;
        let (stream, mut workspace) =
            (device.default_stream(), device.scratch(tiling.copied_bytes(problem))?);
        plan.launch(&plan.kernels[0], &stream, (product, problem), c.with_rank(), &mut workspace)
    }

    fn choose(&self, form: Form, problem: Problem) -> Result<&(Variant, Loaded<T, U>), Error> {
        let able = self.kernels.iter().filter(|(Variant { tiling, .. }, _)| {
            let has_copy = self.packer.is_some() || tiling.copied_bytes(problem) == 0;
            form == self.form && has_copy && tiling.takes(form, problem)
        });
        let cost = |(variant, _): &&(Variant, _)| {
            variant.tiling.cost(form, problem, self.device.sm_count())
        };
        cheapest(able, cost).ok_or_else(|| {
            Error::Invalid("this product is transposed, aligned, paired, scaled or grouped otherwise than the \
                     plan's example, or is far larger: make a plan for it".into())
        })
    }

    /// The tiling with which it runs this product, if it does.
    pub fn tiling(&self, product: &Product<'_, T, U>) -> Option<Tiling> {
        Some(self.choose(product.form(), product.problem()).ok()?.0.tiling)
    }

    /// What the simulator said of the last launch of the kernel for this product.
    pub fn report(&self, product: &Product<'_, T, U>) -> Option<Report> {
        match &self.choose(product.form(), product.problem()).ok()?.1 {
            Loaded::Wgmma(kernel) => kernel.report(),
            Loaded::Mma(kernel) => kernel.report(),
            Loaded::WordMma(kernel) => kernel.report(),
            Loaded::Unaligned(kernel) => kernel.report(),
        }
    }

    /// Puts the product on a stream. It never allocates, synchronises or compiles.
    ///
    /// # Errors
    /// Shapes that do not match, a product that is unlike the plan's example, and a workspace with less
    /// than [`Product::workspace_bytes`].
    pub fn run<const RANK: usize>(
        &self,
        stream: &Stream,
        product: Product<'_, T, U>,
        c: Strided<U, RANK, Exclusive<'_>>,
        workspace: &mut Buffer<u8, impl Writable>,
    ) -> Result<(), Error> {
        let problem = product.check_shapes(c.shape())?;
        let kernel = self.choose(product.form(), problem)?;
        self.launch(kernel, stream, (product, problem), c.with_rank(), workspace)
    }

    fn launch(
        &self,
        (variant, kernel): &(Variant, Loaded<T, U>),
        stream: &Stream,
        (product, problem): (Product<'_, T, U>, Problem),
        mut c: Strided<U, 3, Exclusive<'_>>,
        workspace: &mut Buffer<u8, impl Writable>,
    ) -> Result<(), Error> {
        let (form, bytes) = (self.form, variant.tiling.copied_bytes(problem));
        require(
            c.has_aligned_rows(1) && product.residual.iter().all(|r| r.has_aligned_rows(1)),
            || "the rows of `c` and of a residual must be contiguous".into(),
        )?;
        require(bytes == 0 || workspace.address().is_multiple_of(VECTOR_BYTES as u64), || {
            format!("the workspace must start on a multiple of {VECTOR_BYTES} bytes")
        })?;
        let mut spare = check::workspace::<T>(workspace, bytes)?;
        if c.shape().contains(&0) || problem.matrices == 0 {
            return Ok(());
        }

        let a = pack::as_stored(&product.a, form.a_is_transposed);
        let b = pack::as_stored(&product.b, form.b_is_transposed);
        let second =
            product.second.as_ref().map(|second| pack::as_stored(second, form.b_is_transposed));
        let copies = match self.packer.as_ref().filter(|_| bytes > 0) {
            Some(packer) => packer.pack(stream, [&a, &b], second.as_ref(), &mut spare)?,
            None => [None, None, None],
        };
        let (a, b) = (pack::or_copy(a, &copies[0])?, pack::or_copy(b, &copies[1])?);
        let second = second.map_or_else(|| Ok(b.clone()), |it| pack::or_copy(it, &copies[2]))?;

        let sizes = Sizes::new(*variant, problem, [a.shape()[0], b.shape()[0]]);
        let none = self.device.scratch::<u32>(0)?;
        let (no_sizes, no_scales, no_values) =
            (none.slice(..)?, none.slice(..)?.cast::<f32>()?, none.slice(..)?.cast::<U>()?);
        let groups = product.group_sizes.unwrap_or(no_sizes);
        let [down, across] = product.scales.unwrap_or([no_scales.clone(), no_scales]);
        let bias = product.bias.unwrap_or(no_values.clone());
        let residual = product.residual.map_or_else(|| no_values.view([0; 3]), Ok)?;

        let grid = Grid::blocks(variant.tiling.blocks(form, problem, self.device.sm_count()));
        let grid = if bytes > 0 { grid.dependent() } else { grid };
        // As in `kernel!`, the factors come first.
        macro_rules! launch {
            ($kernel:ident, $($factor:expr),*) => {
                $kernel.launch_on(
                    stream,
                    grid,
                    ($($factor,)* sizes, groups, down, across, bias, residual, &mut c),
                )
            };
        }
        match kernel {
            Loaded::Mma(kernel) => launch!(kernel, a, b, second),
            Loaded::WordMma(kernel) => launch!(kernel, a, b, second),
            Loaded::Unaligned(kernel) => launch!(kernel, a, b, second),
            Loaded::Wgmma(kernel) => {
                let [a_strips, b_strips] = variant.tiling.uses_strips(form, problem);
                let strips = |is_used: bool, factor: &Batch<'_, T>, tile| {
                    is_used.then(|| factor.load_map(variant.strip(tile).with_rank())).transpose()
                };
                let (a_strips, b_strips) =
                    (strips(a_strips, &a, variant.a())?, strips(b_strips, &b, variant.b())?);
                let (a_strips, b_strips) = (a_strips.as_ref(), b_strips.as_ref());
                let share = variant.b_share().with_rank();
                let (a_map, b_map) = (a.load_map(variant.a().with_rank())?, b.load_map(share)?);
                let second = if form.is_paired { second.load_map(share)? } else { b_map.clone() };
                let piece = variant.piece().with_rank();
                let map = suits_store_map(&c).then(|| c.store_map(piece)).transpose()?;
                launch!(kernel, &a_map, &b_map, &second, a_strips, b_strips, map.as_ref(), a, b)
            }
        }
    }
}
