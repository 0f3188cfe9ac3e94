//! Writes a module as PTX text.
//!
//! What PTX cannot say is carried by comments that start with `//@`, at the end of a line:
//!
//! ```text
//! .file 1 "src/lib.rs"               //@ package "kernels"
//! .param .u64 x,                     //@ buffer "x" ELEMENT_BYTES
//! .shared .align 16 .b8 pool[512];
//! //@ region "tile" OFFSET BYTES ELEMENT_BYTES      (one line each, after the variable)
//! add.u32 %a, %b, %c;                //@ fits u8 // a free comment may follow
//! ```
//!
//! A free comment starts with `//` and one space. In comments and quoted text, a backslash and
//! anything but printable ASCII is written `\u{hex}`; so is `"` in quoted text.
//!
//! Files are numbered from 1. `inlined_at` refers to the latest `.loc` of that file, line and
//! column. A `.loc` with line 0 means that what follows has no position.

mod declaration;
mod instruction;
mod location;

use crate::{Directives, Function, FunctionKind, Linkage, Module, Operand, Statement, Symbol};
use instruction::Names;
use location::Locations;
use std::fmt::{self, Write};

const INDENT: &str = "    ";

impl Module {
    /// Its PTX text, which is ASCII, with `.file` and `.loc` lines if `locations` is set.
    ///
    /// Positions in inlined code need PTX 7.2, so printing any raises `.version` to at least that.
    pub fn print(&self, locations: bool) -> String {
        let mut text = String::new();
        self.write(&mut text, locations).expect("writing to a string cannot fail");
        text
    }

    /// The `.version` that [`print`](Self::print) writes: the locations of inlined code need 7.2.
    pub fn printed_version(&self, locations: bool) -> crate::Version {
        let inlines = locations && location::has_inlined_code(self);
        if inlines { self.version.max(location::INLINING) } else { self.version }
    }

    fn write(&self, out: &mut String, locations: bool) -> fmt::Result {
        let inlines = locations && location::has_inlined_code(self);
        let version = self.printed_version(locations);
        self.comments.iter().try_for_each(|text| writeln!(out, "// {}", Escaped(text)))?;
        writeln!(out, ".version {version}\n.target {}\n.address_size 64", self.target)?;
        if locations && !self.files.is_empty() {
            writeln!(out)?;
            for (index, file) in self.files.iter().enumerate() {
                write!(out, ".file {} {}", index + 1, Quoted(&file.path))?;
                if let Some(package) = &file.package {
                    write!(out, " //@ package {}", Quoted(package))?;
                }
                writeln!(out)?;
            }
        }
        let are_first = self.variables.iter().all(|variable| variable.addresses.is_empty());
        if are_first {
            self.write_variables(out)?;
        }
        for (function, early) in self.functions.iter().zip(self.used_before_definition()) {
            if early && function.linkage != Linkage::Extern {
                declaration::signature(out, function)?;
                writeln!(out, ";")?;
            }
        }
        let (declared, defined): (Vec<_>, Vec<_>) =
            self.functions.iter().partition(|function| function.linkage == Linkage::Extern);
        for function in declared {
            declaration::signature(out, function)?;
            writeln!(out, ";")?;
        }
        if !are_first {
            self.write_variables(out)?;
        }
        let lookalikes = declaration::lookalikes(self);
        for function in defined {
            declaration::signature(out, function)?;
            writeln!(out)?;
            if function.kind == FunctionKind::Entry {
                directives(out, function.directives)?;
            }
            writeln!(out, "{{")?;
            declaration::registers(out, function, &lookalikes)?;
            self.body(out, function, locations)?;
        }
        if inlines { location::function_names(out) } else { Ok(()) }
    }

    fn write_variables(&self, out: &mut String) -> fmt::Result {
        if !self.variables.is_empty() {
            writeln!(out)?;
        }
        let names = Names { module: self, function: &Function::new("", FunctionKind::Func) };
        self.variables.iter().try_for_each(|item| declaration::variable(out, names, "", item))
    }

    /// For each function, whether an earlier one or an initialiser names it.
    fn used_before_definition(&self) -> Vec<bool> {
        let mut early = vec![false; self.functions.len()];
        for (index, function) in self.functions.iter().enumerate() {
            for operand in function.instructions().flat_map(|instruction| &instruction.operands) {
                if let Operand::Symbol(Symbol::Function(callee), _) = operand
                    && (index + 1..early.len()).contains(&callee.index())
                {
                    early[callee.index()] = true;
                }
            }
        }
        let own = self.functions.iter().flat_map(|function| &function.variables);
        for address in self.variables.iter().chain(own).flat_map(|variable| &variable.addresses) {
            if let Symbol::Function(id) = address.symbol
                && let Some(is_early) = early.get_mut(id.index())
            {
                *is_early = true;
            }
        }
        early
    }

    /// What follows its registers.
    fn body(&self, out: &mut String, function: &Function, locations: bool) -> fmt::Result {
        let names = Names { module: self, function };
        function
            .variables
            .iter()
            .try_for_each(|item| declaration::variable(out, names, INDENT, item))?;
        if !(function.registers.is_empty() && function.variables.is_empty()) {
            writeln!(out)?;
        }
        let mut lines = Locations::new(self);
        for statement in &function.statements {
            match statement {
                Statement::Label(label) => write!(out, "{}:", names.label(*label))?,
                Statement::Instruction(instruction) => {
                    lines.move_to(out, instruction.position.filter(|_| locations))?;
                    out.push_str(INDENT);
                    names.line(out, instruction)?;
                }
                Statement::Opaque(opaque) => {
                    lines.move_to(out, opaque.position.filter(|_| locations))?;
                    out.push_str(INDENT);
                    names.opaque(out, opaque)?;
                }
                Statement::Pragma(text) => write!(out, "{INDENT}.pragma {};", Quoted(text))?,
                Statement::Comment(text) => write!(out, "{INDENT}// {}", Escaped(text))?,
            }
            writeln!(out)?;
        }
        writeln!(out, "}}")
    }
}

fn directives(out: &mut String, all: Directives) -> fmt::Result {
    for (name, shape) in [
        ("reqntid", all.reqntid),
        ("maxntid", all.maxntid),
        ("reqnctapercluster", all.reqnctapercluster),
    ] {
        shape.map_or(Ok(()), |[x, y, z]| writeln!(out, ".{name} {x}, {y}, {z}"))?;
    }
    for (name, count) in [
        ("maxclusterrank", all.maxclusterrank),
        ("maxnreg", all.maxnreg),
        ("minnctapersm", all.minnctapersm),
    ] {
        count.map_or(Ok(()), |count| writeln!(out, ".{name} {count}"))?;
    }
    let flags =
        [("explicitcluster", all.explicitcluster), ("blocksareclusters", all.blocksareclusters)];
    flags.iter().filter(|flag| flag.1).try_for_each(|(name, _)| writeln!(out, ".{name}"))
}

/// Text as printable ASCII on one line.
struct Escaped<'a>(&'a str);

impl fmt::Display for Escaped<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|character| match character {
            ' '..='~' if character != '\\' => f.write_char(character),
            _ => write!(f, "{}", character.escape_unicode()),
        })
    }
}

/// [`Escaped`] text in quotes.
struct Quoted<'a>(&'a str);

impl fmt::Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\"{}\"", Escaped(self.0).to_string().replace('"', "\\u{22}"))
    }
}
