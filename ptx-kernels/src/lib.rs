//! Tuned GPU kernels, written with the public, safe API of `ptx-dsl`.
//!
//! Each operation is one call, which picks its own configuration and compiles it on first use. Under
//! it lies a plan, for callers who bring their own stream and workspace: running a plan never
//! allocates, synchronises or compiles.

#![forbid(unsafe_code)]

mod access;
mod attention;
mod check;
mod divisor;
mod load;
mod matmul;
mod rows;
mod stencil;
mod stream;
mod transpose;

pub use attention::{Attention, AttentionElement, AttentionOptions, attention};
pub use attention::{PagedAttention, PagedCache, paged_attention};
pub use matmul::{
    Entry, Epilogue, Matmul, MatmulInput, MatmulMethod, MatmulOutput, Product, Tiling, gated,
    sum_only,
};
pub use matmul::{
    Int4Activation, Int4Matmul, Int4Weights, fused_matmul, int4_matmul, matmul, swiglu,
};
pub use rows::{CrossEntropy, CrossEntropyOptions, LayerNorm, RmsNorm, RowElement, Softmax};
pub use rows::{cross_entropy, layer_norm, log_softmax, rms_norm, softmax};
pub use stencil::{Boundary, Neighbours, Stencil, StencilOptions, StencilUpdate, stencil};
pub use stream::item::{MapElement, Partial, Reducible};
pub use stream::map::{Map, MapElements, MapFunction, MapInputs, copy, map};
pub use stream::operator::{self, Operator};
pub use stream::reduce::{Reduce, maximum, minimum, reduce, sum};
pub use stream::scan::{Scan, exclusive_scan, inclusive_scan};
pub use transpose::{Transpose, transpose};
