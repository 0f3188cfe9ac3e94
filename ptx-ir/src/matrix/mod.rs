//! What the tensor-core instructions multiply, and where they find each element.

mod descriptor;
mod fragment;
mod product;

pub use descriptor::{Major, MatrixDescriptor};
pub use fragment::Fragment;
pub use product::{Factor, Matrices, Product};
