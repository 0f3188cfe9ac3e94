//! The initial values of variables, which may be the addresses of variables and functions.

use super::Result;
use super::declaration::Name;
use super::scan::{Scanner, starts_name};
use crate::{InitialAddress, Length, Symbol, Variable};

/// An address whose name has yet to be looked up, since it may be that of the variable itself.
pub(super) struct Reference<'a> {
    name: Name<'a>,
    index: usize,
    offset: i64,
    is_generic: bool,
    byte: Option<u8>,
}

impl<'a> Scanner<'a> {
    /// What follows `=`. `row` is the length of the last dimension, if there are two.
    pub fn initializer(
        &mut self,
        variable: &mut Variable,
        row: Option<u64>,
    ) -> Result<Vec<Reference<'a>>> {
        let (ty, values, mut references) = (variable.ty, &mut variable.initializer, Vec::new());
        let mut element = |scanner: &mut Self, values: &mut Vec<u64>| {
            if let Some(reference) = scanner.reference(values.len())? {
                references.push(reference);
                values.push(0);
            } else {
                let literal = scanner.literal()?;
                values.push(scanner.bits(literal, ty)?);
            }
            Ok(())
        };
        if variable.length == Length::Scalar {
            return element(self, values).map(|()| references);
        }
        self.expect(b'{')?;
        self.list(b'}', |scanner| {
            let Some(row) = row.filter(|_| scanner.eat(b'{')) else {
                return element(scanner, values);
            };
            let (offset, start) = (scanner.offset, values.len());
            scanner.list(b'}', |scanner| element(scanner, values))?;
            let is_whole = (values.len() - start) as u64 == row;
            is_whole.then_some(()).ok_or_else(|| {
                scanner.error_at(offset, format!("give this row all its {row} values"))
            })
        })?;
        if variable.length == Length::Unsized {
            variable.length = Length::Array(variable.initializer.len() as u64);
        }
        Ok(references)
    }

    /// `name+4` or `generic(name)+4`, or one byte of that, as in `0xff00(name)`.
    fn reference(&mut self, index: usize) -> Result<Option<Reference<'a>>> {
        let mut byte = None;
        if !starts_name(self.peek()) {
            if self.peek() != b'0' || !self.rest()[self.peek_word().len()..].starts_with('(') {
                return Ok(None);
            }
            let (offset, mask) = (self.offset, self.count::<u64>()?);
            let found = (0..8).find(|byte| mask == 0xff << (8 * byte));
            byte = Some(found.ok_or_else(|| self.error_at(offset, "a mask selects one byte"))?);
            self.expect(b'(')?;
        }
        let mut name = self.located_name()?;
        let is_generic = name.text == "generic" && self.eat(b'(');
        if is_generic {
            name = self.located_name()?;
            self.expect(b')')?;
        }
        let offset = self.displacement()?;
        byte.map_or(Ok(()), |_| self.expect(b')'))?;
        Ok(Some(Reference { name, index, offset, is_generic, byte }))
    }

    pub fn resolve(
        &self,
        references: Vec<Reference<'_>>,
        look_up: impl Fn(&str) -> Option<Symbol>,
    ) -> Result<Vec<InitialAddress>> {
        let resolve = |Reference { name, index, offset, is_generic, byte }| {
            let unknown = || self.error_at(name.offset, format!("`{}` is not declared", name.text));
            let symbol = look_up(name.text).ok_or_else(unknown)?;
            Ok(InitialAddress { index, symbol, offset, is_generic, byte })
        };
        references.into_iter().map(resolve).collect()
    }
}
