//! `D = A * B + C`, bit for bit as an H100 computes it.
//!
//! For each element of D, the exact products and C are aligned to the greatest of their exponents,
//! cut off a fixed number of bits below that, and added as integers. The sum is then cut to `f32`,
//! or rounded to `f16`. Every step here is exact in an `f64` or an `i32`, so no host can differ.

use ptx_ir::{Apply, Factor, Op, Product, Round, Type};

use super::number::{Format, Number, Rounding, is_special, power_of_two};
use super::operand::{Operand, Strip, WIDTH};

/// The bits that each term keeps below the greatest exponent.
const KEPT_BITS: i32 = 25;
/// The same for `wgmma` of 8-bit floats, whose `f32` results also have a fraction this short.
const KEPT_BITS_FP8: i32 = 13;
/// Terms are never aligned to a lower exponent than this.
const LOWEST_ALIGNMENT: i16 = -133;
/// Above the exponent of any finite product.
const HIGHEST_ALIGNMENT: i16 = 300;

/// What an instruction says about its arithmetic.
#[derive(Clone, Copy)]
pub(crate) struct Multiplier {
    pub product: Product,
    pub saturates: bool,
    pub round: Round,
    /// Whether exactly one of A and B is negated.
    pub negates: bool,
}

/// The bits of neighbouring elements in a row of C, and then of D.
type Sums = [u64; WIDTH];

impl Multiplier {
    /// Replaces C by D in `sums`, which holds the rows from `first_row` on, one after another.
    pub fn run(self, a: &Operand, b: &Operand, first_row: usize, sums: &mut [u64]) {
        let Product { m, d, a: factor, .. } = self.product;
        let task = Task { multiplier: self, a, b, first_row, sums };
        match factor {
            Factor::S8 | Factor::U8 => task.each(|row, b, sums| self.add_integers(row, b, sums)),
            Factor::F64 => {
                let Self { round, .. } = self;
                let fma = Op::Fma { round, ftz: false, sat: false, relu: false, ty: Type::F64 };
                ptx_ir::meaning(fma, task).expect("`fma` has a meaning in each rounding");
            }
            _ if factor.is_fp8() && m < 64 => task.through_halves(),
            _ if d == Type::F16 => task.each(|row, b, sums| {
                self.add_floats(row, b, sums, Format::F16, Rounding::Nearest);
            }),
            _ => task.each(|row, b, sums| {
                self.add_floats(row, b, sums, Format::F32, Rounding::TowardZero);
            }),
        }
    }

    #[inline(always)]
    fn add_integers(self, row: &[Number], b: &[Strip], sums: &mut Sums) {
        for (column, sum) in sums.iter_mut().enumerate() {
            let products = row.iter().zip(b).map(|(a, b)| a.value * b.values[column]);
            let exact = products.sum::<f64>() as i64 + i64::from(*sum as i32);
            let limited = exact.clamp(i32::MIN.into(), i32::MAX.into());
            *sum = (if self.saturates { limited } else { exact } as u32).into();
        }
    }

    #[inline(always)]
    fn add_floats(
        self,
        row: &[Number],
        b: &[Strip],
        sums: &mut Sums,
        format: Format,
        rounding: Rounding,
    ) {
        let is_fp8 = self.product.a.is_fp8();
        let mut c = Strip::ZERO;
        (0..WIDTH).for_each(|column| c.set(column, format.decode(sums[column] as u32)));
        let totals = aligned_sums(row, b, &c, if is_fp8 { KEPT_BITS_FP8 } else { KEPT_BITS });
        for (sum, total) in sums.iter_mut().zip(totals) {
            let is_short = is_fp8 && format == Format::F32 && !total.is_nan();
            let dropped = if is_short { 23 - KEPT_BITS_FP8 } else { 0 };
            let bits = format.encode(total, rounding) >> dropped << dropped;
            // A tensor core never gives -0.
            *sum = if bits == format.sign() { 0 } else { bits.into() };
        }
    }
}

/// The sums of one row of A with neighbouring columns of B, before they are rounded.
#[inline(always)]
fn aligned_sums(row: &[Number], b: &[Strip], c: &Strip, kept_bits: i32) -> [f64; WIDTH] {
    let mut greatest = c.exponents;
    for (a, b) in row.iter().zip(b) {
        for (greatest, exponent) in greatest.iter_mut().zip(b.exponents) {
            *greatest = a.exponent.wrapping_add(exponent).max(*greatest);
        }
    }
    let unit =
        greatest.map(|it| i32::from(it.clamp(LOWEST_ALIGNMENT, HIGHEST_ALIGNMENT)) - kept_bits);
    let scale = unit.map(|unit| power_of_two(-unit));
    // SAFETY: a `Number` is finite and below twice the power of its exponent, so a term is below
    // `2^(greatest + 2)`, and in units below `2^(kept_bits + 2)`, which fits.
    let in_units =
        |term: f64, column: usize| unsafe { (term * scale[column]).to_int_unchecked::<i32>() };
    // At most 16 terms below 2^27, or 32 far smaller ones.
    let mut units = [0i32; WIDTH];
    for (a, b) in row.iter().zip(b) {
        for (column, units) in units.iter_mut().enumerate() {
            *units = units.wrapping_add(in_units(a.value * b.values[column], column));
        }
    }
    let mut totals: [f64; WIDTH] = std::array::from_fn(|column| {
        let units = f64::from(units[column]) + f64::from(in_units(c.values[column], column));
        units * power_of_two(unit[column])
    });
    if greatest.into_iter().max().is_some_and(is_special) {
        for column in (0..WIDTH).filter(|&column| is_special(greatest[column])) {
            let products = row.iter().zip(b).map(|(a, b)| a.real() * b.get(column).real());
            totals[column] = products.sum::<f64>() + c.get(column).real();
        }
    }
    totals
}

struct Task<'a> {
    multiplier: Multiplier,
    a: &'a Operand,
    b: &'a Operand,
    first_row: usize,
    sums: &'a mut [u64],
}

impl Task<'_> {
    /// Calls `add` with each row of A, each strip of columns of B, and their sums.
    #[inline(always)]
    fn each(self, add: impl Fn(&[Number], &[Strip], &mut Sums)) {
        let Self { multiplier, a, b, first_row, sums } = self;
        let mut row = Vec::new();
        for (line, sums) in (first_row..).zip(sums.chunks_mut(multiplier.product.n.into())) {
            row.clear();
            row.extend(a.around(line).iter().map(|strip| strip.get(line % WIDTH)));
            if multiplier.negates {
                row.iter_mut().for_each(|number| number.value = -number.value);
            }
            for (index, sums) in sums.as_chunks_mut().0.iter_mut().enumerate() {
                add(&row, b.around(index * WIDTH), sums);
            }
        }
    }

    /// An H100 has no `mma` of 8-bit floats. It makes two of `f16`, from zero, and then adds C.
    fn through_halves(self) {
        let Self { mut multiplier, a, b, first_row, sums } = self;
        (multiplier.product.a, multiplier.product.b) = (Factor::F16, Factor::F16);
        let mut products = vec![0; sums.len()];
        for which in 0..2 {
            let (a, b) = (a.pairs_as_halves(which), b.pairs_as_halves(which));
            multiplier.run(&a, &b, first_row, &mut products);
        }
        let format = if multiplier.product.d == Type::F16 { Format::F16 } else { Format::F32 };
        let value = |bits: u64| format.decode(bits as u32).real();
        for (sum, product) in sums.iter_mut().zip(products) {
            *sum = format.encode(value(*sum) + value(product), Rounding::Nearest).into();
        }
    }
}

/// Doubles are summed by a chain of `fma`s.
impl Apply for Task<'_> {
    type Output = ();

    fn apply(self, fma: impl Fn([u64; 4]) -> u64) {
        self.each(|row, b, sums| {
            for (a, b) in row.iter().zip(b) {
                for (sum, b) in sums.iter_mut().zip(b.values) {
                    *sum = fma([a.value.to_bits(), b.to_bits(), *sum, 0]);
                }
            }
        });
    }
}
