//! How a stencil's steps are split into passes, and its grid into strips and bands.

/// The neighbouring columns that each lane holds.
pub(super) const LANE_COLUMNS: usize = 4;

/// The columns that a warp reads.
pub(super) const STRIP: usize = 32 * LANE_COLUMNS;

/// The strips of a block. Neighbours that start together read memory in a better order.
pub(super) const WARPS: usize = 4;

/// A neighbour is at most one lane away.
pub(super) const MAX_RADIUS: usize = LANE_COLUMNS;

/// The most steps in one pass.
pub(super) const MAX_DEPTH: usize = 8;

/// The side of the square that a block of the kernel for small grids reads.
pub(super) const PATCH: usize = 32;

/// Which kernel takes a pass.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Method {
    Patches,
    AlignedStrips,
    Strips,
}

impl Method {
    pub const ALL: [Self; 3] = [Self::Patches, Self::AlignedStrips, Self::Strips];

    pub fn choose(pass: Pass, shape: [usize; 2], is_aligned: bool, sm_count: usize) -> Self {
        // An SM takes about this many patches in the time that a warp takes for a short band.
        const PATCHES_PER_SM: usize = 7;
        let [down, across] = pass.patches(shape);
        if down.saturating_mul(across) <= PATCHES_PER_SM * sm_count {
            Self::Patches
        } else if is_aligned {
            Self::AlignedStrips
        } else {
            Self::Strips
        }
    }
}

/// A [`Boundary`](super::Boundary) without its value, which is given at each launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Rule {
    Constant,
    Fixed,
    Clamp,
    Wrap,
}

/// One trip through memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Pass {
    pub radius: usize,
    pub rule: Rule,
    pub steps: usize,
}

/// The passes that take `steps` steps: a first one, and deep ones for the rest. Zero steps are a copy.
#[derive(Clone, Copy, Debug)]
pub(super) struct Schedule {
    pub deep: Pass,
    pub first: Pass,
    pub passes: usize,
}

impl Schedule {
    pub fn new(radius: usize, rule: Rule, steps: usize, element_bytes: usize) -> Self {
        // Each step keeps twice the radius in rows, and all of them must stay in registers.
        let depth = (MAX_DEPTH / (radius.max(1) * element_bytes.div_ceil(4))).max(1);
        let passes = steps.div_ceil(depth).max(1);
        let pass = |steps| Pass { radius, rule, steps };
        Self { deep: pass(depth.min(steps)), first: pass(steps - (passes - 1) * depth), passes }
    }
}

impl Pass {
    /// How far an output depends on the input.
    pub fn reach(self) -> usize {
        self.radius * self.steps
    }

    /// The columns on each side of a strip that are read and not written.
    pub fn margin(self) -> usize {
        self.reach().next_multiple_of(LANE_COLUMNS)
    }

    /// The columns that a warp writes.
    pub fn width(self) -> usize {
        STRIP - 2 * self.margin()
    }

    /// The side of the square that a block of the kernel for small grids writes.
    pub fn patch_side(self) -> usize {
        PATCH - 2 * self.reach()
    }

    /// How many of those there are, down and across.
    pub fn patches(self, shape: [usize; 2]) -> [usize; 2] {
        shape.map(|side| side.div_ceil(self.patch_side()))
    }

    /// The rows that a warp writes. Tall bands repeat less of their neighbours' work, and short
    /// ones give every SM enough warps.
    pub fn height(self, [rows, columns]: [usize; 2], sm_count: usize) -> usize {
        const WARPS_PER_SM: usize = 32;
        let bands = (WARPS_PER_SM * sm_count).div_ceil(columns.div_ceil(self.width()).max(1));
        rows.div_ceil(bands).clamp(16, 256).next_multiple_of(4)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn passes_add_up_to_the_steps() {
        for (radius, bytes) in (0..=MAX_RADIUS).flat_map(|radius| [(radius, 2), (radius, 8)]) {
            for steps in 0..40 {
                let Schedule { deep, first, passes } =
                    Schedule::new(radius, Rule::Wrap, steps, bytes);
                assert_eq!(deep.steps * (passes - 1) + first.steps, steps);
                assert!(
                    first.steps <= deep.steps && deep.steps <= MAX_DEPTH && deep.width() >= 112
                );
            }
        }
    }

    #[test]
    fn a_small_grid_gets_short_bands() {
        let pass = Pass { radius: 1, rule: Rule::Fixed, steps: 8 };
        assert!(pass.height([512, 512], 132) < pass.height([16384, 16384], 132));
    }
}
