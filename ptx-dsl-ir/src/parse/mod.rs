//! Reads PTX text, in one pass and without recursion on the input.

mod annotation;
mod body;
mod declaration;
mod expression;
mod initializer;
mod literal;
mod locate;
mod opcode;
mod operand;
mod order;
mod positions;
mod scan;
mod scope;
mod vector;

use crate::{
    Function, FunctionId, FunctionKind, Linkage, Module, Space, Statement, Symbol, Target,
    VariableId, Version,
};
use body::{Body, Context};
use declaration::Name;
use positions::{Positions, pass_section};
use rustc_hash::{FxHashMap, FxHashSet};
use scan::Scanner;

pub(crate) use operand::is_reserved;
pub(crate) use scan::is_identifier;

/// The longest text that [`parse`] reads.
pub const MAX_TEXT_BYTES: usize = 512 << 20;

/// Why a text is not PTX that [`parse`] can read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}, column {column}: {message}")]
#[non_exhaustive]
pub struct ParseError {
    /// Counted from 1.
    pub line: u32,
    /// Counted from 1.
    pub column: u32,
    /// What was expected there, or what is wrong.
    pub message: String,
}

type Result<T, E = ParseError> = std::result::Result<T, E>;

/// Reads a module. Every name is resolved; [`verify`](crate::verify) checks the rest.
///
/// An instruction that the table lacks becomes a [`Statement::Opaque`], as does the declaration of a
/// 128-bit register. A vector register becomes its elements, an alias the function that it stands
/// for, and a texture, surface or sampler reference a `.b64` variable. Not read: casts and
/// floats in constant expressions.
pub fn parse(text: &str) -> Result<Module> {
    let mut context = Context::new(without_file_marks(text))?;
    context.positions = Some(Positions::default());
    let module = header(&mut context.scanner)?;
    let (undefined, order, aliases) = Default::default();
    let mut parser = Parser { context, module, undefined, order, aliases };
    while !parser.context.scanner.at_end() {
        parser.item()?;
    }
    parser.finish()
}

/// Reads only as far as a module's `.target`.
pub fn parse_target(text: &str) -> Result<Target> {
    Ok(header(&mut Scanner::new(without_file_marks(text))?)?.target)
}

/// The text without the byte-order mark of an editor, and the zeros that end NVRTC's output.
pub fn without_file_marks(text: &str) -> &str {
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    // An editor may have put a line end after the zero.
    let end = text.trim_end_matches(['\0', '\r', '\n']).len();
    &text[..text[end..].find('\0').map_or(text.len(), |zero| end + zero)]
}

/// Reads statements as if they stood in braces at the end of `function`, and gives them back.
///
/// They can name what `function` and `module` declare. What they declare themselves is added to
/// `function` under names that are free. On an error `function` is unchanged.
pub fn parse_statements(
    text: &str,
    module: &Module,
    function: &mut Function,
) -> Result<Vec<Statement>> {
    let mut context = Context::new(text)?;
    for (index, variable) in (0..).zip(&module.variables) {
        context.globals.insert(&variable.name, Symbol::Module(VariableId(index)));
    }
    for (index, callee) in (0..).zip(&module.functions) {
        context.globals.insert(&callee.name, Symbol::Function(FunctionId(index)));
    }
    let earlier = std::mem::take(&mut function.statements);
    let extended = snippet(&mut context, function);
    let statements = extended.map(|extended| {
        *function = extended;
        std::mem::take(&mut function.statements)
    });
    function.statements = earlier;
    statements
}

fn snippet(context: &mut Context<'_>, outline: &Function) -> Result<Function> {
    let mut body = Body::new(context, outline);
    body.scopes.open();
    body.statements()?;
    body.scopes.close();
    if !body.context.scanner.at_end() {
        return Err(body.context.scanner.expected("a statement"));
    }
    body.finish()
}

fn header(scanner: &mut Scanner<'_>) -> Result<Module> {
    let comments = scanner.free_comments().collect();
    scanner.expect_directive("version")?;
    let version = scanner.word("a version, such as `8.0`", |word| {
        let (major, minor) = word.split_once('.')?;
        Some(Version::new(major.parse().ok()?, minor.parse().ok()?))
    })?;
    scanner.expect_directive("target")?;
    let offset = scanner.offset;
    let target = scanner.name()?.parse::<Target>();
    let help = |error| format!("{error}; nvcc takes one as `-arch=sm_80`");
    let target = target.map_err(|error| scanner.error_at(offset, help(error)))?;
    while scanner.eat(b',') {
        let options = ["debug", "texmode_unified", "texmode_independent"];
        scanner.word("`debug` or a texture mode", |word| options.contains(&word).then_some(()))?;
    }
    scanner.expect_directive("address_size")?;
    scanner.word("`64`", |word| (word == "64").then_some(()))?;
    Ok(Module { version, comments, ..Module::new(target) })
}

fn declared_twice(scanner: &Scanner<'_>, name: Name<'_>) -> ParseError {
    scanner.error_at(name.offset, format!("`{}` is declared twice", name.text))
}

struct Parser<'a> {
    context: Context<'a>,
    module: Module,
    /// The functions that have a prototype, and no body yet.
    undefined: FxHashMap<&'a str, (FunctionId, usize)>,
    /// The other functions, in the order of their definitions.
    order: Vec<FunctionId>,
    /// Each alias, and the name of what it stands for.
    aliases: Vec<(FunctionId, Name<'a>)>,
}

impl<'a> Parser<'a> {
    fn item(&mut self) -> Result<()> {
        let scanner = &mut self.context.scanner;
        if let Some(positions) = &mut self.context.positions
            && scanner.eat_directive("file")
        {
            return positions.file(scanner);
        }
        if scanner.eat_directive("section") {
            return pass_section(scanner);
        }
        if scanner.pass_pragma()? {
            return Ok(());
        }
        if scanner.eat_directive("alias") {
            let prototype = |word| self.undefined.get(word).map(|&(id, _)| (word, id));
            let (name, alias) = scanner.word("a function that has only a prototype", prototype)?;
            self.undefined.remove(name);
            scanner.expect(b',')?;
            self.aliases.push((alias, scanner.located_name()?));
            return scanner.expect(b';');
        }
        let linkage = scanner.linkage();
        if scanner.eat_directive("entry") {
            return self.function(FunctionKind::Entry, linkage);
        }
        if scanner.eat_directive("func") {
            return self.function(FunctionKind::Func, linkage);
        }
        let space = scanner.directive(Space::from_name);
        let space = space.ok_or_else(|| scanner.expected("`.entry`, `.func` or a variable"))?;
        for (name, mut variable, references) in scanner.variables(space)? {
            variable.linkage = linkage;
            let id = self.module.add_variable(variable);
            self.declare(name, Symbol::Module(id))?;
            self.module.variables[id.index()].addresses = self.context.resolve(references)?;
        }
        Ok(())
    }

    fn declare(&mut self, name: Name<'a>, symbol: Symbol) -> Result<()> {
        match self.context.globals.insert(name.text, symbol) {
            Some(_) => Err(declared_twice(&self.context.scanner, name)),
            None => Ok(()),
        }
    }

    fn function(&mut self, kind: FunctionKind, linkage: Linkage) -> Result<()> {
        let scanner = &mut self.context.scanner;
        let mut registers = Vec::new();
        let returns = scanner.parameters(&mut registers)?;
        let name = scanner.located_name()?;
        let (parameters, directives) = (scanner.parameters(&mut registers)?, scanner.directives()?);
        let empty = Function::new(name.text, kind);
        let outline = Function { linkage, returns, parameters, directives, ..empty };
        let id = match self.undefined.remove(name.text) {
            Some((id, _)) => id,
            None => {
                let id = self.module.add_function(outline.clone());
                self.declare(name, Symbol::Function(id))?;
                id
            }
        };
        let is_prototype = linkage != Linkage::Extern && self.context.scanner.peek() == b';';
        if is_prototype {
            self.undefined.insert(name.text, (id, name.offset));
        } else {
            self.order.push(id);
        }
        if is_prototype || linkage == Linkage::Extern {
            self.module.functions[id.index()] = outline;
            return self.context.scanner.expect(b';');
        }
        self.context.scanner.expect(b'{')?;
        let mut body = Body::new(&mut self.context, &outline);
        body.passed_registers(registers)?;
        body.statements()?;
        body.context.scanner.expect(b'}')?;
        self.module.functions[id.index()] = body.finish()?;
        Ok(())
    }

    fn finish(mut self) -> Result<Module> {
        let scanner = &self.context.scanner;
        if let Some((name, (_, offset))) = self.undefined.iter().min_by_key(|entry| entry.1.1) {
            let message = format!("`{name}` has no body; give it one, or declare it `.extern`");
            return Err(scanner.error_at(*offset, message));
        }
        let defined = FxHashSet::from_iter(&self.order);
        let resolve =
            |&(alias, name): &(FunctionId, Name)| match self.context.globals.get(name.text) {
                Some(Symbol::Function(meant)) if defined.contains(meant) => Ok((alias, *meant)),
                _ => Err(scanner
                    .error_at(name.offset, format!("no function `{}` is defined", name.text))),
            };
        let aliases = self.aliases.iter().map(resolve).collect::<Result<Vec<_>>>()?;
        self.context.positions.unwrap_or_default().finish(scanner, &mut self.module)?;
        order::sort_functions(&mut self.module, &self.order, &aliases);
        Ok(self.module)
    }
}
