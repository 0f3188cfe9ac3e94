//! PTX identifiers that say what they stand for.

use crate::ssa::{Arithmetic, Binary, Class, Definition, Function, Symbol, Value};
use ptx_dsl_ir::{Op, Special};
use rustc_hash::FxHashMap;
use std::fmt::Write;

/// The starts of the names that PTX defines itself, besides those of [`Special`].
const RESERVED: &[&str] = &[
    "WARP_SZ",
    "%pm",
    "%envreg",
    "%clock_hi",
    "%is_explicit_cluster",
    "%aggr_smem_size",
    "%reserved_smem_offset",
    "%current_graph_exec",
];

/// Any text as a PTX identifier.
pub(super) fn identifier(text: &str) -> String {
    let mut name = String::new();
    for character in text.trim_start_matches("r#").chars() {
        match character {
            _ if character.is_ascii_alphanumeric() => name.push(character),
            _ if character.is_ascii() => name.push('_'),
            _ => _ = write!(name, "u{:04x}", u32::from(character)),
        }
    }
    if matches!(&*name, "" | "_") || name.starts_with(|first: char| first.is_ascii_digit()) {
        name.insert(0, 'v');
    }
    name
}

/// The names in use, each with the last number that was appended to it.
#[derive(Default)]
pub(super) struct Names {
    used: FxHashMap<String, u32>,
    counters: FxHashMap<&'static str, u32>,
}

impl Names {
    /// The name itself if it is free, or else with `_2`, `_3` and so on.
    pub fn unique(&mut self, wanted: &str) -> String {
        let is_special = |name: &str| Special::from_name(name).is_some();
        let is_reserved = is_special(wanted)
            || is_special(&format!("{wanted}.x"))
            || RESERVED.iter().any(|start| wanted.starts_with(start));
        let stem = if is_reserved { format!("{wanted}_") } else { wanted.to_owned() };
        let mut name = stem.clone();
        while self.used.contains_key(&name) {
            let count = self.used.entry(stem.clone()).or_default();
            *count += 1;
            name = format!("{stem}_{count}");
        }
        self.used.insert(name.clone(), 1);
        name
    }

    /// A short name for a register that the source has no name for.
    pub fn temporary(&mut self, class: Class) -> String {
        let prefix = match class {
            Class::Pred => "%p",
            Class::B16 => "%h",
            Class::B32 => "%r",
            Class::B64 => "%rd",
            Class::F32 => "%f",
            Class::F64 => "%fd",
        };
        loop {
            let count = self.counters.entry(prefix).or_default();
            *count += 1;
            let name = format!("{prefix}{count}");
            if !self.used.contains_key(&name) {
                self.used.insert(name.clone(), 1);
                return name;
            }
        }
    }
}

/// A name for a value that has none, from what it is computed from.
pub(super) fn derived(function: &Function, value: Value, is_address: bool) -> Option<String> {
    let name = |value: Value| function.values[value].name.as_deref();
    if let Some(source) = function.as_widened(value).or_else(|| function.as_truncated(value)) {
        let stem = name(source).map(str::to_owned).or_else(|| derived(function, source, false))?;
        return Some(format!("{stem}_u{}", function.class(value).ty().bits()));
    } else if let Some(Binary { kind: Arithmetic::Add, left, .. }) = function.as_binary(value) {
        return name(left).filter(|_| is_address).map(|base| format!("{base}_at"));
    }
    let (Op::Mov { .. } | Op::Ld { .. }, args) = function.operation(value)? else { return None };
    match function.values[args[0]].definition {
        Definition::Symbol(Symbol::Special(special), _) => {
            let name = special.to_string();
            name.contains('.').then(|| name[1..].to_owned())
        }
        Definition::Symbol(Symbol::Parameter(id), 0) => {
            Some(function.parameters[id.0 as usize].name.clone())
        }
        _ => None,
    }
}
