//! Run-time branches and exits.
//!
//! Both sides of a branch run on the host, in turn. An exit (`break`, `continue`, `return`, or the
//! end of a side) leaves its block open as a numbered *edge*, and the host goes on with the code
//! that the exit skips. A variable which that code changes becomes a *split*: one value for the
//! older edges and another from there on. At the edges' target, each picks its value from the
//! splits, so an exit costs one jump and no flag.

use super::builder::{Builder, with};
use super::carry::{Carry, Leaf, Restore, Saved};
use super::frames::{self, Position};
use super::raw::{Raw, Source, class_of};
use super::variables::{Step, Variables, describe, since};
use crate::Val;
use crate::ssa::{Block, Value};
use std::ops::{Deref, DerefMut};

#[derive(Clone, Copy)]
pub(crate) struct Edge {
    number: u32,
    from: Block,
}

#[derive(Clone, Copy)]
pub(crate) struct Split {
    pub edge: u32,
    pub before: Raw,
    pub after: Raw,
}

#[derive(Default)]
pub(crate) struct Flow {
    splits: Vec<Split>,
    /// How many edges there have been.
    edges: u32,
    /// How many of them have not reached their target.
    pending: u32,
    /// The pieces of code that run under a condition and are open now, each with its own number.
    contexts: Vec<u32>,
    contexts_opened: u32,
    closures: Vec<Definition>,
}

/// Where and when a closure was made.
#[derive(PartialEq)]
struct Definition {
    position: Position,
    context: Context,
    /// If it borrows its captures, how deep the call is that they belong to.
    frame: Option<usize>,
}

/// A piece of code that runs under one set of conditions.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Context {
    depth: usize,
    number: u32,
}

impl Flow {
    pub fn add_split(&mut self, edge: u32, before: Raw, after: Raw) -> u32 {
        self.splits.push(Split { edge, before, after });
        self.splits.len() as u32 - 1
    }

    pub fn split(&self, index: u32) -> Split {
        self.splits[index as usize]
    }

    pub fn on_edge(&self, mut raw: Raw, number: u32) -> Raw {
        while let Source::Split(index) = raw.source {
            let split = &self.splits[index as usize];
            raw = if number < split.edge { split.before } else { split.after };
        }
        raw
    }

    /// The number that the next edge gets.
    pub fn now(&self) -> u32 {
        self.edges
    }

    pub fn has_pending_edges(&self) -> bool {
        self.pending > 0
    }

    pub fn open_context(&mut self) {
        self.contexts_opened += 1;
        self.contexts.push(self.contexts_opened);
    }

    pub fn close_context(&mut self) {
        self.contexts.pop();
        self.closures.retain(|made| made.context.depth <= self.contexts.len());
    }

    /// Forgets the closures that cannot outlive the calls deeper than `depth`.
    pub fn return_to(&mut self, depth: usize) {
        self.closures.retain(|made| made.frame.is_none_or(|frame| frame <= depth));
    }

    pub fn context(&self) -> Context {
        Context { depth: self.contexts.len(), number: self.contexts.last().copied().unwrap_or(0) }
    }
}

impl Builder {
    /// Leaves the current block open as an edge. What follows is unreachable.
    pub fn open_edge(&mut self) -> Edge {
        let edge = Edge { number: self.flow.edges, from: self.block };
        self.flow.edges += 1;
        self.flow.pending += 1;
        self.block = self.function.add_block();
        edge
    }

    /// Ends the current block in a branch, and gives its two targets.
    pub fn fork(&mut self, condition: Raw) -> (Block, Block) {
        let condition = self.value(condition);
        let (then, otherwise) = (self.function.add_block(), self.function.add_block());
        self.function.branch(self.block, condition, then, otherwise);
        (then, otherwise)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum JoinKind {
    Forward,
    /// Into a loop: every value gets a parameter, since the body is yet to come.
    Entry,
    /// Round a loop, to the parameters that `Entry` made.
    Back,
}

/// Edges that lead to one block, and the values that they pass to it.
pub(crate) struct Join {
    kind: JoinKind,
    to: Block,
    edges: Vec<(Edge, Vec<Value>)>,
    /// The number of the first edge that comes after the join.
    since: u32,
    /// Whether exits to other targets still need the values from before the join.
    others_pending: bool,
}

impl Join {
    pub fn new(builder: &mut Builder, kind: JoinKind, edges: Vec<Edge>, to: Block) -> Self {
        builder.flow.pending -= edges.len() as u32;
        let edges = edges.into_iter().map(|edge| (edge, Vec::new())).collect();
        Self {
            kind,
            to,
            edges,
            since: builder.flow.now(),
            others_pending: builder.flow.has_pending_edges(),
        }
    }

    /// Joins the edges in a new block, and goes on there.
    pub fn forward(builder: &mut Builder, edges: Vec<Edge>) -> Self {
        builder.block = builder.function.add_block();
        Self::new(builder, JoinKind::Forward, edges, builder.block)
    }

    pub fn pass(&mut self, builder: &mut Builder, name: &str, leaves: &mut [Leaf]) {
        for leaf in leaves {
            match leaf {
                Leaf::Value(raw) => *raw = self.pass_value(builder, name, *raw),
                Leaf::Memory(region) => {
                    *region = region.map(|raw| self.pass_value(builder, name, raw));
                    if self.kind == JoinKind::Entry {
                        region.forget_provenance();
                    }
                }
                Leaf::Nowhere if self.kind == JoinKind::Entry => builder.refuse(format!(
                    "{} starts a run-time loop without a reference to hold: keep an index instead",
                    describe(name)
                )),
                _ => {}
            }
        }
    }

    fn pass_value(&mut self, builder: &mut Builder, name: &str, raw: Raw) -> Raw {
        let on_edge = |builder: &Builder, edge: &Edge| builder.flow.on_edge(raw, edge.number);
        let Some(first) = self.edges.first().map(|(edge, _)| on_edge(builder, edge)) else {
            return raw;
        };
        let differs = self.edges.iter().any(|(edge, _)| on_edge(builder, edge) != first);
        let mut joined = first;
        if differs || self.kind != JoinKind::Forward {
            let resume = builder.block;
            for (edge, arguments) in &mut self.edges {
                builder.block = edge.from;
                arguments.push(builder.value(on_edge(builder, edge)));
            }
            builder.block = resume;
            if self.kind == JoinKind::Back {
                return raw;
            }
            let parameter = builder.function.add_block_parameter(self.to, class_of(raw.ty));
            if !name.is_empty() && !builder.frames.in_library() {
                builder.function.name(parameter, name);
            }
            if raw.ty.is_unsigned() {
                builder.function.assume_range(parameter, 0, raw.ty.mask());
            }
            joined = builder.raw(raw.ty, Source::Value(parameter));
            builder.latest = name.is_empty().then_some(parameter).or(builder.latest);
        }
        if self.others_pending { builder.split(self.since, raw, joined) } else { joined }
    }

    pub fn complete(self, builder: &mut Builder) {
        for (edge, arguments) in self.edges {
            builder.function.jump(edge.from, self.to, &arguments);
        }
    }
}

/// The exits to one place, and the leaves of the value that they bring.
#[derive(Default)]
struct Arrivals {
    edges: Vec<Edge>,
    leaves: Vec<Leaf>,
}

impl Arrivals {
    #[track_caller]
    fn add(&mut self, saved: Saved) {
        with(|builder| {
            let edge = builder.open_edge();
            self.leaves = if self.edges.is_empty() {
                saved.0
            } else {
                since(builder, "", edge.number, &self.leaves, &saved.0)
            };
            self.edges.push(edge);
        });
    }

    #[track_caller]
    fn join(&mut self) -> Step {
        Step::Join(with(|builder| {
            let mut join = Join::forward(builder, std::mem::take(&mut self.edges));
            let others_pending = std::mem::replace(&mut join.others_pending, false);
            builder.latest = None;
            join.pass(builder, "", &mut self.leaves);
            Join { others_pending, ..join }
        }))
    }
}

/// The exits to one place, and the value that they bring.
pub(crate) struct Exits<T> {
    arrivals: Arrivals,
    /// The first exit's value, which lends its host parts to the joined one.
    value: Option<T>,
    /// `T: Carry` is asked for only where a value comes in, so that its absence is one error.
    restore: fn(&[Leaf], &mut T),
}

impl<T> Exits<T> {
    pub fn new() -> Self {
        Self { arrivals: Arrivals::default(), value: None, restore: |_, _| {} }
    }

    pub fn is_empty(&self) -> bool {
        self.arrivals.edges.is_empty()
    }

    /// Adds an exit, if control gets here with a value.
    #[track_caller]
    pub fn add(&mut self, value: Option<T>)
    where
        T: Carry,
    {
        let Some(value) = value else { return };
        self.restore = |leaves, value| Restore::apply(leaves, value);
        let mut saved = Saved::default();
        value.save(&mut saved);
        self.arrivals.add(saved);
        if self.value.is_none() {
            self.value = Some(value);
        }
    }

    /// Goes on at the target. The variables must still pass through the join that this gives.
    #[track_caller]
    pub fn join(&mut self) -> Step {
        self.arrivals.join()
    }

    /// The joined value, or `None` if control never arrives.
    pub fn into_value(mut self) -> Option<T> {
        if let Some(value) = &mut self.value {
            (self.restore)(&self.arrivals.leaves, value);
        }
        self.value
    }
}

macro_rules! scope {
    ($name:ident $(<$($parameter:ident $(: $bound:path)?),*>)?) => {
        impl$(<$($parameter $(: $bound)?),*>)? Deref for $name$(<$($parameter),*>)? {
            type Target = Variables;

            fn deref(&self) -> &Variables {
                &self.variables
            }
        }

        impl$(<$($parameter $(: $bound)?),*>)? DerefMut for $name$(<$($parameter),*>)? {
            fn deref_mut(&mut self) -> &mut Variables {
                &mut self.variables
            }
        }
    };
}
pub(crate) use scope;

/// An `if`. With a constant condition it only picks a side.
pub struct Branch<T> {
    variables: Variables,
    condition: Result<bool, (Block, Block)>,
    on_second_side: bool,
    second_side_since: u32,
    exits: Exits<T>,
    chosen: Option<T>,
}
scope!(Branch<T>);

impl<T> Branch<T> {
    /// Starts the branch.
    #[track_caller]
    pub fn on(condition: Val<bool>) -> Self {
        let condition = with(|builder| match builder.as_constant(condition.raw()) {
            Some(bits) => Ok(bits != 0),
            None => Err(builder.fork(condition.raw())),
        });
        let mut variables = Variables::default();
        variables.boundary(condition.is_err().then_some(Step::Remember));
        Self {
            variables,
            condition,
            on_second_side: false,
            second_side_since: 0,
            exits: Exits::new(),
            chosen: None,
        }
    }

    /// Starts the next side, and says whether it can run at all.
    pub fn enter(&mut self) -> bool {
        let (then, otherwise) = match self.condition {
            Ok(constant) => return constant != self.on_second_side,
            Err(blocks) => blocks,
        };
        with(|builder| {
            builder.block = if self.on_second_side { otherwise } else { then };
            builder.flow.open_context();
            self.second_side_since = builder.flow.now();
        });
        true
    }

    /// Ends a side, with its value if control reaches its end.
    #[track_caller]
    pub fn leave(&mut self, value: Option<T>)
    where
        T: Carry,
    {
        let was_second = std::mem::replace(&mut self.on_second_side, true);
        if self.condition.is_ok() {
            self.chosen = self.chosen.take().or(value);
            return;
        }
        self.exits.add(value);
        with(|builder| builder.flow.close_context());
        if was_second {
            self.variables.boundary([Step::Since(self.second_side_since), self.exits.join()]);
        } else {
            self.variables.boundary([Step::Swap]);
        }
    }

    /// The branch's value, or `None` if neither side reaches its end.
    pub fn finish(mut self) -> Option<T> {
        self.variables.boundary([]);
        self.chosen.or_else(|| self.exits.into_value())
    }
}

/// A labelled block, or a function with an early `return`.
pub struct Labelled<T> {
    variables: Variables,
    exits: Exits<T>,
    only: Option<T>,
}
scope!(Labelled<T>);

impl<T> Labelled<T> {
    /// Starts the block.
    pub fn begin() -> Self {
        Self { variables: Variables::default(), exits: Exits::new(), only: None }
    }

    /// Leaves it early.
    #[track_caller]
    pub fn break_with(&mut self, value: T)
    where
        T: Carry,
    {
        self.exits.add(Some(value));
    }

    /// Ends it, with its value if control reaches its end.
    #[track_caller]
    pub fn leave(&mut self, value: Option<T>)
    where
        T: Carry,
    {
        if self.exits.is_empty() {
            self.only = value;
        } else {
            self.exits.add(value);
            self.variables.boundary([self.exits.join()]);
        }
    }

    /// The block's value, or `None` if control never leaves it.
    pub fn finish(mut self) -> Option<T> {
        self.variables.boundary([]);
        self.only.or_else(|| self.exits.into_value())
    }
}

/// The statements after one that may have exited.
pub struct Rest {
    variables: Variables,
    since: Option<u32>,
}
scope!(Rest);

impl Rest {
    /// Starts them.
    pub fn begin() -> Self {
        let since = with(|builder| {
            builder.flow.has_pending_edges().then(|| {
                builder.flow.open_context();
                builder.flow.now()
            })
        });
        let mut variables = Variables::default();
        variables.boundary(since.map(|_| Step::Remember));
        Self { variables, since }
    }

    /// Ends them.
    pub fn leave(&mut self) {
        if let Some(since) = self.since {
            with(|builder| builder.flow.close_context());
            self.variables.boundary([Step::Since(since)]);
        }
    }
}

/// One call of a closure. If run-time control flow has begun since the closure was made, nothing
/// there carries its captures, so they must not change.
pub struct Captures {
    variables: Variables,
}
scope!(Captures);

impl Captures {
    /// Notes that the closure at the caller's position is made now.
    #[track_caller]
    pub fn define(is_move: bool) {
        let position = std::panic::Location::caller();
        super::builder::try_with(|builder| {
            let frame = (!is_move).then(|| builder.frames.depth());
            let new = Definition { position, context: builder.flow.context(), frame };
            // One that borrows from this same call was made in an earlier round, and is gone.
            let is_replaced = |old: &Definition| {
                *old == new || frame.is_some() && (old.position, old.frame) == (position, frame)
            };
            builder.flow.closures.retain(|old| !is_replaced(old));
            builder.flow.closures.push(new);
        });
    }

    /// Starts a call of the closure at the caller's position.
    #[track_caller]
    pub fn call(source: frames::Source) -> Self {
        let position = std::panic::Location::caller();
        frames::enter(source);
        let moved = with(|builder| {
            let mut definitions =
                builder.flow.closures.iter().filter(|made| made.position == position).peekable();
            definitions.peek().is_none()
                || definitions.any(|made| made.context != builder.flow.context())
        });
        let mut variables = Variables::default();
        variables.boundary(moved.then_some(Step::Remember));
        Self { variables }
    }

    /// Ends the call.
    pub fn leave(&mut self) {
        frames::leave();
        if self.variables.is_active() {
            self.variables.boundary([Step::Swap]);
        }
    }
}

/// A kernel's `return`.
#[track_caller]
pub fn end_thread() {
    with(|builder| {
        builder.function.exit(builder.block);
        builder.block = builder.function.add_block();
    });
}

/// The value of a body that has no early exit.
pub fn completed<T>(value: Option<T>) -> T {
    value.expect("a body without exits or panics reaches its end")
}
