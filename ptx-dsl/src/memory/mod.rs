//! GPU memory as device code sees it: layouts, addresses, slices, views and tiles.

mod access;
mod aligned;
pub(crate) mod arena;
pub(crate) mod cells;
pub(crate) mod choice;
pub(crate) mod hint;
pub(crate) mod index;
pub(crate) mod iter;
mod loans;
pub(crate) mod shape;
pub(crate) mod shared;
pub(crate) mod slice;
pub(crate) mod stages;
pub(crate) mod tile;
mod tile_parts;
pub(crate) mod unbound;
mod vector;
pub(crate) mod view;

use crate::ssa::{Definition, Id};
use crate::stage::builder::{Builder, Message};
use crate::stage::raw::Raw;
use hint::CacheHint;
use ptx_dsl_ir::{Compare, Op, Space, Type};
use shape::Shape;

/// The allocation that a place lies in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Origin {
    /// `None` if it may be any.
    id: Option<u32>,
    /// Whether the kernel was given it by shared reference.
    read_only: bool,
    /// What the reference to it asks of the caches.
    hint: CacheHint,
}

/// One value in memory.
#[derive(Clone, PartialEq)]
pub(crate) struct Place {
    pub space: Space,
    /// The address is `base + offset`.
    pub base: Raw,
    pub offset: u64,
    pub shape: Shape,
    /// A power of two that is known to divide the address.
    pub align: u32,
    pub origin: Origin,
}

/// Consecutive values in memory, starting at `place`.
#[derive(Clone, PartialEq)]
pub(crate) struct Region {
    pub place: Place,
    pub len: Raw,
}

/// What a build knows about memory.
#[derive(Default)]
pub(crate) struct Memory {
    pub cells: cells::Cells,
    /// The targets of slice references. `None` is one that is never followed.
    pub regions: Vec<Option<Region>>,
    pub tiles: Vec<tile::Descriptor>,
    loans: loans::Loans,
    /// Those that tensor maps have been given.
    pub hints: Vec<CacheHint>,
    /// Whether the kernel has a store map, which may lead to any buffer.
    pub has_store_map: bool,
    /// Counts the events that may change memory, in the order of staging.
    clock: u32,
    /// When each allocation was last stored to.
    stored_at: Vec<u32>,
    /// When anything at all may last have changed.
    disturbed_at: u32,
}

impl Memory {
    pub fn new_origin(&mut self, read_only: bool) -> Origin {
        self.stored_at.push(0);
        Origin { id: Some(self.stored_at.len() as u32 - 1), read_only, hint: CacheHint::NONE }
    }

    /// Whether nothing writes the allocation during the launch.
    fn is_frozen(&self, origin: Origin) -> bool {
        origin.read_only && !self.has_store_map
    }

    pub fn disturb(&mut self) {
        self.clock += 1;
        self.disturbed_at = self.clock;
    }

    pub fn note_store(&mut self, origin: Origin) {
        self.clock += 1;
        *origin.id.map_or(&mut self.disturbed_at, |id| &mut self.stored_at[id as usize]) =
            self.clock;
    }

    fn is_unchanged_since(&self, origin: Origin, stamp: u32) -> bool {
        let stored_at = origin.id.map_or(self.clock, |id| self.stored_at[id as usize]);
        self.is_frozen(origin) || stored_at.max(self.disturbed_at) <= stamp
    }
}

/// The greatest power of two that divides both.
fn common_alignment(align: u32, offset: u64) -> u32 {
    1 << (u64::from(align) | offset).trailing_zeros()
}

impl Place {
    pub fn new(space: Space, base: Raw, shape: Shape, align: u32, origin: Origin) -> Self {
        Self { space, base, offset: 0, align: align.max(shape.align()), shape, origin }
    }

    /// The place `bytes` further on, which holds a `shape`.
    pub fn part(&self, bytes: u64, shape: &Shape) -> Self {
        let (offset, align) =
            (self.offset.wrapping_add(bytes), common_alignment(self.align, bytes));
        Self { offset, align, shape: shape.clone(), ..*self }
    }
}

impl Builder {
    /// The address `bytes` into the place.
    pub fn address(&mut self, place: &Place, bytes: u64) -> Raw {
        let ty = place.base.ty;
        match place.offset.wrapping_add(bytes) {
            0 => place.base,
            offset => self.op(Op::add(ty), ty, &[place.base, Raw::constant(ty, offset)]),
        }
    }

    /// The place `index` values further on.
    pub fn element(&mut self, place: &Place, index: Raw) -> Place {
        let (ty, size) = (place.base.ty, place.shape.bytes());
        let (base, stride) = match self.as_constant(index) {
            Some(index) => {
                (self.address(place, index.wrapping_mul(size)), index.wrapping_mul(size))
            }
            None => {
                let (start, index) = (self.address(place, 0), self.cast(index, ty));
                let bytes = self.op(Op::mul_lo(ty), ty, &[index, Raw::constant(ty, size)]);
                let index = self.value(index);
                let stride = size.unbounded_shl(self.function.low_zeros(index));
                (self.op(Op::add(ty), ty, &[start, bytes]), stride)
            }
        };
        Place { base, offset: 0, align: common_alignment(place.align, stride), ..place.clone() }
    }

    /// Like [`element`](Self::element), for one that is known here to start on `align` bytes.
    pub fn aligned_element(&mut self, place: &Place, index: Raw, align: u32) -> Place {
        let older = self.function.instructions.len();
        let mut element = self.element(place, index);
        element.align = element.align.max(align);
        // A fact holds wherever its value does, and an older address exists before the test of it too.
        let address = self.value(element.base);
        if let Definition::Result(id) = self.function.values[address].definition
            && id.index() >= older
        {
            self.function.assume_aligned(address, element.align);
        }
        element
    }

    /// Fails the launch unless the place is aligned, or `excused` holds.
    pub fn check_alignment(
        &mut self,
        place: &mut Place,
        align: u32,
        excused: Option<Raw>,
        what: &str,
    ) {
        if place.align < align {
            let address = self.address(place, 0);
            let low = self.cast(address, Type::U32);
            let past = self.op(Op::And { ty: Type::B32 }, Type::U32, &[low, Raw::u32(align - 1)]);
            let mut ok =
                self.op(Op::setp(Compare::Eq, Type::U32), Type::Pred, &[past, Raw::u32(0)]);
            if let Some(excused) = excused {
                ok = self.op(Op::Or { ty: Type::Pred }, Type::Pred, &[ok, excused]);
            }
            let template =
                format!("{what} must be aligned to {align} bytes, but is {{}} bytes past that");
            self.check(ok, || Message::new(&template, &[past]));
            place.align = align;
        }
    }
}

impl Region {
    pub fn map(&self, mut change: impl FnMut(Raw) -> Raw) -> Self {
        let base = change(self.place.base);
        Self { place: Place { base, ..self.place.clone() }, len: change(self.len) }
    }

    /// A region that is one or the other, or `None` if they are not alike enough.
    pub fn merged(&self, other: &Self, mut choose: impl FnMut(Raw, Raw) -> Raw) -> Option<Self> {
        let (a, b) = (&self.place, &other.place);
        (a.space == b.space && a.shape == b.shape && a.offset == b.offset).then(|| {
            let id = a.origin.id.filter(|_| a.origin.id == b.origin.id);
            let hint = if a.hint() == b.hint() { a.hint() } else { CacheHint::NONE };
            let origin = Origin { id, read_only: a.origin.read_only && b.origin.read_only, hint };
            let (base, align) = (choose(a.base, b.base), a.align.min(b.align));
            Self {
                place: Place { base, align, origin, ..a.clone() },
                len: choose(self.len, other.len),
            }
        })
    }

    /// Keeps only what holds for any reference of this type, since a loop may assign it another.
    pub fn forget_provenance(&mut self) {
        self.place.align = self.place.shape.align();
        self.place.origin = Origin { id: None, read_only: false, ..self.place.origin };
    }

    pub fn single(place: Place) -> Self {
        Self { place, len: Raw::constant(Type::U64, 1) }
    }
}
