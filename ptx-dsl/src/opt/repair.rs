//! Restores SSA form after a pass has given values further definitions by copying their block.

use crate::ssa::{Block, Cfg, Function, Table, Terminator, Value, Visit};
use rustc_hash::{FxHashMap, FxHashSet};

/// A block whose work is now also done at the end of other blocks.
pub(super) struct Duplicated {
    pub original: Block,
    /// The values that the original defines.
    pub values: Vec<Value>,
    /// Each block with a copy, and what stands for each of `values` at its end.
    pub copies: Vec<(Block, Vec<Value>)>,
}

/// Makes every use refer to the definition that reaches it. `before` is the graph without the
/// copies. Leaves unused and trivial parameters for the other passes.
pub(super) fn run(function: &mut Function, before: &Cfg, duplicated: &[Duplicated]) {
    let cfg = Cfg::new(function);
    let blocks = function.blocks.len();
    let mut merged: Table<Block, Vec<(Value, Value)>> = Table::filled(blocks, Vec::new());
    let mut copied = merged.clone();
    let frontiers = cfg.frontiers();
    for Duplicated { original, values, copies } in duplicated {
        let mut work = vec![*original];
        for (block, copy) in copies {
            copied[*block].extend(values.iter().copied().zip(copy.iter().copied()));
            work.push(*block);
        }
        let mut joins = FxHashSet::default();
        while let Some(block) = work.pop() {
            for &join in &frontiers[block] {
                // Elsewhere the values cannot be live.
                if join != *original && before.dominates(*original, join) && joins.insert(join) {
                    work.push(join);
                    for &value in values {
                        let parameter = function.add_parameter_like(join, value);
                        merged[join].push((value, parameter));
                    }
                }
            }
        }
    }
    rename(function, &cfg, &merged, &copied);
}

/// `merged` gives the values that a block redefines at its start, `copied` those at its end.
fn rename(
    function: &mut Function,
    cfg: &Cfg,
    merged: &Table<Block, Vec<(Value, Value)>>,
    copied: &Table<Block, Vec<(Value, Value)>>,
) {
    let mut versions: FxHashMap<Value, Vec<Value>> = FxHashMap::default();
    let current = |versions: &FxHashMap<Value, Vec<Value>>, value: Value| {
        versions.get(&value).and_then(|stack| stack.last().copied()).unwrap_or(value)
    };
    for &visit in &cfg.walk {
        match visit {
            Visit::Enter(block) => {
                for &(value, parameter) in &merged[block] {
                    versions.entry(value).or_default().push(parameter);
                }
                function.rewrite_uses(block, |_, value| current(&versions, value));
                // All at once, since the copy of one value may be what another was until now.
                let copies = copied[block].iter().map(|&(v, copy)| (v, current(&versions, copy)));
                for (value, copy) in copies.collect::<Vec<_>>() {
                    versions.entry(value).or_default().push(copy);
                }
                if let Terminator::Jump { to, args } = &mut function.blocks[block].terminator {
                    args.extend(merged[*to].iter().map(|&(value, _)| current(&versions, value)));
                }
            }
            Visit::Leave(block) => {
                for &(value, _) in merged[block].iter().chain(&copied[block]) {
                    versions.entry(value).or_default().pop();
                }
            }
        }
    }
}
