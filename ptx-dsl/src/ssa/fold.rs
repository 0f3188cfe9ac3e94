//! Places instructions, unless something simpler or earlier has the same value.
//!
//! The builder and the passes share this, so each rule is written once. A rule only uses what the
//! [`Scope`] and the facts of values say, never a `must_fit` mark.

use super::arithmetic::integer_conversion;
use super::scope::Key;
use super::*;
use ptx_dsl_ir::Compare;

/// Appends to one block.
pub(crate) struct Folder<'a> {
    pub function: &'a mut Function,
    pub scope: &'a mut Scope,
    pub block: Block,
    /// Given to the instructions that rules create.
    pub location: LocationId,
}

impl Folder<'_> {
    pub fn emit(&mut self, emit: Emit<'_>) -> Values {
        let id = self.function.add_instruction(emit);
        self.place(id).unwrap_or_else(|| self.function.instructions[id].results.clone())
    }

    /// The result of a pure operation on constants, unless it may overflow. Most of what a kernel
    /// computes while it is built is such, and this leaves no instruction behind for the passes to skip.
    pub fn constant_result(
        &mut self,
        op: Op,
        args: &[Value],
        class: Class,
        must_fit: Option<Type>,
    ) -> Option<Value> {
        let constants = args.iter().all(|&arg| self.function.as_constant(arg).is_some());
        let fits = constants && must_fit.is_none_or(|ty| self.surely_fits(op, args, ty));
        Some(fits.then(|| self.evaluate(op, args, class, 1))??[0])
    }

    /// Emits an unmarked operation with one result.
    pub fn op(&mut self, op: Op, args: &[Value], class: Class) -> Value {
        self.emit(Emit { op, args, results: &[class], must_fit: None, location: self.location })[0]
    }

    pub fn binary(&mut self, kind: Arithmetic, signed: bool, left: Value, right: Value) -> Value {
        let class = self.function.class(left);
        let result = match (kind, class) {
            (Arithmetic::MulWide, Class::B16) => Class::B32,
            (Arithmetic::MulWide, _) => Class::B64,
            _ => class,
        };
        self.op(kind.op(class, signed), &[left, right], result)
    }

    /// An unsigned operation with a constant on the right.
    pub fn with_constant(&mut self, kind: Arithmetic, left: Value, right: u64) -> Value {
        let shifts = matches!(kind, Arithmetic::Shl | Arithmetic::Shr);
        let class = if shifts { Class::B32 } else { self.function.class(left) };
        let right = self.function.constant(class, right);
        self.binary(kind, false, left, right)
    }

    /// Truncates, or extends with zeros.
    pub fn resize(&mut self, value: Value, to: Class) -> Value {
        let from = self.function.class(value);
        if from == to {
            return value;
        }
        self.op(Op::cvt(to.integer(false), from.integer(false)), &[value], to)
    }

    /// An unsigned comparison.
    pub fn compare(&mut self, compare: Compare, left: Value, right: Value) -> Value {
        let ty = self.function.class(left).integer(false);
        self.op(Op::setp(compare, ty), &[left, right], Class::Pred)
    }

    /// Lets an access that is not placed yet happen only where `condition` holds too.
    pub fn restrict(&mut self, id: InstructionId, condition: Value) {
        let own = self.function.instructions[id].guard;
        let both = own.map_or(condition, |own| self.binary(Arithmetic::And, false, condition, own));
        self.function.instructions[id].guard =
            Some(both).filter(|&both| self.function.as_constant(both) != Some(1));
    }

    pub fn not(&mut self, predicate: Value) -> Value {
        self.op(Op::Not { ty: Type::Pred }, &[predicate], Class::Pred)
    }

    pub fn select(&mut self, condition: Value, then: Value, otherwise: Value) -> Value {
        use Arithmetic::{And, Or};
        let class = self.function.class(then);
        if let Some(chosen) = self.obvious_choice(condition, then, otherwise) {
            return chosen;
        } else if class != Class::Pred {
            return self.op(Op::Selp { ty: class.ty() }, &[then, otherwise, condition], class);
        }
        // PTX cannot select a predicate.
        if self.function.as_constant(then) == Some(1) || then == condition {
            return self.binary(Or, false, condition, otherwise);
        } else if self.function.as_constant(otherwise) == Some(0) || otherwise == condition {
            return self.binary(And, false, condition, then);
        }
        let unless = self.not(condition);
        if self.function.as_constant(otherwise) == Some(1) {
            return self.binary(Or, false, unless, then);
        }
        let then = self.binary(And, false, condition, then);
        let otherwise = self.binary(And, false, unless, otherwise);
        self.binary(Or, false, then, otherwise)
    }

    /// The value as it stands here: a constant, if only one is possible.
    pub fn current(&mut self, value: Value) -> Value {
        let value = self.function.resolve(value);
        match self.facts(value).constant() {
            Some(bits) => self.function.constant(self.function.class(value), bits),
            None => value,
        }
    }

    /// Appends an operation that is in no block, or else gives the values that replace its results.
    pub fn place(&mut self, id: InstructionId) -> Option<Values> {
        let Instruction { kind, effect, mut args, results, .. } =
            self.function.instructions[id].clone();
        let Kind::Op(op) = kind else { unreachable!("a check is not an operation") };
        args.iter_mut().for_each(|arg| *arg = self.current(*arg));
        if self.function.binary_of(op, &args).is_some_and(|binary| binary.kind.commutes())
            && self.function.as_constant(args[0]).is_some()
            && self.function.as_constant(args[1]).is_none()
        {
            args.swap(0, 1);
        }
        self.function.instructions[id].args = args.clone();
        for &result in &results {
            if let Some(facts) = self.derive(op, &args, self.function.class(result)) {
                self.function.learn(result, facts);
            }
        }
        if effect == Effect::Pure
            && !results.is_empty()
            && let Some(values) = self.replacement(id, op, &args, &results)
        {
            return Some(values);
        }
        self.function.blocks[self.block].instructions.push(id);
        None
    }

    fn replacement(
        &mut self,
        id: InstructionId,
        op: Op,
        args: &[Value],
        results: &[Value],
    ) -> Option<Values> {
        let must_fit = self.function.instructions[id].must_fit;
        let must_fit = must_fit.filter(|&ty| !self.surely_fits(op, args, ty));
        self.function.instructions[id].must_fit = must_fit;
        // An operation that may overflow stays as it is, for the simulator to report.
        if must_fit.is_none() {
            let evaluated = self.evaluate(op, args, self.function.class(results[0]), results.len());
            let simpler = evaluated.or_else(|| self.simplify(op, args, results));
            let same_class = |(&new, &old)| self.function.class(new) == self.function.class(old);
            if simpler.as_ref().is_some_and(|values| values.iter().zip(results).all(same_class)) {
                return simpler;
            }
        }
        if !self.scope.is_open() {
            return None;
        }
        let key = self.key(op, args, results[0]);
        let earlier = self.scope.numbered(&key).map(|id| &self.function.instructions[id]);
        if let Some(earlier) = earlier.filter(|e| must_fit.is_none() || e.must_fit == must_fit) {
            return Some(earlier.results.clone());
        }
        self.scope.number(key, id);
        None
    }

    /// The same for all spellings of one operation.
    fn key(&self, op: Op, args: &[Value], result: Value) -> Key {
        let (mut op, mut args) = (op, Values::from(args));
        if let Some(Binary { kind, signed, left, .. }) = self.function.binary_of(op, &args) {
            op = kind.op(self.function.class(left), signed);
            if kind.commutes() {
                args.sort();
            }
        } else if let Some(comparison) = self.function.comparison_of(op, &args) {
            let compare = match comparison.relation {
                Relation::Equal => Compare::Eq,
                Relation::Unequal => Compare::Ne,
                Relation::Below(0) => Compare::Le,
                Relation::Below(_) => Compare::Lt,
            };
            op = Op::setp(compare, self.function.class(args[0]).integer(comparison.signed));
            args = smallvec![comparison.left, comparison.right];
        }
        (op, args, self.function.class(result))
    }

    fn evaluate(&mut self, op: Op, args: &[Value], class: Class, count: usize) -> Option<Values> {
        let sources = args.iter().map(|&arg| self.function.as_constant(arg));
        let sources: SmallVec<[u64; 4]> = sources.collect::<Option<_>>()?;
        if let Op::Unpack { .. } | Op::Unpack4 { .. } = op {
            let parts = (0..).step_by(class.ty().bits() as usize).take(count);
            return Some(
                parts.map(|bit| self.function.constant(class, sources[0] >> bit)).collect(),
            );
        }
        let bits = ptx_dsl_ir::evaluate(op, &sources)?;
        let slot = op.form().operands[0];
        let bits = if slot.widens { slot.ty.extend(bits) } else { bits };
        Some(smallvec![self.function.constant(class, bits)])
    }

    /// Records in the scope what follows for a value from what is known there of its arguments.
    pub fn predict(&mut self, value: Value) {
        let Some((op, mut args)) = self.function.operation(value) else { return };
        args.iter_mut().for_each(|arg| *arg = self.current(*arg));
        let class = self.function.class(value);
        let constant = op.form().is_pure().then(|| self.evaluate(op, &args, class, 1)).flatten();
        let facts = match (constant, self.function.comparison_of(op, &args)) {
            (Some(constant), _) => Some(self.facts(constant[0])),
            (_, Some(test)) => self.decide(test).map(|truth| Facts::exactly(truth.into())),
            _ => self.derive(op, &args, class),
        };
        facts.into_iter().for_each(|facts| self.refine(value, facts));
    }

    /// What follows for a result of this class from what is known of the arguments.
    pub fn derive(&self, op: Op, args: &[Value], class: Class) -> Option<Facts> {
        if class.is_float() {
            return None;
        }
        if let Some(Binary { kind, signed, left, right }) = self.function.binary_of(op, args) {
            let (a, b) = (self.facts(left), self.facts(right));
            if signed && !self.are_natural(&[left, right]) {
                let ty = class.integer(true);
                let floor = kind == Arithmetic::Max && (a.fits(ty) || b.fits(ty));
                let ceiling = kind == Arithmetic::Shr && a.fits(ty);
                return (floor || ceiling).then(|| Facts::between(0, greatest(ty)));
            }
            let facts = Facts::apply(kind, a, b, class);
            if kind == Arithmetic::Sub && self.is_below(right, 0, left) {
                let min = self.is_below(right, 1, left).into();
                return Some(facts.and(Facts::between(min, a.max.saturating_sub(b.min))));
            }
            return Some(facts);
        }
        if let Some((to, from)) = integer_conversion(op) {
            return Some(self.facts(args[0]).converted(to, from, class));
        }
        match op {
            Op::Selp { .. } => Some(self.facts(args[0]).or(self.facts(args[1]))),
            Op::Popc { ty } | Op::Clz { ty } => Some(Facts::between(0, ty.bits().into())),
            Op::Ld { ty, .. } | Op::Cvt { to: ty, .. } if ty.is_unsigned() => {
                Some(Facts::between(0, ty.mask()))
            }
            _ => None,
        }
    }

    /// Whether no value is negative when read with a sign.
    pub(super) fn are_natural(&self, values: &[Value]) -> bool {
        values.iter().all(|&value| self.facts(value).fits(self.function.class(value).integer(true)))
    }

    /// Whether the exact result is in the range of `ty`.
    fn surely_fits(&self, op: Op, args: &[Value], ty: Type) -> bool {
        let read = |value| self.facts(value).read(self.function.class(value), ty.is_signed());
        let top = i128::from(greatest(ty));
        let range = if ty.is_signed() { -top - 1..=top } else { 0..=top };
        if let Op::Neg { .. } = op {
            return read(args[0]).0 > *range.start();
        }
        let Some(Binary { kind, left, right, .. }) = self.function.binary_of(op, args) else {
            return false;
        };
        let (a, b) = (read(left), read(right));
        // An operand that is 0, or a factor of 1, leaves the other as it is.
        let neutral = i128::from(kind == Arithmetic::Mul);
        let extremes = match kind {
            Arithmetic::Add | Arithmetic::Sub | Arithmetic::Mul if b == (neutral, neutral) => {
                return true;
            }
            Arithmetic::Sub if ty.is_unsigned() => return self.is_below(right, 0, left),
            // The mask of a shift's amount, which must change nothing.
            Arithmetic::And => return 0 <= a.0 && a.1 <= b.0,
            Arithmetic::Add => [a.0 + b.0, a.1 + b.1, 0, 0],
            Arithmetic::Sub => [a.0 - b.1, a.1 - b.0, 0, 0],
            Arithmetic::Mul => {
                [(a.0, b.0), (a.0, b.1), (a.1, b.0), (a.1, b.1)].map(|(a, b)| a.saturating_mul(b))
            }
            _ => return false,
        };
        extremes.iter().all(|extreme| range.contains(extreme))
    }
}
