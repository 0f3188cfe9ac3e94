//! How a tile lies in shared memory. A kernel's tile and the host's tensor map share one value.

/// The permutation of 16-byte chunks that TMA applies, so that columns spread over the banks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Swizzle {
    /// Plain row-major order.
    #[default]
    None,
    /// For rows of 32 bytes.
    B32,
    /// For rows of 64 bytes.
    B64,
    /// For rows of 128 bytes.
    B128,
}

impl Swizzle {
    /// The row size in bytes that this swizzle requires.
    pub const fn row_bytes(self) -> Option<usize> {
        match self {
            Self::None => None,
            Self::B32 => Some(32),
            Self::B64 => Some(64),
            Self::B128 => Some(128),
        }
    }

    /// The alignment in bytes that a tile needs: TMA's own, or the period of the pattern.
    pub const fn alignment(self) -> usize {
        match self.row_bytes() {
            Some(bytes) => 8 * bytes,
            None => 128,
        }
    }
}

/// The shape and swizzle of the box that one TMA copy moves.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TileLayout<const RANK: usize> {
    /// Elements in each dimension, outermost first: `[rows, columns]`.
    pub shape: [usize; RANK],
    /// The order of the bytes in shared memory.
    pub swizzle: Swizzle,
}

impl<const RANK: usize> TileLayout<RANK> {
    /// A row-major tile.
    pub const fn new(shape: [usize; RANK]) -> Self {
        Self { shape, swizzle: Swizzle::None }
    }

    /// The same shape with a swizzle.
    #[must_use]
    pub const fn swizzled(self, swizzle: Swizzle) -> Self {
        Self { swizzle, ..self }
    }

    /// The number of elements.
    pub fn elements(&self) -> usize {
        self.shape.iter().product()
    }

    /// Checks that TMA can move this tile with elements of the given size.
    ///
    /// # Errors
    /// The rule that it breaks, in words.
    pub fn validate(&self, element_bytes: usize) -> Result<(), String> {
        let Self { shape, swizzle } = self;
        if !(1..=5).contains(&RANK) {
            return Err(format!("a tile has 1 to 5 dimensions, not {RANK}"));
        }
        if let Some(dimension) = shape.iter().position(|extent| !(1..=256).contains(extent)) {
            return Err(format!("dimension {dimension} of tile {shape:?} is not in 1..=256"));
        }
        let row = shape[RANK - 1] * element_bytes;
        match swizzle.row_bytes() {
            Some(needed) if row != needed => Err(format!(
                "a row of tile {shape:?} has {row} bytes, but Swizzle::{swizzle:?} needs exactly {needed}"
            )),
            None if !row.is_multiple_of(16) => Err(format!(
                "a row of tile {shape:?} has {row} bytes, which is not a multiple of 16"
            )),
            _ => Ok(()),
        }
    }
}
