//! Leaves SSA form: values that a jump or a tied operand connects share a register wherever their
//! lifetimes allow, and the rest get moves.

use crate::ssa::{Block, Cfg, Definition, Function, Table, Terminator, Value};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::mem;

/// Disjoint half-open ranges of program points, by their start. Each instruction has two points:
/// one at which it reads, then one at which it writes.
#[derive(Default)]
struct Lifetime(BTreeMap<u32, u32>);

impl Lifetime {
    fn overlaps(&self, start: u32, end: u32) -> bool {
        self.0.range(..end).next_back().is_some_and(|(_, &last)| last > start)
    }

    /// `start` is the definition or the start of a block, so ranges that overlap share it.
    fn cover(&mut self, start: u32, end: u32) {
        let known = self.0.entry(start).or_insert(end);
        *known = end.max(*known);
    }
}

/// Which values share a register.
pub(super) struct Registers {
    /// A union-find forest, kept shallow by joining the smaller set to the larger.
    parent: Table<Value, Value>,
    /// For each root that takes part in a jump or a tie.
    lifetimes: FxHashMap<Value, Lifetime>,
    /// The first point of each block, and the one at which its terminator reads.
    points: Table<Block, (u32, u32)>,
}

/// Two values that should share a register, the second of which receives the first.
type Wish = (Value, Value);

impl Registers {
    pub fn assign(function: &Function, cfg: &Cfg) -> Self {
        let mut registers = Self {
            parent: Table::new(),
            lifetimes: FxHashMap::default(),
            points: Table::filled(function.blocks.len(), (0, 0)),
        };
        for (value, _) in function.values.iter() {
            registers.parent.push(value);
        }
        let (ties, jumps) = (ties(function, cfg), jumps(function, cfg));
        for &(from, to) in ties.iter().chain(&jumps) {
            for value in [from, to].into_iter().filter(|&value| function.is_computed(value)) {
                registers.lifetimes.entry(value).or_default();
            }
        }
        let definitions = registers.number_points(function, cfg);
        registers.find_lifetimes(function, cfg, &definitions);
        for (arg, result) in ties {
            if !registers.join(arg, result) {
                // The move that replaces the tie comes before the instruction reads.
                let written = definitions[result].1;
                registers.lifetimes.entry(result).or_default().cover(written - 1, written);
            }
        }
        for (arg, parameter) in jumps {
            registers.join(arg, parameter);
        }
        registers
    }

    /// The value that stands for all those in the same register.
    pub fn representative(&self, mut value: Value) -> Value {
        while self.parent[value] != value {
            value = self.parent[value];
        }
        value
    }

    /// Whether the register of a block parameter may be overwritten before `block` branches.
    pub fn is_free_at_end(&self, parameter: Value, block: Block) -> bool {
        let end = self.points[block].1;
        !self.lifetimes[&self.representative(parameter)].overlaps(end, end + 1)
    }

    /// Returns the block and the point at which each value is written.
    fn number_points(&mut self, function: &Function, cfg: &Cfg) -> Table<Value, (Block, u32)> {
        let mut definitions = Table::filled(function.values.len(), (function.entry(), 0));
        let mut point = 0;
        for &block in &cfg.order {
            let start = point;
            for &parameter in &function.blocks[block].parameters {
                definitions[parameter] = (block, start);
            }
            point += 1;
            for instruction in function.instructions_of(block) {
                // The results of a guarded instruction are zeroed before it reads.
                let written = point + u32::from(instruction.guard.is_none());
                for &result in &instruction.results {
                    definitions[result] = (block, written);
                }
                point += 2;
            }
            self.points[block] = (start, point);
            point += 1;
        }
        definitions
    }

    fn find_lifetimes(
        &mut self,
        function: &Function,
        cfg: &Cfg,
        definitions: &Table<Value, (Block, u32)>,
    ) {
        for (&value, lifetime) in &mut self.lifetimes {
            let written = definitions[value].1;
            lifetime.cover(written, written + 1);
        }
        let mut work = Vec::new();
        for &block in &cfg.order {
            let (start, end) = self.points[block];
            let reads = function.instructions_of(block).zip((start + 1..).step_by(2));
            let reads = reads.flat_map(|(i, point)| i.uses().map(move |value| (value, point)));
            let at_end = function.blocks[block].terminator.uses().iter().map(|&value| (value, end));
            for (value, point) in reads.chain(at_end) {
                let Some(lifetime) = self.lifetimes.get_mut(&value) else { continue };
                let (home, written) = definitions[value];
                work.push((block, point));
                while let Some((block, point)) = work.pop() {
                    let start = if block == home { written } else { self.points[block].0 };
                    if !lifetime.0.contains_key(&start) {
                        let predecessors = cfg.predecessors[block].iter();
                        work.extend(predecessors.map(|&from| (from, self.points[from].1)));
                    }
                    lifetime.cover(start, point + 1);
                }
            }
        }
    }

    /// Puts two values in one register if they can share it.
    fn join(&mut self, a: Value, b: Value) -> bool {
        let (mut small, mut large) = (self.representative(a), self.representative(b));
        if small == large {
            return true;
        }
        let (Some(mut few), Some(mut many)) =
            (self.lifetimes.get(&small), self.lifetimes.get(&large))
        else {
            return false;
        };
        if few.0.len() > many.0.len() {
            mem::swap(&mut small, &mut large);
            mem::swap(&mut few, &mut many);
        }
        if few.0.iter().any(|(&start, &end)| many.overlaps(start, end)) {
            return false;
        }
        let few = self.lifetimes.remove(&small).unwrap_or_default();
        self.lifetimes.entry(large).or_default().0.extend(few.0);
        self.parent[small] = large;
        true
    }
}

fn ties(function: &Function, cfg: &Cfg) -> Vec<Wish> {
    let instructions = cfg.order.iter().flat_map(|&block| function.instructions_of(block));
    instructions.flat_map(|instruction| instruction.ties()).collect()
}

/// Those in the deepest loops come first, since a move costs most there.
fn jumps(function: &Function, cfg: &Cfg) -> Vec<Wish> {
    let depths = cfg.loop_depths();
    let mut blocks = cfg.order.clone();
    blocks.sort_by_key(|&block| std::cmp::Reverse(depths[block]));
    let mut wishes = Vec::new();
    for block in blocks {
        if let Terminator::Jump { to, args } = &function.blocks[block].terminator {
            let parameters = &function.blocks[*to].parameters;
            // A value that leaves for cold code keeps its own register, and so its name.
            let apart = function.blocks[*to].cold.is_some();
            let args = args.iter().zip(parameters);
            wishes.extend(args.map(|(&arg, &to)| (if apart { to } else { arg }, to)));
        }
    }
    wishes
}

/// One step of a jump's simultaneous assignment.
#[derive(Debug, PartialEq)]
pub(super) enum Move {
    Copy {
        to: Value,
        from: Value,
    },
    /// Saves a register in a spare one, to break a cycle.
    Save(Value),
    /// Copies from the spare register.
    Restore(Value),
}

/// The moves that pass a jump's arguments, in an order that overwrites nothing still needed.
pub(super) fn moves(function: &Function, registers: &Registers, from: Block) -> Vec<Move> {
    let Terminator::Jump { to, args } = &function.blocks[from].terminator else { return vec![] };
    let pairs = function.blocks[*to].parameters.iter().zip(args);
    let defined =
        pairs.filter(|&(_, &arg)| function.values[arg].definition != Definition::Undefined);
    let copies = defined.map(|(&to, &from)| [to, from].map(|v| registers.representative(v)));
    sequence(&copies.filter(|[to, from]| to != from).collect::<Vec<_>>())
}

fn sequence(copies: &[[Value; 2]]) -> Vec<Move> {
    let mut waiting: FxHashMap<Value, Value> =
        copies.iter().map(|&[to, from]| (to, from)).collect();
    let mut readers: FxHashMap<Value, u32> = FxHashMap::default();
    for &[_, from] in copies {
        *readers.entry(from).or_default() += 1;
    }
    let mut moves = Vec::new();
    for &[mut to, _] in copies {
        while readers.get(&to).is_none_or(|&count| count == 0)
            && let Some(from) = waiting.remove(&to)
        {
            moves.push(Move::Copy { to, from });
            *readers.entry(from).or_default() -= 1;
            to = from;
        }
    }
    // Only cycles are left.
    for &[first, _] in copies {
        if waiting.contains_key(&first) {
            moves.push(Move::Save(first));
        }
        let mut to = first;
        while let Some(from) = waiting.remove(&to) {
            moves.push(if from == first { Move::Restore(to) } else { Move::Copy { to, from } });
            to = from;
        }
    }
    moves
}
