//! Vector registers, which become their elements.

use super::Result;
use super::body::Body;
use super::declaration::{VectorType, vector_width};
use super::operand::give_type;
use crate::{Guard, Instruction, Op, Operand, Register, Special, Type};

/// The two ways to select each element.
const SELECTORS: [[&str; 2]; 4] = [["x", "r"], ["y", "g"], ["z", "b"], ["w", "a"]];

impl VectorType {
    /// A vector such as `v2.f32`.
    pub fn spelled(modifiers: &str) -> Option<Self> {
        let (width, ty) = modifiers.split_once('.')?;
        Some(Self { width: Some(vector_width(width)?), ty: Type::from_name(ty)? })
    }
}

pub(super) fn elements(first: Register, width: u8) -> impl Iterator<Item = Register> {
    (first.0..).take(width.into()).map(Register)
}

pub(super) fn select(first: Register, width: u8, selector: &str) -> Option<Register> {
    elements(first, width).nth(SELECTORS.iter().position(|names| names.contains(&selector))?)
}

impl<'a: 's, 's> Body<'a, 's> {
    /// Gives the first element.
    pub fn add_vector(&mut self, name: &str, width: u8, ty: Type) -> Register {
        let first = Register(self.function.registers.len() as u32);
        for [selector, _] in &SELECTORS[..width.into()] {
            self.add_register(&format!("{name}_{selector}"), ty);
        }
        first
    }

    /// What follows `mov.v2` or `mov.v4`. The sides may overlap, so the elements go by way of a copy.
    pub fn move_vector(
        &mut self,
        guard: Option<Guard>,
        moved: VectorType,
        line: u32,
    ) -> Result<()> {
        let (width, ty) = (moved.width.unwrap_or(1), moved.ty.register_type());
        let destinations = self.vector(width, ty, b',')?;
        let sources = self.vector(width, ty, b';')?;
        let copy = self.add_vector("moved", width, ty);
        let copy = || elements(copy, width).map(Operand::Register);
        let kept = destinations.into_iter().zip(copy()).filter(|(to, _)| *to != Operand::Sink);
        for (to, from) in copy().zip(sources).chain(kept) {
            let plain = Instruction::new(Op::Mov { ty }, [to, from]);
            self.function.push(Instruction { guard, position: self.position, line, ..plain });
        }
        Ok(())
    }

    /// The elements of an operand that `close` follows.
    fn vector(&mut self, width: u8, ty: Type, close: u8) -> Result<Vec<Operand>> {
        self.context.literals.clear();
        let (offset, word) = (self.context.scanner.offset, self.context.scanner.peek_word());
        let axis = |[selector, _]: [&str; 2]| Special::from_name(&format!("{word}.{selector}"));
        let operand = if axis(SELECTORS[0]).is_some() {
            self.context.scanner.advance(word.len());
            let element = |names| axis(names).map_or(Operand::Immediate(0), Operand::Special);
            Operand::Vector(SELECTORS.map(element).into())
        } else {
            let mut operand = self.operand()?;
            give_type(&mut operand, Some(ty), &self.context.literals, &self.context.scanner)?;
            operand
        };
        let scanner = &mut self.context.scanner;
        match operand {
            Operand::Vector(items) if items.len() == width.into() => {
                scanner.expect(close).map(|()| items)
            }
            _ => Err(scanner.error_at(offset, format!("expected a vector of {width} elements"))),
        }
    }
}
