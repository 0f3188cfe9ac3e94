//! What is known of an integer's bits, and how each operation changes it.

use super::arithmetic::greatest;
use super::{Arithmetic, Class};
use ptx_dsl_ir::{Special, Target, Type};

/// Bounds on a value read as unsigned. A predicate is 0 or 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Facts {
    pub min: u64,
    pub max: u64,
    /// This many low bits are zero.
    pub zeros: u32,
}

impl Facts {
    pub fn any(class: Class) -> Self {
        Self::between(0, class.ty().mask())
    }

    pub fn between(min: u64, max: u64) -> Self {
        Self { min, max, zeros: 0 }
    }

    pub fn exactly(bits: u64) -> Self {
        Self { min: bits, max: bits, zeros: bits.trailing_zeros() }
    }

    pub fn with_zeros(self, zeros: u32) -> Self {
        self.and(Self { zeros, ..self })
    }

    pub fn constant(self) -> Option<u64> {
        (self.min == self.max).then_some(self.min)
    }

    pub fn fits(self, ty: Type) -> bool {
        self.max <= greatest(ty)
    }

    /// What follows if both hold. They can only conflict in code that never runs.
    pub fn and(self, other: Self) -> Self {
        let zeros = self.zeros.max(other.zeros).min(64);
        let step = 1u128 << zeros;
        let min = (u128::from(self.min.max(other.min)) + step - 1) & !(step - 1);
        let max = u128::from(self.max.min(other.max)) & !(step - 1);
        if min > max { self } else { Self { min: min as u64, max: max as u64, zeros } }
    }

    /// What follows if either holds.
    pub fn or(self, other: Self) -> Self {
        let zeros = self.zeros.min(other.zeros);
        Self { min: self.min.min(other.min), max: self.max.max(other.max), zeros }
    }

    /// The bounds of a value of this class, read with or without a sign.
    pub fn read(self, class: Class, signed: bool) -> (i128, i128) {
        let ty = class.integer(signed);
        let (min, max, top) = (self.min.into(), self.max.into(), i128::from(greatest(ty)));
        match (min > top, max > top) {
            (false, false) => (min, max),
            (true, _) => (min - 2 * (top + 1), max - 2 * (top + 1)),
            (false, true) => (-top - 1, top),
        }
    }

    pub(super) fn of_special(special: Special, block: [u32; 3]) -> Option<Self> {
        let grid = Target::Sm80.limits().grid;
        let below = |end: u32| Self::between(0, u64::from(end).saturating_sub(1));
        Some(match special {
            Special::Tid(axis) => below(block[axis as usize]),
            Special::Ntid(axis) => Self::exactly(block[axis as usize].into()),
            Special::Ctaid(axis) | Special::ClusterId(axis) => below(grid[axis as usize]),
            Special::Nctaid(axis) | Special::NclusterId(axis) => {
                Self::between(1, grid[axis as usize].into())
            }
            Special::LaneId => below(32),
            _ => return None,
        })
    }

    /// After extending or truncating from one integer type to another, in a register of `class`.
    pub(super) fn converted(self, to: Type, from: Type, class: Class) -> Self {
        let zeros = self.zeros.min(from.bits());
        let range = if self.fits(from) && self.fits(to) {
            self
        } else if from.is_unsigned() && greatest(from) <= greatest(to) {
            Self::between(0, from.mask())
        } else if to.is_unsigned() {
            Self::between(0, to.mask())
        } else {
            Self::any(class)
        };
        range.with_zeros(zeros)
    }

    /// After an unsigned operation whose result has this class.
    pub fn apply(kind: Arithmetic, a: Self, b: Self, class: Class) -> Self {
        use Arithmetic::*;
        let width = class.ty().bits();
        let ([a_min, a_max], [b_min, b_max]) =
            ([a.min, a.max].map(u128::from), [b.min, b.max].map(u128::from));
        let common = a.zeros.min(b.zeros);
        let [least_shift, most_shift] = [b.min, b.max].map(|shift| shift.min(64) as u32);
        let all_ones = u128::from(u64::MAX) >> (a.max | b.max).leading_zeros();
        let unknown = u128::MAX;
        let (min, max, zeros) = match kind {
            Add => (a_min + b_min, a_max + b_max, common),
            Sub if a_min >= b_max => (a_min - b_max, a_max - b_min, common),
            Sub => (0, unknown, common),
            Mul | MulWide => (a_min * b_min, a_max * b_max, a.zeros + b.zeros),
            MulHigh => ((a_min * b_min) >> width, (a_max * b_max) >> width, 0),
            // Dividing by zero gives anything.
            Div | Rem if b_min == 0 => (0, unknown, 0),
            Div => (a_min / b_max, a_max / b_min, 0),
            Rem => (0, a_max.min(b_max - 1), 0),
            Min => (a_min.min(b_min), a_max.min(b_max), common),
            Max => (a_min.max(b_min), a_max.max(b_max), common),
            And => (0, a_max.min(b_max), a.zeros.max(b.zeros)),
            Or => (a_min.max(b_min), all_ones.min(a_max + b_max), common),
            Xor => (0, all_ones.min(a_max + b_max), common),
            Shl => (a_min << least_shift, a_max << most_shift, a.zeros + least_shift),
            Shr => (a_min >> most_shift, a_max >> least_shift, a.zeros.saturating_sub(most_shift)),
        };
        let wraps = max > class.ty().mask().into();
        let range = if wraps { Self::any(class) } else { Self::between(min as u64, max as u64) };
        range.with_zeros(zeros)
    }
}
