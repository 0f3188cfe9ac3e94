//! A or B, decoded once for all the sums that use it.

use ptx_dsl_ir::{Factor, Fragment};

use super::number::{Format, Number, is_moderate};
use super::on_wide_vectors;
use crate::lanes::{Lanes, WARP_SIZE};

/// A *line* is a row of A or a column of B. Integers and `f64`s are plain values, with no exponent.
pub(crate) struct Operand {
    /// Both hold all the lines of one K together, so that loops over B's columns vectorise.
    values: Vec<f64>,
    exponents: Vec<i16>,
    /// The values again, unless some are too large or too small for products in `f32`.
    singles: Option<Vec<f32>>,
    lines: usize,
    ty: Factor,
}

impl Operand {
    /// Takes each element from the low bits of a word, with all the lines of one K together.
    pub fn new(words: &[u64], lines: usize, ty: Factor) -> Self {
        let (values, exponents) = (vec![0.0; words.len()], vec![0; words.len()]);
        let mut operand = Self { values, exponents, singles: None, lines, ty };
        on_wide_vectors(
            #[inline(always)]
            || operand.decode(words),
        );
        operand
    }

    /// One warp's part of a matrix, from its registers.
    pub fn held<'r>(fragment: Fragment, ty: Factor, register: impl Fn(usize) -> &'r Lanes) -> Self {
        let lines = fragment.rows.min(super::WARP_ROWS) as usize;
        let mut words = vec![0; lines * fragment.columns as usize];
        each_element(fragment, |index, shift, positions| {
            for (bits, (line, k)) in register(index).iter().zip(positions) {
                words[k * lines + line] = bits >> shift;
            }
        });
        Self::new(&words, lines, ty)
    }

    #[inline(always)]
    fn decode(&mut self, words: &[u64]) {
        let plain = |value| Number { value, exponent: 0 };
        match self.ty {
            Factor::F16 => self.fill(words, |bits| Format::F16.decode((bits as u16).into())),
            Factor::Bf16 => self.fill(words, |bits| Format::BF16.decode((bits as u16).into())),
            Factor::Tf32 => self.fill(words, |bits| Format::TF32.decode(bits as u32 >> 13)),
            Factor::E4m3 => self.fill(words, |bits| Format::E4M3.decode((bits as u8).into())),
            Factor::E5m2 => self.fill(words, |bits| Format::E5M2.decode((bits as u8).into())),
            Factor::F64 => self.fill(words, |bits| plain(f64::from_bits(bits))),
            Factor::S8 => self.fill(words, |bits| plain((bits as i8).into())),
            Factor::U8 => self.fill(words, |bits| plain((bits as u8).into())),
        }
        if self.exponents.iter().fold(true, |all, &exponent| all & is_moderate(exponent)) {
            self.singles = Some(self.values.iter().map(|&value| value as f32).collect());
        }
    }

    #[inline(always)]
    fn fill(&mut self, words: &[u64], decode: impl Fn(u64) -> Number) {
        for ((value, exponent), &bits) in self.values.iter_mut().zip(&mut self.exponents).zip(words)
        {
            Number { value: *value, exponent: *exponent } = decode(bits);
        }
    }

    #[inline(always)]
    pub(super) fn get(&self, line: usize, k: usize) -> Number {
        let at = k * self.lines + line;
        Number { value: self.values[at], exponent: self.exponents[at] }
    }

    /// Those of every line, at one K.
    #[inline(always)]
    pub(super) fn values(&self, k: usize) -> &[f64] {
        &self.values[k * self.lines..][..self.lines]
    }

    /// All of them, with the lines of one K together.
    #[inline(always)]
    pub(super) fn doubles(&self) -> &[f64] {
        &self.values
    }

    #[inline(always)]
    pub(super) fn singles(&self) -> Option<&[f32]> {
        self.singles.as_deref()
    }

    #[inline(always)]
    pub(super) fn exponents(&self, k: usize) -> &[i16] {
        &self.exponents[k * self.lines..][..self.lines]
    }

    /// The first or the second pair of each four K of an 8-bit float, converted to `f16`.
    pub(super) fn pairs_as_halves(&self, which: usize) -> Self {
        let Self { lines, ty, .. } = *self;
        let chosen = (0..self.values.len() / lines).filter(|k| k / 2 % 2 == which);
        let numbers = chosen.flat_map(|k| (0..lines).map(move |line| self.get(line, k)));
        let numbers = numbers.map(|it| if ty == Factor::E4m3 { it.normalised() } else { it });
        let (values, exponents) = numbers.map(|it| (it.value, it.exponent)).unzip();
        Self { values, exponents, singles: None, lines, ty: Factor::F16 }
    }
}

/// Visits each element that a lane holds: the index of its register, how far up that it is, and its
/// row and column in each lane, within one warp's part of the matrix.
#[inline(always)]
pub(crate) fn each_element(fragment: Fragment, mut visit: impl FnMut(usize, u32, Positions)) {
    let firsts: [_; WARP_SIZE] = std::array::from_fn(|lane| fragment.position(lane as u32, 0));
    let per_register = fragment.per_register();
    for element in 0..fragment.elements() {
        let positions = Positions { firsts: firsts.iter(), step: fragment.position(0, element) };
        let (index, place) = (element / per_register, element % per_register);
        visit(index as usize, 8 * place * fragment.element_bytes, positions);
    }
}

/// The row and column of one element in each lane.
pub(crate) struct Positions<'a> {
    firsts: std::slice::Iter<'a, (u32, u32)>,
    step: (u32, u32),
}

impl Iterator for Positions<'_> {
    type Item = (usize, usize);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        let (row, column) = self.firsts.next()?;
        Some(((row + self.step.0) as usize, (column + self.step.1) as usize))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use ptx_dsl_ir::{Product, Round, Type};

    use super::*;
    use crate::matrix::Multiplier;

    /// A `bf16` that is zero or of moderate size, often at the edge of that.
    fn moderate() -> impl Strategy<Value = u64> {
        let field = prop_oneof![Just(87u64), Just(167), 87..168u64];
        prop_oneof![Just(0), (0..2u64, field, 0..128u64).prop_map(|(s, e, f)| s << 15 | e << 7 | f)]
    }

    proptest! {
        #[test]
        fn terms_in_singles_give_the_bits_of_terms_in_doubles(
            a in prop::collection::vec(moderate(), 16 * 16),
            b in prop::collection::vec(moderate(), 16 * 8),
            c in prop::collection::vec(prop_oneof![Just(0), 0..1u64 << 32], 16 * 8),
        ) {
            let product = Product { m: 16, n: 8, k: 16, d: Type::F32, a: Factor::Bf16, b: Factor::Bf16 };
            let multiplier = Multiplier { product, saturates: false, round: Round::Rn, negates: false };
            let (a, mut b) = (Operand::new(&a, 16, Factor::Bf16), Operand::new(&b, 8, Factor::Bf16));
            prop_assert!(a.singles.is_some() && b.singles.is_some());
            let (mut in_singles, mut in_doubles) = (c.clone(), c);
            multiplier.run(&a, &b, 0, &mut in_singles);
            b.singles = None;
            multiplier.run(&a, &b, 0, &mut in_doubles);
            prop_assert_eq!(in_singles, in_doubles);
        }
    }
}
