//! Several consecutive elements in one load or store.

use super::Place;
use super::cells::{assign, read, stand_in};
use super::index::Bounds;
use crate::stage::builder::with;
use crate::value::range::Range;
use crate::{Array, Element, Int, Slice, Val, lit};

/// The widest access that a thread can make.
pub(super) const MAX_VECTOR_BYTES: u64 = 16;

pub(super) fn vector_alignment<T: Element, const N: usize>() -> u32 {
    1 << (Array::<T, N>::shape().bytes() | MAX_VECTOR_BYTES).trailing_zeros()
}

impl<T: Element> Slice<T> {
    /// The memory of `N` elements, or `None` if the slice is in registers.
    #[track_caller]
    pub(crate) fn vector_place<const N: usize>(&self, start: Val<usize>) -> Option<Place> {
        Range { start, end: start.wrapping_add(lit(N)) }.check(self.len());
        let (region, shape) = (self.region()?, Array::<T, N>::shape());
        let align = vector_alignment::<T, N>();
        Some(with(|builder| {
            let mut place = builder.element(&region.place, start.raw()).part(0, &shape);
            builder.check_alignment(&mut place, align, None, "a vector");
            place
        }))
    }

    /// A stand-in for those elements.
    #[track_caller]
    fn vector<const N: usize>(&self, start: Val<usize>) -> Option<*mut Array<T, N>> {
        Some(stand_in(self.vector_place::<N>(start)?))
    }

    /// The `N` elements from `start` on, in loads of up to 16 bytes. PTX: `ld.v2`, `ld.v4`.
    ///
    /// Fails the launch unless they are within the slice, and aligned to the greatest power of two,
    /// up to 16, that divides their size in bytes.
    #[track_caller]
    pub fn load_vector<const N: usize>(&self, start: Val<usize>) -> Array<T, N> {
        match self.vector(start) {
            // SAFETY: it is a fresh cell.
            Some(cell) => read(unsafe { &*cell }),
            None => Array(std::array::from_fn(|k| *self.element(start.wrapping_add(lit(k))))),
        }
    }

    /// Stores `N` elements from `start` on, under the rules of [`load_vector`](Self::load_vector).
    /// PTX: `st.v2`, `st.v4`.
    #[track_caller]
    pub fn store_vector<const N: usize>(&mut self, start: Val<usize>, values: Array<T, N>) {
        if let Some(cell) = self.vector(start) {
            // SAFETY: it is a fresh cell.
            return assign(unsafe { &mut *cell }, values);
        }
        for (k, value) in values.0.into_iter().enumerate() {
            // SAFETY: the range was checked.
            assign(unsafe { self.get_unchecked_mut(start.wrapping_add(lit(k))) }, value);
        }
    }
}
