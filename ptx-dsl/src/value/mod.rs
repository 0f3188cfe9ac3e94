//! The values of device code: scalars and their operations, and what is built from them.

pub(crate) mod arithmetic;
pub(crate) mod array;
pub(crate) mod bits;
pub(crate) mod cast;
pub(crate) mod compare;
pub(crate) mod consume;
pub mod fast;
pub(crate) mod filtered;
pub(crate) mod float;
pub(crate) mod format;
pub(crate) mod fp8;
pub(crate) mod int;
pub(crate) mod math;
pub(crate) mod number;
pub(crate) mod option;
pub(crate) mod overflow;
pub(crate) mod packed;
pub(crate) mod range;
pub(crate) mod registers;
pub(crate) mod scalar;
pub(crate) mod sequence;
pub(crate) mod tile_element;

pub(crate) use scalar::Plain;

/// Calls a macro with the type parameters and indices of each supported size of tuple.
macro_rules! for_tuples {
    ($each:ident) => {
        $each! {
            ()
            (A 0)
            (A 0 B 1)
            (A 0 B 1 C 2)
            (A 0 B 1 C 2 D 3)
            (A 0 B 1 C 2 D 3 E 4)
            (A 0 B 1 C 2 D 3 E 4 F 5)
            (A 0 B 1 C 2 D 3 E 4 F 5 G 6)
            (A 0 B 1 C 2 D 3 E 4 F 5 G 6 H 7)
            (A 0 B 1 C 2 D 3 E 4 F 5 G 6 H 7 I 8)
            (A 0 B 1 C 2 D 3 E 4 F 5 G 6 H 7 I 8 J 9)
            (A 0 B 1 C 2 D 3 E 4 F 5 G 6 H 7 I 8 J 9 K 10)
            (A 0 B 1 C 2 D 3 E 4 F 5 G 6 H 7 I 8 J 9 K 10 L 11)
        }
    };
}
pub(crate) use for_tuples;
