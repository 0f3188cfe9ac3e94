//! How many blocks a launch has.

use crate::backend::{Properties, Shape};
use crate::error::{Result, require};
use ptx_dsl::abi::Compiled;
use ptx_dsl_ir::Target;

/// The size of a launch. One with no blocks is an error, unless it says [`allow_empty`](Self::allow_empty).
///
/// For a kernel with clusters, `covering` rounds up to whole clusters, and `blocks` must count whole
/// clusters' blocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Grid {
    size: [usize; 3],
    unit: Unit,
    is_dependent: bool,
    allows_empty: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Unit {
    Threads,
    Blocks,
}

impl Grid {
    /// The fewest blocks that have at least `threads` threads along x.
    pub const fn covering(threads: usize) -> Self {
        Self::covering_3d(threads, 1, 1)
    }

    /// The fewest blocks that have at least this many threads along x and y.
    pub const fn covering_2d(x: usize, y: usize) -> Self {
        Self::covering_3d(x, y, 1)
    }

    /// The fewest blocks that have at least this many threads along x, y and z.
    pub const fn covering_3d(x: usize, y: usize, z: usize) -> Self {
        Self { size: [x, y, z], unit: Unit::Threads, is_dependent: false, allows_empty: false }
    }

    /// Exactly this many blocks, along x.
    pub const fn blocks(count: usize) -> Self {
        Self::blocks_3d(count, 1, 1)
    }

    /// Exactly this many blocks along x and y.
    pub const fn blocks_2d(x: usize, y: usize) -> Self {
        Self::blocks_3d(x, y, 1)
    }

    /// Exactly this many blocks along x, y and z.
    pub const fn blocks_3d(x: usize, y: usize, z: usize) -> Self {
        Self { size: [x, y, z], unit: Unit::Blocks, is_dependent: false, allows_empty: false }
    }

    /// Lets the launch begin before the one ahead of it in its stream has ended, on a device that
    /// can (sm_90). The kernel must call `launch::wait_for_prerequisite`.
    #[must_use]
    pub const fn dependent(self) -> Self {
        Self { is_dependent: true, ..self }
    }

    /// Makes a launch with no blocks run nothing and succeed, for inputs that may be empty.
    #[must_use]
    pub const fn allow_empty(self) -> Self {
        Self { allows_empty: true, ..self }
    }

    /// The launch of a kernel, or `None` if there is nothing to run.
    #[inline]
    pub(crate) fn resolve(self, kernel: &Compiled, device: &Properties) -> Result<Option<Shape>> {
        require!(
            !self.is_dependent || kernel.waits_for_prerequisite,
            "a dependent launch needs a kernel that calls `launch::wait_for_prerequisite`"
        );
        let is_dependent = self.is_dependent && kernel.target.includes(Target::Sm90);
        let blocks = self.count(kernel.block, kernel.cluster, device.max_grid)?;
        let cluster = kernel.launch_states_cluster.then_some(kernel.cluster);
        let is_cooperative = kernel.is_cooperative;
        Ok(blocks.map(|blocks| Shape { blocks, cluster, is_dependent, is_cooperative }))
    }

    /// The block counts for these shapes of block and cluster, or `None` if there is nothing to run.
    #[inline]
    fn count(
        self,
        block: [u32; 3],
        cluster: [u32; 3],
        limits: [u32; 3],
    ) -> Result<Option<[u32; 3]>> {
        let counts: [usize; 3] = std::array::from_fn(|axis| match self.unit {
            Unit::Threads => {
                let part = cluster[axis] as usize;
                self.size[axis].div_ceil(block[axis] as usize * part).saturating_mul(part)
            }
            Unit::Blocks => self.size[axis],
        });
        if counts.contains(&0) {
            require!(
                self.allows_empty,
                "the grid of {counts:?} blocks is empty; if there may be nothing to do, \
                 add `.allow_empty()` to it"
            );
            return Ok(None);
        }
        for ((count, limit), axis) in counts.into_iter().zip(limits).zip(['x', 'y', 'z']) {
            require!(
                count <= limit as usize,
                "the grid has {count} blocks along {axis}, and the limit is {limit}; \
                 give each block more work"
            );
        }
        require!(
            counts
                .iter()
                .zip(cluster)
                .all(|(&count, part)| part == 1 || count.is_multiple_of(part as usize)),
            "the grid has {counts:?} blocks, which is not a multiple of the cluster's {cluster:?}"
        );
        Ok(Some(counts.map(|count| count as u32)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LIMITS: [u32; 3] = [i32::MAX as u32, 65_535, 65_535];

    #[test]
    fn covering_rounds_up_and_blocks_do_not() {
        assert_eq!(
            Grid::covering(1000).count([256, 1, 1], [1; 3], LIMITS).unwrap(),
            Some([4, 1, 1])
        );
        assert_eq!(
            Grid::covering_3d(32, 17, 3).count([16, 8, 2], [1; 3], LIMITS).unwrap(),
            Some([2, 3, 2])
        );
        assert_eq!(
            Grid::blocks_2d(5, 7).count([16, 8, 1], [1; 3], LIMITS).unwrap(),
            Some([5, 7, 1])
        );
    }

    #[test]
    fn empty_and_oversized_grids() {
        for empty in [Grid::blocks_2d(0, usize::MAX), Grid::covering_3d(5, 5, 0)] {
            assert!(empty.count([32, 1, 1], [1; 3], LIMITS).is_err());
            assert_eq!(empty.allow_empty().count([32, 1, 1], [1; 3], LIMITS).unwrap(), None);
        }
        assert!(Grid::blocks_2d(1, 65_535).count([32, 1, 1], [1; 3], LIMITS).is_ok());
        let error = Grid::blocks_2d(1, 65_536).count([32, 1, 1], [1; 3], LIMITS).unwrap_err();
        assert!(error.to_string().contains("65536 blocks along y"), "{error}");
    }
}
