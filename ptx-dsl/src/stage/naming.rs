//! Gives values and allocations the names that they have in the source.
//!
//! An allocation waits for a name. A `let` or a struct's field takes those that its initialiser
//! made: the ones made in the same call, at or after the initialiser's position.

use super::builder::{Builder, with};
use super::frames::Position;
use crate::ssa::Symbol;
use std::panic::Location;

/// Shared or local memory that no `let` has named.
pub(crate) struct Unnamed {
    symbol: Symbol,
    /// The line and column in each function that was being staged, and still is.
    made_at: Vec<(u32, u32)>,
    /// The fields that hold it, outermost first.
    fields: Vec<&'static str>,
}

impl Builder {
    pub fn await_name(&mut self, symbol: Symbol) {
        self.unnamed.push(Unnamed { symbol, made_at: self.frames.lines(), fields: Vec::new() });
        self.latest = None;
    }

    /// Makes the latest allocation's name end in a field, as this crate's own structs do not.
    pub fn put_latest_in_field(&mut self, field: &'static str) {
        if let Some(unnamed) = self.unnamed.last_mut() {
            unnamed.fields.push(field);
        }
    }

    /// After a return, what the callee allocated counts as made by the call.
    pub fn leave_allocations_to_caller(&mut self) {
        let depth = self.frames.depth();
        self.unnamed.iter_mut().for_each(|unnamed| unnamed.made_at.truncate(depth));
    }

    fn take_unnamed(&mut self, start: Position) -> Vec<Unnamed> {
        let (frame, start) = (self.frames.depth() - 1, (start.line(), start.column()));
        let is_later = |unnamed: &mut Unnamed| unnamed.made_at.get(frame) >= Some(&start);
        self.unnamed.extract_if(.., is_later).collect()
    }

    fn give_name(&mut self, unnamed: &Unnamed, variable: &str) {
        let path = [&[variable], &unnamed.fields[..]].concat().join(".");
        self.function.name_allocation(unnamed.symbol, &path);
    }
}

/// Does not move the current position, and leaves out this crate's own device code.
fn in_users_code(action: impl FnOnce(&mut Builder)) {
    with(|builder| {
        if !builder.frames.in_library() {
            action(builder);
        }
    });
}

/// Gives the name of a `let` to the value or the memory that its initialiser made.
#[track_caller]
pub fn name_latest(name: &str) {
    let start = Location::caller();
    in_users_code(|builder| {
        if let Some(value) = builder.latest.take() {
            builder.function.name(value, name);
        }
        builder.take_unnamed(start).iter().for_each(|unnamed| builder.give_name(unnamed, name));
    });
}

/// Gives the names in a pattern to the memory that its initialiser allocated: one each if their
/// numbers agree, and otherwise all of them together.
#[track_caller]
pub fn name_allocations(names: &[&str]) {
    let start = Location::caller();
    in_users_code(|builder| {
        builder.latest = None;
        let allocations = builder.take_unnamed(start);
        for (index, unnamed) in allocations.iter().enumerate() {
            match names {
                [] => {}
                [name] => builder.give_name(unnamed, name),
                _ if names.len() == allocations.len() => builder.give_name(unnamed, names[index]),
                _ => builder.give_name(unnamed, &format!("({})", names.join(", "))),
            }
        }
    });
}

/// Notes that what `value` allocated is in this field of a struct.
#[track_caller]
pub fn in_field<T>(field: &'static str, value: T) -> T {
    note_field(field, Location::caller());
    value
}

fn note_field(field: &'static str, start: Position) {
    in_users_code(|builder| {
        for mut unnamed in builder.take_unnamed(start) {
            unnamed.fields.insert(0, field);
            builder.unnamed.push(unnamed);
        }
    });
}
