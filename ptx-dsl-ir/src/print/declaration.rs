//! Signatures, variables and registers.

use super::instruction::{Literal, Names};
use super::{Escaped, INDENT, Quoted};
use crate::parse::is_reserved;
use crate::{
    Function, FunctionKind, InitialAddress, Length, Linkage, Module, Parameter, Region,
    RegisterDeclaration, Type, Variable,
};
use rustc_hash::FxHashSet;
use std::collections::BTreeMap;
use std::fmt::{self, Write};

const LINE_WIDTH: usize = 100;

fn linkage(linkage: Linkage) -> &'static str {
    match linkage {
        Linkage::Internal => "",
        Linkage::Visible => ".visible ",
        Linkage::Weak => ".weak ",
        Linkage::Extern => ".extern ",
    }
}

/// What follows the state space in a declaration.
pub(super) fn storage(
    out: &mut String,
    name: &str,
    ty: Type,
    length: Length,
    align: u32,
) -> fmt::Result {
    if align != ty.bytes() || length != Length::Scalar {
        write!(out, " .align {align}")?;
    }
    write!(out, " .{} {}", ty.register_type(), Escaped(name))?;
    match length {
        Length::Scalar => Ok(()),
        Length::Array(count) => write!(out, "[{count}]"),
        Length::Unsized => write!(out, "[]"),
    }
}

/// A blank line, then all up to the parenthesis that closes the parameters.
pub(super) fn signature(out: &mut String, function: &Function) -> fmt::Result {
    let kind = match function.kind {
        FunctionKind::Entry => "entry",
        FunctionKind::Func => "func",
    };
    write!(out, "\n{}.{kind} ", linkage(function.linkage))?;
    if !function.returns.is_empty() {
        parameters(out, &function.returns)?;
        out.push(' ');
    }
    write!(out, "{}", Escaped(&function.name))?;
    parameters(out, &function.parameters)
}

fn parameters(out: &mut String, list: &[Parameter]) -> fmt::Result {
    out.push('(');
    for (index, parameter) in list.iter().enumerate() {
        write!(out, "\n{INDENT}.{}", if parameter.is_register { "reg" } else { "param" })?;
        storage(out, &parameter.name, parameter.ty, parameter.length, parameter.align)?;
        if index + 1 < list.len() {
            out.push(',');
        }
        if let Some(buffer) = &parameter.buffer {
            write!(out, " //@ buffer {} {}", Quoted(&buffer.name), buffer.element_bytes)?;
        }
    }
    out.write_str(if list.is_empty() { ")" } else { "\n)" })
}

fn address(names: Names<'_>, address: &InitialAddress) -> String {
    let InitialAddress { symbol, offset, is_generic, byte, .. } = *address;
    let name = names.symbol(symbol);
    let base = if is_generic { format!("generic({name})") } else { name.to_string() };
    let whole = if offset == 0 { base } else { format!("{base}+{offset}") };
    match byte {
        Some(byte) => format!("0xff{}({whole})", "00".repeat(byte.into())),
        None => whole,
    }
}

pub(super) fn variable(
    out: &mut String,
    names: Names<'_>,
    indent: &str,
    variable: &Variable,
) -> fmt::Result {
    write!(out, "{indent}{}.{}", linkage(variable.linkage), variable.space)?;
    storage(out, &variable.name, variable.ty, variable.length, variable.align)?;
    let mut addresses = variable.addresses.iter().peekable();
    let mut values = variable.initializer.iter().enumerate().map(|(index, &bits)| {
        let found = addresses.next_if(|address| address.index == index);
        found.map_or_else(|| Literal(variable.ty, bits).to_string(), |it| address(names, it))
    });
    if variable.length == Length::Scalar {
        values.next().map_or(Ok(()), |value| write!(out, " = {value}"))?;
    } else if values.len() > 0 {
        out.push_str(" = {");
        wrapped(out, indent, values);
        out.push('}');
    }
    writeln!(out, ";")?;
    variable.regions.iter().try_for_each(|Region { name, offset, bytes, element_bytes }| {
        writeln!(out, "{indent}//@ region {} {offset} {bytes} {element_bytes}", Quoted(name))
    })
}

/// Appends a list with commas, going on to new lines as they fill.
fn wrapped(out: &mut String, indent: &str, items: impl Iterator<Item = impl ToString>) {
    let mut line_start = out.rfind('\n').map_or(0, |end| end + 1);
    for (index, item) in items.map(|item| item.to_string()).enumerate() {
        if index > 0 && out.len() - line_start + item.len() + ", };".len() > LINE_WIDTH {
            out.push_str(",\n");
            line_start = out.len();
            out.extend([indent, INDENT]);
        } else if index > 0 {
            out.push_str(", ");
        }
        out.push_str(&item);
    }
}

/// The names of other things that look like those of registers.
pub(super) fn lookalikes(module: &Module) -> FxHashSet<&str> {
    let functions = module.functions.iter();
    let variables = functions.clone().flat_map(|it| &it.variables).chain(&module.variables);
    let others = functions.flat_map(|function| {
        let parameters = function.parameters.iter().chain(&function.returns);
        parameters.map(|it| &it.name).chain(&function.labels).chain([&function.name])
    });
    let names = variables.map(|it| &it.name).chain(others).map(String::as_str);
    names.filter(|name| name.starts_with('%')).collect()
}

/// One declaration for each type, with names in order and numbered ones as `%r<9>`.
pub(super) fn registers(
    out: &mut String,
    function: &Function,
    lookalikes: &FxHashSet<&str>,
) -> fmt::Result {
    let mut families = BTreeMap::<&str, Vec<&RegisterDeclaration>>::new();
    let mut by_type = BTreeMap::<Type, Vec<String>>::new();
    let passed = function.returns.iter().chain(&function.parameters).filter(|it| it.is_register);
    let passed: FxHashSet<&str> = passed.map(|parameter| &*parameter.name).collect();
    for register in function.registers.iter().filter(|it| !passed.contains(&*it.name)) {
        families.entry(stem(&register.name)).or_default().push(register);
    }
    for (stem, mut family) in families {
        family.sort_by_key(|register| (register.name.len(), &register.name));
        let (bare, numbered) = family.split_at(usize::from(family[0].name == stem));
        // A range declares the names in its gaps too.
        let is_free = |name: String| !lookalikes.contains(&*name) && !is_reserved(&name);
        let count = range(stem, numbered).filter(|&count| {
            count == numbered.len() || (0..count).all(|number| is_free(format!("{stem}{number}")))
        });
        let mut declare =
            |ty: Type, name| by_type.entry(ty.register_type()).or_default().push(name);
        for register in if count.is_some() { bare } else { &family } {
            declare(register.ty, Escaped(&register.name).to_string());
        }
        if let Some(count) = count {
            declare(numbered[0].ty, format!("{}<{count}>", Escaped(stem)));
        }
    }
    for (ty, names) in by_type {
        write!(out, "{INDENT}.reg .{ty:<4} ")?;
        wrapped(out, INDENT, names.iter());
        writeln!(out, ";")?;
    }
    Ok(())
}

fn stem(name: &str) -> &str {
    name.trim_end_matches(|character: char| character.is_ascii_digit())
}

/// The length of the range that declares these registers, if they fill at least half of one.
fn range(stem: &str, registers: &[&RegisterDeclaration]) -> Option<usize> {
    let ty = registers.get(1)?.ty.register_type();
    let count = registers.iter().try_fold(0, |count: usize, register| {
        let digits = &register.name[stem.len()..];
        let number: usize = digits.parse().ok()?;
        let fits = register.ty.register_type() == ty && number.to_string() == digits;
        fits.then(|| count.max(number.saturating_add(1)))
    })?;
    (count <= 2 * registers.len()).then_some(count)
}
