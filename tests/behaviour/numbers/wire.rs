//! Arguments and results of every type, as 64-bit words, so that one kernel serves all cases.

use ptx_dsl::prelude::*;
use ptx_dsl::{Val, lit, staged};

/// What the harness knows of a host type.
#[derive(Clone, Copy)]
pub struct Kind {
    pub show: fn(u64) -> String,
    /// The floats in a word. Others have none.
    pub floats: fn(u64) -> Vec<f64>,
    pub edges: fn() -> Vec<u64>,
}

/// A host type that fits a word.
pub trait Word: Copy + std::fmt::Debug {
    const KIND: Kind = Kind {
        show: |word| format!("{:?}", Self::from_word(word)),
        floats: |word| Self::from_word(word).floats(),
        edges: || {
            let mut seen = std::collections::BTreeSet::new();
            Self::edges().into_iter().map(Self::word).filter(|&word| seen.insert(word)).collect()
        },
    };

    fn from_word(word: u64) -> Self;
    fn word(self) -> u64;
    fn edges() -> Vec<Self>;

    fn floats(self) -> Vec<f64> {
        Vec::new()
    }
}

/// The same in device code.
pub trait Wire: Copy + Default + Carry + 'static {
    fn from_word(word: Val<u64>) -> Self;
    fn word(self) -> Val<u64>;
}

/// Small numbers, widths, roots of the limits, and the neighbours of each type's limits.
fn integer_edges() -> impl Iterator<Item = i64> {
    let powers = [3, 4, 5, 6, 7, 8, 15, 16, 31, 32, 63].map(|power| 1i64 << power);
    let neighbours = powers.into_iter().flat_map(|n| [n, n.wrapping_sub(1), n.wrapping_neg()]);
    // The last three round twice on their way to a narrow float, if that is done carelessly.
    let others = [0, 1, 2, 3, 10, -1, -2, -7, 46_341, 0x0123_4567_89AB_CDEF, -0x1_FFFF_FFFF];
    others.into_iter().chain(neighbours).chain([
        0x101_0001,
        0x1000_0010_0000_0001,
        0x1010_0000_0000_0001,
    ])
}

fn float_edges() -> impl Iterator<Item = f64> {
    let plain = [0.0, 0.1, 0.5, 1.0, 1.5, 2.5, 3.0, 127.9, 300.7, 65_519.0, 8_388_607.5, 3e9, 1e30];
    let near_ties = [0.499_999_97, 0.499_999_999_999_999_94, 1.000_488_281_251, 1.003_906_250_001];
    let limits = [31, 32, 63, 64].map(|power| (1u128 << power) as f64);
    plain.into_iter().chain(near_ties).chain(limits).chain([f64::INFINITY, f64::NAN])
}

macro_rules! words {
    ($($host:ty: |$word:ident| $from:expr, |$value:ident| $to:expr, $edges:expr $(, $floats:expr)?;)*) => {$(
        #[allow(clippy::unnecessary_cast, reason = "one of the types is the word's")]
        impl Word for $host {
            fn from_word($word: u64) -> Self {
                $from
            }

            fn word(self) -> u64 {
                let $value = self;
                $to
            }

            fn edges() -> Vec<Self> {
                $edges.into_iter().collect()
            }

            $(fn floats(self) -> Vec<f64> {
                let $value = self;
                $floats.map(f64::from).into()
            })?
        }

        #[device]
        impl Wire for $host {
            fn from_word($word: u64) -> Self {
                $from
            }

            fn word(self) -> u64 {
                let $value = self;
                $to
            }
        }
    )*};
}

macro_rules! integers {
    ($($host:ident)*) => {words! {$(
        $host: |word| word as $host, |x| x as u64, integer_edges().map(|edge| edge as $host);
    )*}};
}

macro_rules! floats {
    ($($host:ident $bits:ident $nearest:expr;)*) => {words! {$(
        $host: |word| $host::from_bits(word as $bits), |x| x.to_bits() as u64,
            float_edges()
                .map($nearest)
                .chain([$host::MAX, $host::MIN_POSITIVE, $host::from_bits(1), $host::from_bits(11)])
                .flat_map(|edge| [edge, -edge]),
            [x];
    )*}};
}

fn pairs<T: Word, P>(new: fn(T, T) -> P) -> Vec<P> {
    let lanes = T::edges();
    (0..lanes.len()).map(|index| new(lanes[index], lanes[index * 7 % lanes.len()])).collect()
}

integers!(u8 u16 u32 u64 usize i8 i16 i32 i64 isize);

floats! {
    f16 u16 f16::from_f64;
    bf16 u16 bf16::from_f64;
    f32 u32 |edge| edge as f32;
    f64 u64 |edge| edge;
}

words! {
    bool: |word| word != 0, |x| x as u64, [false, true];
    E4m3: |word| E4m3::from_bits(word as u8), |x| x.to_bits() as u64, (0..=255).map(E4m3::from_bits), [x];
    E5m2: |word| E5m2::from_bits(word as u8), |x| x.to_bits() as u64, (0..=255).map(E5m2::from_bits), [x];
    F16x2: |word| F16x2::from_bits(word as u32), |x| x.to_bits() as u64, pairs(F16x2::new), x.to_array();
    Bf16x2: |word| Bf16x2::from_bits(word as u32), |x| x.to_bits() as u64, pairs(Bf16x2::new), x.to_array();
}

/// A result on the host: one value, two, or a flag and a value.
pub trait Answer {
    const KINDS: &[Kind];

    fn words(self) -> [u64; 2];
}

impl<T: Word> Answer for T {
    const KINDS: &[Kind] = &[T::KIND];

    fn words(self) -> [u64; 2] {
        [self.word(), 0]
    }
}

impl<A: Word, B: Word> Answer for (A, B) {
    const KINDS: &[Kind] = &[A::KIND, B::KIND];

    fn words(self) -> [u64; 2] {
        [self.0.word(), self.1.word()]
    }
}

impl<T: Word> Answer for Option<T> {
    const KINDS: &[Kind] = &[bool::KIND, T::KIND];

    fn words(self) -> [u64; 2] {
        [self.is_some().into(), self.map_or(0, T::word)]
    }
}

/// The same in device code.
pub trait Reply: Carry {
    fn words(self) -> [Val<u64>; 2];
}

impl<T: Wire> Reply for T {
    fn words(self) -> [Val<u64>; 2] {
        [self.word(), lit(0)]
    }
}

impl<A: Wire, B: Wire> Reply for (A, B) {
    fn words(self) -> [Val<u64>; 2] {
        [self.0.word(), self.1.word()]
    }
}

impl<T: Wire> Reply for staged::Option<T> {
    fn words(self) -> [Val<u64>; 2] {
        (self.is_some(), self.unwrap_or_default()).words()
    }
}
