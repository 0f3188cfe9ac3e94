//! A warp's tensor-core instructions, on bare registers. [`RegisterTile`](crate::RegisterTile) is
//! built on these, and is the usual way to use them.
//!
//! All 32 lanes must make the same call. A *matrix* here has 8 rows of 16 bytes, and lane `l` holds
//! word `l % 4` of row `l / 4`.

use super::region_in;
use crate::stage::builder::{refuse, with};
use crate::stage::raw::{Raw, class_of};
use crate::value::compare::PartialOrd;
use crate::value::tile_element::{from_scalar, retyped, scalar_of};
use crate::{Carry, Comptime, Element, Factor, Registers, Slice, Sum, TileElement, Val, lit};
use ptx_dsl_ir::{Matrices, Op, Product, Space, Type};

/// The bytes in one row of a matrix.
const ROW_BYTES: usize = 16;

#[track_caller]
fn matrices<T: TileElement>(count: usize, transposed: bool) -> Matrices {
    let bytes = T::shape().bytes();
    if bytes > 4 || (transposed && bytes != 2) {
        refuse(format!(
            "matrices have elements of at most 4 bytes, and of 2 if they are transposed, not {bytes}"
        ));
    }
    Matrices::new(count)
        .unwrap_or_else(|| refuse(format!("an instruction moves 1, 2 or 4 matrices, not {count}")))
}

#[track_caller]
fn row_address<T: Element>(row: &Slice<T>) -> Raw {
    let mut place = region_in(Space::Shared, row, "a row of a matrix").place;
    let needed = ROW_BYTES / T::shape().bytes() as usize;
    let template = format!("a row of a matrix needs {needed} elements, but has {{}}");
    row.len().ge(&lit(needed)).ensure(&template, &[row.len().raw()]);
    with(|builder| {
        builder.check_alignment(&mut place, ROW_BYTES as u32, None, "a row of a matrix");
        builder.address(&place, 0)
    })
}

/// The scalars of words that are in registers, as an operand of type `ty` takes them.
#[track_caller]
pub(super) fn operands<W: Element>(words: &Slice<W>, ty: Type) -> Vec<Raw> {
    let convert = |raw: Raw| if class_of(raw.ty) == class_of(ty) { raw } else { retyped(raw, ty) };
    words.variables("a fragment").iter().map(scalar_of).map(convert).collect()
}

/// Loads 1, 2 or 4 matrices from shared memory, a word of each per lane. Lane `8 * m + i` gives
/// row `i` of matrix `m`, as the first 16 bytes of `row`, which are aligned. Lanes past the last
/// matrix give any such row. PTX: `ldmatrix`.
#[track_caller]
pub fn load_matrices<T: TileElement>(
    row: &Slice<T>,
    count: impl Comptime<usize>,
    transposed: impl Comptime<bool>,
) -> Registers<T::Word> {
    let (count, trans) = (count.into_host(), transposed.into_host());
    let op = Op::Ldmatrix { matrices: matrices::<T>(count, trans), trans, space: Space::Shared };
    let address = row_address(row);
    let words = with(|builder| builder.emit(op, &[address], &vec![Type::U32; count], None));
    words.into_iter().map(from_scalar).collect()
}

/// Stores what [`load_matrices`] loads (sm_90). PTX: `stmatrix`.
#[track_caller]
pub fn store_matrices<T: TileElement>(
    row: &mut Slice<T>,
    words: &Slice<T::Word>,
    transposed: impl Comptime<bool>,
) {
    let (mut args, trans) = (operands(words, Type::U32), transposed.into_host());
    let matrices = matrices::<T>(args.len(), trans);
    args.insert(0, row_address(row));
    let origin = region_in(Space::Shared, row, "a row of a matrix").place.origin;
    with(|builder| {
        builder.effect(Op::Stmatrix { matrices, trans, space: Space::Shared }, &args);
        builder.memory.note_store(origin);
    });
}

/// This lane's word of the transpose of a matrix of 16-bit values. PTX: `movmatrix`.
#[track_caller]
pub fn transpose_matrix<T: TileElement>(word: T::Word) -> T::Word {
    matrices::<T>(1, true);
    from_scalar(Val::<u32>::compute(Op::Movmatrix, &[scalar_of(&word)]).raw())
}

/// `A * B + C` on fragments, in the order of the PTX manual. Their lengths choose the shape: `c`
/// has two elements for m8n8 and four for m16n8, and `b` has a quarter of K. Integers wrap, or
/// with `saturate` stop at the limits of `i32`. PTX: `mma.sync`.
#[track_caller]
pub fn multiply<A: Factor, B: Factor, D: Sum>(
    a: &Slice<A::Word>,
    b: &Slice<B::Word>,
    c: &Slice<D::Word>,
    saturate: impl Comptime<bool>,
) -> Registers<D::Word> {
    let (factor, sum) = (scalar_of(&A::Word::undefined()).ty, scalar_of(&D::Word::undefined()).ty);
    let [a, b, c] = [operands(a, factor), operands(b, factor), operands(c, sum)];
    let extent = |elements: usize| u8::try_from(4 * elements).unwrap_or(u8::MAX);
    let (m, k) = (extent(c.len() * D::PER_WORD), extent(b.len() * B::PER_WORD));
    let product = Product { m, n: 8, k, d: D::SUM, a: A::FACTOR, b: B::FACTOR };
    let op = Op::Mma { product, satfinite: saturate.into_host(), round: None };
    let needed = product.a_fragment().registers() as usize;
    if op.form().illegal.is_none() && a.len() != needed {
        refuse(format!("`{op}` takes {needed} registers of A, not {}", a.len()));
    }
    let results = vec![sum; c.len()];
    let sums = with(|builder| builder.emit(op, &[a, b, c].concat(), &results, None));
    sums.into_iter().map(from_scalar).collect()
}
