//! Turns a tile's layout into the descriptor through which `wgmma` reads it.

use crate::memory::tile::Descriptor;
use crate::ssa::{Arithmetic, Binary};
use crate::stage::builder::{Builder, refuse, with};
use crate::stage::raw::Raw;
use crate::{Comptime, Factor, Int, Swizzle, Tile, Val, lit};
use ptx_dsl_ir::{MatrixDescriptor, Op, Type};

/// The bytes of K that one instruction takes.
const K_BYTES: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Side {
    A,
    B,
}

/// The descriptor and the transpose operand of a factor whose M or N is `extent`.
#[track_caller]
pub(super) fn describe<T: Factor>(tile: &Tile<T, 2>, side: Side, extent: usize) -> (Raw, Raw) {
    let Descriptor { swizzle, pitch, panel_pitch, transposed, .. } = tile.descriptor();
    let k = K_BYTES / T::FACTOR.bytes() as usize;
    let needed = if side == Side::A { [extent, k] } else { [k, extent] };
    let shape: [usize; 2] = tile.shape().into_host();
    let is_k_major = transposed == (side == Side::B);
    if shape != needed {
        refuse(format!("{side:?} of this `wgmma` must have shape {needed:?}, not {shape:?}"));
    } else if swizzle == Swizzle::None {
        refuse(format!("`wgmma` reads swizzled tiles: give {side:?} a layout that is `swizzled`"));
    } else if !is_k_major && T::FACTOR.bytes() != 2 {
        refuse(
            "`wgmma` transposes only 16-bit elements: store A as [M, K] and B as [N, K], and pass \
             `b.transposed()`",
        );
    }
    let fields = MatrixDescriptor {
        start: 0,
        leading: if is_k_major { 16 } else { panel_pitch as u32 },
        stride: 8 * pitch as u32,
        base_offset: 0,
        swizzle: pitch as u32,
    };
    let bits = fields.encode().expect("a tile is smaller than shared memory");
    // Parts of one tile then share all but an addition.
    let start = tile.address.wrapping_add(tile.inner).raw();
    let (base, offset) = with(|builder| builder.without_constant(start));
    let field = |bytes: Val<u32>| {
        (bytes & lit(MatrixDescriptor::ADDRESS_MASK)) >> lit(MatrixDescriptor::ADDRESS_SHIFT)
    };
    let low = field(Val::from_raw(base)).wrapping_add(field(lit(offset)) | lit(bits as u32));
    let halves = [low.raw(), Raw::u32((bits >> 32) as u32)];
    let descriptor = Val::<u64>::compute(Op::Pack { ty: Type::B64 }, &halves);
    (descriptor.raw(), lit(i32::from(!is_k_major)).raw())
}

impl Builder {
    /// Splits off the multiples of 16 that were added to an address last.
    fn without_constant(&mut self, address: Raw) -> (Raw, u32) {
        let (mut base, mut offset) = (self.value(address), 0);
        while let Some(Binary { kind: Arithmetic::Add, left, right, .. }) =
            self.function.as_binary(base)
            && let Some(bytes) = self.function.as_constant(right)
            && bytes + offset == (bytes + offset) & u64::from(MatrixDescriptor::ADDRESS_MASK)
        {
            (base, offset) = (left, offset + bytes);
        }
        (self.wrap(Type::U32, base), offset as u32)
    }
}
