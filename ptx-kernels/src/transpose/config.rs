//! Which kernel transposes a matrix, and in what tiles.

/// Threads along each side of the vector kernel's block.
pub(super) const SIDE: usize = 16;

/// The element kernel's tile has two to this power of elements.
pub(super) const TILE_BITS: u32 = 12;

/// Up to this many elements, starting soon counts for more than orderly reads.
pub(super) const MOST_GATHERED: usize = 1 << 17;

/// With fewer tiles than this, smaller ones keep more multiprocessors busy.
const FEW_TILES: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Method {
    /// Each thread turns a square of vectors of this length in its registers.
    Vectors(usize),
    /// Each thread fetches one element of the output.
    Gather,
    /// Element by element, in tiles of two to this power of rows.
    Elements(u32),
}

/// Elements in a vector. Sixteen of one byte would make a square too large for a thread.
pub(super) fn vector_len(element_bytes: usize) -> usize {
    (16 / element_bytes).min(8)
}

/// Half of that, but at least 8 bytes.
pub(super) fn short_vector_len(element_bytes: usize) -> usize {
    (8 / element_bytes).max(2)
}

impl Method {
    pub fn choose(shape: [usize; 2], element_bytes: usize, is_aligned: bool) -> Self {
        let (len, longest) = (shape[0].saturating_mul(shape[1]), vector_len(element_bytes));
        let has_few_tiles = len < FEW_TILES * (SIDE * longest).pow(2);
        let vector = if has_few_tiles { short_vector_len(element_bytes) } else { longest };
        let suits_vectors = |&side: &usize| side % vector == 0 && side >= vector * SIDE / 2;
        let [row_bits, column_bits] = shape.map(|side| side.next_power_of_two().ilog2());
        if len <= MOST_GATHERED {
            Self::Gather
        } else if is_aligned && shape.iter().all(suits_vectors) {
            Self::Vectors(vector)
        } else if column_bits < TILE_BITS / 2 {
            Self::Elements(TILE_BITS - column_bits)
        } else {
            Self::Elements(row_bits.min(TILE_BITS / 2))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn vectors_need_alignment_and_whole_squares() {
        assert_eq!(Method::choose([4000, 64], 4, true), Method::Vectors(2));
        assert_eq!(Method::choose([4000, 4000], 4, true), Method::Vectors(4));
        assert_eq!(Method::choose([4000, 64], 4, false), Method::Elements(6));
        assert_eq!(Method::choose([4002, 64], 2, true), Method::Elements(6));
    }

    #[test]
    fn a_thin_matrix_gets_a_thin_tile() {
        assert_eq!(Method::choose([3, 1 << 20], 4, false), Method::Elements(2));
        assert_eq!(Method::choose([1 << 20, 8], 4, true), Method::Elements(9));
        assert_eq!(Method::choose([1 << 20, 1], 1, true), Method::Elements(12));
    }
}
