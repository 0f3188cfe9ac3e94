//! `.loc` lines.

use super::INDENT;
use crate::{Module, PositionId, Statement, Version};
use rustc_hash::FxHashMap;
use std::fmt::{self, Write};

/// The first version with `inlined_at`.
pub(super) const INLINING: Version = Version::new(7, 2);

/// PTX wants a name for each inlined function. Positions have none, so they all share this label.
const NAME: &str = "$inlined_function";

pub(super) fn has_inlined_code(module: &Module) -> bool {
    let statements = module.functions.iter().flat_map(|function| &function.statements);
    let mut used = statements.filter_map(|statement| match statement {
        Statement::Instruction(instruction) => instruction.position,
        Statement::Opaque(opaque) => opaque.position,
        _ => None,
    });
    used.any(|position| module.frames(position).nth(1).is_some())
}

pub(super) fn function_names(out: &mut String) -> fmt::Result {
    let bytes = b"inlined\0".map(|byte| byte.to_string()).join(", ");
    writeln!(out, "\n.section .debug_str\n{{\n{NAME}:\n{INDENT}.b8 {bytes}\n}}")
}

/// A file's number, a line and a column.
type Place = (u64, u32, u32);

/// What the `.loc` lines of a function have said so far. A chain is a position with its callers,
/// outermost first.
pub(super) struct Locations<'a> {
    module: &'a Module,
    current: Vec<Place>,
    /// The chain that an `inlined_at` of each place would refer to.
    latest: FxHashMap<Place, Vec<Place>>,
}

impl<'a> Locations<'a> {
    pub fn new(module: &'a Module) -> Self {
        Self { module, current: Vec::new(), latest: FxHashMap::default() }
    }

    /// Writes the fewest lines that put the next instruction at `position`.
    pub fn move_to(&mut self, out: &mut String, position: Option<PositionId>) -> fmt::Result {
        let frames = position.into_iter().flat_map(|position| self.module.frames(position));
        let mut chain: Vec<Place> =
            frames.map(|frame| (u64::from(frame.file.0) + 1, frame.line, frame.column)).collect();
        chain.reverse();
        if chain == self.current {
            return Ok(());
        }
        if chain.is_empty() {
            writeln!(out, "{INDENT}.loc {} 0 0", self.current[0].0)?;
        }
        let is_known = |&depth: &usize| {
            self.latest.get(&chain[depth - 1]).is_some_and(|known| *known == chain[..depth])
        };
        for depth in (1..chain.len()).rfind(is_known).unwrap_or(0)..chain.len() {
            let (file, line, column) = chain[depth];
            write!(out, "{INDENT}.loc {file} {line} {column}")?;
            if let Some((file, line, column)) = chain[..depth].last() {
                write!(out, ", function_name {NAME}, inlined_at {file} {line} {column}")?;
            }
            writeln!(out)?;
            self.latest.insert(chain[depth], chain[..=depth].to_vec());
        }
        self.current = chain;
        Ok(())
    }
}
