//! The only source of variation in a run. A hash, not a generator, so that a choice does not
//! depend on which other choices were made before it, on which core.

#[derive(Clone, Copy)]
pub(crate) struct Seed(pub u64);

impl Seed {
    /// Pseudo-random bits for a subject.
    pub fn bits(self, subject: u64) -> u64 {
        scramble(scramble(self.0) ^ subject)
    }

    /// A seed for one part of the run. Seed 0 stays 0.
    pub fn part(self, part: u64) -> Self {
        if self.0 == 0 { self } else { Self(self.bits(part)) }
    }

    /// Sorts by index under seed 0, and shuffles under any other.
    pub fn order<T>(self, items: &mut [T], index: impl Fn(&T) -> u64) {
        items.sort_by_key(|item| if self.0 == 0 { index(item) } else { self.bits(index(item)) });
    }
}

/// SplitMix64's output function.
fn scramble(bits: u64) -> u64 {
    let bits = bits.wrapping_add(0x9e37_79b9_7f4a_7c15);
    let bits = (bits ^ bits >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ bits >> 31
}
