//! How a tile lies in shared memory. A kernel's tile and the host's tensor map share one value.

/// The permutation of 16-byte chunks that TMA applies, so that columns spread over the banks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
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
    /// The widest swizzle that suits rows of this many bytes.
    pub const fn widest(row_bytes: usize) -> Self {
        match row_bytes.trailing_zeros() {
            7.. => Self::B128,
            6 => Self::B64,
            5 => Self::B32,
            _ => Self::None,
        }
    }

    /// The width of this swizzle in bytes. A row is a whole number of them.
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

    /// Turns the shape of a tile into that of one of its panels.
    pub(crate) fn narrow_to_panel(self, shape: &mut [usize], element_bytes: usize) {
        if let (Some(width), Some(columns)) = (self.row_bytes(), shape.last_mut()) {
            *columns = width / element_bytes;
        }
    }
}

/// The shape of a tile, and the order of its bytes in shared memory.
///
/// A tile whose rows are wider than its swizzle lies in *panels*: first the leftmost columns of all
/// rows, as wide as the swizzle, then the next. TMA moves it in one box per panel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct TileLayout<const RANK: usize> {
    /// Elements in each dimension, outermost first: `[rows, columns]`.
    pub shape: [usize; RANK],
    /// The order of the bytes in shared memory.
    pub swizzle: Swizzle,
    /// Unused elements after each row.
    pub padding: usize,
}

impl<const RANK: usize> TileLayout<RANK> {
    /// A row-major tile.
    pub const fn new(shape: [usize; RANK]) -> Self {
        Self { shape, swizzle: Swizzle::None, padding: 0 }
    }

    /// The same shape with a swizzle.
    #[must_use]
    pub const fn swizzled(self, swizzle: Swizzle) -> Self {
        Self { swizzle, ..self }
    }

    /// The same shape with unused elements after each row. That spreads a column over the banks as
    /// a swizzle does, for rows of any length, but neither TMA nor `wgmma` can use it.
    #[must_use]
    pub const fn padded(self, elements: usize) -> Self {
        Self { padding: elements, ..self }
    }

    /// The layout of a [`part`](crate::Tile::part) of such a tile, for the map that copies parts.
    #[must_use]
    pub const fn part(self, shape: [usize; RANK]) -> Self {
        Self { shape, ..self }
    }

    /// The number of elements, without padding.
    pub fn elements(&self) -> usize {
        self.shape.iter().product()
    }

    /// What one TMA instruction moves: a panel.
    pub fn box_shape(&self, element_bytes: usize) -> [usize; RANK] {
        let mut shape = self.shape;
        self.swizzle.narrow_to_panel(&mut shape, element_bytes);
        shape
    }

    /// Checks that TMA can move this tile with elements of the given size.
    ///
    /// # Errors
    /// The rule that it breaks, in words.
    pub fn validate(&self, element_bytes: usize) -> Result<(), String> {
        self.check_storage(element_bytes)?;
        let shape = self.shape;
        let row = shape[RANK - 1] * element_bytes;
        let too_long = self.box_shape(element_bytes).iter().position(|&extent| extent > 256);
        if self.padding > 0 {
            Err(format!("TMA cannot move tile {shape:?}, which is padded: swizzle it instead"))
        } else if let Some(dimension) = too_long {
            Err(format!("dimension {dimension} of tile {shape:?} is not in 1..=256"))
        } else if !row.is_multiple_of(16) {
            Err(format!("a row of tile {shape:?} has {row} bytes, which is not a multiple of 16"))
        } else {
            Ok(())
        }
    }

    /// The rules that hold for any tile, whether or not TMA moves it.
    pub(crate) fn check_storage(&self, element_bytes: usize) -> Result<(), String> {
        let Self { shape, swizzle, padding } = *self;
        if !(1..=5).contains(&RANK) {
            return Err(format!("a tile has 1 to 5 dimensions, not {RANK}"));
        } else if let Some(dimension) = shape.iter().position(|&extent| extent == 0) {
            return Err(format!("dimension {dimension} of tile {shape:?} is empty"));
        }
        let rows = shape[..RANK - 1].iter().fold(1usize, |rows, &n| rows.saturating_mul(n));
        let row = shape[RANK - 1].saturating_add(padding).saturating_mul(element_bytes);
        match swizzle.row_bytes() {
            _ if u32::try_from(rows.saturating_mul(row)).is_err() => {
                Err(format!("tile {shape:?} is far larger than shared memory"))
            }
            Some(_) if padding > 0 => Err(format!("tile {shape:?} is both padded and swizzled")),
            Some(width) if !row.is_multiple_of(width) => Err(format!(
                "a row of tile {shape:?} has {row} bytes, but Swizzle::{swizzle:?} needs a multiple of {width}"
            )),
            Some(width) if row > width && !rows.is_multiple_of(8) => Err(format!(
                "tile {shape:?} is wider than its swizzle, so its rows must be a multiple of 8"
            )),
            _ => Ok(()),
        }
    }
}

impl TileLayout<2> {
    /// The same matrix with leading dimensions of 1, for a map of a tensor that has `RANK`. The
    /// kernel copies [`tile.with_rank()`](crate::Tile::with_rank).
    #[must_use]
    pub const fn with_rank<const RANK: usize>(self) -> TileLayout<RANK> {
        const { assert!(RANK >= 2, "a matrix has two dimensions") };
        let mut shape = [1; RANK];
        (shape[RANK - 2], shape[RANK - 1]) = (self.shape[0], self.shape[1]);
        TileLayout { shape, swizzle: self.swizzle, padding: self.padding }
    }
}
