//! Atomic sums on several consecutive numbers at once.

use super::atomic::{Atomic, HasAtomics};
use crate::stage::builder::{Builder, with};
use crate::stage::raw::Raw;
use crate::{Array, Element, Slice, Target, Val, target};
use ptx_dsl_ir::{AtomicOp, Op, Semantics, Space, Type, Vector};
use std::sync::atomic::Ordering;

/// Atomic access to the `N` numbers from `start` on, as in
/// `atomic_vector(sums, 4 * i).fetch_add([a, b, c, d], Ordering::Relaxed)`.
///
/// Each number is atomic on its own. They must be within the slice, and aligned as for
/// [`Slice::load_vector`]. The scope is as for [`atomic`](crate::atomic).
#[track_caller]
pub fn atomic_vector<T: HasAtomics, const N: usize>(
    slice: &mut Slice<Val<T>>,
    start: Val<usize>,
) -> Atomic<'_, Array<Val<T>, N>> {
    Atomic::at(slice.vector_place::<N>(start))
}

impl<T: HasAtomics, const N: usize> Atomic<'_, Array<Val<T>, N>> {
    /// Adds to each number, and gives the values from before.
    ///
    /// From sm_90 on, one instruction adds up to 16 bytes of `f32`, `f16` or `bf16` in global
    /// memory. PTX: `atom.add.v4`, or `red.add.v4` if the result is unused.
    #[track_caller]
    pub fn fetch_add(&self, values: Array<Val<T>, N>, ordering: Ordering) -> Array<Val<T>, N> {
        let mut words = values.0.map(Val::raw).to_vec();
        let in_pairs = matches!(T::TYPE, Type::F16 | Type::Bf16) && N.is_multiple_of(2);
        if in_pairs {
            words = with(|builder| words.chunks(2).map(|w| builder.pair([w[0], w[1]])).collect());
        }
        let mut old = self.add_words(&words, ordering);
        if in_pairs {
            old =
                with(|builder: &mut Builder| old.iter().flat_map(|&w| builder.lanes(w)).collect());
        }
        Array(std::array::from_fn(|index| Val::from_raw(old[index])))
    }

    #[track_caller]
    fn add_words(&self, words: &[Raw], ordering: Ordering) -> Vec<Raw> {
        let Some(ty) = words.first().map(|word| word.ty) else { return Vec::new() };
        let has_vectors = matches!(ty, Type::F32 | Type::F16x2 | Type::Bf16x2)
            && self.place.space == Space::Global
            && target().includes(Target::Sm90);
        let fits =
            |&vector: &Vector| words.len().is_multiple_of(Vector::count(Some(vector)).into());
        let vector = [Vector::V4, Vector::V2].into_iter().find(fits).filter(|_| has_vectors);
        let count = usize::from(Vector::count(vector));
        let mut old = Vec::new();
        for (index, run) in words.chunks(count).enumerate() {
            let offset = (index * count) as u64 * u64::from(ty.bytes());
            let part = self.part(offset, &<Val<T> as Element>::shape());
            let Some(vector) = vector else {
                old.push(part.update_raw(AtomicOp::Add, run, ordering));
                continue;
            };
            let (operation, noftz) = (AtomicOp::Add, ty != Type::F32);
            let op = |semantics, scope, space| Op::AtomVector {
                semantics,
                scope,
                space,
                operation,
                noftz,
                vector,
                ty,
            };
            old.extend(part.access(ordering, Semantics::AcqRel, op, run, &[ty; 4][..count]));
        }
        old
    }
}
