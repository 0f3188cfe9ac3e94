//! Stand-ins: the host values that references to GPU memory point at.
//!
//! `&mut y[i]` is a real `&mut Val<f32>`, so that borrowing, field access, patterns and methods work
//! as in any Rust. Its target, a *cell*, holds no value but a mark of where the value is. The macros
//! route each `*r`, field and element through [`read`] and [`assign`], which know a cell by its
//! address and load or store. A mark that gets copied some other way is loaded when it is used,
//! provided that the memory cannot have changed in between; otherwise the build is refused.

use super::arena::Arena;
use super::choice::Choice;
use super::{Place, Region};
use crate::Carry;
use crate::ssa::LocationId;
use crate::stage::builder::{Builder, refuse, with};
use crate::stage::carry::{Leaf, Saved};
use crate::stage::raw::{Raw, Source};
use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::ops::Range;
use std::ptr::{self, NonNull};

/// Marks in cells larger than this are not brought up to date: such cells are only ever indexed.
const MAX_REFRESHED: usize = 256;

const CHANGED_UNSEEN: &str = "a plain function wrote through this reference. Plain functions run on the host, while the kernel is built: mark it `#[device]`";

pub(crate) enum Meaning {
    Memory(Place),
    Choice(Choice),
    /// The target of a reference that is never followed.
    Nowhere,
}

pub(crate) struct Cell {
    pub scalars: NonNull<[Raw]>,
    pub meaning: Meaning,
    location: LocationId,
    /// When its marks were last brought up to date, and when a reference to it was last in use.
    refreshed_at: u32,
    in_use_at: u32,
}

#[derive(Default)]
pub(crate) struct Cells {
    pub all: Vec<Cell>,
    /// For each `Source::Select`, the condition and the two values.
    pub selects: Vec<[Raw; 3]>,
    by_address: BTreeMap<usize, u32>,
    arena: Arena,
}

/// Some consecutive scalars of a cell.
pub(crate) struct Part {
    pub cell: u32,
    pub leaves: Range<usize>,
}

impl Cells {
    pub fn find<T: ?Sized>(&self, value: &T) -> Option<Part> {
        let (address, count) =
            (ptr::from_ref(value).cast::<()>().addr(), size_of_val(value) / size_of::<Raw>());
        let (start, &cell) = self.by_address.range(..=address).next_back()?;
        let first = (address - start) / size_of::<Raw>();
        let within = count > 0 && first < self.all[cell as usize].scalars.len();
        within.then(|| Part { cell, leaves: first..first + count })
    }

    /// The part of memory that `value` stands for, if it does.
    pub fn find_memory<T: ?Sized>(&self, value: &T) -> Option<(Part, Place)> {
        let part = self.find(value)?;
        let Meaning::Memory(place) = &self.all[part.cell as usize].meaning else { return None };
        Some((part, place.clone()))
    }
}

impl Builder {
    pub fn add_cell(&mut self, scalars: &[Raw], meaning: Meaning) -> NonNull<Raw> {
        let location = self.location();
        let cells = &mut self.memory.cells;
        let start = cells.arena.allocate(scalars);
        cells.by_address.insert(start.addr().get(), cells.all.len() as u32);
        cells.all.push(Cell {
            scalars: NonNull::slice_from_raw_parts(start, scalars.len()),
            meaning,
            location,
            refreshed_at: 0,
            in_use_at: 0,
        });
        start
    }

    /// Loads the scalar that a copied mark stands for.
    pub fn read_late(&mut self, cell: u32, leaf: u32, stamp: u32) -> Raw {
        let Meaning::Memory(place) = &self.memory.cells.all[cell as usize].meaning else {
            unreachable!("only cells of memory hold marks")
        };
        let Cell { refreshed_at, in_use_at, .. } = self.memory.cells.all[cell as usize];
        let stamp = if stamp >= refreshed_at { stamp.max(in_use_at) } else { stamp };
        if !self.memory.is_unchanged_since(place.origin, stamp) {
            self.refuse(
                "this uses a value through a reference to memory that may have changed since the \
                 reference was made: read it first, as in `let value = *reference;`",
            );
        }
        self.load(&place.clone(), leaf as usize..leaf as usize + 1)[0]
    }

    /// Checks that the marks are still in place, and brings them up to date.
    fn refresh(&mut self, part: &Part, scalars: &mut [Raw]) {
        if !holds_marks(part, scalars) {
            self.refuse_at(self.memory.cells.all[part.cell as usize].location, CHANGED_UNSEEN);
        }
        self.memory.cells.all[part.cell as usize].refreshed_at = self.memory.clock;
        for scalar in scalars {
            if let Source::Unread { stamp, .. } = &mut scalar.source {
                *stamp = self.memory.clock;
            }
        }
    }

    /// Refuses the build if a plain function wrote to a cell, since the kernel would miss the write.
    pub fn verify_cells(&self) {
        for (cell, Cell { scalars, meaning, location, .. }) in (0..).zip(&self.memory.cells.all) {
            // SAFETY: the kernel's body has returned, so no reference to a cell is in use.
            let scalars = unsafe { scalars.as_ref() };
            match meaning {
                Meaning::Memory(_)
                    if !holds_marks(&Part { cell, leaves: 0..scalars.len() }, scalars) =>
                {
                    self.refuse_at(*location, CHANGED_UNSEEN)
                }
                Meaning::Choice(choice) if !choice.is_written_back(scalars) => {
                    self.refuse_at(*location, CHANGED_UNSEEN)
                }
                _ => {}
            }
        }
    }
}

fn holds_marks(part: &Part, scalars: &[Raw]) -> bool {
    part.leaves.clone().zip(scalars).all(|(index, scalar)| {
        matches!(scalar.source, Source::Unread { cell, leaf, .. } if (cell, leaf as usize) == (part.cell, index))
    })
}

/// # Safety
/// The value consists of nothing but `Raw`s, as any part of a cell and any other value of its type.
pub(crate) unsafe fn scalars_of<T: ?Sized>(value: &T) -> &[Raw] {
    // SAFETY: the caller's promise.
    unsafe {
        std::slice::from_raw_parts(
            ptr::from_ref(value).cast(),
            size_of_val(value) / size_of::<Raw>(),
        )
    }
}

/// # Safety
/// As for [`scalars_of`].
pub(crate) unsafe fn scalars_of_mut<T: ?Sized>(value: &mut T) -> &mut [Raw] {
    let count = size_of_val(value) / size_of::<Raw>();
    // SAFETY: the caller's promise.
    unsafe { std::slice::from_raw_parts_mut(ptr::from_mut(value).cast(), count) }
}

/// Whether values of this one's type consist of nothing but `Raw`s.
pub(crate) fn is_plain<T: Carry>(value: &T) -> bool {
    let mut saved = Saved::default();
    value.save(&mut saved);
    saved.0.iter().all(|leaf| matches!(leaf, Leaf::Value(_) | Leaf::Fixed(_)))
        && saved.0.len() * size_of::<Raw>() == size_of::<T>()
        && align_of::<T>() <= align_of::<Raw>()
}

/// A new cell for the place, whose shape is that of `T`.
pub(crate) fn stand_in<T>(place: Place) -> *mut T {
    assert_eq!(
        place.shape.leaves() * size_of::<Raw>(),
        size_of::<T>(),
        "the shape is not the type's"
    );
    with(|builder| {
        let (cell, stamp) = (builder.memory.cells.all.len() as u32, builder.memory.clock);
        let mark = |(leaf, (_, ty))| builder.raw(ty, Source::Unread { cell, leaf, stamp });
        let marks: Vec<Raw> =
            (0..).zip(place.shape.scalars(0..place.shape.leaves())).map(mark).collect();
        builder.add_cell(&marks, Meaning::Memory(place)).as_ptr().cast()
    })
}

/// Moves values to where they outlive the function that made them.
pub(crate) fn keep<T: Carry>(values: Vec<T>) -> &'static mut [T] {
    if !values.iter().take(1).all(is_plain) {
        refuse("this needs values that hold only numbers, without references or comptime data");
    }
    // SAFETY: the values are plain, so the copy of their scalars is a copy of them.
    unsafe {
        let start = with(|builder| builder.memory.cells.arena.allocate(scalars_of(&values[..])));
        std::slice::from_raw_parts_mut(start.as_ptr().cast(), values.len())
    }
}

/// A target for a reference that is never followed.
pub(crate) fn nowhere<T: Carry>() -> *mut T {
    let value = T::undefined();
    if !is_plain(&value) {
        refuse("an `Option` can only refer to a value that holds no references or comptime data");
    }
    // SAFETY: the value is plain.
    with(|builder| builder.add_cell(unsafe { scalars_of(&value) }, Meaning::Nowhere))
        .as_ptr()
        .cast()
}

pub(crate) fn note_in_use<T: ?Sized>(value: &T) {
    with(|builder| {
        if let Some(part) = builder.memory.cells.find(value) {
            builder.memory.cells.all[part.cell as usize].in_use_at = builder.memory.clock;
        }
    });
}

pub(crate) fn is_memory<T: ?Sized>(value: &T) -> bool {
    with(|builder| builder.memory.cells.find_memory(value).is_some())
}

/// Where the value is, unless it is in a variable.
pub(crate) fn locate<T>(value: &T) -> Option<Leaf> {
    with(|builder| {
        let part = builder.memory.cells.find(value)?;
        match &builder.memory.cells.all[part.cell as usize].meaning {
            Meaning::Memory(place) => {
                let (offset, shape) = place
                    .shape
                    .find(part.leaves.start, &|shape| shape.leaves() == part.leaves.len())?;
                Some(Leaf::Memory(Region::single(place.part(offset, shape))))
            }
            Meaning::Nowhere => Some(Leaf::Nowhere),
            Meaning::Choice(_) => None,
        }
    })
}

/// Lets a cell react to having been lent exclusively.
pub(crate) fn after_write<T: ?Sized>(value: &mut T) {
    with(|builder| {
        let Some(part) = builder.memory.cells.find(value) else { return };
        // SAFETY: it is part of a cell.
        let scalars = unsafe { scalars_of_mut(value) };
        match builder.memory.cells.all[part.cell as usize].meaning {
            Meaning::Memory(_) if scalars.len() <= MAX_REFRESHED => builder.refresh(&part, scalars),
            Meaning::Choice(_) => builder.write_back(&part, scalars),
            _ => {}
        }
    });
}

/// The value that a reference points at now.
#[track_caller]
pub fn read<T: Copy>(reference: &T) -> T {
    at(reference).read(*reference)
}

/// [`read`] as a method, so that a type error is about the value and not the reference.
pub struct Reference<'a, T>(pub &'a T);

impl<T> Reference<'_, T> {
    /// The value that it points at now.
    #[track_caller]
    pub fn read(self) -> T
    where
        T: Copy,
    {
        read(self.0)
    }
}

/// The place itself or, if it is a small one in memory, a copy of what it holds now.
#[track_caller]
pub fn current<T>(place: &T) -> &T {
    let copy = with(|builder| {
        let (part, place) = builder.memory.cells.find_memory(place)?;
        let loaded =
            (part.leaves.len() <= MAX_REFRESHED).then(|| builder.load(&place, part.leaves))?;
        Some(builder.memory.cells.arena.allocate(&loaded))
    });
    // SAFETY: the copy has the scalars that a `T` consists of, and lives for ever.
    copy.map_or(place, |copy| unsafe { copy.cast().as_ref() })
}

/// What a place in memory holds, between looking at the place and copying it.
pub struct Loaded<T>(Option<Vec<Raw>>, PhantomData<T>);

/// Loads the place if it is in memory. Unlike [`read`], this lets the caller move out of one that
/// is not.
#[track_caller]
pub fn at<T>(place: &T) -> Loaded<T> {
    let loaded = with(|builder| {
        let (part, place) = builder.memory.cells.find_memory(place)?;
        Some(builder.load(&place, part.leaves))
    });
    Loaded(loaded, PhantomData)
}

impl<T> Loaded<T> {
    /// The place's value, given a copy of the place.
    pub fn read(self, mut copy: T) -> T {
        if let Some(loaded) = self.0 {
            // SAFETY: a `T` was found in a cell.
            unsafe { scalars_of_mut(&mut copy) }.copy_from_slice(&loaded);
        }
        copy
    }
}

/// `*place = value`, which is a store if the place is in memory.
#[track_caller]
pub fn assign<T>(place: &mut T, value: T) {
    match with(|builder| builder.memory.cells.find_memory(place)) {
        Some((part, target)) => {
            // SAFETY: a `T` was found in a cell.
            let scalars = unsafe { scalars_of(&value) };
            with(|builder| builder.store(&target, part.leaves.start, scalars));
        }
        None => *place = value,
    }
    after_write(place);
}

/// The staged `mem::replace`.
#[track_caller]
pub fn replace<T>(place: &mut T, value: T) -> T {
    let loaded = at(place);
    if loaded.0.is_none() {
        let old = std::mem::replace(place, value);
        after_write(place);
        return old;
    }
    // SAFETY: what is in a cell is plain data, so a second copy of it is harmless.
    let old = loaded.read(unsafe { ptr::read(place) });
    assign(place, value);
    old
}

/// The staged `mem::swap`.
#[track_caller]
pub fn swap<T>(first: &mut T, second: &mut T) {
    let loaded = at(first);
    if loaded.0.is_none() && !is_memory(second) {
        std::mem::swap(first, second);
        after_write(first);
        return after_write(second);
    }
    // SAFETY: one of them is in a cell, so the type is plain data.
    let old = loaded.read(unsafe { ptr::read(first) });
    assign(first, replace(second, old));
}

/// The staged `mem::take`.
#[track_caller]
pub fn take<T: Default>(place: &mut T) -> T {
    replace(place, T::default())
}
