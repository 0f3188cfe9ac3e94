//! The simulator's counterpart of `CUtensorMap`.

/// A tiled view of global memory for `cp.async.bulk.tensor`, with the arguments of
/// `cuTensorMapEncodeTiled`. Dimensions are **innermost first**; entries past `rank` are ignored.
///
/// A map that the driver would refuse is a finding about the copy that uses it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TensorMap {
    /// The device address of the first element.
    pub address: u64,
    /// The size of an element: 1, 2, 4 or 8.
    pub element_bytes: u8,
    /// The number of dimensions: 1 to 5.
    pub rank: u8,
    /// The tensor's size in elements.
    pub extents: [u64; 5],
    /// Bytes from one index to the next in dimensions 1 and up. Dimension 0 is contiguous.
    pub strides: [u64; 4],
    /// The size in elements of the box that one copy moves.
    pub box_extents: [u16; 5],
    /// The width of the swizzle: 32, 64 or 128, or 0 for none.
    pub swizzle_bytes: u8,
}

const MAGIC: [u8; 5] = *b"tiled";

#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct Encoded {
    magic: [u8; 5],
    element_bytes: u8,
    rank: u8,
    swizzle_bytes: u8,
    address: u64,
    extents: [u64; 5],
    strides: [u64; 4],
    box_extents: [u16; 5],
    unused: [u8; 30],
}

impl TensorMap {
    /// The opaque bytes to pass to a kernel. Only the simulator understands them.
    pub fn encode(&self) -> [u8; 128] {
        bytemuck::cast(Encoded {
            magic: MAGIC,
            element_bytes: self.element_bytes,
            rank: self.rank,
            swizzle_bytes: self.swizzle_bytes,
            address: self.address,
            extents: self.extents,
            strides: self.strides,
            box_extents: self.box_extents,
            unused: [0; 30],
        })
    }

    /// The valid map that these bytes encode, or what is wrong with them.
    pub(crate) fn decode(bytes: [u8; 128]) -> Result<Self, String> {
        let encoded: Encoded = bytemuck::cast(bytes);
        if encoded.magic != MAGIC {
            return Err("its tensor map operand does not point at a tensor map".to_owned());
        }
        let map = Self {
            address: encoded.address,
            element_bytes: encoded.element_bytes,
            rank: encoded.rank,
            extents: encoded.extents,
            strides: encoded.strides,
            box_extents: encoded.box_extents,
            swizzle_bytes: encoded.swizzle_bytes,
        };
        match map.broken_rule() {
            Some(rule) => Err(format!("a tensor map needs {rule}, but this is {map:?}")),
            None => Ok(map),
        }
    }

    /// The size of the box's innermost dimension in bytes.
    pub(crate) fn row_bytes(&self) -> u64 {
        u64::from(self.box_extents[0]) * u64::from(self.element_bytes)
    }

    fn broken_rule(&self) -> Option<&'static str> {
        let rank = usize::from(self.rank);
        if !(1..=5).contains(&rank) {
            return Some("1 to 5 dimensions");
        }
        let swizzle = u64::from(self.swizzle_bytes);
        let stride_fits = |stride: &u64| stride.is_multiple_of(16) && *stride < 1 << 40;
        let rules = [
            (matches!(self.element_bytes, 1 | 2 | 4 | 8), "elements of 1, 2, 4 or 8 bytes"),
            (self.address.is_multiple_of(16), "an address that is a multiple of 16"),
            (
                self.extents[..rank].iter().all(|n| (1..=1 << 32).contains(n)),
                "extents of 1 to 2^32",
            ),
            (
                self.strides[..rank - 1].iter().all(stride_fits),
                "strides that are multiples of 16 bytes and below 2^40",
            ),
            (
                self.box_extents[..rank].iter().all(|n| (1..=256).contains(n)),
                "box extents of 1 to 256",
            ),
            (self.row_bytes().is_multiple_of(16), "box rows that are a multiple of 16 bytes"),
            (matches!(swizzle, 0 | 32 | 64 | 128), "a swizzle of 32, 64 or 128 bytes, or none"),
            (swizzle == 0 || self.row_bytes() <= swizzle, "box rows no wider than its swizzle"),
        ];
        rules.into_iter().find(|(holds, _)| !holds).map(|(_, rule)| rule)
    }
}
