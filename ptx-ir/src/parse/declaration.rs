//! Declarations of variables and parameters, and the directives of a kernel.

use super::Result;
use super::scan::Scanner;
use crate::{Directives, Length, Linkage, Parameter, Space, Type, Variable};

impl<'a> Scanner<'a> {
    pub fn ty(&mut self) -> Result<Type> {
        let declarable =
            |ty: &Type| *ty == ty.register_type() || matches!(ty, Type::F16 | Type::F16x2);
        let ty = self.directive(|word| Type::from_name(word).filter(declarable));
        ty.ok_or_else(|| self.expected("a type that can be declared, such as `.b32`"))
    }

    pub fn linkage(&mut self) -> Linkage {
        let read = |word: &str| match word {
            "visible" => Some(Linkage::Visible),
            "weak" => Some(Linkage::Weak),
            "extern" => Some(Linkage::Extern),
            _ => None,
        };
        self.directive(read).unwrap_or(Linkage::Internal)
    }

    fn alignment(&mut self) -> Result<Option<u32>> {
        self.eat_directive("align").then(|| self.count()).transpose()
    }

    /// A type and its alignment, which may stand on either side.
    fn element(&mut self) -> Result<(Type, u32)> {
        let before = self.alignment()?;
        let ty = self.ty()?;
        Ok((ty, self.alignment()?.or(before).unwrap_or(ty.bytes())))
    }

    /// Several dimensions are flattened into one.
    fn length(&mut self) -> Result<Length> {
        let mut length = Length::Scalar;
        while self.eat(b'[') {
            length = match length {
                Length::Scalar if self.peek() == b']' => Length::Unsized,
                Length::Scalar => Length::Array(self.count()?),
                Length::Array(outer) => Length::Array(outer.saturating_mul(self.count()?)),
                Length::Unsized => {
                    return Err(self.error_at(self.offset, "give every dimension a size"));
                }
            };
            self.expect(b']')?;
        }
        Ok(length)
    }

    /// What follows a state space, with the semicolon. Each variable comes with its name's token.
    pub fn variables(&mut self, space: Space) -> Result<Vec<(Name<'a>, Variable)>> {
        let (ty, align) = self.element()?;
        let mut variables = Vec::new();
        loop {
            let name = self.located_name()?;
            let mut variable = Variable::new(name.text, space, ty, self.length()?);
            variable.align = align;
            if self.eat(b'=') {
                self.initializer(&mut variable)?;
            }
            let more = self.separator(b';')?;
            variable.regions = self.regions()?;
            variables.push((name, variable));
            if !more {
                return Ok(variables);
            }
        }
    }

    fn initializer(&mut self, variable: &mut Variable) -> Result<()> {
        let mut element = |scanner: &mut Self| {
            let literal = scanner.literal()?;
            variable.initializer.push(scanner.bits(literal, variable.ty)?);
            Ok(())
        };
        if variable.length == Length::Scalar {
            return element(self);
        }
        self.expect(b'{')?;
        self.list(b'}', element)?;
        if variable.length == Length::Unsized {
            variable.length = Length::Array(variable.initializer.len() as u64);
        }
        Ok(())
    }

    /// A list in parentheses, if there is one.
    pub fn parameters(&mut self) -> Result<Vec<Parameter>> {
        let mut parameters = Vec::new();
        let mut more = self.eat(b'(') && !self.eat(b')');
        while more {
            self.expect_directive("param")?;
            let (ty, align) = self.element()?;
            // What a pointer points at is only a hint to ptxas.
            if self.eat_directive("ptr") {
                self.directive(Space::from_name);
                self.alignment()?;
            }
            let (name, length) = (self.name()?.to_owned(), self.length()?);
            more = self.eat(b',');
            parameters.push(Parameter { name, ty, length, align, buffer: self.buffer()? });
            if !more && !self.eat(b')') {
                return Err(self.expected("`,` or `)`"));
            }
        }
        Ok(parameters)
    }

    pub fn directives(&mut self) -> Result<Directives> {
        let mut all = Directives::default();
        while self.peek() == b'.' {
            if self.eat_directive("reqntid") {
                all.reqntid = Some(self.extents()?);
            } else if self.eat_directive("maxntid") {
                all.maxntid = Some(self.extents()?);
            } else if self.eat_directive("reqnctapercluster") {
                all.reqnctapercluster = Some(self.extents()?);
            } else if self.eat_directive("maxclusterrank") {
                all.maxclusterrank = Some(self.count()?);
            } else if self.eat_directive("maxnreg") {
                all.maxnreg = Some(self.count()?);
            } else if self.eat_directive("minnctapersm") {
                all.minnctapersm = Some(self.count()?);
            } else if self.eat_directive("explicitcluster") {
                all.explicitcluster = true;
            } else if !self.eat_directive("noreturn") {
                return Err(self.expected("a directive such as `.reqntid`, or `{`"));
            }
        }
        Ok(all)
    }

    fn extents(&mut self) -> Result<[u32; 3]> {
        let mut extents = [self.count()?, 1, 1];
        for extent in &mut extents[1..] {
            if self.eat(b',') {
                *extent = self.count()?;
            }
        }
        Ok(extents)
    }

    pub fn located_name(&mut self) -> Result<Name<'a>> {
        Ok(Name { offset: self.offset, text: self.name()? })
    }
}

/// A name and where it stands.
#[derive(Clone, Copy)]
pub(super) struct Name<'a> {
    pub text: &'a str,
    pub offset: usize,
}
