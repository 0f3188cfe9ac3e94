//! The 64 bits that tell `wgmma` where a matrix lies in shared memory.

/// Which index of a matrix in shared memory runs through adjacent bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Major {
    /// K: A is stored by rows, and B by columns. The transpose operand is 0.
    K,
    /// M for A, and N for B. The transpose operand is 1, which only 16-bit elements have.
    Mn,
}

/// The fields of a descriptor. Addresses and offsets are in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct MatrixDescriptor {
    /// The shared address of the first element, before the swizzle.
    pub start: u32,
    /// The step to the next 16 bytes of K if K-major, which a swizzled matrix does not use. If
    /// MN-major, the step to the next 8 of K without a swizzle, else to its next width of M or N.
    pub leading: u32,
    /// The step to the next 8 of M or N; but to the next 8 of K if MN-major and swizzled.
    pub stride: u32,
    /// In which of eight lines of 128 bytes the swizzle starts: 0 for an aligned tile.
    pub base_offset: u32,
    /// The width of the swizzle: 32, 64 or 128, or 0 for none.
    pub swizzle: u32,
}

/// The widths, in the order of their codes.
const SWIZZLES: [u32; 4] = [0, 128, 64, 32];

impl MatrixDescriptor {
    /// The bits of an address or an offset that a descriptor keeps.
    pub const ADDRESS_MASK: u32 = 0x3fff0;
    /// How far right they are shifted. The start is the lowest field, so adding
    /// `bytes >> ADDRESS_SHIFT` to a descriptor moves it by `bytes`.
    pub const ADDRESS_SHIFT: u32 = 4;

    /// Its bits, or `None` if some field cannot hold its value.
    pub fn encode(self) -> Option<u64> {
        let field = |bytes: u32| u64::from(bytes >> Self::ADDRESS_SHIFT);
        let code = SWIZZLES.iter().position(|&width| width == self.swizzle)? as u64;
        let bits = field(self.start)
            | field(self.leading) << 16
            | field(self.stride) << 32
            | u64::from(self.base_offset) << 49
            | code << 62;
        (Self::decode(bits) == self).then_some(bits)
    }

    /// The fields in `bits`. Bits between the fields are ignored.
    pub const fn decode(bits: u64) -> Self {
        const fn field(bits: u64) -> u32 {
            (bits as u32) << MatrixDescriptor::ADDRESS_SHIFT & MatrixDescriptor::ADDRESS_MASK
        }
        Self {
            start: field(bits),
            leading: field(bits >> 16),
            stride: field(bits >> 32),
            base_offset: (bits >> 49) as u32 & 7,
            swizzle: SWIZZLES[(bits >> 62) as usize],
        }
    }

    /// The shared address of the element whose M or N index is `index`.
    #[inline]
    pub const fn address(self, major: Major, element_bytes: u32, index: u32, k: u32) -> u32 {
        let (along, across) = match major {
            Major::K => (k * element_bytes, index),
            Major::Mn => (index * element_bytes, k),
        };
        let width = if self.swizzle == 0 { 16 } else { self.swizzle };
        let (next_width, next_eight) = match (major, self.swizzle) {
            (Major::Mn, 0) => (self.stride, self.leading),
            _ => (self.leading, self.stride),
        };
        let (widths, within) = (along >> width.trailing_zeros(), along & (width - 1));
        let row = next_eight * (across / 8) + width * (across % 8);
        let plain = self.start + row + next_width * widths + within;
        let line = (plain >> 7).wrapping_sub(self.base_offset);
        plain ^ (line & (width / 16 - 1)) << 4
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TILE: MatrixDescriptor =
        MatrixDescriptor { start: 0x400, leading: 16, stride: 1024, base_offset: 0, swizzle: 128 };

    #[test]
    fn fields_that_do_not_fit_are_refused() {
        assert_eq!(TILE.encode(), Some(0x4000_0040_0001_0040));
        assert_eq!(MatrixDescriptor { start: 8, ..TILE }.encode(), None);
        assert_eq!(MatrixDescriptor { stride: 1 << 18, ..TILE }.encode(), None);
        assert_eq!(MatrixDescriptor { swizzle: 16, ..TILE }.encode(), None);
    }

    #[test]
    fn a_swizzle_moves_pieces_within_their_row() {
        assert_eq!(TILE.address(Major::K, 2, 11, 9), 0x400 + 1024 + 3 * 128 + (1 ^ 3) * 16 + 2);
    }
}
