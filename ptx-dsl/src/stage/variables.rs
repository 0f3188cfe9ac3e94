//! The outer variables of one branch or loop, which the expansion shows to it at each boundary.

use super::builder::{Builder, refuse, with};
use super::carry::{Carry, Leaf, Restore, Saved};
use super::control::Join;
use super::raw::{Raw, Source};
use crate::memory::Place;

/// Something that happens to every variable at a boundary.
pub(crate) enum Step {
    /// Keeps its present value.
    Remember,
    /// Exchanges it with the kept value.
    Swap,
    /// Gives the kept value to the exits that are older than this one.
    Since(u32),
    /// Notes what it is at the top of a loop's body.
    EnterLoop,
    /// Gives it back its value from before the loop, if the body, whose edges start at this one,
    /// left it alone. So a loop that only writes through a variable does not seem to change it.
    LeaveLoop(u32),
    /// Passes it along the edges of a join.
    Join(Join),
}

/// The variables are shown in the same order each time, so their position identifies them.
#[derive(Default)]
pub struct Variables {
    kept: Vec<Vec<Leaf>>,
    in_loop: Vec<Vec<Leaf>>,
    position: usize,
    steps: Vec<Step>,
}

impl Variables {
    /// Completes the joins of the last boundary, and starts another.
    pub(crate) fn boundary(&mut self, steps: impl IntoIterator<Item = Step>) {
        self.complete_joins();
        self.steps.extend(steps);
    }

    fn complete_joins(&mut self) {
        for step in self.steps.drain(..) {
            if let Step::Join(join) = step {
                with(|builder| join.complete(builder));
            }
        }
        self.position = 0;
    }

    fn next_slot(&mut self) -> usize {
        self.position += 1;
        if self.kept.len() < self.position {
            self.kept.resize_with(self.position, Vec::new);
            self.in_loop.resize_with(self.position, Vec::new);
        }
        self.position - 1
    }

    /// Passes over a variable that is no longer needed.
    pub fn skip(&mut self) {
        self.position += 1;
    }

    /// Shows a variable that the code in between may change.
    #[track_caller]
    pub fn carry<T: Carry + ?Sized>(&mut self, name: &str, variable: &mut T) {
        if self.steps.is_empty() {
            return;
        }
        Restore::apply(&self.take_steps(name, Saved::of(variable)), variable);
    }

    /// Apart from `carry`, so that it is not compiled again for each type.
    #[track_caller]
    fn take_steps(&mut self, name: &str, mut leaves: Vec<Leaf>) -> Vec<Leaf> {
        let slot = self.next_slot();
        let (kept, in_loop) = (&mut self.kept[slot], &mut self.in_loop[slot]);
        with(|builder| {
            for step in &mut self.steps {
                match step {
                    Step::Remember => kept.clone_from(&leaves),
                    Step::Swap => {
                        // Only values can be put back, so the rest must not have changed.
                        combine(builder, name, kept, &leaves, |_, kept, _| kept);
                        std::mem::swap(kept, &mut leaves);
                    }
                    Step::Since(edge) => leaves = since(builder, name, *edge, kept, &leaves),
                    Step::EnterLoop => in_loop.clone_from(&leaves),
                    Step::LeaveLoop(edge) => {
                        for ((leaf, entered), before) in
                            leaves.iter_mut().zip(&*in_loop).zip(&*kept)
                        {
                            if is_unchanged(builder, *edge, entered, leaf) {
                                leaf.clone_from(before);
                            }
                        }
                    }
                    Step::Join(join) => join.pass(builder, name, &mut leaves),
                }
            }
        });
        leaves
    }

    /// Shows a variable that the code in between must not change. `leaves` is not called if it runs
    /// unconditionally.
    #[track_caller]
    pub(crate) fn watch(&mut self, name: &str, leaves: &dyn Fn() -> Vec<Leaf>) {
        let remembers = self.steps.iter().any(|step| matches!(step, Step::Remember));
        if !remembers && !self.steps.iter().any(|step| matches!(step, Step::Swap | Step::Since(_)))
        {
            self.position += 1;
            return;
        }
        let slot = self.next_slot();
        if remembers {
            self.kept[slot] = leaves();
        } else if !are_unchanged(&self.kept[slot], &leaves()) {
            refuse(format!(
                "`{name}` changes under run-time control flow that cannot follow it. If it is a \
                 host value, it exists only once. If a closure changes it, return the new value \
                 instead, as with `fold`. Otherwise pass it as `&mut {name}`"
            ));
        }
    }

    /// Whether the code in between depends on a run-time condition.
    pub(crate) fn is_active(&self) -> bool {
        !self.steps.is_empty()
    }
}

/// Whether a leaf is what it was, here and on every exit from `edge` on.
fn is_unchanged(builder: &Builder, edge: u32, then: &Leaf, now: &Leaf) -> bool {
    let flow = &builder.flow;
    let stays = |then: Raw, now: Raw| {
        let agree = |edge| flow.on_edge(then, edge) == flow.on_edge(now, edge);
        then == now || (edge..=flow.now()).rev().all(agree)
    };
    match (then, now) {
        (Leaf::Value(then), Leaf::Value(now)) => stays(*then, *now),
        (Leaf::Memory(then), Leaf::Memory(now)) => {
            let place = Place { base: then.place.base, ..now.place.clone() };
            place == then.place
                && stays(then.place.base, now.place.base)
                && stays(then.len, now.len)
        }
        _ => then == now,
    }
}

fn are_unchanged(then: &[Leaf], now: &[Leaf]) -> bool {
    let each = |builder: &mut Builder| {
        then.iter().zip(now).all(|(then, now)| is_unchanged(builder, 0, then, now))
    };
    then.len() == now.len() && with(each)
}

/// A value that is `before` on the exits older than `edge`, and `after` from there on.
pub(crate) fn since(
    builder: &mut Builder,
    name: &str,
    edge: u32,
    before: &[Leaf],
    after: &[Leaf],
) -> Vec<Leaf> {
    combine(builder, name, before, after, |builder, before, after| {
        builder.split(edge, before, after)
    })
}

/// Pairs up the leaves of two states of a value.
fn combine(
    builder: &mut Builder,
    name: &str,
    first: &[Leaf],
    second: &[Leaf],
    mut values: impl FnMut(&mut Builder, Raw, Raw) -> Raw,
) -> Vec<Leaf> {
    const REFERENCE: &str = "refers to different variables, or to different kinds of memory: choose between the values, or between indices";
    const HOST: &str = "has a comptime part that differs, and that part exists only once";
    let mut pair = |first: &Leaf, second: &Leaf| match (first, second) {
        _ if first == second => Ok(first.clone()),
        (Leaf::Value(a), Leaf::Value(b)) => Ok(Leaf::Value(values(builder, *a, *b))),
        (Leaf::Memory(a), Leaf::Memory(b)) => {
            a.merged(b, |a, b| values(builder, a, b)).map(Leaf::Memory).ok_or(REFERENCE)
        }
        (Leaf::Memory(a), Leaf::Nowhere) => {
            Ok(Leaf::Memory(a.map(|a| values(builder, a, Raw::undefined(a.ty)))))
        }
        (Leaf::Nowhere, Leaf::Memory(b)) => {
            Ok(Leaf::Memory(b.map(|b| values(builder, Raw::undefined(b.ty), b))))
        }
        (shared @ Leaf::Address { exclusive: false, .. }, Leaf::Nowhere)
        | (Leaf::Nowhere, shared @ Leaf::Address { exclusive: false, .. }) => Ok(shared.clone()),
        (Leaf::Fixed(_) | Leaf::Host(_), _) => Err(HOST),
        _ => Err(REFERENCE),
    };
    let combined = if first.len() == second.len() {
        first.iter().zip(second).map(|(first, second)| pair(first, second)).collect()
    } else {
        Err(REFERENCE)
    };
    combined.unwrap_or_else(|reason| {
        builder.refuse(format!("depending on a run-time condition, {} {reason}", describe(name)))
    })
}

pub(crate) fn describe(name: &str) -> String {
    if name.is_empty() { "this expression".into() } else { format!("`{name}`") }
}

impl Builder {
    pub fn split(&mut self, edge: u32, before: Raw, after: Raw) -> Raw {
        if before == after {
            return after;
        }
        let index = self.flow.add_split(edge, before, after);
        self.raw(after.ty, Source::Split(index))
    }
}
