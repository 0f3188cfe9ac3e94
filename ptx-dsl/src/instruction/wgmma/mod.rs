//! A warpgroup's asynchronous products (sm_90a), one instruction at a time.
//! [`InFlight`](crate::InFlight) is built on these, and is the usual way to use them.
//!
//! All 128 threads of a warpgroup must make the same call. The cycle is [`fence`], some
//! [`Accumulator::multiply`], [`commit_group`], and a wait. Until that wait the tiles must not
//! change, and tiles that threads wrote need [`proxy_async_shared`](crate::fence::proxy_async_shared).

mod descriptor;
mod groups;

use super::mma::operands;
use super::pending_groups;
use crate::stage::builder::{refuse, with};
use crate::stage::raw::Raw;
use crate::value::tile_element::{from_scalar, scalar_of};
use crate::{
    Carry, Comptime, Element, Factor, Registers, Slice, Sum, Tile, TileElement, Val, device, lit,
};
use descriptor::{Side, describe};
use ptx_dsl_ir::{Op, Product, Type};

/// The rows of one instruction.
const ROWS: usize = 64;
/// The registers of A in one instruction.
const A_WORDS: usize = 4;

/// The registers in which products are summed. Nothing can read, change or copy them until
/// [`finish`](Self::finish) has waited.
///
/// It has blocks of 64 rows, one after the other, each in the order of the PTX manual.
#[device]
#[must_use = "only `finish` gives the sums"]
pub struct Accumulator<D: TileElement> {
    words: Registers<D::Word>,
    #[comptime]
    rows: usize,
    #[comptime]
    columns: usize,
}

/// Fragments of A in registers that only `wgmma` reads, from [`Accumulator::reserve`].
#[device]
#[derive(Clone, Copy)]
pub struct Reserved<A: TileElement> {
    words: Registers<A::Word>,
}

impl<A: Factor> Reserved<A> {
    /// The four registers that come after `index` such fragments.
    #[track_caller]
    pub fn fragment(&self, index: impl Comptime<usize>) -> Self {
        match self.words.on_host().chunks_exact(A_WORDS).nth(index.into_host()) {
            Some(words) => Self { words: words.iter().copied().collect() },
            None => refuse("fewer fragments than that were reserved"),
        }
    }
}

/// The A of one instruction: a `&Tile` of 64 rows of 32 bytes, or a [`Reserved`] fragment.
pub trait Operand {
    /// The type of its elements.
    type Element: Factor;

    /// Its operands, and for a tile its transpose.
    #[doc(hidden)]
    fn encode(&self) -> (Vec<Raw>, Option<Raw>);
}

impl<A: Factor> Operand for &Tile<A, 2> {
    type Element = A;

    #[track_caller]
    fn encode(&self) -> (Vec<Raw>, Option<Raw>) {
        let (descriptor, transpose) = describe(self, Side::A, ROWS);
        (vec![descriptor], Some(transpose))
    }
}

impl<A: Factor> Operand for Reserved<A> {
    type Element = A;

    #[track_caller]
    fn encode(&self) -> (Vec<Raw>, Option<Raw>) {
        let words = operands(&self.words, Type::U32);
        if words.len() != A_WORDS {
            refuse(format!("`wgmma` takes {A_WORDS} registers of A, not {}", words.len()));
        }
        (words, None)
    }
}

/// What an instruction does with `A * B`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Mode {
    /// Adds it. Integers wrap.
    Add,
    /// Subtracts it, for floats.
    Subtract,
    /// Adds it, for integers, which stop at the limits of `i32`.
    AddSaturating,
}

/// Hands the registers to the next instruction, or takes them from the last.
#[track_caller]
fn pinned<W: Element>(words: &[W]) -> Registers<W> {
    let raws: Vec<Raw> = words.iter().map(scalar_of).collect();
    let pinned: Vec<Raw> = with(|builder| {
        let values: Vec<_> = raws.iter().map(|&raw| builder.value(raw)).collect();
        let location = builder.location();
        let results = builder.function.pin(builder.block, &values, location);
        raws.iter().zip(results).map(|(raw, value)| builder.wrap(raw.ty, value)).collect()
    });
    pinned.into_iter().map(from_scalar).collect()
}

impl<D: Sum> Accumulator<D> {
    /// Takes these registers as the sums so far. A [`fence`] must follow.
    #[track_caller]
    pub fn new(shape: impl Comptime<[usize; 2]>, words: &Slice<D::Word>) -> Self {
        let (shape, words) = (shape.into_host(), words.variables("an accumulator"));
        let needed = Self::registers(shape);
        if words.len() != needed {
            refuse(format!("accumulator {shape:?} has {needed} registers, not {}", words.len()));
        }
        Self { words: pinned(words), rows: lit(shape[0]), columns: lit(shape[1]) }
    }

    /// An accumulator with unspecified sums, for a first product that does not accumulate.
    #[track_caller]
    pub fn unset(shape: impl Comptime<[usize; 2]>) -> Self {
        let shape = shape.into_host();
        Self::new(shape, Slice::of(&vec![D::Word::undefined(); Self::registers(shape)]))
    }

    #[track_caller]
    fn registers(shape @ [rows, columns]: [usize; 2]) -> usize {
        let needs = Op::WgmmaFence.form().requirement;
        let alternative = "multiply with `mma.sync`, as `add_product` of a register tile does";
        with(|builder| builder.require(&"`wgmma`", needs.target, alternative));
        let words = rows.saturating_mul(columns) / 128 / D::PER_WORD;
        if !rows.is_multiple_of(ROWS) || !columns.is_multiple_of(8) || columns > 256 {
            refuse(format!(
                "`wgmma` needs a multiple of 64 rows and of 8 columns, up to 256, not {shape:?}"
            ));
        } else if !(1..255).contains(&words) {
            refuse(format!(
                "accumulator {shape:?} takes {words} registers, but a thread has at most 255: share it between warpgroups"
            ));
        }
        words
    }

    /// Its rows and columns, which are comptime values.
    pub fn shape(&self) -> crate::Array<Val<usize>, 2> {
        crate::Array([self.rows, self.columns])
    }

    /// Copies fragments of A, four registers each, to where nothing can overwrite them while they
    /// are in flight. Call it before the [`fence`]. If products into this accumulator from an
    /// earlier round of a loop may still be in flight, it first waits for them.
    #[track_caller]
    pub fn reserve<A: Factor>(&mut self, words: &Slice<A::Word>) -> Reserved<A> {
        let (words, own) = (operands(words, Type::U32), self.scalars());
        if with(|builder| builder.may_carry_products(&own)) {
            self.wait(0usize);
        }
        let copy = |raw: Raw| {
            from_scalar(with(|builder| {
                let (value, location) = (builder.value(raw), builder.location());
                let copy = builder.function.copy_in_place(builder.block, value, location);
                builder.wrap(raw.ty, copy)
            }))
        };
        Reserved { words: words.into_iter().map(copy).collect() }
    }

    fn scalars(&self) -> Vec<Raw> {
        self.words.on_host().iter().map(scalar_of).collect()
    }

    /// Starts one product into a block of 64 rows, whose sums so far count only if `accumulate`
    /// holds. K is 32 bytes, and `b` has the accumulator's columns.
    ///
    /// The tiles are swizzled, and either may be transposed. Unless the elements have 16 bits, K
    /// must be adjacent in memory. PTX: `wgmma.mma_async`, with descriptors made from the layouts.
    #[track_caller]
    pub fn multiply<A: Operand, B: Factor>(
        &mut self,
        block: impl Comptime<usize>,
        a: A,
        b: &Tile<B, 2>,
        accumulate: Val<bool>,
        mode: impl Comptime<Mode>,
    ) {
        crate::stage::frames::note_position();
        let (block, mode, columns) = (block.into_host(), mode.into_host(), self.columns.constant());
        let product = Product::warpgroup(columns as u16, D::SUM, A::Element::FACTOR, B::FACTOR);
        let mut words = self.scalars();
        let per_block = product.d_fragment().registers() as usize;
        let Some(sums) = words.chunks_mut(per_block).nth(block) else {
            refuse(format!("an accumulator of {:?} rows has no block {block}", self.rows));
        };
        let (a, transpose_a) = a.encode();
        let (b, transpose_b) = describe(b, Side::B, columns);
        let mut args = [sums, &a[..], &[b, accumulate.raw()]].concat();
        if product.has_signs() {
            args.extend(
                [if mode == Mode::Subtract { -1 } else { 1 }, 1i32].map(|it| lit(it).raw()),
            );
        } else if mode == Mode::Subtract {
            refuse("`wgmma` cannot subtract products of integers");
        }
        if product.has_transposes() {
            args.extend(transpose_a.into_iter().chain([transpose_b]));
        }
        let satfinite = mode == Mode::AddSaturating;
        let op = match transpose_a {
            Some(_) => Op::Wgmma { product, satfinite },
            None => Op::WgmmaFromRegisters { product, satfinite },
        };
        let types = vec![sums[0].ty; sums.len()];
        sums.copy_from_slice(&with(|builder| builder.emit(op, &args, &types, None)));
        self.words = words.into_iter().map(from_scalar).collect();
    }

    /// Waits for all of its groups but the newest `pending`. Later groups of other accumulators
    /// stay in flight, where the compiler can count them. PTX: `wgmma.wait_group`.
    #[track_caller]
    pub fn wait(&mut self, pending: impl Comptime<usize>) {
        let (pending, own) = (pending.into_host(), self.scalars());
        let later = with(|builder| builder.groups_after(&own)).unwrap_or_else(|| {
            commit_group();
            0
        });
        wait_group(pending.saturating_add(later));
        if pending == 0 {
            self.words = pinned(self.words.on_host());
        }
    }

    /// Waits for all of its products, and gives the sums. PTX: `wgmma.wait_group`.
    #[track_caller]
    pub fn finish(mut self) -> Registers<D::Word> {
        self.wait(0usize);
        self.words
    }
}

/// Orders this thread's earlier accesses to registers before the products that follow.
/// PTX: `wgmma.fence`.
#[track_caller]
pub fn fence() {
    with(|builder| builder.effect(Op::WgmmaFence, &[]));
}

/// Closes the open products into a group. PTX: `wgmma.commit_group`.
#[track_caller]
pub fn commit_group() {
    with(|builder| builder.effect(Op::WgmmaCommitGroup, &[]));
}

/// Waits until at most the newest `pending` groups are unfinished. The others have then read their
/// tiles. PTX: `wgmma.wait_group`.
#[track_caller]
pub fn wait_group(pending: impl Comptime<usize>) {
    let pending = pending_groups(pending);
    with(|builder| builder.effect(Op::WgmmaWaitGroup, &[pending]));
}
