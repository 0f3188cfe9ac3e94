//! Checks one operand against its slot.

use super::{Check, Verifier, available, ensure};
use crate::{
    Base, Function, Op, Operand, Parameter, Register, RegisterDeclaration, Role, Shape, Slot,
    Space, Special, Symbol, Type, Variable,
};

/// What a symbol names.
pub(super) struct Object<'a> {
    pub name: &'a str,
    /// A function has none.
    pub space: Option<Space>,
    pub bytes: u64,
}

impl<'a> Object<'a> {
    fn variable(variable: &'a Variable) -> Self {
        Self { name: &variable.name, space: Some(variable.space), bytes: variable.bytes() }
    }

    fn parameter(parameter: &'a Parameter) -> Self {
        Self { name: &parameter.name, space: Some(Space::Param), bytes: parameter.bytes() }
    }

    fn function(function: &'a Function) -> Self {
        Self { name: &function.name, space: None, bytes: 0 }
    }
}

/// Whether a register of type `held` can stand in `slot`. Untyped bits go with anything of their
/// width, and signed integers with unsigned ones.
fn holds(held: Type, slot: Slot) -> bool {
    let wanted = slot.ty;
    let related = held == wanted
        || held.is_untyped()
        || wanted.is_untyped()
        || (held.is_integer() && wanted.is_integer());
    let wider = slot.widens && held.bits() > wanted.bits();
    (related && (held.bits() == wanted.bits() || wider))
        || (held == Type::Pred && slot.or_predicate)
}

impl Verifier<'_> {
    pub fn register(&self, register: Register) -> Check<&RegisterDeclaration> {
        let declaration = self.function.registers.get(register.index());
        declaration.ok_or_else(|| format!("register {} is not declared", register.0))
    }

    pub fn predicate(&self, register: Register) -> Check {
        self.typed(register, Slot::new(Role::Source, Shape::Scalar, Type::Pred))
    }

    fn typed(&self, register: Register, slot: Slot) -> Check {
        let RegisterDeclaration { name, ty } = self.register(register)?;
        ensure!(
            holds(ty.register_type(), slot),
            "expected `.{}`, and `{name}` is `.{ty}`",
            slot.ty
        );
        Ok(())
    }

    pub fn symbol(&self, symbol: Symbol) -> Check<Object<'_>> {
        let (module, function) = (self.module, self.function);
        let object = match symbol {
            Symbol::Module(id) => module.variables.get(id.index()).map(Object::variable),
            Symbol::Local(id) => function.variables.get(id.index()).map(Object::variable),
            Symbol::Parameter(id) => function.parameters.get(id.index()).map(Object::parameter),
            Symbol::Return(id) => function.returns.get(id.index()).map(Object::parameter),
            Symbol::Function(id) => module.functions.get(id.index()).map(Object::function),
        };
        let object = object.ok_or("it names a symbol that is not declared")?;
        let is_hidden = matches!(symbol, Symbol::Module(_) | Symbol::Function(_))
            && self.names.contains(object.name);
        ensure!(!is_hidden, "a name in the function hides the module's `{}`", object.name);
        Ok(object)
    }

    pub fn operand(&self, op: Op, operand: &Operand, slot: Slot) -> Check {
        let is_constant = |item: &Operand| matches!(item, Operand::Immediate(_));
        let has_only_constants = match operand {
            Operand::Vector(items) => items.iter().all(is_constant),
            scalar => is_constant(scalar),
        };
        ensure!(!(slot.needs_register && has_only_constants), "put the constant in a register");
        match (slot.shape, operand) {
            (Shape::Pair, Operand::Pair(value, predicate)) => {
                let value = value.map_or(Operand::Sink, Operand::Register);
                self.value(op, &value, slot).and_then(|()| self.predicate(*predicate))
            }
            // Where the value may be thrown away, the predicate is the point.
            (Shape::Pair, _) if slot.sink => Err("expected `d|p` or `_|p`".into()),
            (Shape::Scalar | Shape::Pair, _) => self.value(op, operand, slot),
            (Shape::Vector(count), Operand::Vector(items)) if items.len() == count.into() => {
                ensure!(items.iter().any(|item| *item != Operand::Sink), "every element is `_`");
                items.iter().try_for_each(|item| self.value(op, item, slot))?;
                self.same_width(items)
            }
            (Shape::Vector(count), _) => Err(format!("expected {count} values in braces")),
            (Shape::Address(space), Operand::Address { base, offset }) => {
                let fits = *base == Base::Zero || i32::try_from(*offset).is_ok();
                ensure!(fits, "the offset {offset} does not fit 32 bits");
                self.address(*base, space)
            }
            (Shape::Address(_), _) => Err("expected an address in brackets".into()),
            (Shape::Tensor(rank), Operand::Tensor { map, coordinates })
                if coordinates.len() == rank.into() =>
            {
                self.address(*map, Space::Generic)?;
                coordinates.iter().try_for_each(|item| self.value(op, item, slot))
            }
            (Shape::Tensor(rank), _) => {
                Err(format!("expected a tensor map and {rank} coordinates"))
            }
            (Shape::Label, Operand::Label(label)) => self.label(*label),
            (Shape::Label, _) => Err("expected a label".into()),
            // The rule for calls looks inside these.
            (Shape::Function, Operand::Symbol(Symbol::Function(_), 0))
            | (Shape::List, Operand::List(_)) => Ok(()),
            (Shape::Function, Operand::Register(register)) => self.typed(*register, slot),
            (Shape::Function, _) => {
                Err("expected a function, or a register that points at one".into())
            }
            (Shape::List, _) => Err("expected a list in parentheses".into()),
        }
    }

    fn same_width(&self, items: &[Operand]) -> Check {
        let mut widths = items.iter().filter_map(|item| match item {
            Operand::Register(register) => Some(self.register(*register).ok()?.ty.bits()),
            _ => None,
        });
        let first = widths.next();
        ensure!(widths.all(|bits| Some(bits) == first), "its registers differ in width");
        Ok(())
    }

    pub fn value(&self, op: Op, operand: &Operand, slot: Slot) -> Check {
        let ty = slot.ty;
        match operand {
            Operand::Immediate(bits) if slot.literal => match slot.bounds {
                Some((least, most)) if !(least.into()..=most.into()).contains(bits) => {
                    Err(format!("expected a constant in {least}..={most}"))
                }
                _ => Ok(()),
            },
            _ if slot.literal => Err("expected a constant".into()),
            Operand::Register(register) => self.typed(*register, slot),
            Operand::Sink if slot.sink => Ok(()),
            Operand::Pair(..) => Err("a second destination after `|` is not supported here".into()),
            _ if slot.role != Role::Source => Err("expected a register to write".into()),
            Operand::Not(register) => {
                ensure!(ty == Type::Pred || slot.or_predicate, "only a predicate takes `!`");
                self.predicate(*register)
            }
            Operand::Immediate(_) => {
                ensure!(ty == ty.register_type(), "PTX has no `.{ty}` constants; use a register");
                Ok(())
            }
            Operand::Special(special) => {
                let reads = matches!(op, Op::Mov { .. } | Op::Cvt { .. } | Op::Pack { .. });
                ensure!(reads, "read `{special}` with `mov` first");
                let widens = slot.widens || was_narrower(*special);
                let held = special.ty();
                ensure!(
                    holds(held, Slot { widens, ..slot }),
                    "expected `.{ty}`, and `{special}` is `.{held}`"
                );
                available(self.module, special.requirement())
            }
            Operand::Symbol(symbol, _) => self.address_of(op, *symbol, ty),
            _ => Err(format!("expected one `.{ty}` value")),
        }
    }

    fn address_of(&self, op: Op, symbol: Symbol, ty: Type) -> Check {
        let Object { name, space, .. } = self.symbol(symbol)?;
        match op {
            Op::Cvta { to: false, space: wanted } => in_space(name, space, wanted),
            Op::Mapa { space: Space::SharedCluster, .. }
            | Op::Getctarank { space: Space::SharedCluster, .. } => {
                in_space(name, space, Space::Shared)
            }
            Op::Mov { .. } => {
                ensure!(
                    holds_address(ty, space.unwrap_or(Space::Generic)),
                    "the address of `{name}` is not a `.{ty}`"
                );
                Ok(())
            }
            _ => Err(format!("take the address of `{name}` with `mov` first")),
        }
    }

    fn address(&self, base: Base, space: Space) -> Check {
        match base {
            Base::Register(register) => {
                let RegisterDeclaration { name, ty } = self.register(register)?;

                ensure!(
                    holds_address(*ty, space),
                    "`{name}` is `.{ty}`, which cannot hold a {space} address"
                );
                Ok(())
            }
            Base::Symbol(symbol) => {
                let object = self.symbol(symbol)?;
                in_space(object.name, object.space, space)
            }
            Base::Zero => {
                ensure!(space == Space::Local, "only a local address can be a constant");
                Ok(())
            }
        }
    }
}

/// Whether early PTX had it narrower, so that `mov` may still read its low bits.
fn was_narrower(special: Special) -> bool {
    use Special::*;
    matches!(special, Tid(_) | Ntid(_) | Ctaid(_) | Nctaid(_) | GridId)
}

fn holds_address(ty: Type, space: Space) -> bool {
    let narrow = !matches!(space, Space::Generic | Space::Global);
    !ty.is_float() && (ty.bits() == 64 || (narrow && ty.bits() == 32))
}

fn in_space(name: &str, actual: Option<Space>, wanted: Space) -> Check {
    let actual = actual.ok_or_else(|| format!("`{name}` is a function"))?;
    let reachable = actual == wanted
        || (wanted == Space::Generic && actual != Space::Param)
        || (actual, wanted) == (Space::Shared, Space::SharedCluster);
    ensure!(reachable, "`{name}` is in `.{actual}`, not `.{wanted}`");
    Ok(())
}
