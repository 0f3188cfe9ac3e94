//! `D = A * B + C`, bit for bit as an H100 computes it.
//!
//! For each element of D, the exact products and C are aligned to the greatest of their exponents,
//! cut off a fixed number of bits below that, and added as integers. The sum is then cut to `f32`,
//! or rounded to `f16`. Every step here is exact in a float or an `i32`, so no host can differ.

use std::ops::Range;

use ptx_dsl_ir::{Apply, Factor, Op, Product, Round, Type};

use super::number::{Format, Number, Rounding, Term, is_special, power_of_two};
use super::{Operand, on_wide_vectors};

/// The bits that each term keeps below the greatest exponent.
const KEPT_BITS: i32 = 25;
/// The same for `wgmma` of 8-bit floats, whose `f32` results also have a fraction this short.
const KEPT_BITS_FP8: i32 = 13;
/// Terms are never aligned to a lower exponent than this.
const LOWEST_ALIGNMENT: i16 = -133;
/// Above the exponent of any finite product.
const HIGHEST_ALIGNMENT: i16 = 300;
/// How many K one pass over a row of sums takes. Every K is a multiple of it.
const PASS: usize = 4;

/// What an instruction says about its arithmetic.
#[derive(Clone, Copy)]
pub(crate) struct Multiplier {
    pub product: Product,
    pub saturates: bool,
    pub round: Round,
    /// Whether exactly one of A and B is negated.
    pub negates: bool,
}

impl Multiplier {
    /// Replaces C by D in `sums`, which has the bits of the rows from `first_row` on, one row after
    /// another.
    pub fn run(self, a: &Operand, b: &Operand, first_row: usize, sums: &mut [u64]) {
        let task = Task { multiplier: self, a, b, first_row };
        match self.product.a {
            Factor::S8 | Factor::U8 => task.add_integers(sums),
            Factor::F64 => {
                let Self { round, .. } = self;
                let fma = Op::Fma { round, ftz: false, sat: false, relu: false, ty: Type::F64 };
                ptx_dsl_ir::meaning(fma, Doubles(task, sums)).expect("`fma` has each rounding");
            }
            factor if factor.is_fp8() && self.product.m < 64 => task.add_through_halves(sums),
            _ => on_wide_vectors(
                #[inline(always)]
                || task.add_floats(sums),
            ),
        }
    }
}

#[derive(Clone, Copy)]
struct Task<'a> {
    multiplier: Multiplier,
    a: &'a Operand,
    b: &'a Operand,
    first_row: usize,
}

impl Task<'_> {
    /// Cuts what there is for each sum into rows, each with its line of A.
    #[inline(always)]
    fn rows<T>(self, items: &mut [T]) -> impl Iterator<Item = (usize, &mut [T])> {
        (self.first_row..).zip(items.chunks_mut(self.multiplier.product.n.into()))
    }

    #[inline(always)]
    fn depth(self) -> Range<usize> {
        0..self.multiplier.product.k.into()
    }

    #[inline(always)]
    fn a(self, line: usize, k: usize) -> Number {
        let number = self.a.get(line, k);
        Number {
            value: if self.multiplier.negates { -number.value } else { number.value },
            ..number
        }
    }

    fn add_integers(self, sums: &mut [u64]) {
        let mut totals: Vec<f64> = sums.iter().map(|&sum| (sum as i32).into()).collect();
        for (line, totals) in self.rows(&mut totals) {
            for k in self.depth() {
                let a = self.a(line, k).value;
                totals.iter_mut().zip(self.b.values(k)).for_each(|(total, b)| *total += a * b);
            }
        }
        for (sum, total) in sums.iter_mut().zip(totals) {
            let result = if self.multiplier.saturates { total as i32 } else { total as i64 as i32 };
            *sum = result.cast_unsigned().into();
        }
    }

    #[inline(always)]
    fn add_floats(self, sums: &mut [u64]) {
        if self.multiplier.product.d == Type::F16 {
            return self.add_aligned(sums, Format::F16, Rounding::Nearest);
        }
        self.add_aligned(sums, Format::F32, Rounding::TowardZero);
        if self.multiplier.product.a.is_fp8() {
            for sum in sums.iter_mut().filter(|sum| !f32::from_bits(**sum as u32).is_nan()) {
                let short = *sum & u64::MAX << (23 - KEPT_BITS_FP8);
                *sum = if f32::from_bits(short as u32) == 0.0 { 0 } else { short };
            }
        }
    }

    /// Its loops are plain and long, so that they vectorise.
    #[inline(always)]
    fn add_aligned(self, sums: &mut [u64], format: Format, rounding: Rounding) {
        let (count, n) = (sums.len(), usize::from(self.multiplier.product.n));
        let (mut totals, mut greatest) = (vec![0.0; count], vec![0; count]);
        for at in 0..count {
            let c = format.decode(sums[at] as u32);
            (totals[at], greatest[at]) = (c.value, c.exponent);
        }
        self.raise_to_products(&mut greatest);

        let kept_bits = if self.multiplier.product.a.is_fp8() { KEPT_BITS_FP8 } else { KEPT_BITS };
        let unit = |greatest: i16| {
            i32::from(greatest.clamp(LOWEST_ALIGNMENT, HIGHEST_ALIGNMENT)).wrapping_sub(kept_bits)
        };
        match self.a.singles().and(self.b.singles()) {
            Some(b) => self.add_terms(b, &mut totals, &greatest, unit),
            None => self.add_terms(self.b.doubles(), &mut totals, &greatest, unit),
        }

        if greatest.iter().fold(false, |any, &exponent| any | is_special(exponent)) {
            for at in (0..count).filter(|&at| is_special(greatest[at])) {
                totals[at] = self.plain_sum(at / n, at % n) + format.decode(sums[at] as u32).real();
            }
        }
        for at in 0..count {
            sums[at] = format.encode(totals[at], rounding).into();
        }
    }

    /// Adds the products to each total, with all cut to the `unit` for their greatest exponent.
    #[inline(always)]
    fn add_terms<T: Term>(
        self,
        b: &[T],
        totals: &mut [f64],
        greatest: &[i16],
        unit: impl Fn(i16) -> i32,
    ) {
        let (n, lines) = (usize::from(self.multiplier.product.n), b.len() / self.depth().len());
        let (mut scales, mut units) = (vec![T::default(); n], vec![0i32; n]);
        for ((line, totals), greatest) in self.rows(totals).zip(greatest.chunks(n)) {
            let (totals, greatest) = (&mut totals[..n], &greatest[..n]);
            for at in 0..n {
                (scales[at], units[at]) = (T::power_of_two(unit(greatest[at]).wrapping_neg()), 0);
            }
            for k in self.depth().step_by(PASS) {
                let a: [_; PASS] =
                    std::array::from_fn(|step| T::from_factor(self.a(line, k + step).value));
                let b: [_; PASS] = std::array::from_fn(|step| &b[(k + step) * lines..][..n]);
                for at in 0..n {
                    // At most 16 terms below 2^27, or 32 far smaller ones.
                    for step in 0..PASS {
                        // SAFETY: a `Number` is finite and below twice the power of its exponent, so
                        // a term is below `2^(greatest + 2)`, and in units below 2^27.
                        let term = unsafe { (a[step] * b[step][at] * scales[at]).whole() };
                        units[at] = units[at].wrapping_add(term);
                    }
                }
            }
            for at in 0..n {
                let unit = unit(greatest[at]);
                // SAFETY: as above.
                let own = unsafe { (totals[at] * power_of_two(unit.wrapping_neg())).whole() };
                totals[at] = (f64::from(units[at]) + f64::from(own)) * power_of_two(unit);
            }
        }
    }

    /// Raises each sum's exponent to that of its greatest product.
    #[inline(always)]
    fn raise_to_products(self, exponents: &mut [i16]) {
        for (line, exponents) in self.rows(exponents) {
            for k in self.depth() {
                let a = self.a(line, k).exponent;
                for (greatest, &b) in exponents.iter_mut().zip(self.b.exponents(k)) {
                    *greatest = a.wrapping_add(b).max(*greatest);
                }
            }
        }
    }

    /// Good enough to tell which infinity a sum is, or that it is NaN.
    #[cold]
    fn plain_sum(self, row: usize, column: usize) -> f64 {
        let product = |k| self.a(self.first_row + row, k).real() * self.b.get(column, k).real();
        self.depth().map(product).sum()
    }

    /// An H100 has no `mma` of 8-bit floats. It makes two of `f16`, from zero, and then adds C.
    fn add_through_halves(self, sums: &mut [u64]) {
        let Self { multiplier, a, b, first_row } = self;
        let Product { k, d, .. } = multiplier.product;
        let product = Product { k: k / 2, a: Factor::F16, b: Factor::F16, ..multiplier.product };
        let mut products = vec![0; sums.len()];
        for which in 0..2 {
            let (a, b) = (a.pairs_as_halves(which), b.pairs_as_halves(which));
            Multiplier { product, ..multiplier }.run(&a, &b, first_row, &mut products);
        }
        let format = if d == Type::F16 { Format::F16 } else { Format::F32 };
        let value = |bits: u64| format.decode(bits as u32).real();
        for (sum, product) in sums.iter_mut().zip(products) {
            *sum = format.encode(value(*sum) + value(product), Rounding::Nearest).into();
        }
    }
}

/// Doubles are summed by a chain of `fma`s.
struct Doubles<'a>(Task<'a>, &'a mut [u64]);

impl Apply for Doubles<'_> {
    type Output = ();

    fn apply(self, fma: impl Fn([u64; 4]) -> u64) {
        let Self(task, sums) = self;
        for (line, sums) in task.rows(sums) {
            for k in task.depth() {
                for (sum, b) in sums.iter_mut().zip(task.b.values(k)) {
                    *sum = fma([task.a(line, k).value.to_bits(), b.to_bits(), *sum, 0]);
                }
            }
        }
    }
}
