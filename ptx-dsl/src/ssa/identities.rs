//! Rewrites of one operation into a value at hand or into cheaper operations.

use super::arithmetic::integer_conversion;
use super::compare::{mirrored, opposite};
use super::*;
use Arithmetic::*;
use ptx_dsl_ir::{Compare, MulMode, Round};

impl Folder<'_> {
    pub(super) fn simplify(&mut self, op: Op, args: &[Value], results: &[Value]) -> Option<Values> {
        match (op, results) {
            (Op::Unpack { ty }, _) => self.undone(args[0], Op::Pack { ty }),
            (Op::Unpack4 { ty }, _) => self.undone(args[0], Op::Pack4 { ty }),
            (_, &[result]) => self.simplify_one(op, args, result).map(|value| smallvec![value]),
            _ => None,
        }
    }

    /// The arguments of `inverse`, if that is what defines the value.
    fn undone(&self, value: Value, inverse: Op) -> Option<Values> {
        self.function.operation(value).filter(|&(op, _)| op == inverse).map(|(_, args)| args)
    }

    fn simplify_one(&mut self, op: Op, args: &[Value], result: Value) -> Option<Value> {
        let class = self.function.class(result);
        if let Some(bits) = self.facts(result).constant() {
            return Some(self.function.constant(class, bits));
        } else if let Some(binary) = self.function.binary_of(op, args) {
            return self.identity(binary).or_else(|| self.narrowed(binary, result));
        } else if let Some(comparison) = self.function.comparison_of(op, args) {
            return self.comparison(op, args, comparison);
        } else if let Some((to, from)) = integer_conversion(op) {
            return self.conversion(args[0], to, from, class);
        }
        match op {
            Op::Mov { ty } => match self.function.operation(args[0]) {
                _ if self.function.class(args[0]) == class => Some(args[0]),
                // A cast of bits, and back.
                Some((Op::Mov { ty: first }, inner)) if first == ty => Some(inner[0]),
                _ => None,
            },
            Op::Mad { mode, ty } => {
                let product = self.op(Op::Mul { mode, ty }, &args[..2], class);
                Some(self.binary(Add, false, product, args[2]))
            }
            Op::Not { .. } => match self.function.operation(args[0])? {
                (Op::Not { .. }, inner) => Some(inner[0]),
                (Op::Setp { compare, combine: None, ftz, ty }, inner) => {
                    let op = Op::Setp { compare: opposite(compare, ty)?, combine: None, ftz, ty };
                    Some(self.op(op, &inner, class))
                }
                _ => None,
            },
            Op::Selp { .. } => self.obvious_choice(args[2], args[0], args[1]),
            Op::Pack { ty } => {
                self.repacked(args, Op::Unpack { ty }).or_else(|| self.rounded_together(args))
            }
            Op::Pack4 { ty } => self.repacked(args, Op::Unpack4 { ty }),
            _ => None,
        }
    }

    /// One conversion of two `f32`s to a pair of `f16`s or `bf16`s, in place of one each.
    fn rounded_together(&mut self, halves: &[Value]) -> Option<Value> {
        let (op, low) = self.function.operation(halves[0])?;
        let high = self.undone(halves[1], op)?;
        let pair = [(Type::F16, Type::F16x2), (Type::Bf16, Type::Bf16x2)]
            .into_iter()
            .find_map(|(half, pair)| (op == Op::cvt(half, Type::F32)).then_some(pair))?;
        let both = Op::cvt_rounding(Some(Round::Rn), pair, Type::F32);
        Some(self.op(both, &[high[0], low[0]], Class::B32))
    }

    fn repacked(&self, parts: &[Value], unpack: Op) -> Option<Value> {
        let Definition::Result(id) = self.function.values[parts[0]].definition else { return None };
        let source = &self.function.instructions[id];
        (source.kind == Kind::Op(unpack) && source.results[..] == *parts).then(|| source.args[0])
    }

    pub(super) fn obvious_choice(&self, condition: Value, a: Value, b: Value) -> Option<Value> {
        let is_undefined = |value| self.function.values[value].definition == Definition::Undefined;
        match self.facts(condition).constant() {
            Some(bit) => Some(if bit != 0 { a } else { b }),
            None if a == b || is_undefined(b) => Some(a),
            None => is_undefined(a).then_some(b),
        }
    }

    fn identity(&mut self, binary: Binary) -> Option<Value> {
        let Binary { kind, signed, left, right } = binary;
        let class = self.function.class(left);
        if signed && self.are_natural(&[left, right]) {
            return Some(self.binary(kind, false, left, right));
        }
        if let Some(constant) = self.function.as_constant(right)
            && let Some(value) = self.constant_identity(binary, constant)
        {
            return Some(value);
        }
        match kind {
            Sub | Xor if left == right => Some(self.function.constant(class, 0)),
            And | Or | Min | Max if left == right => Some(left),
            _ if signed => None,
            Min | Max if self.is_below(left, 0, right) => {
                Some(if kind == Min { left } else { right })
            }
            Min | Max if self.is_below(right, 0, left) => {
                Some(if kind == Min { right } else { left })
            }
            Rem if self.is_below(left, 1, right) => Some(left),
            Sub => match self.function.as_binary(left)? {
                Binary { kind: Add, left: a, right: b, .. } if a == right => Some(b),
                Binary { kind: Add, left: a, right: b, .. } if b == right => Some(a),
                _ => None,
            },
            _ => None,
        }
    }

    fn constant_identity(&mut self, binary: Binary, constant: u64) -> Option<Value> {
        let Binary { kind, signed, left, .. } = binary;
        let class = self.function.class(left);
        let facts = self.facts(left);
        match (kind, constant) {
            (Add | Sub | Or | Xor | Shl | Shr, 0) | (Mul | Div, 1) => Some(left),
            (Add, _) => self.offset(left, constant.into()),
            (Sub, _) => self.offset(left, -i128::from(constant)),
            (Xor, 1) if class == Class::Pred => Some(self.not(left)),
            _ if signed => None,
            (MulWide, 1) if class == Class::B32 => Some(self.resize(left, Class::B64)),
            (Div, _) if constant.is_power_of_two() => {
                Some(self.with_constant(Shr, left, constant.ilog2().into()))
            }
            (Rem, _) if constant.is_power_of_two() => {
                Some(self.with_constant(And, left, constant - 1))
            }
            (And, _) => {
                let high = u128::from(u64::MAX) >> facts.max.leading_zeros();
                let possible = high >> facts.zeros << facts.zeros;
                (possible & !u128::from(constant) == 0).then_some(left)
            }
            (Mul, _) => {
                let inner = self.function.as_binary(left).filter(|inner| inner.kind == Mul)?;
                let factor = self.function.as_constant(inner.right)?.wrapping_mul(constant);
                Some(self.with_constant(Mul, inner.left, factor))
            }
            _ => None,
        }
    }

    /// `value + offset`, if the value has an offset of its own to absorb it.
    fn offset(&mut self, value: Value, offset: i128) -> Option<Value> {
        let ty = self.function.class(value).integer(true);
        let wrapped = |offset: i128| ty.extend(offset as u64) as i64;
        if let Some((symbol, first)) = self.function.as_address(value) {
            let sum = i32::try_from(wrapped(i128::from(first) + offset)).ok()?;
            return Some(self.function.address(symbol, sum));
        }
        let (base, first) = self.function.as_offset(value)?;
        let sum = wrapped(first + offset);
        Some(self.with_constant(if sum < 0 { Sub } else { Add }, base, sum.unsigned_abs()))
    }

    /// A 64-bit operation done in 32 bits.
    fn narrowed(&mut self, binary: Binary, result: Value) -> Option<Value> {
        let Binary { kind, signed, left, right } = binary;
        if !self.scope.narrows || signed || self.function.class(left) != Class::B64 {
            return None;
        }
        let small = |value| self.facts(value).fits(Type::U32);
        let all_small = small(left) && small(right);
        let fits = if kind.is_modular() { small(result) } else { all_small && kind != MulHigh };
        let shift = self.function.as_constant(right).filter(|&bits| kind == Shl && bits < 32);
        if !fits && !(all_small && (kind == Mul || shift.is_some())) {
            return None;
        }
        let [left, right] = [left, right].map(|value| self.resize(value, Class::B32));
        let narrow = match shift {
            _ if fits => self.binary(kind, false, left, right),
            Some(bits) => self.with_constant(MulWide, left, 1 << bits),
            None => self.binary(MulWide, false, left, right),
        };
        let facts = self.facts(result);
        self.refine(narrow, facts);
        Some(self.resize(narrow, Class::B64))
    }

    fn comparison(&mut self, op: Op, args: &[Value], comparison: Comparison) -> Option<Value> {
        let Op::Setp { compare, ty, .. } = op else { return None };
        let class = self.function.class(args[0]);
        if comparison.signed && self.are_natural(args) {
            return Some(self.op(Op::setp(compare, class.integer(false)), args, Class::Pred));
        } else if let Some(truth) = self.decide(comparison) {
            return Some(self.function.constant(Class::Pred, truth.into()));
        } else if self.function.as_constant(args[0]).is_some() && self.function.is_computed(args[1])
        {
            return Some(self.op(
                Op::setp(mirrored(compare), ty),
                &[args[1], args[0]],
                Class::Pred,
            ));
        } else if let Some(condition) = self.compared_choice(op, args) {
            return Some(condition);
        }
        if let (Compare::Eq | Compare::Ne, Some(a), Some(b)) =
            (compare, self.as_flag(args[0]), self.as_flag(args[1]))
        {
            let differ = self.binary(Xor, false, a, b);
            return Some(if compare == Compare::Ne { differ } else { self.not(differ) });
        }
        let small = args.iter().all(|&arg| self.facts(arg).fits(Type::U32));
        (self.scope.narrows && class == Class::B64 && small).then(|| {
            let args = [args[0], args[1]].map(|arg| self.resize(arg, Class::B32));
            self.op(Op::setp(compare, Type::U32), &args, Class::Pred)
        })
    }

    /// The `bool` that this number was made from.
    fn as_flag(&self, value: Value) -> Option<Value> {
        let (Op::Selp { .. }, choice) = self.function.operation(value)? else { return None };
        let sides = [choice[0], choice[1]].map(|side| self.function.as_constant(side));
        (sides == [Some(1), Some(0)]).then_some(choice[2])
    }

    /// Compares a choice of constants with a constant, as for a tag or a `bool` that was a number.
    fn compared_choice(&mut self, op: Op, args: &[Value]) -> Option<Value> {
        let (Op::Selp { .. }, choice) = self.function.operation(args[0])? else { return None };
        let is_constant = |value| self.function.as_constant(value).is_some();
        let is_test = matches!(op, Op::Setp { compare: Compare::Eq | Compare::Ne, .. });
        (is_test && [choice[0], choice[1], args[1]].into_iter().all(is_constant)).then(|| {
            let [a, b] =
                [choice[0], choice[1]].map(|arg| self.op(op, &[arg, args[1]], Class::Pred));
            self.select(choice[2], a, b)
        })
    }

    fn conversion(&mut self, source: Value, to: Type, from: Type, class: Class) -> Option<Value> {
        let (source_class, facts) = (self.function.class(source), self.facts(source));
        let whole = from.bits() == source_class.ty().bits() && to.bits() == class.ty().bits();
        let exact = facts.fits(from) && facts.fits(to);
        if source_class == class && (whole || exact) {
            return Some(source);
        }
        // The sign matters only when a negative number is extended.
        if (exact || (whole && to.bits() < from.bits()) || (whole && from.is_unsigned()))
            && (to, from) != (class.integer(false), source_class.integer(false))
            && !source_class.is_float()
        {
            return Some(self.resize(source, class));
        }
        match (whole, source_class, class) {
            (true, Class::B32, Class::B64) if from.is_unsigned() => {
                let wide = self.function.as_truncated(source)?;
                self.facts(wide).fits(Type::U32).then_some(wide)
            }
            (true, Class::B64, Class::B32) => match self.function.operation(source)? {
                (Op::Mul { mode: MulMode::Wide, .. }, factors) => {
                    Some(self.binary(Mul, false, factors[0], factors[1]))
                }
                (op, inner) => integer_conversion(op)
                    .filter(|(to, from)| to.bits() == 64 && from.bits() == 32)
                    .map(|_| inner[0]),
            },
            _ => None,
        }
    }
}
