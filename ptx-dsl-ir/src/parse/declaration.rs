//! Declarations of variables and parameters, and the directives of a kernel.

use super::Result;
use super::initializer::Reference;
use super::scan::Scanner;
use crate::{Directives, Length, Linkage, Parameter, Space, Type, Variable};

/// The types that only texture and surface instructions can look into.
const HANDLES: [&str; 3] = ["texref", "surfref", "samplerref"];

#[derive(Clone, Copy)]
pub(super) struct VectorType {
    /// A scalar has none.
    pub width: Option<u8>,
    pub ty: Type,
}

pub(super) fn vector_width(word: &str) -> Option<u8> {
    match word {
        "v2" => Some(2),
        "v4" => Some(4),
        _ => None,
    }
}

impl<'a> Scanner<'a> {
    fn ty(&mut self) -> Result<Type> {
        let declarable =
            |ty: &Type| *ty == ty.register_type() || matches!(ty, Type::F16 | Type::F16x2);
        let ty = self.directive(|word| Type::from_name(word).filter(declarable));
        ty.ok_or_else(|| self.expected("a type that can be declared, such as `.b32`"))
    }

    pub fn linkage(&mut self) -> Linkage {
        let read = |word: &str| match word {
            "visible" => Some(Linkage::Visible),
            "weak" | "common" => Some(Linkage::Weak),
            "extern" => Some(Linkage::Extern),
            _ => None,
        };
        self.directive(read).unwrap_or(Linkage::Internal)
    }

    fn alignment(&mut self) -> Result<Option<u32>> {
        self.eat_directive("align").then(|| self.count()).transpose()
    }

    /// A type, and how many of it make a vector if `.v2` or `.v4` stands before it.
    pub fn vector_type(&mut self) -> Result<VectorType> {
        let width = self.directive(vector_width);
        Ok(VectorType { width, ty: self.ty()? })
    }

    /// A type and its alignment, which may stand on either side.
    fn element(&mut self) -> Result<(VectorType, u32)> {
        let before = self.alignment()?;
        let is_handle = self.directive(|word| HANDLES.contains(&word).then_some(())).is_some();
        let handle = VectorType { width: None, ty: Type::B64 };
        let element = if is_handle { handle } else { self.vector_type()? };
        let natural = element.ty.bytes() * u32::from(element.width.unwrap_or(1));
        Ok((element, self.alignment()?.or(before).unwrap_or(natural)))
    }

    /// Several dimensions, and a vector's elements, are flattened into one. Also gives the last of
    /// several.
    fn length(&mut self, width: Option<u8>) -> Result<(Length, Option<u64>)> {
        let (mut length, mut row) = (Length::Scalar, None);
        while self.eat(b'[') {
            length = match length {
                Length::Scalar if self.peek() == b']' => Length::Unsized,
                Length::Scalar => Length::Array(self.count()?),
                Length::Array(outer) => {
                    Length::Array(outer.saturating_mul(*row.insert(self.count()?)))
                }
                Length::Unsized => {
                    return Err(self.error_at(self.offset, "give every dimension a size"));
                }
            };
            self.expect(b']')?;
        }
        Ok(match (length, width.map(u64::from)) {
            (_, None) => (length, row),
            (Length::Scalar, Some(width)) => (Length::Array(width), None),
            (Length::Array(count), Some(width)) => {
                (Length::Array(count.saturating_mul(width)), Some(width))
            }
            (Length::Unsized, width) => (length, width),
        })
    }

    /// What follows a state space, with the semicolon. Each variable comes with its name's token.
    pub fn variables(
        &mut self,
        space: Space,
    ) -> Result<Vec<(Name<'a>, Variable, Vec<Reference<'a>>)>> {
        // Where the host can reach a variable makes no difference to a kernel.
        if self.eat_directive("attribute") {
            self.expect(b'(')?;
            self.expect_directive("managed")?;
            self.expect(b')')?;
        }
        let is_handle = HANDLES.contains(&self.peek_directive());
        let (VectorType { width, ty }, align) = self.element()?;
        let mut variables = Vec::new();
        loop {
            let name = self.located_name()?;
            let (length, row) = self.length(width)?;
            let mut variable = Variable::new(name.text, space, ty, length);
            variable.align = align;
            let references = match self.eat(b'=') {
                true if is_handle => self.pass_through(b'}').map(|()| Vec::new())?,
                true => self.initializer(&mut variable, row)?,
                false => Vec::new(),
            };
            let more = self.separator(b';')?;
            variable.regions = self.regions()?;
            variables.push((name, variable, references));
            if !more {
                return Ok(variables);
            }
        }
    }

    /// Passes a `.pragma` outside a function's body, which is only a hint to ptxas.
    pub fn pass_pragma(&mut self) -> Result<bool> {
        let found = self.eat_directive("pragma");
        if found {
            self.list(b';', |scanner| scanner.string().map(drop))?;
        }
        Ok(found)
    }

    /// A list in parentheses, if there is one. Those that are `.reg` go into `registers` too, and a
    /// vector of them counts as its elements.
    pub fn parameters(
        &mut self,
        registers: &mut Vec<(Name<'a>, VectorType)>,
    ) -> Result<Vec<Parameter>> {
        let mut parameters = Vec::new();
        let mut more = self.eat(b'(') && !self.eat(b')');
        while more {
            if self.eat_directive("reg") {
                let (held, name) = (self.vector_type()?, self.located_name()?);
                let element =
                    Parameter { is_register: true, ..Parameter::scalar(name.text, held.ty) };
                parameters.extend(std::iter::repeat_n(element, held.width.unwrap_or(1).into()));
                registers.push((name, held));
                more = self.eat(b',');
            } else {
                let parameter = self.parameter()?;
                more = self.eat(b',');
                parameters.push(Parameter { buffer: self.buffer()?, ..parameter });
            }
            if !more && !self.eat(b')') {
                return Err(self.expected("`,` or `)`"));
            }
        }
        Ok(parameters)
    }

    fn parameter(&mut self) -> Result<Parameter> {
        self.expect_directive("param")?;
        let (VectorType { width, ty }, align) = self.element()?;
        // What a pointer points at is only a hint to ptxas.
        if self.eat_directive("ptr") {
            self.directive(Space::from_name);
            self.alignment()?;
        }
        let scalar = Parameter::scalar(self.name()?, ty);
        Ok(Parameter { length: self.length(width)?.0, align, ..scalar })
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
            } else if self.eat_directive("blocksareclusters") {
                all.blocksareclusters = true;
            } else if self.eat_directive("abi_preserve")
                || self.eat_directive("abi_preserve_control")
            {
                self.count::<u32>()?;
            } else if !self.eat_directive("noreturn") && !self.pass_pragma()? {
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
