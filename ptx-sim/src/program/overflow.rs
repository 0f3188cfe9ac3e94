//! Checks an instruction's mark that its exact result fits a type.

use ptx_dsl_ir::{MulMode, Op, Role, Type};
use smallvec::SmallVec;

use crate::lanes::{self, Lanes};
use crate::report::Fault;
use crate::stop::{Origin, Stop};

/// The mathematical result, unless even 128 bits cannot hold it.
type Exact = fn([i128; 3]) -> Option<i128>;

pub(super) struct OverflowCheck {
    op: Op,
    ty: Type,
    /// The type that each source is read as.
    sources: SmallVec<[Type; 3]>,
    exact: Exact,
    /// Whether the result of sources that are not negative grows with each, and is not negative.
    is_monotonic: bool,
}

impl OverflowCheck {
    /// Gives `None` if the mark has no meaning on `op`.
    pub fn new(op: Op, ty: Type) -> Option<Self> {
        use MulMode::{Lo, Wide};
        let (is_monotonic, exact): (bool, Exact) = match op {
            Op::Add { .. } => (true, |[a, b, _]| Some(a + b)),
            Op::Sub { .. } => (false, |[a, b, _]| Some(a - b)),
            Op::Mul { mode: Lo | Wide, .. } => (true, |[a, b, _]| a.checked_mul(b)),
            Op::Mad { mode: Lo | Wide, .. } => (true, |[a, b, c]| a.checked_mul(b)?.checked_add(c)),
            Op::Shl { .. } => (true, |[a, b, _]| a.checked_mul(1 << b.clamp(0, 64))),
            Op::Div { .. } => (false, |[a, b, _]| a.checked_div(b).or(Some(0))),
            // It masks the amount of a shift, and must change nothing.
            Op::And { .. } => (false, |[a, b, _]| (a & b == a).then_some(a)),
            Op::Neg { .. } => (false, |[a, ..]| Some(-a)),
            Op::Mov { .. } | Op::Cvt { .. } => (true, |[a, ..]| Some(a)),
            _ => return None,
        };
        let form = op.form();
        let sources = form.operands.iter().filter(|slot| slot.role == Role::Source).map(|slot| {
            Type::integer(slot.ty.bits(), ty.is_signed()).filter(|_| !slot.ty.is_float())
        });
        Some(Self { op, ty, sources: sources.collect::<Option<_>>()?, exact, is_monotonic })
    }

    pub fn run(&self, sources: [&Lanes; 4], origin: Origin) -> Result<(), Stop> {
        if self.is_monotonic {
            // All the lanes' bits together bound each lane, and small numbers are the usual case.
            let bounds = self.read(|index| sources[index].iter().fold(0, |all, bits| all | bits));
            if bounds.iter().all(|&bound| bound >= 0) && self.fits(bounds) {
                return Ok(());
            }
        }
        lanes::each(origin.lanes).try_for_each(|lane| {
            let operands = self.read(|index| sources[index][lane]);
            if self.fits(operands) {
                Ok(())
            } else {
                Err(origin.lane(lane).fault(self.fault(operands)))
            }
        })
    }

    #[inline]
    fn read(&self, bits: impl Fn(usize) -> u64) -> [i128; 3] {
        std::array::from_fn(|index| {
            self.sources.get(index).map_or(0, |&ty| integer(ty, bits(index)))
        })
    }

    #[inline]
    fn fits(&self, operands: [i128; 3]) -> bool {
        (self.exact)(operands).is_some_and(|exact| integer(self.ty, exact as u64) == exact)
    }

    #[cold]
    fn fault(&self, operands: [i128; 3]) -> Fault {
        let sign = if self.ty.is_signed() { 'i' } else { 'u' };
        if let Op::And { .. } = self.op {
            return Fault::ShiftOverflow {
                amount: operands[0],
                bits: (operands[1] as u32).wrapping_add(1),
            };
        }
        Fault::Overflow {
            operation: self.op.mnemonic(),
            ty: format!("{sign}{}", self.ty.bits()),
            operands: operands[..self.sources.len()].to_vec(),
        }
    }
}

/// The number that the low bits stand for.
#[inline]
fn integer(ty: Type, bits: u64) -> i128 {
    if ty.is_signed() { ty.extend(bits).cast_signed().into() } else { ty.extend(bits).into() }
}
