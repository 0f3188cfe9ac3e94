//! Which kernel transposes a matrix, and in what tiles.

/// Threads along each side of the vector kernel's block.
pub(super) const SIDE: usize = 16;

/// The other kernel's tile has two to this power of elements.
pub(super) const TILE_BITS: u32 = 12;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Method {
    /// Each thread turns a square of vectors in its registers.
    Vectors,
    /// Element by element, in square tiles.
    Square,
    /// Element by element, in tiles of two to this power of rows.
    Thin(u32),
}

/// Elements in a vector. Sixteen of one byte would make a square too large for a thread.
pub(super) fn vector_len(element_bytes: usize) -> usize {
    (16 / element_bytes).min(8)
}

impl Method {
    pub fn choose(shape: [usize; 2], element_bytes: usize, is_aligned: bool) -> Self {
        let vector = vector_len(element_bytes);
        let suits_vectors = |&side: &usize| side % vector == 0 && side >= vector * SIDE / 2;
        let [row_bits, column_bits] = shape.map(|side| side.next_power_of_two().ilog2());
        if is_aligned && shape.iter().all(suits_vectors) {
            Self::Vectors
        } else if row_bits < TILE_BITS / 2 {
            Self::Thin(row_bits)
        } else if column_bits < TILE_BITS / 2 {
            Self::Thin(TILE_BITS - column_bits)
        } else {
            Self::Square
        }
    }

    /// The rows and columns of the input that one block takes.
    pub fn tile(self, element_bytes: usize) -> [usize; 2] {
        match self {
            Self::Vectors => [SIDE * vector_len(element_bytes); 2],
            Self::Square => [1 << (TILE_BITS / 2); 2],
            Self::Thin(row_bits) => [1 << row_bits, 1 << (TILE_BITS - row_bits)],
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn vectors_need_alignment_and_whole_squares() {
        assert_eq!(Method::choose([1000, 64], 4, true), Method::Vectors);
        assert_eq!(Method::choose([1000, 64], 4, false), Method::Square);
        assert_eq!(Method::choose([1004, 64], 2, true), Method::Square);
    }

    #[test]
    fn a_thin_matrix_gets_a_thin_tile() {
        assert_eq!(Method::choose([3, 1 << 20], 4, false).tile(4), [4, 1024]);
        assert_eq!(Method::choose([1 << 20, 8], 4, true).tile(4), [512, 8]);
        assert_eq!(Method::choose([1 << 20, 1], 1, true).tile(1), [4096, 1]);
    }
}
