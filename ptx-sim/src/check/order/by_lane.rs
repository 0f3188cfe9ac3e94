//! A value for some lanes of a warp, held once for all the lanes that agree.

use smallvec::SmallVec;

use crate::lanes::Mask;

pub(super) struct ByLane<T>(SmallVec<[(Mask, T); 1]>);

impl<T> Default for ByLane<T> {
    fn default() -> Self {
        Self(SmallVec::new())
    }
}

impl<T: Clone + PartialEq> ByLane<T> {
    /// The values of those of these lanes that have one.
    #[inline]
    pub fn parts(&self, lanes: Mask) -> impl Iterator<Item = (Mask, &T)> {
        self.0.iter().filter(move |part| part.0 & lanes != 0).map(move |p| (p.0 & lanes, &p.1))
    }

    pub fn set(&mut self, lanes: Mask, value: T) {
        self.clear(lanes);
        match self.0.iter_mut().find(|part| part.1 == value) {
            Some(part) => part.0 |= lanes,
            None => self.0.push((lanes, value)),
        }
    }

    pub fn clear(&mut self, lanes: Mask) {
        self.0.retain(|part| {
            part.0 &= !lanes;
            part.0 != 0
        });
    }

    /// `change` gets `None` for the lanes that have no value.
    pub fn update(&mut self, mut lanes: Mask, change: impl Fn(Option<&T>) -> T) {
        let changed: SmallVec<[_; 2]> =
            self.parts(lanes).map(|(part, value)| (part, change(Some(value)))).collect();
        for (part, value) in changed {
            self.set(part, value);
            lanes &= !part;
        }
        if lanes != 0 {
            self.set(lanes, change(None));
        }
    }
}
