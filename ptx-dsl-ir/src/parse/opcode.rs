//! From the text of an opcode to the rows of the table.

use crate::{Form, Op, Operand, Shape};
use rustc_hash::FxHashMap;
use std::ops::Range;

/// The table's atomics take none, so the parser drops it along with its operand.
pub(super) const CACHE_HINT: &str = "L2::cache_hint";

/// Looks each distinct opcode up once.
#[derive(Default)]
pub(super) struct Opcodes<'a> {
    known: FxHashMap<&'a str, Range<usize>>,
    rows: Vec<(Op, Form)>,
}

impl<'a> Opcodes<'a> {
    /// The rows that `opcode` may mean, for [`Self::choose`]. Empty if the table lacks it.
    pub fn candidates(&mut self, opcode: &'a str) -> Range<usize> {
        let look_up = || {
            let start = self.rows.len();
            let rows = spelled(opcode).into_iter().map(|op| (op, op.form()));
            self.rows.extend(rows);
            // An illegal row is kept so that the verifier can say what is wrong with it.
            self.rows[start..].sort_by_key(|row| row.1.illegal.is_some());
            start..self.rows.len()
        };
        self.known.entry(opcode).or_insert_with(look_up).clone()
    }

    pub fn first(&self, candidates: &Range<usize>) -> Op {
        self.rows[candidates.start].0
    }

    /// The first candidate that has vectors and pairs where `operands` do.
    pub fn choose(&self, candidates: Range<usize>, operands: &[Operand]) -> &(Op, Form) {
        let rows = &self.rows[candidates];
        let fits = |row: &&(Op, Form)| {
            row.1.operands.iter().zip(operands).all(|(slot, operand)| match (slot.shape, operand) {
                (Shape::Vector(count), Operand::Vector(items)) => items.len() == count.into(),
                (Shape::Vector(_), _) | (_, Operand::Vector(_)) => false,
                (shape, Operand::Pair(..)) => shape == Shape::Pair,
                _ => true,
            })
        };
        rows.iter().find(fits).unwrap_or(&rows[0])
    }
}

/// Also knows the spellings that mean the same as one of the table.
fn spelled(opcode: &str) -> Vec<Op> {
    let rows = Op::spelled(opcode);
    // Blackwell's accesses of 32 bytes are valid PTX, which the table lacks.
    if opcode.contains(".v8") && matches!(rows[..], [Op::Ld { .. } | Op::St { .. }]) {
        return Vec::new();
    }
    if !rows.is_empty() {
        return rows;
    }
    let mut words: Vec<&str> = opcode.split('.').collect();
    match words[..] {
        ["bar", ..] => {
            words[0] = "barrier";
            words.push("aligned");
            words.retain(|&word| word != "cta");
        }
        ["barrier", ..] => words.retain(|&word| word != "cta"),
        ["cp", ..] if words.contains(&"tensor") && !opcode.contains(".im2col") => {
            words.retain(|&word| word != "tile");
        }
        ["cp", "async", "ca" | "cg", ..] => {
            return Op::spelled(&opcode.replacen(".shared::cta", ".shared", 1));
        }
        ["mad", .., "f32" | "f64"] => words[0] = "fma",
        ["atom" | "red", ..] => words.retain(|&word| word != CACHE_HINT),
        ["ldu", ..] => words[0] = "ld",
        ["ret", "uni"] => words.truncate(1),
        _ => return rows,
    }
    Op::spelled(&words.join("."))
}
