//! A or B, decoded once for all the sums that use it.

use ptx_ir::{Factor, Fragment};

use super::number::{Format, Number};
use crate::lanes::{Lanes, WARP_SIZE};

/// How many sums are made side by side. Every M and N is a multiple of it.
pub(super) const WIDTH: usize = 8;

/// One K of neighbouring rows of A or columns of B, laid out for the host's vector units.
#[derive(Clone, Copy)]
pub(super) struct Strip {
    pub values: [f64; WIDTH],
    pub exponents: [i16; WIDTH],
}

impl Strip {
    pub const ZERO: Self =
        Self { values: [Number::ZERO.value; _], exponents: [Number::ZERO.exponent; _] };

    #[inline]
    pub fn get(&self, index: usize) -> Number {
        Number { value: self.values[index], exponent: self.exponents[index] }
    }

    #[inline]
    pub fn set(&mut self, index: usize, number: Number) {
        (self.values[index], self.exponents[index]) = (number.value, number.exponent);
    }
}

/// A *line* is a row of A or a column of B. Integers and `f64`s are plain values, with no exponent.
pub(crate) struct Operand {
    strips: Vec<Strip>,
    depth: usize,
    ty: Factor,
}

impl Operand {
    /// All zeros.
    pub fn new(lines: u32, depth: u32, ty: Factor) -> Self {
        let strips = vec![Strip::ZERO; (lines * depth) as usize / WIDTH];
        Self { strips, depth: depth as usize, ty }
    }

    /// One warp's part of a matrix, from its registers.
    pub fn held<'r>(fragment: Fragment, ty: Factor, register: impl Fn(usize) -> &'r Lanes) -> Self {
        let mut operand = Self::new(fragment.rows.min(super::WARP_ROWS), fragment.columns, ty);
        each_element(fragment, |index, shift, positions| {
            for (bits, (line, k)) in register(index).iter().zip(positions) {
                operand.set(line, k, bits >> shift);
            }
        });
        operand
    }

    /// Takes an element from the low bits.
    #[inline(always)]
    pub fn set(&mut self, line: usize, k: usize, bits: u64) {
        let plain = |value| Number { value, exponent: 0 };
        let number = match self.ty {
            Factor::F16 => Format::F16.decode((bits as u16).into()),
            Factor::Bf16 => Format::BF16.decode((bits as u16).into()),
            Factor::Tf32 => Format::TF32.decode(bits as u32 >> 13),
            Factor::E4m3 => Format::E4M3.decode((bits as u8).into()),
            Factor::E5m2 => Format::E5M2.decode((bits as u8).into()),
            Factor::F64 => plain(f64::from_bits(bits)),
            Factor::S8 => plain((bits as i8).into()),
            Factor::U8 => plain((bits as u8).into()),
        };
        self.strips[line / WIDTH * self.depth + k].set(line % WIDTH, number);
    }

    /// Every K of the lines that lie beside this one.
    #[inline]
    pub(super) fn around(&self, line: usize) -> &[Strip] {
        &self.strips[line / WIDTH * self.depth..][..self.depth]
    }

    /// The first or the second pair of each four K of an 8-bit float, converted to `f16`.
    pub(super) fn pairs_as_halves(&self, which: usize) -> Self {
        let pairs = self.strips.chunks(2).skip(which).step_by(2);
        let mut strips: Vec<Strip> = pairs.flatten().copied().collect();
        for strip in strips.iter_mut().filter(|_| self.ty == Factor::E4m3) {
            (0..WIDTH).for_each(|index| strip.set(index, strip.get(index).normalised()));
        }
        Self { strips, depth: self.depth / 2, ty: Factor::F16 }
    }
}

/// Visits each element that a lane holds: the index of its register, how far up that it is, and its
/// row and column in each lane, within one warp's part of the matrix.
#[inline(always)]
pub(crate) fn each_element(
    fragment: Fragment,
    mut visit: impl FnMut(usize, u32, [(usize, usize); WARP_SIZE]),
) {
    let firsts: [_; WARP_SIZE] = std::array::from_fn(|lane| fragment.position(lane as u32, 0));
    for element in 0..fragment.elements() {
        let (down, across) = fragment.position(0, element);
        let positions =
            firsts.map(|(row, column)| ((row + down) as usize, (column + across) as usize));
        let (index, place) = (element / fragment.per_register(), element % fragment.per_register());
        visit(index as usize, 8 * place * fragment.element_bytes, positions);
    }
}
