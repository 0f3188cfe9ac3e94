//! Matrix products on tensor cores.

mod cost;
mod dots_kernel;
mod epilogue;
mod gather_kernel;
mod int4;
mod jobs;
mod loader;
#[cfg(test)]
mod machine_code;
mod mma_kernel;
mod pack;
mod plan;
mod product;
mod runs;
mod split;
mod stage;
mod tiling;
mod variant;
mod wgmma_kernel;
mod writer;

pub use epilogue::{Entry, Epilogue, gated, sum_only};
pub use int4::{Int4Activation, Int4Matmul, Int4Weights, int4_matmul};
pub use plan::Matmul;
pub use product::{MatmulInput, MatmulOutput, Product};
pub use tiling::{MatmulMethod, Tiling};

use crate::check;
use ptx_runtime::access::{Exclusive, Shared};
use ptx_runtime::{Error, Strided};

/// Sets `c`, of shape `[M, N]`, to the product of `a` and `b`, of shapes `[M, K]` and `[K, N]`. With
/// three dimensions, the first counts a batch. Sums are in `f32`.
///
/// The factors may have any strides, so pass a weight that is stored as `[N, K]` as
/// `weight.transposed()`. The rows or the columns of `c` are contiguous.
///
/// # Errors
/// Shapes that do not match.
pub fn matmul<T: MatmulInput, U: MatmulOutput, const RANK: usize>(
    a: Strided<T, RANK, Shared<'_>>,
    b: Strided<T, RANK, Shared<'_>>,
    c: Strided<U, RANK, Exclusive<'_>>,
) -> Result<(), Error> {
    if c.has_aligned_rows(1) {
        fused_matmul(sum_only, Product::new(a, b), c)
    } else {
        // An error should speak of the factors as they were given.
        Product::<T, U>::new(a.clone(), b.clone()).check_shapes(c.shape())?;
        fused_matmul(sum_only, Product::new(b.transposed(), a.transposed()), c.transposed())
    }
}

/// Like [`matmul`], but each element is what `epilogue` makes of its [`Entry`]. The rows of `c` are
/// contiguous.
///
/// `epilogue` is a `device_closure!` that captures nothing. For one that captures, make a [`Matmul`].
///
/// # Errors
/// Shapes that do not match.
pub fn fused_matmul<T: MatmulInput, U: MatmulOutput, const RANK: usize>(
    epilogue: impl Epilogue,
    product: Product<'_, T, U>,
    c: Strided<U, RANK, Exclusive<'_>>,
) -> Result<(), Error> {
    check::captures_nothing(&epilogue);
    Matmul::once(epilogue, product, c)
}

/// Sets `c` to `silu(a * gate) * (a * up)`, element by element, and writes neither product to memory.
///
/// # Errors
/// Shapes that do not match.
pub fn swiglu<T: MatmulInput, U: MatmulOutput, const RANK: usize>(
    a: Strided<T, RANK, Shared<'_>>,
    gate: Strided<T, RANK, Shared<'_>>,
    up: Strided<T, RANK, Shared<'_>>,
    c: Strided<U, RANK, Exclusive<'_>>,
) -> Result<(), Error> {
    fused_matmul(gated, Product::new(a, gate).paired_with(up), c)
}
