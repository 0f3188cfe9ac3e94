//! The words after an instruction's mnemonic, and how they are read and written.

use std::fmt;

/// The words of an opcode that no field has claimed yet.
#[derive(Clone)]
pub(crate) struct Words<'a>(smallvec::SmallVec<[&'a str; 12]>);

impl<'a> Words<'a> {
    pub fn new(opcode: &'a str) -> Self {
        Self(opcode.split('.').collect())
    }

    /// Claims the first word that `read` accepts.
    pub fn take<T>(&mut self, read: impl Fn(&str) -> Option<T>) -> Option<T> {
        let (index, value) =
            self.0.iter().enumerate().find_map(|(index, word)| Some((index, read(word)?)))?;
        self.0.remove(index);
        Some(value)
    }

    /// Claims each word of a dotted list.
    pub fn take_all(&mut self, dotted: &str) -> Option<()> {
        dotted.split('.').try_for_each(|wanted| self.take(|word| (word == wanted).then_some(())))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// The type of a field of [`Op`](crate::Op). `spelling` is what the table gives for the field, or
/// else the field's name.
pub(crate) trait Modifier: Copy {
    fn take(words: &mut Words<'_>, spelling: &str) -> Option<Self>;
    fn write(self, f: &mut fmt::Formatter<'_>, spelling: &str) -> fmt::Result;
    fn values() -> Vec<Self>;
}

/// A flag is spelled `word` or, if one of two words is compulsory, `when_true|when_false`.
impl Modifier for bool {
    fn take(words: &mut Words<'_>, spelling: &str) -> Option<Self> {
        match spelling.split_once('|') {
            Some((yes, no)) => words.take(|word| (word == yes || word == no).then(|| word == yes)),
            None => Some(words.take_all(spelling).is_some()),
        }
    }

    fn write(self, f: &mut fmt::Formatter<'_>, spelling: &str) -> fmt::Result {
        match spelling.split_once('|') {
            Some((yes, no)) => write!(f, ".{}", if self { yes } else { no }),
            None if self => write!(f, ".{spelling}"),
            None => Ok(()),
        }
    }

    fn values() -> Vec<Self> {
        vec![false, true]
    }
}

impl<T: Modifier> Modifier for Option<T> {
    fn take(words: &mut Words<'_>, spelling: &str) -> Option<Self> {
        Some(T::take(words, spelling))
    }

    fn write(self, f: &mut fmt::Formatter<'_>, spelling: &str) -> fmt::Result {
        self.map_or(Ok(()), |value| value.write(f, spelling))
    }

    fn values() -> Vec<Self> {
        std::iter::once(None).chain(T::values().into_iter().map(Some)).collect()
    }
}

/// Declares enums whose variants are words of PTX.
macro_rules! words {
    ($($(#[$doc:meta])* $name:ident { $($variant:ident = $word:literal),* $(,)? })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum $name {
            $(#[doc = concat!("`.", $word, "`")] $variant),*
        }

        impl $name {
            /// Its spelling, without the dot.
            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $word),*
                }
            }

            pub(crate) fn from_name(word: &str) -> Option<Self> {
                match word {
                    $($word => Some(Self::$variant),)*
                    _ => None,
                }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.name())
            }
        }

        impl $crate::modifier::Modifier for $name {
            fn take(words: &mut $crate::modifier::Words<'_>, _: &str) -> Option<Self> {
                words.take(Self::from_name)
            }

            fn write(self, f: &mut std::fmt::Formatter<'_>, _: &str) -> std::fmt::Result {
                write!(f, ".{self}")
            }

            fn values() -> Vec<Self> {
                vec![$(Self::$variant),*]
            }
        }
    )*};
}
pub(crate) use words;

words! {
    /// A rounding mode: to nearest even, towards zero, down or up; the same to an integer; or to
    /// nearest with ties away from zero.
    Round {
        Rn = "rn", Rz = "rz", Rm = "rm", Rp = "rp",
        Rni = "rni", Rzi = "rzi", Rmi = "rmi", Rpi = "rpi",
        Rna = "rna",
    }

    /// How exact a quotient, reciprocal or square root is: approximate, or correctly rounded.
    Precision { Approx = "approx", Full = "full", Rn = "rn", Rz = "rz", Rm = "rm", Rp = "rp" }

    /// Which part of an integer product is kept.
    MulMode { Lo = "lo", Hi = "hi", Wide = "wide" }

    /// A comparison. Those ending in `u` are also true if either side is NaN; `lo`, `ls`, `hi` and
    /// `hs` are other names for `lt`, `le`, `gt` and `ge` on unsigned integers.
    Compare {
        Eq = "eq", Ne = "ne", Lt = "lt", Le = "le", Gt = "gt", Ge = "ge",
        Lo = "lo", Ls = "ls", Hi = "hi", Hs = "hs",
        Equ = "equ", Neu = "neu", Ltu = "ltu", Leu = "leu", Gtu = "gtu", Geu = "geu",
        Num = "num", Nan = "nan",
    }

    /// How a comparison is combined with a further predicate.
    BoolOp { And = "and", Or = "or", Xor = "xor" }

    /// What `testp` asks of a float.
    FloatClass {
        Finite = "finite", Infinite = "infinite", Number = "number", NotANumber = "notanumber",
        Normal = "normal", Subnormal = "subnormal",
    }

    /// The number of elements in a vector access. Only atomics on 16-bit floats take eight.
    Vector { V2 = "v2", V4 = "v4", V8 = "v8" }

    /// An integer that `cvt.pack` makes, several of which share a word.
    Narrow { U2 = "u2", S2 = "s2", U4 = "u4", S4 = "s4", U8 = "u8", S8 = "s8" }

    /// The ordering of an access or a fence.
    Semantics {
        Weak = "weak", Volatile = "volatile", Relaxed = "relaxed", Acquire = "acquire",
        Release = "release", AcqRel = "acq_rel", Sc = "sc",
    }

    /// The threads with which an operation can synchronise, narrowest first.
    Scope { Cta = "cta", Cluster = "cluster", Gpu = "gpu", Sys = "sys" }

    /// A cache operator, which never changes a result.
    Cache { Ca = "ca", Cg = "cg", Cs = "cs", Lu = "lu", Cv = "cv", Wb = "wb", Wt = "wt" }

    /// A priority for eviction from L1.
    Eviction {
        Normal = "L1::evict_normal", Unchanged = "L1::evict_unchanged", First = "L1::evict_first",
        Last = "L1::evict_last", NoAllocate = "L1::no_allocate",
    }

    /// How much a load brings into L2.
    Prefetch { Bytes64 = "L2::64B", Bytes128 = "L2::128B", Bytes256 = "L2::256B" }

    /// Where `prefetch` puts a line.
    CacheLevel { L1 = "L1", L2 = "L2", L2Normal = "L2::evict_normal", L2Last = "L2::evict_last" }

    /// A priority for eviction from L2.
    Priority {
        Normal = "L2::evict_normal", Unchanged = "L2::evict_unchanged", First = "L2::evict_first",
        Last = "L2::evict_last",
    }

    /// A field of a tensor map.
    MapField {
        Address = "global_address", Rank = "rank", BoxExtent = "box_dim", Extent = "global_dim",
        Stride = "global_stride", ElementStride = "element_stride", Element = "elemtype",
        Interleave = "interleave_layout", Swizzle = "swizzle_mode", Fill = "fill_mode",
    }

    /// The operation of an atomic or a reduction.
    AtomicOp {
        Add = "add", Min = "min", Max = "max", And = "and", Or = "or", Xor = "xor",
        Inc = "inc", Dec = "dec", Exch = "exch", Cas = "cas",
    }

    /// How a shuffle picks its source lane.
    ShuffleMode { Up = "up", Down = "down", Bfly = "bfly", Idx = "idx" }

    /// What a vote computes.
    VoteMode { All = "all", Any = "any", Uni = "uni", Ballot = "ballot" }

    /// What a barrier computes from its threads' predicates.
    BarrierReduction { Popc = "popc", And = "and", Or = "or" }

    /// The number of dimensions of a tensor.
    Rank { D1 = "1d", D2 = "2d", D3 = "3d", D4 = "4d", D5 = "5d" }
}

impl Round {
    /// Whether it rounds to a whole number.
    pub const fn is_integral(self) -> bool {
        matches!(self, Self::Rni | Self::Rzi | Self::Rmi | Self::Rpi)
    }
}

impl Narrow {
    /// Its width.
    pub const fn bits(self) -> u32 {
        2 << (self as u32 / 2)
    }

    /// Whether it has a sign.
    pub const fn is_signed(self) -> bool {
        matches!(self, Self::S2 | Self::S4 | Self::S8)
    }
}

impl Vector {
    /// The number of elements in an access with this modifier or without one.
    pub const fn count(vector: Option<Self>) -> u8 {
        match vector {
            None => 1,
            Some(Self::V2) => 2,
            Some(Self::V4) => 4,
            Some(Self::V8) => 8,
        }
    }
}

impl MapField {
    /// For how many dimensions a map has this field; 0 if it has one in all.
    pub const fn dimensions(self) -> u8 {
        match self {
            Self::BoxExtent | Self::Extent | Self::ElementStride => 5,
            Self::Stride => 4,
            _ => 0,
        }
    }
}

impl Rank {
    /// The rank with this many dimensions, if that is 1 to 5.
    pub fn new(dimensions: usize) -> Option<Self> {
        Self::values().get(dimensions.wrapping_sub(1)).copied()
    }

    /// The number of dimensions.
    pub const fn count(self) -> u8 {
        self as u8 + 1
    }
}

words! {
    /// A fixed way for `prmt` to choose bytes.
    BytePattern {
        Forward = "f4e", Backward = "b4e", RepeatByte = "rc8",
        ClampLeft = "ecl", ClampRight = "ecr", RepeatHalf = "rc16",
    }
}
