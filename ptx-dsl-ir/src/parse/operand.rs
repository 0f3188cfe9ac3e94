//! Instructions and their operands.

use super::body::{Body, Context};
use super::declaration::Name;
use super::literal::Literal;
use super::opcode::CACHE_HINT;
use super::scan::{Scanner, is_identifier, starts_name};
use super::scope::Binding;
use super::{ParseError, Result, vector};
use crate::{
    Base, Guard, Instruction, Op, Opaque, Operand, Piece, Register, Special, Statement, Type,
};

/// Special registers that [`Special`] lacks. An instruction that reads one is opaque.
fn is_other_special(name: &str) -> bool {
    let family = name.strip_suffix("_64").unwrap_or(name);
    let family = family.trim_end_matches(|c: char| c.is_ascii_digit());
    let reserved_part = name.strip_prefix("%reserved_smem_offset_");
    matches!(reserved_part, Some("begin" | "end" | "cap" | "0"))
        || (family != name
            && matches!(family, "%envreg" | "%pm")
            && Special::from_name(name).is_none())
        || matches!(name, "%clock_hi" | "%aggr_smem_size" | "%current_graph_exec")
}

/// Whether PTX itself declares this name.
pub(crate) fn is_reserved(name: &str) -> bool {
    let is_vector = || name.ends_with("id") && Special::from_name(&format!("{name}.x")).is_some();
    Special::from_name(name).is_some() || is_other_special(name) || is_vector() || name == "WARP_SZ"
}

impl<'a: 's, 's> Body<'a, 's> {
    /// What follows an opcode, with the semicolon.
    pub fn instruction(
        &mut self,
        guard: Option<Guard>,
        opcode: &'a str,
        line: u32,
    ) -> Result<Statement> {
        let candidates = self.context.opcodes.candidates(opcode);
        if candidates.is_empty() || self.reads_other_special(opcode) || self.selects_bytes(opcode) {
            return self.opaque(guard, opcode, line);
        }
        self.context.literals.clear();
        let mut operands = self.operands(self.context.opcodes.first(&candidates))?;
        if (opcode.starts_with("atom.") || opcode.starts_with("red."))
            && opcode.contains(CACHE_HINT)
        {
            operands.pop();
        }
        let Context { scanner, opcodes, literals, .. } = &mut *self.context;
        let (op, form) = opcodes.choose(candidates, &operands);
        if !literals.is_empty() {
            let mut slots = form.slots_for(operands.len());
            for operand in &mut operands {
                give_type(operand, slots.next().map(|slot| slot.ty), literals, scanner)?;
            }
        }
        let position = self.position;
        let mut instruction = Instruction { guard, position, line, ..Instruction::new(*op, []) };
        instruction.operands = operands;
        scanner.annotate(&mut instruction)?;
        Ok(Statement::Instruction(instruction))
    }

    /// The table has video instructions only without selectors, such as the `.b0` of `%r.b0`.
    fn selects_bytes(&self, opcode: &str) -> bool {
        let mut operands = self.context.scanner.rest().bytes().take_while(|&byte| byte != b';');
        opcode.starts_with("vabsdiff") && operands.any(|byte| byte == b'.')
    }

    /// Only `mov` and `cvt` read special registers, as their second operand.
    fn reads_other_special(&self, opcode: &str) -> bool {
        if !opcode.starts_with("mov.") && !opcode.starts_with("cvt.") {
            return false;
        }
        let mut ahead = self.context.scanner.look_ahead();
        ahead.advance(ahead.peek_word().len());
        ahead.eat(b',')
            && is_other_special(ahead.peek_word())
            && self.look_up(ahead.peek_word()).is_none()
    }

    fn operands(&mut self, op: Op) -> Result<Vec<Operand>> {
        let operands = match op {
            Op::Bra { .. } => {
                let name = self.context.scanner.located_name()?;
                vec![Operand::Label(self.scopes.mention(name))]
            }
            Op::Brx { .. } => {
                let index = self.value()?;
                self.context.scanner.expect(b',')?;
                vec![index, self.listed_labels()?]
            }
            Op::Call { .. } => self.call()?,
            Op::Ld { .. } | Op::St { .. } => return self.several(b';', Self::operand_or_braced),
            _ => return self.several(b';', Self::operand),
        };
        self.context.scanner.expect(b';')?;
        Ok(operands)
    }

    fn call(&mut self) -> Result<Vec<Operand>> {
        let (mut results, mut arguments) = (Vec::new(), Vec::new());
        if self.context.scanner.eat(b'(') {
            results = self.passed()?;
            self.context.scanner.expect(b',')?;
        }
        let callee = self.value()?;
        let is_indirect = matches!(callee, Operand::Register(_));
        let mut more = self.context.scanner.eat(b',');
        if more && (!is_indirect || self.context.scanner.peek() == b'(') {
            self.context.scanner.expect(b'(')?;
            arguments = self.passed()?;
            more = is_indirect && self.context.scanner.eat(b',');
        }
        if more {
            self.context.scanner.name()?;
        }
        Ok(vec![Operand::List(results), callee, Operand::List(arguments)])
    }

    /// What follows `(` in a call, with each vector register spread out.
    fn passed(&mut self) -> Result<Vec<Operand>> {
        let spread = |value| if let Operand::Vector(items) = value { items } else { vec![value] };
        Ok(self.several(b')', Self::value)?.into_iter().flat_map(spread).collect())
    }

    fn several(
        &mut self,
        close: u8,
        item: impl Fn(&mut Self) -> Result<Operand>,
    ) -> Result<Vec<Operand>> {
        let mut items = Vec::new();
        let mut more = !self.context.scanner.eat(close);
        while more {
            items.push(item(self)?);
            more = self.context.scanner.separator(close)?;
        }
        Ok(items)
    }

    /// A load or a store may have its one value in braces.
    fn operand_or_braced(&mut self) -> Result<Operand> {
        Ok(match self.operand()? {
            Operand::Vector(mut items) if items.len() == 1 => items.remove(0),
            operand => operand,
        })
    }

    pub fn operand(&mut self) -> Result<Operand> {
        if self.context.scanner.eat(b'[') {
            return self.address();
        }
        if self.context.scanner.eat(b'{') {
            return self.several(b'}', Self::value).map(Operand::Vector);
        }
        Ok(match self.value()? {
            Operand::Register(value) if self.context.scanner.eat(b'|') => {
                if self.context.scanner.peek_word() == "_" {
                    self.context.scanner.advance(1);
                    return Ok(Operand::Register(value));
                }
                Operand::Pair(Some(value), self.declared_register()?)
            }
            Operand::Sink if self.context.scanner.eat(b'|') => {
                Operand::Pair(None, self.declared_register()?)
            }
            value => value,
        })
    }

    /// An immediate holds an index into `Context::literals` until [`give_type`].
    fn value(&mut self) -> Result<Operand> {
        let Context { scanner, literals, .. } = &mut *self.context;
        let first = scanner.rest().trim_start_matches('!').bytes().next();
        if matches!(first, Some(b'0'..=b'9' | b'-' | b'(' | b'~')) {
            literals.push(scanner.literal()?);
            return Ok(Operand::Immediate(literals.len() as u64 - 1));
        }
        if scanner.eat(b'!') {
            return self.declared_register().map(Operand::Not);
        }
        let word = scanner.peek_word();
        let operand = match self.look_up(word) {
            Some(Binding::Register(register)) => Operand::Register(register),
            Some(Binding::Vector(first, width)) => {
                Operand::Vector(vector::elements(first, width).map(Operand::Register).collect())
            }
            Some(Binding::Symbol(symbol)) => {
                self.context.scanner.advance(word.len());
                return Ok(Operand::Symbol(symbol, self.context.scanner.displacement()?));
            }
            None if word == "_" => Operand::Sink,
            None if word == "WARP_SZ" => {
                self.context.literals.push(Literal::integer(32, self.context.scanner.offset));
                Operand::Immediate(self.context.literals.len() as u64 - 1)
            }
            None => Operand::Special(
                Special::from_name(word).ok_or_else(|| self.unknown("an operand"))?,
            ),
        };
        self.context.scanner.advance(word.len());
        Ok(operand)
    }

    /// What follows `[`.
    fn address(&mut self) -> Result<Operand> {
        let (base, offset) = if starts_name(self.context.scanner.peek()) {
            let word = self.context.scanner.peek_word();
            let base = match self.look_up(word).ok_or_else(|| self.unknown("an address"))? {
                Binding::Register(register) => Base::Register(register),
                Binding::Symbol(symbol) => Base::Symbol(symbol),
                Binding::Vector(..) => return Err(self.context.scanner.expected("an address")),
            };
            self.context.scanner.advance(word.len());
            (base, self.context.scanner.displacement()?)
        } else {
            (Base::Zero, self.context.scanner.signed()?)
        };
        let operand = if offset == 0 && self.context.scanner.eat(b',') {
            self.context.scanner.expect(b'{')?;
            Operand::Tensor { map: base, coordinates: self.several(b'}', Self::value)? }
        } else {
            Operand::Address { base, offset }
        };
        self.context.scanner.expect(b']')?;
        Ok(operand)
    }

    pub fn declared_register(&mut self) -> Result<Register> {
        let word = self.context.scanner.peek_word();
        match self.look_up(word) {
            Some(Binding::Register(register)) => {
                self.context.scanner.advance(word.len());
                Ok(register)
            }
            Some(_) => Err(self.context.scanner.expected("a register")),
            None => Err(self.unknown("a register")),
        }
    }

    fn look_up(&self, name: &str) -> Option<Binding> {
        let global = || self.context.globals.get(name).copied().map(Binding::Symbol);
        let element = || {
            let (whole, selector) = name.split_once('.')?;
            let Binding::Vector(first, width) = self.scopes.get(whole)? else { return None };
            vector::select(first, width, selector).map(Binding::Register)
        };
        self.scopes.get(name).or_else(global).or_else(element)
    }

    #[cold]
    fn unknown(&self, wanted: &str) -> ParseError {
        let scanner = &self.context.scanner;
        match scanner.peek_word() {
            word if is_identifier(word) => {
                scanner.error_at(scanner.offset, format!("`{word}` is not declared"))
            }
            _ => scanner.expected(wanted),
        }
    }

    /// Keeps the text, with single spaces, and picks out the names that may be renamed.
    fn opaque(&mut self, guard: Option<Guard>, opcode: &str, line: u32) -> Result<Statement> {
        let (mut pieces, mut text, mut after_word) = (Vec::new(), String::new(), false);
        while !self.context.scanner.eat(b';') {
            let scanner = &mut self.context.scanner;
            let offset = scanner.offset;
            if offset > scanner.token_end && !(pieces.is_empty() && text.is_empty()) {
                text.push(' ');
            }
            // Two words in a row mean that a semicolon is missing.
            let is_word = !scanner.peek_word().is_empty();
            let fits = if is_word {
                !after_word
            } else {
                b",[]{}()+-|!*/<>&^~=?:".contains(&scanner.peek())
            };
            if !fits {
                return Err(scanner.expected("`;`"));
            }
            after_word = is_word;
            let token = scanner.any_token("`;`")?;
            // A selector such as `.b0` may follow a register.
            let dot = token.rfind('.').filter(|_| self.look_up(token).is_none());
            let (name, selector) = token.split_at(dot.unwrap_or(token.len()));
            let mut name_next = |text: &mut String, operand| {
                pieces.extend((!text.is_empty()).then(|| Piece::Text(std::mem::take(text))));
                pieces.push(Piece::Operand(operand));
            };
            match self.look_up(name) {
                Some(Binding::Register(register)) => name_next(&mut text, register.into()),
                Some(Binding::Vector(first, width)) => {
                    for register in vector::elements(first, width) {
                        text.push_str(if register == first { "{" } else { ", " });
                        name_next(&mut text, register.into());
                    }
                    text.push('}');
                }
                Some(Binding::Symbol(symbol)) => name_next(&mut text, Operand::Symbol(symbol, 0)),
                None if is_identifier(name) && !is_reserved(name) => {
                    let label = self.scopes.mention(Name { text: name, offset });
                    name_next(&mut text, Operand::Label(label));
                }
                None => text.push_str(name),
            }
            text.push_str(selector);
        }
        pieces.extend((!text.is_empty()).then_some(Piece::Text(text)));
        let (opcode, position) = (opcode.to_owned(), self.position);
        Ok(Statement::Opaque(Opaque { guard, opcode, pieces, position, line }))
    }
}

/// Turns the indices of literals into their bits. An operand too many has no type.
pub(super) fn give_type(
    operand: &mut Operand,
    ty: Option<Type>,
    literals: &[Literal],
    scanner: &Scanner<'_>,
) -> Result<()> {
    match operand {
        Operand::Immediate(bits) => {
            let literal = literals[*bits as usize];
            *bits = scanner.bits(literal, ty.unwrap_or(literal.natural_type()))?;
        }
        Operand::Vector(items) | Operand::Tensor { coordinates: items, .. } => {
            items.iter_mut().try_for_each(|item| give_type(item, ty, literals, scanner))?;
        }
        Operand::List(items) => {
            items.iter_mut().try_for_each(|item| give_type(item, None, literals, scanner))?;
        }
        _ => {}
    }
    Ok(())
}
