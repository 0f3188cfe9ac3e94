//! Slices, of GPU memory or of an array in registers.

use super::Region;
use super::cells::{self, stand_in};
use super::choice::choose;
use super::index::{Bounds, SliceIndex};
use super::iter::{Cut, Iter, IterMut, Pieces};
use crate::stage::builder::{refuse, with};
use crate::stage::carry::{Leaf, Location, Referent, Restore, Saved};
use crate::stage::raw::Raw;
use crate::value::compare::PartialEq;
use crate::value::option::Option as Maybe;
use crate::value::range::{RangeFrom, RangeTo};
use crate::{Carry, Element, Int, Val, device, lit};
use ptx_dsl_ir::Type;
use std::ptr::{self, NonNull};

/// What `[T]` stands for in device code. Each method means what the standard one of its name does.
// A slice of registers wraps the array's elements. A slice of memory is empty, and its address
// numbers an entry of `Memory::regions`.
#[repr(transparent)]
pub struct Slice<T>([T]);

/// No host memory has addresses this high.
const FIRST_HANDLE: usize = 1 << 63;
/// Enough for the alignment of any element.
const HANDLE_STEP: usize = 1 << 30;

impl<T> Slice<T> {
    pub(crate) fn of(elements: &[T]) -> &Self {
        // SAFETY: the wrapper is transparent.
        unsafe { &*(ptr::from_ref(elements) as *const Self) }
    }

    pub(crate) fn of_mut(elements: &mut [T]) -> &mut Self {
        // SAFETY: the wrapper is transparent.
        unsafe { &mut *(ptr::from_mut(elements) as *mut Self) }
    }

    /// A slice of this memory, whose elements have the shape of `T`, or one that is never used.
    pub(crate) fn handle<'a>(region: Option<Region>) -> &'a mut Self {
        let index = with(|builder| {
            builder.memory.regions.push(region);
            builder.memory.regions.len() - 1
        });
        let address = ptr::without_provenance_mut::<T>(FIRST_HANDLE + index * HANDLE_STEP);
        // SAFETY: an empty slice is valid at any aligned address other than null.
        Self::of_mut(unsafe { std::slice::from_raw_parts_mut(address, 0) })
    }

    fn leaf(&self, exclusive: bool) -> Leaf {
        let in_registers =
            Leaf::Address { start: self.0.as_ptr().cast(), len: self.0.len(), exclusive };
        with(|builder| {
            if let Some(handle) = self.0.as_ptr().addr().checked_sub(FIRST_HANDLE) {
                return match builder.memory.regions.get(handle / HANDLE_STEP) {
                    Some(region) => region.clone().map_or(Leaf::Nowhere, Leaf::Memory),
                    None => builder.refuse("this slice was made while another kernel was built"),
                };
            }
            let Some((part, place)) = builder.memory.cells.find_memory(&self.0) else {
                return in_registers;
            };
            let per_element = part.leaves.len() / self.0.len();
            let is_this = |shape: &super::Shape| {
                shape.leaves() == part.leaves.len()
                    && shape.element().is_some_and(|element| element.leaves() == per_element)
            };
            let (offset, array) = place
                .shape
                .find(part.leaves.start, &is_this)
                .expect("a slice of a cell is one of its arrays");
            let first = place.part(offset, array.element().expect("it is an array"));
            Leaf::Memory(Region {
                place: first,
                len: Raw::constant(Type::U64, self.0.len() as u64),
            })
        })
    }

    pub(crate) fn region(&self) -> Option<Region> {
        if let Leaf::Memory(region) = self.leaf(false) { Some(region) } else { None }
    }

    /// The elements of a slice that must be in registers for the sake of `purpose`.
    #[track_caller]
    pub(crate) fn variables(&self, purpose: &str) -> &[T] {
        if self.region().is_some() {
            refuse(format!("{purpose} cannot be in GPU memory"));
        }
        &self.0
    }

    /// The number of elements.
    pub fn len(&self) -> Val<usize> {
        self.region().map_or(lit(self.0.len()), |region| Val::from_raw(region.len))
    }

    /// Whether there is none.
    #[track_caller]
    pub fn is_empty(&self) -> Val<bool> {
        self.len().eq(&lit(0))
    }
}

impl<T: Carry> Slice<T> {
    /// Where element `index` is. In registers it is reached through `elements`, which may write.
    pub(super) fn locate_element(&self, index: Val<usize>, elements: Option<NonNull<T>>) -> *mut T {
        if let Some(region) = self.region() {
            return stand_in(with(|builder| builder.element(&region.place, index.raw())));
        }
        match index.as_constant() {
            _ if self.0.is_empty() => cells::nowhere(),
            // Past the end, a check has already failed.
            Some(index) => elements
                .map_or(self.0.as_ptr().cast_mut(), NonNull::as_ptr)
                .wrapping_add(index.min(self.0.len() - 1)),
            None => choose(&self.0, index, elements),
        }
    }

    /// The element, with no check.
    pub(crate) fn element(&self, index: Val<usize>) -> &T {
        // SAFETY: it is one of the elements, or a cell.
        unsafe { &*self.locate_element(index, None) }
    }

    /// `len` elements from `start` on, with no check. It may be written if `slice` may.
    pub(super) fn part(slice: NonNull<Self>, start: Val<usize>, len: Val<usize>) -> *mut Self {
        // SAFETY: every caller has the pointer from a reference.
        let whole = unsafe { slice.as_ref() };
        if let Some(region) = whole.region() {
            let place = with(|builder| builder.element(&region.place, start.raw()));
            return Self::handle(Some(Region { place, len: len.raw() }));
        }
        let (Some(start), Some(len)) = (start.as_constant(), len.as_constant()) else {
            refuse(
                "a sub-slice of an array in registers needs comptime bounds: use `.iter().skip(..).take(..)`, or `#[unroll]` the loop",
            );
        };
        let start = start.min(whole.0.len());
        ptr::slice_from_raw_parts_mut(
            slice.cast::<T>().as_ptr().wrapping_add(start),
            len.min(whole.0.len() - start),
        ) as *mut Self
    }

    /// The element or sub-slice, if the index is within the slice.
    #[track_caller]
    pub fn get<I: SliceIndex<T>>(&self, index: I) -> Maybe<&I::Output> {
        let is_some = index.is_within(self.len());
        // SAFETY: a read-only reference into `self`, which is looked at only if it is within.
        let value = unsafe { &*index.locate(self.into(), false) };
        Maybe { is_some, value }
    }

    /// The element or sub-slice, if the index is within the slice.
    #[track_caller]
    pub fn get_mut<I: SliceIndex<T>>(&mut self, index: I) -> Maybe<&mut I::Output> {
        let is_some = index.is_within(self.len());
        // SAFETY: as in `get`, and `self` is borrowed exclusively.
        let value = unsafe { &mut *index.locate(self.into(), true) };
        Maybe { is_some, value }
    }

    /// The element or sub-slice, with no check.
    ///
    /// # Safety
    /// The index is within the slice.
    #[track_caller]
    pub unsafe fn get_unchecked<I: SliceIndex<T>>(&self, index: I) -> &I::Output {
        // SAFETY: on the host it is a cell, or clamped to the slice.
        unsafe { &*index.locate(self.into(), false) }
    }

    /// The element or sub-slice, with no check.
    ///
    /// # Safety
    /// The index is within the slice.
    #[track_caller]
    pub unsafe fn get_unchecked_mut<I: SliceIndex<T>>(&mut self, index: I) -> &mut I::Output {
        // SAFETY: as in `get_unchecked`, and `self` is borrowed exclusively.
        unsafe { &mut *index.locate(self.into(), true) }
    }

    /// The first element, if there is one.
    #[track_caller]
    pub fn first(&self) -> Maybe<&T> {
        self.get(lit(0))
    }

    /// The last element, if there is one.
    #[track_caller]
    pub fn last(&self) -> Maybe<&T> {
        self.get(self.len().wrapping_sub(lit(1)))
    }

    /// The parts before and from `middle`.
    #[track_caller]
    pub fn split_at(&self, middle: Val<usize>) -> (&Self, &Self) {
        (&self[RangeTo { end: middle }], &self[RangeFrom { start: middle }])
    }

    /// The parts before and from `middle`.
    #[track_caller]
    pub fn split_at_mut(&mut self, middle: Val<usize>) -> (&mut Self, &mut Self) {
        let (len, whole) = (self.len(), NonNull::from(self));
        RangeTo { end: middle }.check(len);
        let (first, second) = (
            Self::part(whole, lit(0), middle),
            Self::part(whole, middle, len.wrapping_sub(middle)),
        );
        // SAFETY: the parts do not overlap, and `self` is borrowed exclusively.
        unsafe { (&mut *first, &mut *second) }
    }

    /// The elements, by reference.
    pub fn iter(&self) -> Iter<'_, T> {
        Iter(self)
    }

    /// The elements, by mutable reference.
    pub fn iter_mut(&mut self) -> IterMut<'_, T> {
        IterMut::new(self)
    }

    /// Sub-slices of `size` elements; the last may be shorter.
    #[track_caller]
    pub fn chunks(&self, size: Val<usize>) -> Pieces<'_, T, &Self> {
        Pieces::new(self.into(), size, Cut::Chunks)
    }

    /// Mutable sub-slices of `size` elements; the last may be shorter.
    #[track_caller]
    pub fn chunks_mut(&mut self, size: Val<usize>) -> Pieces<'_, T, &mut Self> {
        Pieces::new(self.into(), size, Cut::Chunks)
    }

    /// Sub-slices of exactly `size` elements.
    #[track_caller]
    pub fn chunks_exact(&self, size: Val<usize>) -> Pieces<'_, T, &Self> {
        Pieces::new(self.into(), size, Cut::ExactChunks)
    }

    /// Mutable sub-slices of exactly `size` elements.
    #[track_caller]
    pub fn chunks_exact_mut(&mut self, size: Val<usize>) -> Pieces<'_, T, &mut Self> {
        Pieces::new(self.into(), size, Cut::ExactChunks)
    }

    /// Every sub-slice of `size` elements.
    #[track_caller]
    pub fn windows(&self, size: Val<usize>) -> Pieces<'_, T, &Self> {
        Pieces::new(self.into(), size, Cut::Windows)
    }
}

impl<T: Element> Slice<T> {
    /// The number of bytes that the elements take in memory.
    #[track_caller]
    pub fn size_in_bytes(&self) -> Val<usize> {
        self.len().wrapping_mul(super::shared::size_of::<T>())
    }
}

#[device]
impl<T: Copy> [T] {
    /// Sets every element, from this thread alone.
    pub fn fill(&mut self, value: T) {
        for element in self.iter_mut() {
            *element = value;
        }
    }

    /// Copies every element, from this thread alone. Fails the launch if the lengths differ.
    pub fn copy_from_slice(&mut self, source: &[T]) {
        assert!(
            self.len() == source.len(),
            "cannot copy {} elements into a slice of {}",
            source.len(),
            self.len()
        );
        for (element, value) in self.iter_mut().zip(source) {
            *element = *value;
        }
    }

    /// Exchanges two elements.
    pub fn swap(&mut self, a: usize, b: usize) {
        (self[a], self[b]) = (self[b], self[a]);
    }

    /// Reverses the elements, from this thread alone.
    pub fn reverse(&mut self) {
        let half = self.len() / 2;
        let (front, back) = self.split_at_mut(half);
        for (a, b) in front.iter_mut().zip(back.iter_mut().rev()) {
            std::mem::swap(a, b);
        }
    }

    /// Whether an element equals `value`.
    pub fn contains(&self, value: &T) -> bool
    where
        T: PartialEq,
    {
        self.iter().any(|element| element == value)
    }

    /// The index of the first element for which `is_before` fails, by binary search.
    pub fn partition_point(&self, mut is_before: impl FnMut(&T) -> bool) -> usize {
        let (mut start, mut end) = (0, self.len());
        while start < end {
            let middle = start + (end - start) / 2;
            if is_before(&self[middle]) {
                start = middle + 1;
            } else {
                end = middle;
            }
        }
        start
    }
}

#[diagnostic::do_not_recommend]
impl<T: Carry> Carry for Slice<T> {
    fn save(&self, saved: &mut Saved) {
        self.0.iter().for_each(|element| element.save(saved));
    }

    fn restore(&mut self, restore: &mut Restore<'_>) {
        self.0.iter_mut().for_each(|element| element.restore(restore));
    }
}

impl<T: Carry> Referent for Slice<T> {
    fn locate(&self, exclusive: bool) -> Location {
        Location(self.leaf(exclusive))
    }

    fn point_at(location: &Location) -> *mut Self {
        match &location.0 {
            Leaf::Address { start, len, .. } => {
                ptr::slice_from_raw_parts_mut(start.cast_mut().cast::<T>(), *len) as *mut Self
            }
            Leaf::Memory(region) => Self::handle(Some(region.clone())),
            _ => Self::handle(None),
        }
    }
}
