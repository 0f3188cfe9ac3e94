//! The statements and declarations between a function's braces.

use super::declaration::{Name, VectorType};
use super::initializer::Reference;
use super::literal::Literal;
use super::opcode::Opcodes;
use super::positions::Positions;
use super::scan::{Scanner, is_identifier};
use super::scope::{Binding, Globals, Scopes, numbered};
use super::{Result, declared_twice};
use crate::{
    Function, Guard, InitialAddress, Opaque, Operand, Piece, PositionId, Register,
    RegisterDeclaration, Space, Statement, Symbol, Type,
};
use rustc_hash::FxHashMap;
use std::borrow::Cow;

const MAX_DEPTH: usize = 64;

/// What the functions of one text share.
pub(super) struct Context<'a> {
    pub scanner: Scanner<'a>,
    pub globals: Globals<'a>,
    pub opcodes: Opcodes<'a>,
    /// A snippet has none.
    pub positions: Option<Positions>,
    /// The constants of the instruction that is being read.
    pub literals: Vec<Literal>,
    /// The bytes of names that `%r<N>` may still make, so that a short text cannot fill memory.
    name_budget: usize,
}

impl<'a> Context<'a> {
    pub fn new(text: &'a str) -> Result<Self> {
        Ok(Self {
            scanner: Scanner::new(text)?,
            globals: Globals::default(),
            opcodes: Opcodes::default(),
            positions: None,
            literals: Vec::new(),
            name_budget: text.len().saturating_mul(4).saturating_add(1 << 23),
        })
    }

    pub fn resolve(&self, references: Vec<Reference<'_>>) -> Result<Vec<InitialAddress>> {
        self.scanner.resolve(references, |name| self.globals.get(name).copied())
    }
}

/// Reads statements into `function`. Names in the text live for `'a`, those in scope for `'s`.
pub(super) struct Body<'a: 's, 's> {
    pub context: &'s mut Context<'a>,
    pub scopes: Scopes<'s>,
    pub function: Function,
    pub position: Option<PositionId>,
    /// What each `.branchtargets` lists. A name means the latest list of that name.
    pub branch_targets: FxHashMap<&'a str, Vec<Name<'a>>>,
}

impl<'a: 's, 's> Body<'a, 's> {
    /// Starts from what `outline` declares.
    pub fn new(context: &'s mut Context<'a>, outline: &'s Function) -> Self {
        let (scopes, function) = (Scopes::of(outline), outline.clone());
        Self { context, scopes, function, position: None, branch_targets: FxHashMap::default() }
    }

    /// Reads up to the brace that closes the current scope, or to the end of the text.
    pub fn statements(&mut self) -> Result<()> {
        let depth = self.scopes.depth();
        loop {
            self.free_comments();
            let scanner = &mut self.context.scanner;
            match scanner.peek() {
                b'{' if self.scopes.depth() == MAX_DEPTH => {
                    let message = format!("scopes nest more than {MAX_DEPTH} deep");
                    return Err(scanner.error_at(scanner.offset, message));
                }
                b'{' => {
                    scanner.advance(1);
                    self.scopes.open();
                }
                b'}' if self.scopes.depth() > depth => {
                    scanner.advance(1);
                    self.scopes.close();
                }
                b'}' => return Ok(()),
                0 if self.scopes.depth() > depth => return Err(scanner.expected("`}`")),
                0 => return Ok(()),
                b'.' => self.directive()?,
                _ => self.label_or_instruction()?,
            }
        }
    }

    /// Declares the registers that are results and parameters, before any other.
    pub fn passed_registers(&mut self, passed: Vec<(Name<'a>, VectorType)>) -> Result<()> {
        for (name, held) in passed {
            self.register(name.text.into(), name.offset, held)?;
        }
        let Function { returns, parameters, registers, .. } = &mut self.function;
        let passed = returns.iter_mut().chain(parameters).filter(|it| it.is_register);
        passed.zip(registers).for_each(|(parameter, it)| parameter.name.clone_from(&it.name));
        Ok(())
    }

    pub fn finish(mut self) -> Result<Function> {
        self.scopes.finish(&mut self.function.statements).map_err(|name| {
            let message = format!("the label `{}` is never placed", name.text);
            self.context.scanner.error_at(name.offset, message)
        })?;
        Ok(self.function)
    }

    fn free_comments(&mut self) {
        let comments = self.context.scanner.free_comments();
        self.function.statements.extend(comments.map(Statement::Comment));
    }

    fn directive(&mut self) -> Result<()> {
        let scanner = &mut self.context.scanner;
        if let Some(positions) = &mut self.context.positions
            && scanner.eat_directive("loc")
        {
            self.position = positions.loc(scanner)?;
        } else if scanner.eat_directive("reg") {
            self.registers()?;
        } else if scanner.eat_directive("pragma") {
            scanner.list(b';', |scanner| {
                self.function.statements.push(Statement::Pragma(scanner.string()?));
                Ok(())
            })?;
        } else if let Some(space) = scanner.directive(Space::from_name) {
            for (name, mut variable, references) in scanner.variables(space)? {
                variable.addresses = self.context.resolve(references)?;
                variable.name = self.scopes.unique(name.text, true, &self.context.globals);
                let symbol = Symbol::Local(self.function.add_variable(variable));
                if self.scopes.declares(name.text) {
                    return Err(declared_twice(&self.context.scanner, name));
                }
                self.scopes.bind(name.text.into(), Binding::Symbol(symbol));
            }
        } else {
            return Err(scanner.expected("an instruction, a label or a declaration"));
        }
        Ok(())
    }

    fn registers(&mut self) -> Result<()> {
        if self.context.scanner.peek_directive() == "b128" {
            return self.wide_registers();
        }
        let held = self.context.scanner.vector_type()?;
        loop {
            let name = self.context.scanner.located_name()?;
            if self.context.scanner.eat(b'<') {
                let count = self.range(name, held)?;
                self.register_range(name, count, held)?;
            } else {
                self.register(name.text.into(), name.offset, held)?;
            }
            if !self.context.scanner.separator(b';')? {
                return Ok(());
            }
        }
    }

    /// Only opaque instructions take 128-bit registers, so their names can stay text.
    fn wide_registers(&mut self) -> Result<()> {
        let scanner = &mut self.context.scanner;
        let (line, mut names) = (scanner.line, Vec::new());
        scanner.expect_directive("b128")?;
        scanner.list(b';', |scanner| {
            let mut name = scanner.name()?.to_owned();
            if scanner.eat(b'<') {
                name += &format!("<{}>", scanner.count::<u32>()?);
                scanner.expect(b'>')?;
            }
            names.push(name);
            Ok(())
        })?;
        let text = format!(".b128 {}", names.join(", "));
        let (opcode, pieces, position) =
            (".reg".to_owned(), vec![Piece::Text(text)], self.position);
        let declaration = Opaque { guard: None, opcode, pieces, position, line };
        self.function.statements.push(Statement::Opaque(declaration));
        Ok(())
    }

    /// Reads what `name` labels if that describes an indirect branch or call. Of a call, the
    /// arguments say all that is needed.
    fn targets(&mut self, name: &'a str) -> Result<bool> {
        let scanner = &mut self.context.scanner;
        if scanner.eat_directive("branchtargets") {
            let mut labels = Vec::new();
            scanner.list(b';', |scanner| scanner.located_name().map(|label| labels.push(label)))?;
            self.branch_targets.insert(name, labels);
        } else if scanner.eat_directive("callprototype") || scanner.eat_directive("calltargets") {
            scanner.pass_through(b';')?;
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    /// The labels of the list whose name is at the cursor.
    pub fn listed_labels(&mut self) -> Result<Operand> {
        let Context { scanner, name_budget, .. } = &mut *self.context;
        let offset = scanner.offset;
        let names = scanner.word("a `.branchtargets`", |word| self.branch_targets.get(word))?;
        *name_budget = name_budget.checked_sub(8 * names.len()).ok_or_else(|| {
            scanner.error_at(offset, "these branches have far more targets than the text names")
        })?;
        let label = |name: &Name<'a>| Operand::Label(self.scopes.mention(*name));
        Ok(Operand::List(names.iter().map(label).collect()))
    }

    /// The rest of `%r<N>`.
    fn range(&mut self, prefix: Name<'_>, held: VectorType) -> Result<u32> {
        let Context { scanner, name_budget, .. } = &mut *self.context;
        let count: u32 = scanner.count()?;
        scanner.expect(b'>')?;
        let each = (prefix.text.len() + 6) * usize::from(held.width.unwrap_or(1));
        let bytes = (count as usize).saturating_mul(each);
        *name_budget = name_budget.checked_sub(bytes).ok_or_else(|| {
            scanner.error_at(prefix.offset, "this declares far more registers than the text uses")
        })?;
        Ok(count)
    }

    fn register_range(&mut self, prefix: Name<'a>, count: u32, held: VectorType) -> Result<()> {
        let names: Vec<_> = (0..count).map(|index| numbered(prefix.text, index as usize)).collect();
        let first = Register(self.function.registers.len() as u32);
        if held.width.is_none()
            && self.scopes.bind_range(prefix.text, &names, first, &self.context.globals)
        {
            let declare = |name| RegisterDeclaration { name, ty: held.ty };
            self.function.registers.extend(names.into_iter().map(declare));
            return Ok(());
        }
        names.into_iter().try_for_each(|name| self.register(name.into(), prefix.offset, held))
    }

    fn register(&mut self, name: Cow<'s, str>, offset: usize, held: VectorType) -> Result<()> {
        if self.scopes.declares(&name) {
            return Err(declared_twice(&self.context.scanner, Name { text: &name, offset }));
        }
        let binding = match held.width {
            Some(width) => Binding::Vector(self.add_vector(&name, width, held.ty), width),
            None if name.starts_with('%') => {
                let unique = self.scopes.unique(&name, true, &self.context.globals);
                Binding::Register(self.function.add_register(unique, held.ty))
            }
            None => Binding::Register(self.add_register(&name, held.ty)),
        };
        self.scopes.bind(name, binding);
        Ok(())
    }

    /// A register that has a free name like this one, to which nothing is bound.
    pub fn add_register(&mut self, name: &str, ty: Type) -> Register {
        let wanted = ["%", name.trim_start_matches('%')].concat();
        let unique = self.scopes.unique(&wanted, false, &self.context.globals);
        self.function.add_register(unique, ty)
    }

    fn label_or_instruction(&mut self) -> Result<()> {
        let line = self.context.scanner.line;
        let guard = self.guard()?;
        let scanner = &mut self.context.scanner;
        let word = Name { text: scanner.peek_word(), offset: scanner.offset };
        let is_opcode = scanner.peek().is_ascii_lowercase();
        if !is_opcode && !is_identifier(word.text) {
            return Err(scanner.expected("an instruction, a label or a declaration"));
        }
        scanner.advance(word.text.len());
        if guard.is_none() && is_identifier(word.text) && scanner.eat(b':') {
            if self.targets(word.text)? {
                return Ok(());
            }
            let unique = self.scopes.unique(word.text, false, &self.context.globals);
            let label = self.function.add_label(unique);
            self.function.statements.push(Statement::Label(label));
            let fresh = self.scopes.place(word, label);
            return if fresh { Ok(()) } else { Err(declared_twice(&self.context.scanner, word)) };
        }
        if !is_opcode {
            let message = format!("expected an instruction, found `{}`", word.text);
            return Err(scanner.error_at(word.offset, message));
        }
        if let Some(modifiers) = word.text.strip_prefix("mov.")
            && let Some(moved) = VectorType::spelled(modifiers)
        {
            return self.move_vector(guard, moved, line);
        }
        let statement = self.instruction(guard, word.text, line)?;
        self.function.statements.push(statement);
        Ok(())
    }

    fn guard(&mut self) -> Result<Option<Guard>> {
        if !self.context.scanner.eat(b'@') {
            return Ok(None);
        }
        let negated = self.context.scanner.eat(b'!');
        Ok(Some(Guard { register: self.declared_register()?, negated }))
    }
}
