//! Cache hints. They ride on references to global memory, so each access has one spelling.

use super::{Place, Region};
use crate::stage::builder::{Builder, refuse, with};
use crate::stage::raw::Raw;
use crate::{Element, Slice, Target, View, ViewMut};
use ptx_dsl_ir::{CacheLevel, Eviction, Op, Prefetch, Priority, Space, Type};

/// How readily a cache gives up the lines that an access touches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Evict {
    /// Before others: for data that is used once.
    First,
    /// As with no hint.
    Normal,
    /// After others: for data that is used again and again.
    Last,
    /// As before this access.
    Unchanged,
}

/// How much a load that misses brings into L2.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum PrefetchSize {
    /// 64 bytes.
    B64,
    /// 128 bytes.
    B128,
    /// 256 bytes.
    B256,
}

/// Advice to the caches, given as in `x.cached(CacheHint::EVICT_FIRST)[i]`. It changes no result.
///
/// Each instruction takes the parts that it has room for, and targets before sm_80 take none.
///
/// | Part | Loads | Stores | `cp.async` | Bulk and TMA copies |
/// |---|---|---|---|---|
/// | [`l2`](Self::l2), [`l2_share`](Self::l2_share) | yes | yes | | yes |
/// | [`l1`](Self::l1), [`skip_l1`](Self::skip_l1) | yes | yes | | |
/// | [`prefetch`](Self::prefetch) | yes | | yes | |
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CacheHint {
    l1: Option<Eviction>,
    /// With the bits of the share.
    l2: Option<(Priority, u32)>,
    prefetch: Option<Prefetch>,
}

impl CacheHint {
    /// No advice.
    pub const NONE: Self = Self { l1: None, l2: None, prefetch: None };
    /// For data that streams through L2 once.
    pub const EVICT_FIRST: Self = Self::NONE.l2(Evict::First);
    /// For data that should stay in L2.
    pub const EVICT_LAST: Self = Self::NONE.l2(Evict::Last);

    /// With a priority in L2. PTX: `createpolicy` and `.L2::cache_hint`.
    #[must_use]
    pub const fn l2(self, evict: Evict) -> Self {
        self.l2_share(evict, 1.0)
    }

    /// With a priority in L2 for a share of the accesses, above 0 and at most 1.
    #[must_use]
    pub const fn l2_share(self, evict: Evict, share: f32) -> Self {
        let priority = match evict {
            Evict::First => Priority::First,
            Evict::Normal => Priority::Normal,
            Evict::Last => Priority::Last,
            Evict::Unchanged => Priority::Unchanged,
        };
        Self { l2: Some((priority, share.to_bits())), ..self }
    }

    /// With a priority in L1. PTX: `.L1::evict_first` and its like.
    #[must_use]
    pub const fn l1(self, evict: Evict) -> Self {
        let eviction = match evict {
            Evict::First => Eviction::First,
            Evict::Normal => Eviction::Normal,
            Evict::Last => Eviction::Last,
            Evict::Unchanged => Eviction::Unchanged,
        };
        Self { l1: Some(eviction), ..self }
    }

    /// Without taking room in L1. PTX: `.L1::no_allocate`.
    #[must_use]
    pub const fn skip_l1(self) -> Self {
        Self { l1: Some(Eviction::NoAllocate), ..self }
    }

    /// With more brought into L2 than a load needs. PTX: `.L2::128B` and its like.
    #[must_use]
    pub const fn prefetch(self, size: PrefetchSize) -> Self {
        let prefetch = match size {
            PrefetchSize::B64 => Prefetch::Bytes64,
            PrefetchSize::B128 => Prefetch::Bytes128,
            PrefetchSize::B256 => Prefetch::Bytes256,
        };
        Self { prefetch: Some(prefetch), ..self }
    }
}

impl Place {
    pub fn hint(&self) -> CacheHint {
        self.origin.hint
    }
}

impl Builder {
    /// Gives an access to global memory what it can take of a hint, and its policy operand if any.
    pub fn apply_hint(&mut self, op: &mut Op, advice: CacheHint) -> Option<Raw> {
        if advice == CacheHint::NONE || !self.target.includes(Target::Sm80) {
            return None;
        }
        if let Op::Ld { eviction, .. } | Op::St { eviction, .. } = op {
            *eviction = advice.l1;
        }
        if let Op::Ld { prefetch, .. } | Op::CpAsync { prefetch, .. } = op {
            *prefetch = advice.prefetch;
        }
        // Given a policy, ptxas 13.0 makes an illegal instruction of a copy whose shared address has
        // a uniform term, as that of any ring's stage has.
        let (primary, bits) = advice.l2.filter(|_| !matches!(op, Op::CpAsync { .. }))?;
        let share = f32::from_bits(bits);
        if !(share > 0.0 && share <= 1.0) {
            self.refuse(format!("the share of a cache hint is above 0 and at most 1, not {share}"));
        }
        *op.cache_hint_mut()? = true;
        let policy = Op::PolicyOfFraction { primary, secondary: None };
        Some(self.op(policy, Type::U64, &[Raw::constant(Type::F32, bits.into())]))
    }

    /// Appends an instruction with no result.
    pub fn hinted_effect(&mut self, mut op: Op, args: &[Raw], hint: CacheHint) {
        let policy = self.apply_hint(&mut op, hint);
        self.effect(op, &[args, policy.as_slice()].concat());
    }
}

impl<T: Element> Slice<T> {
    /// The same elements of global memory. Accesses through it and its parts have the hint.
    #[track_caller]
    pub fn cached(&self, hint: CacheHint) -> &Self {
        self.with_hint(hint)
    }

    /// Like [`cached`](Self::cached), for writing.
    #[track_caller]
    pub fn cached_mut(&mut self, hint: CacheHint) -> &mut Self {
        self.with_hint(hint)
    }

    #[track_caller]
    fn with_hint<'a>(&self, hint: CacheHint) -> &'a mut Self {
        let region = self.region().filter(|region| region.place.space == Space::Global);
        let Some(Region { mut place, len }) = region else {
            refuse("cache hints are for global memory");
        };
        place.origin.hint = hint;
        Self::handle(Some(Region { place, len }))
    }
}

impl<T: Element, const RANK: usize, const ALIGN: usize> View<'_, T, RANK, ALIGN> {
    /// The same view. Accesses through it have the hint.
    #[must_use]
    #[track_caller]
    pub fn cached(&self, hint: CacheHint) -> Self {
        Self { data: self.data.with_hint(hint), layout: self.layout }
    }
}

impl<T: Element, const RANK: usize, const ALIGN: usize> ViewMut<'_, T, RANK, ALIGN> {
    /// The same view. Accesses through it have the hint.
    #[must_use]
    #[track_caller]
    pub fn cached_mut(&mut self, hint: CacheHint) -> ViewMut<'_, T, RANK, ALIGN> {
        ViewMut { data: self.data.with_hint(hint), layout: self.layout }
    }
}

/// Starts bringing the line of an element of global memory into L1, as in `prefetch_l1(&x[i])`.
/// PTX: `prefetch.global.L1`.
#[track_caller]
pub fn prefetch_l1<T: Element>(element: &T) {
    prefetch(element, |_| CacheLevel::L1);
}

/// Like [`prefetch_l1`], into L2. It takes [`Evict::Last`] or [`Evict::Normal`] from the element's
/// hint. PTX: `prefetch.global.L2`.
#[track_caller]
pub fn prefetch_l2<T: Element>(element: &T) {
    prefetch(element, |priority| match priority {
        Some(Priority::Last) => CacheLevel::L2Last,
        Some(Priority::Normal) => CacheLevel::L2Normal,
        _ => CacheLevel::L2,
    });
}

#[track_caller]
fn prefetch<T>(element: &T, level: impl FnOnce(Option<Priority>) -> CacheLevel) {
    let place = crate::instruction::place_of(element).filter(|place| place.space == Space::Global);
    let Some(place) = place else { refuse("a prefetch needs an element of global memory") };
    with(|builder| {
        let policy = place.hint().l2.filter(|_| builder.target.includes(Target::Sm80));
        let op = Op::Prefetch { space: Space::Global, level: level(policy.map(|policy| policy.0)) };
        let address = builder.address(&place, 0);
        builder.effect(op, &[address]);
    });
}
