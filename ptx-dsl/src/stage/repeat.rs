//! Run-time and unrolled loops.

use super::builder::{refuse, with};
use super::carry::Carry;
use super::control::{Exits, Join, JoinKind, scope};
use super::variables::{Step, Variables};
use crate::ssa::Block;
use crate::value::sequence::{Cursor, Endless, IntoSequence, Sequence};
use crate::{Val, lit};
use std::ops::{Deref, DerefMut};

/// The most rounds that `#[unroll]` writes out.
pub(crate) const MAX_UNROLLED: u64 = 4096;

enum Mode {
    /// The body is staged once, after this header.
    Rolled { header: Option<Block> },
    /// The body is staged once per round. If `exact`, there are certainly that many.
    Unrolled { rounds_left: u64, exact: bool },
}

/// A `for`, `while` or `loop`.
pub struct Loop<S, T> {
    variables: Variables,
    sequence: S,
    cursor: Cursor,
    /// Whether there is a round at `cursor`.
    more: Val<bool>,
    mode: Mode,
    /// Whether the optimiser and the assembler must leave it a loop too.
    stays_rolled: bool,
    done: bool,
    /// The number of the first edge of this round, if any older one can be pending.
    round_since: Option<u32>,
    continues: Exits<()>,
    breaks: Exits<T>,
    /// Gives the loop's value when the sequence runs out.
    exhausted: Option<fn() -> T>,
    /// The value of a loop that is only ever left by running out, which needs no edge.
    only: Option<T>,
}
scope!(Loop<S, T>);

impl<T: Carry> Loop<Endless, T> {
    /// Starts a `loop`.
    #[track_caller]
    pub fn endless() -> Self {
        Self::new(Endless, Mode::Rolled { header: None }, None)
    }
}

impl<S: Sequence> Loop<S, ()> {
    /// Starts a `for` loop.
    #[track_caller]
    pub fn over(items: impl IntoSequence<IntoIter = S>, unroll: bool) -> Self {
        let sequence = items.into_iter();
        let rounds = (unroll || sequence.prefers_unrolling()).then(|| sequence.length().range());
        let mode = match rounds {
            Some((least, most)) if most <= MAX_UNROLLED => {
                Mode::Unrolled { rounds_left: most, exact: least == most }
            }
            _ if unroll => refuse(format!(
                "unrolling needs a loop of at most {MAX_UNROLLED} rounds, by comptime values: bound \
                 it with `.min(..)` or `.take(..)`, or leave it rolled"
            )),
            _ => Mode::Rolled { header: None },
        };
        Self::new(sequence, mode, Some(|| ()))
    }

    /// For `#[no_unroll]`.
    #[track_caller]
    pub fn kept_rolled(self) -> Self {
        if let Mode::Unrolled { .. } = self.mode {
            refuse("this loop is always unrolled: remove `#[no_unroll]`, or loop over a range");
        }
        Self { stays_rolled: true, ..self }
    }
}

impl<S: Sequence, T: Carry> Loop<S, T> {
    #[track_caller]
    fn new(sequence: S, mode: Mode, exhausted: Option<fn() -> T>) -> Self {
        let (cursor, more) = sequence.first();
        let done = more.as_constant() == Some(false)
            || matches!(mode, Mode::Unrolled { rounds_left: 0, .. });
        let (variables, continues, breaks) = (Variables::default(), Exits::new(), Exits::new());
        let only = value_if(done, exhausted);
        Self {
            variables,
            sequence,
            cursor,
            more,
            mode,
            stays_rolled: false,
            done,
            round_since: None,
            continues,
            breaks,
            exhausted,
            only,
        }
    }

    /// Leaves the loop where `more` is false, and goes on where it is true.
    fn leave_unless_more(&mut self) {
        let Some(exhausted) = self.exhausted else { return };
        if let Some(more) = enter_unless(self.more) {
            self.breaks.add(Some(exhausted()));
            resume_at(more);
        }
    }

    fn show_own_variables(&mut self) {
        self.sequence.show_lent(&mut self.variables);
        if let Mode::Rolled { .. } = self.mode {
            self.variables.carry("", &mut self.cursor);
        }
    }

    /// Starts the next staging of the body, if there is one.
    #[track_caller]
    pub fn begin_round(&mut self) -> bool {
        super::frames::note_position();
        self.variables.boundary([]);
        if self.done {
            return false;
        }
        if !matches!(self.mode, Mode::Unrolled { exact: true, .. }) {
            self.leave_unless_more();
        }
        let is_rolled = matches!(self.mode, Mode::Rolled { .. });
        self.round_since = open_round(&mut self.mode, &mut self.variables);
        if self.stays_rolled {
            keep_rolled(&self.mode);
        }
        self.show_own_variables();
        if is_rolled {
            self.sequence.describe(self.cursor);
        }
        true
    }

    /// The item of this round.
    #[track_caller]
    pub fn item(&mut self) -> S::Item {
        forget_latest();
        let item = self.sequence.item_at(self.cursor);
        self.cursor.offer_for_naming();
        item
    }

    /// A `continue`.
    #[track_caller]
    pub fn next_round(&mut self) {
        self.continues.add(Some(()));
    }

    /// A `break`.
    #[track_caller]
    pub fn break_with(&mut self, value: T) {
        self.breaks.add(Some(value));
    }

    /// Ends the body. `completed` says whether control reaches its end.
    #[track_caller]
    pub fn end_round(&mut self, completed: Option<()>) {
        super::frames::note_position();
        let mut steps = Vec::new();
        let goes_on = completed.is_some() || !self.continues.is_empty();
        if !self.continues.is_empty() {
            self.continues.add(completed);
            steps.push(std::mem::replace(&mut self.continues, Exits::new()).join());
        }
        let mut runs_out = false;
        match &mut self.mode {
            Mode::Rolled { header } => {
                let header = header.expect("the round has begun");
                self.done = true;
                if goes_on {
                    (self.cursor, self.more) = self.sequence.advance(self.cursor, lit(1));
                    self.leave_unless_more();
                    steps.push(jump_back(header));
                }
                steps.extend(self.round_since.map(Step::LeaveLoop));
            }
            Mode::Unrolled { rounds_left, .. } => {
                *rounds_left -= 1;
                runs_out = goes_on && *rounds_left == 0;
                self.done = !goes_on || runs_out;
                if !self.done {
                    (self.cursor, self.more) = self.sequence.advance(self.cursor, lit(1));
                }
            }
        }
        if let Some(since) = self.round_since {
            steps.push(close_round(since));
        }
        let last_value = value_if(runs_out, self.exhausted);
        if self.breaks.is_empty() {
            self.only = last_value;
        } else if self.done {
            self.breaks.add(last_value);
            steps.push(self.breaks.join());
        }
        self.variables.boundary(steps);
        self.show_own_variables();
    }

    /// The loop's value, or `None` if control never leaves it.
    pub fn finish(mut self) -> Option<T> {
        self.variables.boundary([]);
        self.only.or_else(|| self.breaks.into_value())
    }
}

// The methods of `Loop` are compiled in the user's crate, for each kind of loop. These are not.

fn value_if<T>(runs_out: bool, exhausted: Option<fn() -> T>) -> Option<T> {
    if runs_out { Some(exhausted?()) } else { None }
}

/// Goes on where `more` is false, unless it never is, and gives the block for the other case.
fn enter_unless(more: Val<bool>) -> Option<Block> {
    (more.as_constant() != Some(true)).then(|| {
        with(|builder| {
            let (more, finished) = builder.fork(more.raw());
            builder.block = finished;
            more
        })
    })
}

fn keep_rolled(mode: &Mode) {
    if let &Mode::Rolled { header: Some(header) } = mode {
        with(|builder| builder.function.blocks[header].stays_rolled = true);
    }
}

fn resume_at(block: Block) {
    with(|builder| builder.block = block);
}

#[track_caller]
fn forget_latest() {
    with(|builder| builder.latest = None);
}

/// Gives the number of the round's first edge, if any older one can be pending.
#[track_caller]
fn open_round(mode: &mut Mode, variables: &mut Variables) -> Option<u32> {
    let (entry, since) = with(|builder| {
        let mut entry = None;
        if let Mode::Rolled { header } = mode {
            let edge = builder.open_edge();
            *header = Some(builder.block);
            entry =
                Some(Step::Join(Join::new(builder, JoinKind::Entry, vec![edge], builder.block)));
            // A later round sees what this one and the other threads store.
            builder.memory.disturb();
        }
        let since = (entry.is_some() || builder.flow.has_pending_edges()).then(|| {
            builder.flow.open_context();
            builder.flow.now()
        });
        (entry, since)
    });
    let entry = entry.into_iter().flat_map(|join| [join, Step::EnterLoop]);
    variables.boundary(since.map(|_| Step::Remember).into_iter().chain(entry));
    since
}

#[track_caller]
fn jump_back(header: Block) -> Step {
    Step::Join(with(|builder| {
        let edge = builder.open_edge();
        Join::new(builder, JoinKind::Back, vec![edge], header)
    }))
}

#[track_caller]
fn close_round(since: u32) -> Step {
    with(|builder| builder.flow.close_context());
    Step::Since(since)
}
