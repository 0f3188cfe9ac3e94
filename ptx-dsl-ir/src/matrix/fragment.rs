//! Which thread and register holds each element of a matrix.

use super::Factor;
use crate::Type;

/// How a matrix is spread over the registers of a warp, or of a warpgroup if it has 64 rows.
///
/// Each four lanes share a row, of which each holds runs of adjacent elements. A thread's elements
/// are counted from the low bits of its first register.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Fragment {
    /// The rows of the whole matrix: 8, 16 or 64.
    pub rows: u32,
    /// Its columns.
    pub columns: u32,
    /// How many adjacent elements of a row a thread holds.
    pub run: u32,
    /// The size of an element.
    pub element_bytes: u32,
}

impl Fragment {
    /// One matrix of `ldmatrix`, `stmatrix` or `movmatrix`.
    pub const EIGHT_BY_EIGHT: Self = Self::factor(8, 8, Factor::F16);

    /// A, or B with a row for each N.
    pub const fn factor(rows: u32, columns: u32, ty: Factor) -> Self {
        Self { rows, columns, run: 4u32.div_ceil(ty.bytes()), element_bytes: ty.bytes() }
    }

    /// C or D.
    pub const fn accumulator(rows: u32, columns: u32, ty: Type) -> Self {
        Self { rows, columns, run: 2, element_bytes: ty.bytes() }
    }

    /// The threads that hold it: 32 or 128.
    pub const fn threads(self) -> u32 {
        if self.rows > 16 { 128 } else { 32 }
    }

    /// How many elements each thread holds.
    pub const fn elements(self) -> u32 {
        self.rows * self.columns / self.threads()
    }

    /// How many elements share a register.
    pub const fn per_register(self) -> u32 {
        4u32.div_ceil(self.element_bytes)
    }

    /// How many registers each thread holds it in.
    pub const fn registers(self) -> u32 {
        self.elements() / self.per_register()
    }

    /// The row and column of a thread's element. It is the sum of `position(thread, 0)` and
    /// `position(0, element)`.
    #[inline]
    pub const fn position(self, thread: u32, element: u32) -> (u32, u32) {
        let (warp, lane) = (thread / 32, thread % 32);
        let (run, halves) = (element / self.run, if self.rows > 8 { 2 } else { 1 });
        let row = 16 * warp + lane / 4 + 8 * (run % halves);
        (row, self.run * (lane % 4 + 4 * (run / halves)) + element % self.run)
    }
}

#[cfg(test)]
mod tests {
    use crate::Product;
    use crate::modifier::Modifier;
    use std::collections::BTreeSet;

    #[test]
    fn every_element_has_one_holder() {
        let products = Product::values().into_iter().filter(|product| product.n <= 24);
        for fragment in products.flat_map(|it| [it.a_fragment(), it.d_fragment()]) {
            let held: BTreeSet<_> = (0..fragment.threads())
                .flat_map(|thread| (0..fragment.elements()).map(move |at| (thread, at)))
                .map(|(thread, at)| fragment.position(thread, at))
                .filter(|&(row, column)| row < fragment.rows && column < fragment.columns)
                .collect();
            assert_eq!(held.len() as u32, fragment.rows * fragment.columns, "{fragment:?}");
        }
    }
}
