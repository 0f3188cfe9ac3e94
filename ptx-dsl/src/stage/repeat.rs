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
}

impl<S: Sequence, T: Carry> Loop<S, T> {
    #[track_caller]
    fn new(sequence: S, mode: Mode, exhausted: Option<fn() -> T>) -> Self {
        let (cursor, more) = sequence.first();
        let done = more.as_constant() == Some(false);
        let (variables, continues, breaks) = (Variables::default(), Exits::new(), Exits::new());
        let only = exhausted.filter(|_| done).map(|value| value());
        let mut repeat = Self {
            variables,
            sequence,
            cursor,
            more,
            mode,
            done,
            round_since: None,
            continues,
            breaks,
            exhausted,
            only,
        };
        if let Mode::Unrolled { rounds_left: 0, .. } = repeat.mode {
            (repeat.done, repeat.only) = (true, exhausted.map(|value| value()));
        }
        repeat
    }

    /// Leaves the loop where `more` is false, and goes on where it is true.
    fn leave_unless_more(&mut self) {
        let Some(exhausted) = self.exhausted.filter(|_| self.more.as_constant() != Some(true))
        else {
            return;
        };
        let (more, finished) = with(|builder| builder.fork(self.more.raw()));
        with(|builder| builder.block = finished);
        self.breaks.add(exhausted());
        with(|builder| builder.block = more);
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
        let entry = with(|builder| {
            let Mode::Rolled { header } = &mut self.mode else { return None };
            let edge = builder.open_edge();
            *header = Some(builder.block);
            Some(Step::Join(Join::new(builder, JoinKind::Entry, vec![edge], builder.block)))
        });
        self.round_since = with(|builder| {
            (entry.is_some() || builder.flow.has_pending_edges()).then(|| {
                builder.flow.open_context();
                builder.flow.now()
            })
        });
        let is_rolled = entry.is_some();
        if is_rolled {
            // A later round sees what this one and the other threads store.
            with(|builder| builder.memory.disturb());
        }
        self.variables.boundary(self.round_since.map(|_| Step::Remember).into_iter().chain(entry));
        self.show_own_variables();
        if is_rolled {
            self.sequence.describe(self.cursor);
        }
        true
    }

    /// The item of this round.
    #[track_caller]
    pub fn item(&mut self) -> S::Item {
        with(|builder| builder.latest = None);
        let item = self.sequence.item_at(self.cursor);
        self.cursor.offer_for_naming();
        item
    }

    /// A `continue`.
    #[track_caller]
    pub fn next_round(&mut self) {
        self.continues.add(());
    }

    /// A `break`.
    #[track_caller]
    pub fn break_with(&mut self, value: T) {
        self.breaks.add(value);
    }

    /// Ends the body. `completed` says whether control reaches its end.
    #[track_caller]
    pub fn end_round(&mut self, completed: Option<()>) {
        super::frames::note_position();
        let mut steps = Vec::new();
        let goes_on = completed.is_some() || !self.continues.is_empty();
        if !self.continues.is_empty() {
            completed.into_iter().for_each(|()| self.continues.add(()));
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
                    steps.push(Step::Join(with(|builder| {
                        let edge = builder.open_edge();
                        Join::new(builder, JoinKind::Back, vec![edge], header)
                    })));
                }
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
            with(|builder| builder.flow.close_context());
            steps.push(Step::Since(since));
        }
        let last_value = self.exhausted.filter(|_| runs_out).map(|value| value());
        if self.breaks.is_empty() {
            self.only = last_value;
        } else if self.done {
            last_value.into_iter().for_each(|value| self.breaks.add(value));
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
