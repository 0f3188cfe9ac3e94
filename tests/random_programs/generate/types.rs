//! The types of generated programs. The named ones are defined in `batch/library.rs`.

use std::fmt;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ty {
    Int(&'static str, u32),
    Float(&'static str),
    Bool,
    Tuple,
    Array(&'static Ty, usize),
    Slice(&'static Ty),
    Struct,
    Enum,
    Option(&'static Ty),
}

pub const U8: Ty = Ty::Int("u8", 8);
pub const I16: Ty = Ty::Int("i16", 16);
pub const U32: Ty = Ty::Int("u32", 32);
pub const I32: Ty = Ty::Int("i32", 32);
pub const U64: Ty = Ty::Int("u64", 64);
pub const USIZE: Ty = Ty::Int("usize", 64);
pub const F32: Ty = Ty::Float("f32");
pub const ROW: Ty = Ty::Array(&U8, 3);
pub const WORDS: Ty = Ty::Array(&U32, 4);
pub const MAYBE: Ty = Ty::Option(&U32);

pub const INTS: [Ty; 12] = [
    U32,
    U32,
    U32,
    I32,
    U8,
    I16,
    U64,
    USIZE,
    Ty::Int("i8", 8),
    Ty::Int("u16", 16),
    Ty::Int("i64", 64),
    Ty::Int("isize", 64),
];
pub const OTHER_SCALARS: [Ty; 4] = [Ty::Bool, F32, F32, Ty::Float("f64")];
pub const AGGREGATES: [Ty; 10] = [
    Ty::Tuple,
    WORDS,
    WORDS,
    ROW,
    Ty::Array(&ROW, 2),
    Ty::Array(&Ty::Struct, 2),
    Ty::Struct,
    Ty::Enum,
    MAYBE,
    Ty::Option(&Ty::Tuple),
];

/// From a value to one of its parts.
#[derive(Clone, Copy)]
pub enum Step {
    Field(&'static str),
    /// Into an array of this length, or a slice.
    Index(Option<usize>),
}

impl Ty {
    pub fn is_signed(self) -> bool {
        matches!(self, Self::Int(name, _) if name.starts_with('i'))
    }

    pub fn is_scalar(self) -> bool {
        matches!(self, Self::Int(..) | Self::Float(_) | Self::Bool)
    }

    pub fn parts(self) -> Vec<(Step, Self)> {
        match self {
            Self::Tuple => vec![(Step::Field("0"), U32), (Step::Field("1"), Self::Bool)],
            Self::Struct => {
                vec![(Step::Field("x"), U32), (Step::Field("y"), I16), (Step::Field("row"), ROW)]
            }
            Self::Array(&element, len) => vec![(Step::Index(Some(len)), element)],
            Self::Slice(&element) => vec![(Step::Index(None), element)],
            _ => Vec::new(),
        }
    }

    /// Every way from this type to itself or a part, and where it ends.
    pub fn paths(self) -> Vec<(Vec<Step>, Self)> {
        let mut paths = vec![(Vec::new(), self)];
        for (step, part) in self.parts() {
            let deeper = part.paths().into_iter();
            paths.extend(deeper.map(|(rest, end)| ([vec![step], rest].concat(), end)));
        }
        paths
    }

    /// A `u32` that depends on all of the value.
    pub fn digest(self, value: &str) -> String {
        let function = match self {
            U32 => return value.into(),
            Self::Int(_, 64) => return format!("of_wide({value} as u64)"),
            Self::Int(..) | Self::Bool => return format!("({value} as u32)"),
            Self::Float(_) => return format!("of_float({value} as f64)"),
            Self::Tuple => "of_tuple",
            WORDS => "of_words",
            ROW => "of_row",
            Self::Array(&ROW, _) => "of_rows",
            Self::Array(..) => "of_records",
            Self::Struct => "of_record",
            Self::Enum => "of_shape",
            MAYBE => "of_maybe",
            Self::Option(_) => "of_maybe_tuple",
            Self::Slice(_) => return format!("({value}.len() as u32)"),
        };
        format!("{function}({value})")
    }
}

impl fmt::Display for Ty {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Int(name, _) | Self::Float(name) => f.write_str(name),
            Self::Bool => f.write_str("bool"),
            Self::Tuple => f.write_str("(u32, bool)"),
            Self::Array(element, len) => write!(f, "[{element}; {len}]"),
            Self::Slice(element) => write!(f, "[{element}]"),
            Self::Struct => f.write_str("Record"),
            Self::Enum => f.write_str("Shape"),
            Self::Option(payload) => write!(f, "Option<{payload}>"),
        }
    }
}
