//! Moving statements from one function into another.

use crate::{Base, Label, Operand, Piece, Register, Statement, Symbol};

/// Something that a statement refers to and a function declares.
pub enum Name<'a> {
    /// A register.
    Register(&'a mut Register),
    /// A label, placed or jumped to.
    Label(&'a mut Label),
    /// A variable, a parameter or a function.
    Symbol(&'a mut Symbol),
}

impl Statement {
    /// Shows each name in the statement to `change`.
    pub fn rename(&mut self, change: &mut impl FnMut(Name<'_>)) {
        let guard = match self {
            Self::Label(label) => return change(Name::Label(label)),
            Self::Pragma(_) | Self::Comment(_) => return,
            Self::Instruction(instruction) => {
                instruction.operands.iter_mut().for_each(|operand| operand.rename(change));
                &mut instruction.guard
            }
            Self::Opaque(opaque) => {
                for piece in &mut opaque.pieces {
                    if let Piece::Operand(operand) = piece {
                        operand.rename(change);
                    }
                }
                &mut opaque.guard
            }
        };
        guard.iter_mut().for_each(|guard| change(Name::Register(&mut guard.register)));
    }
}

impl Operand {
    fn rename(&mut self, change: &mut impl FnMut(Name<'_>)) {
        match self {
            Self::Register(register) | Self::Not(register) => change(Name::Register(register)),
            Self::Pair(value, predicate) => {
                value
                    .iter_mut()
                    .chain([predicate])
                    .for_each(|register| change(Name::Register(register)));
            }
            Self::Symbol(symbol, _) => change(Name::Symbol(symbol)),
            Self::Label(label) => change(Name::Label(label)),
            Self::Vector(items) | Self::List(items) => {
                items.iter_mut().for_each(|item| item.rename(change))
            }
            Self::Address { base, .. } => base.rename(change),
            Self::Tensor { map, coordinates } => {
                map.rename(change);
                coordinates.iter_mut().for_each(|item| item.rename(change));
            }
            Self::Immediate(_) | Self::Special(_) | Self::Sink => {}
        }
    }
}

impl Base {
    fn rename(&mut self, change: &mut impl FnMut(Name<'_>)) {
        match self {
            Self::Register(register) => change(Name::Register(register)),
            Self::Symbol(symbol) => change(Name::Symbol(symbol)),
            Self::Zero => {}
        }
    }
}
