//! Instructions and their operands.

use super::{Escaped, declaration};
use crate::{
    Base, Function, Guard, Instruction, Label, Length, Module, Op, Opaque, Operand, Piece,
    Register, Symbol, Type,
};
use std::fmt::{self, Write};

/// Where operands start, counted from the guard or the opcode.
const OPERAND_COLUMN: usize = 24;
/// What an indirect branch or call refers to, in a scope of its own.
const TARGETS: &str = "$__targets";

impl Instruction {
    /// It as PTX, such as `@%p add.u32 %a, %b, 1;`, without padding or comments.
    pub fn display<'a>(
        &'a self,
        module: &'a Module,
        function: &'a Function,
    ) -> impl fmt::Display + 'a {
        Shown(Names { module, function }, self)
    }
}

struct Shown<'a>(Names<'a>, &'a Instruction);

impl fmt::Display for Shown<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = String::new();
        self.0.instruction(&mut text, self.1, 0)?;
        f.pad(&text)
    }
}

/// A constant of a type. Floats are written as bits, which no reader rounds.
pub(super) struct Literal(pub Type, pub u64);

impl fmt::Display for Literal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (ty, bits) = (self.0, self.0.extend(self.1));
        match ty {
            Type::F32 => write!(f, "0f{bits:08X}"),
            Type::F64 => write!(f, "0d{bits:016X}"),
            _ if ty.is_signed() => write!(f, "{}", bits as i64),
            _ if ty.is_unsigned() && bits < 1 << 31 || bits < 1 << 8 => write!(f, "{bits}"),
            _ => write!(f, "{bits:#x}"),
        }
    }
}

/// What the ids in a function's instructions refer to.
#[derive(Clone, Copy)]
pub(super) struct Names<'a> {
    pub module: &'a Module,
    pub function: &'a Function,
}

/// An id that refers to nothing is still shown, since broken code is printed to be looked at.
fn name(found: Option<&String>) -> Escaped<'_> {
    Escaped(found.map_or("<undeclared>", String::as_str))
}

impl<'a> Names<'a> {
    pub fn label(self, label: Label) -> Escaped<'a> {
        name(self.function.labels.get(label.index()))
    }

    fn register(self, register: Register) -> Escaped<'a> {
        name(self.function.registers.get(register.index()).map(|register| &register.name))
    }

    pub fn symbol(self, symbol: Symbol) -> Escaped<'a> {
        let Self { module, function } = self;
        name(match symbol {
            Symbol::Module(id) => module.variables.get(id.index()).map(|item| &item.name),
            Symbol::Local(id) => function.variables.get(id.index()).map(|item| &item.name),
            Symbol::Parameter(id) => function.parameters.get(id.index()).map(|item| &item.name),
            Symbol::Return(id) => function.returns.get(id.index()).map(|item| &item.name),
            Symbol::Function(id) => module.functions.get(id.index()).map(|item| &item.name),
        })
    }

    /// An instruction with its padding and comments.
    pub fn line(self, out: &mut String, instruction: &Instruction) -> fmt::Result {
        self.instruction(out, instruction, OPERAND_COLUMN)?;
        instruction.must_fit.map_or(Ok(()), |ty| write!(out, " //@ fits {ty}"))?;
        instruction.comment.as_ref().map_or(Ok(()), |text| write!(out, " // {}", Escaped(text)))
    }

    fn instruction(self, out: &mut String, instruction: &Instruction, pad: usize) -> fmt::Result {
        match (instruction.op, &instruction.operands[..]) {
            (Op::Brx { .. }, [index, Operand::List(labels)]) => {
                write!(out, "{{ {TARGETS}: .branchtargets")?;
                self.list(out, [' ', ';'], labels, Type::U64)?;
                out.push(' ');
                self.plain(out, instruction, std::slice::from_ref(index), 0)?;
            }
            (
                Op::Call { .. },
                [Operand::List(results), Operand::Register(_), Operand::List(given)],
            ) => {
                write!(out, "{{ {TARGETS}: .callprototype ")?;
                self.prototype(out, results)?;
                out.push_str(" _ ");
                self.prototype(out, given)?;
                out.push_str("; ");
                self.plain(out, instruction, &instruction.operands, 0)?;
            }
            (_, all) => return self.plain(out, instruction, all, pad).and(out.write_char(';')),
        }
        write!(out, ", {TARGETS}; }}")
    }

    /// The parameters that these would be passed as.
    fn prototype(self, out: &mut String, values: &[Operand]) -> fmt::Result {
        let function = self.function;
        out.push('(');
        for (index, value) in values.iter().enumerate() {
            let declared = match value {
                Operand::Symbol(Symbol::Local(id), _) => {
                    function.variables.get(id.index()).map(|it| (it.ty, it.length, it.align))
                }
                Operand::Register(id) => (function.registers.get(id.index()))
                    .map(|it| (it.ty, Length::Scalar, it.ty.bytes())),
                _ => None,
            };
            let (ty, length, align) = declared.unwrap_or((Type::B32, Length::Scalar, 4));
            out.push_str(if index == 0 { ".param" } else { ", .param" });
            declaration::storage(out, "_", ty, length, align)?;
        }
        out.write_char(')')
    }

    /// Its guard, its opcode and these of its operands.
    fn plain(
        self,
        out: &mut String,
        instruction: &Instruction,
        operands: &[Operand],
        pad: usize,
    ) -> fmt::Result {
        let column = out.len() + pad;
        self.guard(out, instruction.guard)?;
        write!(out, "{}", instruction.op)?;
        let form = instruction.op.form();
        let types = form.slots_for(instruction.operands.len()).map(|slot| slot.ty);
        let typed = operands.iter().zip(types.chain(std::iter::repeat(Type::S64)));
        let written =
            typed.filter(|(operand, _)| !matches!(operand, Operand::List(list) if list.is_empty()));
        for (index, (operand, ty)) in written.enumerate() {
            if index == 0 {
                pad_to(out, column)
            } else {
                out.push_str(", ")
            }
            self.operand(out, operand, ty)?;
        }
        Ok(())
    }

    pub fn opaque(self, out: &mut String, opaque: &Opaque) -> fmt::Result {
        let column = out.len() + OPERAND_COLUMN;
        self.guard(out, opaque.guard)?;
        write!(out, "{}", Escaped(&opaque.opcode))?;
        let mut rest = String::new();
        for piece in &opaque.pieces {
            match piece {
                Piece::Text(text) => {
                    write!(rest, "{}", Escaped(&text.replace(['\t', '\n', '\r'], " ")))?;
                }
                Piece::Operand(operand) => self.operand(&mut rest, operand, Type::S64)?,
            }
        }
        if !rest.trim().is_empty() {
            pad_to(out, column);
        }
        write!(out, "{};", rest.trim())
    }

    fn guard(self, out: &mut String, guard: Option<Guard>) -> fmt::Result {
        let Some(Guard { register, negated }) = guard else { return Ok(()) };
        write!(out, "@{}{} ", if negated { "!" } else { "" }, self.register(register))
    }

    fn operand(self, out: &mut String, operand: &Operand, ty: Type) -> fmt::Result {
        match operand {
            Operand::Register(register) => write!(out, "{}", self.register(*register)),
            Operand::Not(register) => write!(out, "!{}", self.register(*register)),
            Operand::Immediate(bits) => write!(out, "{}", Literal(ty, *bits)),
            Operand::Special(special) => write!(out, "{special}"),
            Operand::Symbol(symbol, offset) => self.sum(out, Base::Symbol(*symbol), *offset),
            Operand::Label(label) => write!(out, "{}", self.label(*label)),
            Operand::Sink => out.write_char('_'),
            Operand::Pair(value, predicate) => {
                let value = value.map_or(Escaped("_"), |value| self.register(value));
                write!(out, "{value}|{}", self.register(*predicate))
            }
            Operand::Vector(items) => self.list(out, ['{', '}'], items, ty),
            Operand::List(items) => self.list(out, ['(', ')'], items, ty),
            Operand::Address { base, offset } => {
                out.push('[');
                self.sum(out, *base, *offset)?;
                out.write_char(']')
            }
            Operand::Tensor { map, coordinates } => {
                out.push('[');
                self.sum(out, *map, 0)?;
                out.push_str(", ");
                self.list(out, ['{', '}'], coordinates, ty)?;
                out.write_char(']')
            }
        }
    }

    fn list(self, out: &mut String, ends: [char; 2], items: &[Operand], ty: Type) -> fmt::Result {
        out.push(ends[0]);
        for (index, item) in items.iter().enumerate() {
            out.push_str(if index == 0 { "" } else { ", " });
            self.operand(out, item, ty)?;
        }
        out.write_char(ends[1])
    }

    fn sum(self, out: &mut String, base: Base, offset: i64) -> fmt::Result {
        let base = match base {
            Base::Register(register) => self.register(register),
            Base::Symbol(symbol) => self.symbol(symbol),
            Base::Zero => return write!(out, "{}", Literal(Type::U64, offset as u64)),
        };
        // ptxas wants a negative offset written as `+-4`.
        if offset == 0 { write!(out, "{base}") } else { write!(out, "{base}+{offset}") }
    }
}

/// Appends at least one space.
fn pad_to(out: &mut String, column: usize) {
    out.extend(std::iter::repeat_n(' ', column.saturating_sub(out.len()).max(1)));
}
