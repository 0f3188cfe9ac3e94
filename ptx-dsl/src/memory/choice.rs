//! Elements of arrays in registers, chosen by a run-time index.

use super::cells::{Meaning, Part, is_plain, scalars_of};
use super::{Place, shape::Shape};
use crate::stage::builder::{Builder, refuse, with};
use crate::stage::carry::{Leaf, Saved};
use crate::stage::control::Split;
use crate::stage::raw::{Raw, Source};
use crate::{Carry, Val};
use ptx_dsl_ir::{Compare, Op, Space, Type};
use std::ptr::NonNull;

/// A table of constants that is longer than this is read from memory instead of selected from.
const MAX_SELECTED_CONSTANTS: usize = 8;

/// The link from a chosen element back to its array.
pub(crate) struct Choice {
    /// The array's scalars, if it was lent exclusively.
    array: Option<NonNull<Raw>>,
    /// For each element, whether it is the chosen one.
    is_chosen: Vec<Raw>,
    /// The chosen element as the array now has it.
    written: Vec<Raw>,
    /// The array's scalars when the element was chosen.
    original: Vec<Raw>,
    /// What each value of the element made of the array. A branch that puts a value back must get
    /// the array that goes with it.
    versions: Vec<Version>,
}

struct Version {
    leaf: usize,
    value: Raw,
    /// This leaf of each element.
    column: Vec<Raw>,
}

impl Choice {
    pub fn is_written_back(&self, scalars: &[Raw]) -> bool {
        self.written == scalars
    }
}

/// A cell that holds `elements[index]`. With `array`, which points at the elements, writes to the
/// cell reach them.
pub(crate) fn choose<T: Carry>(
    elements: &[T],
    index: Val<usize>,
    array: Option<NonNull<T>>,
) -> *mut T {
    let fixed = |element: &T| {
        Saved::of(element)
            .into_iter()
            .filter(|leaf| matches!(leaf, Leaf::Fixed(_)))
            .collect::<Vec<_>>()
    };
    let expected = fixed(&elements[0]);
    if !is_plain(&elements[0])
        || !(expected.is_empty() || elements.iter().all(|element| fixed(element) == expected))
    {
        refuse(
            "these elements hold references or differing comptime data, so the index must be a comptime value: `#[unroll]` the loop",
        );
    }
    // SAFETY: the elements are plain.
    let scalars = unsafe { scalars_of(elements) };
    let width = scalars.len() / elements.len();
    with(|builder| {
        // Otherwise each write would lengthen a chain of selects that every later use goes through.
        let computed = |&raw: &Raw| match builder.live(raw) {
            raw @ Raw { source: Source::Select(_), .. } => builder.settle(raw),
            raw => raw,
        };
        let original: Vec<Raw> = scalars.iter().map(computed).collect();
        let equals = |k| {
            builder.op(
                Op::setp(Compare::Eq, Type::U64),
                Type::Pred,
                &[index.raw(), Raw::constant(Type::U64, k)],
            )
        };
        let is_chosen: Vec<Raw> = if array.is_some() {
            (0..elements.len() as u64).map(equals).collect()
        } else {
            Vec::new()
        };
        let column = |leaf| {
            let candidates: Vec<Raw> = original.iter().skip(leaf).step_by(width).copied().collect();
            builder.pick(&candidates, index.raw())
        };
        let first: Vec<Raw> = (0..width).map(column).collect();
        let version = |(leaf, &value): (usize, &Raw)| Version {
            leaf,
            value,
            column: scalars.iter().skip(leaf).step_by(width).copied().collect(),
        };
        let (versions, array) =
            (first.iter().enumerate().map(version).collect(), array.map(NonNull::cast));
        let choice = Choice { array, is_chosen, written: first.clone(), original, versions };
        builder.add_cell(&first, Meaning::Choice(choice)).as_ptr().cast()
    })
}

impl Builder {
    /// `candidates[index]`, for an index that was checked.
    pub fn pick(&mut self, candidates: &[Raw], index: Raw) -> Raw {
        let ty = candidates[0].ty;
        let constants: Option<Vec<u64>> =
            candidates.iter().map(|&raw| self.as_constant(raw)).collect();
        if let Some(constants) = constants
            && constants.len() > MAX_SELECTED_CONSTANTS
            && ty != Type::Pred
            && constants.iter().any(|&bits| bits != constants[0])
        {
            let bytes = constants
                .iter()
                .flat_map(|bits| bits.to_le_bytes().into_iter().take(ty.bytes() as usize));
            let address = self.function.constant_data(bytes.collect(), ty.bytes());
            let (address, origin) = (self.wrap(Type::U64, address), self.memory.new_origin(true));
            let table = Place::new(Space::Global, address, Shape::scalar(ty), 1, origin);
            let entry = self.element(&table, index);
            return self.load(&entry, 0..1)[0];
        }
        (1..).zip(&candidates[1..]).fold(candidates[0], |picked, (k, &candidate)| {
            let is_chosen = self.op(
                Op::setp(Compare::Eq, index.ty),
                Type::Pred,
                &[index, Raw::constant(index.ty, k)],
            );
            self.select(is_chosen, candidate, picked)
        })
    }

    fn choice(&mut self, cell: u32) -> &mut Choice {
        match &mut self.memory.cells.all[cell as usize].meaning {
            Meaning::Choice(choice) => choice,
            _ => unreachable!("the cell is a chosen element"),
        }
    }

    /// This leaf of every element of the array, when the chosen one has `value` there.
    ///
    /// It emits nothing: the exits that are pending may need the result too, wherever they are.
    fn column(&mut self, cell: u32, leaf: usize, value: Raw) -> Vec<Raw> {
        let choice = self.choice(cell);
        let is_known = |version: &&Version| (version.leaf, version.value) == (leaf, value);
        if let Some(version) = choice.versions.iter().find(is_known) {
            return version.column.clone();
        }
        let original = choice.original.iter().skip(leaf).step_by(choice.written.len());
        let selects: Vec<[Raw; 3]> =
            choice.is_chosen.iter().zip(original).map(|(&is, &old)| [is, value, old]).collect();
        let column: Vec<Raw> = if let Source::Split(index) = value.source {
            let Split { edge, before, after } = self.flow.split(index);
            let (before, after) = (self.column(cell, leaf, before), self.column(cell, leaf, after));
            before.into_iter().zip(after).map(|(old, new)| self.split(edge, old, new)).collect()
        } else {
            selects.into_iter().map(|select| self.select_later(select)).collect()
        };
        self.choice(cell).versions.push(Version { leaf, value, column: column.clone() });
        column
    }

    fn select_later(&mut self, [condition, then, otherwise]: [Raw; 3]) -> Raw {
        if self.as_constant(condition).is_some() || then == otherwise {
            return self.select(condition, then, otherwise);
        }
        self.memory.cells.selects.push([condition, then, otherwise]);
        self.raw(then.ty, Source::Select(self.memory.cells.selects.len() as u32 - 1))
    }

    /// Passes new values of a part of a chosen element on to its array.
    pub fn write_back(&mut self, part: &Part, scalars: &[Raw]) {
        let Some(array) = self.choice(part.cell).array else { return };
        for (leaf, &scalar) in part.leaves.clone().zip(scalars) {
            let written = &mut self.choice(part.cell).written;
            written[leaf] = scalar;
            let (width, column) = (written.len(), self.column(part.cell, leaf, scalar));
            for (element, updated) in column.into_iter().enumerate() {
                // SAFETY: the cell's reference, which is in use, keeps the array lent to it.
                let target = unsafe { array.add(element * width + leaf).as_mut() };
                *target = updated;
                // The array may itself be a chosen element.
                if let Some(outer) = self.memory.cells.find(target) {
                    self.write_back(&outer, &[updated]);
                }
            }
        }
    }
}
