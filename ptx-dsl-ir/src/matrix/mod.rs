//! What the tensor-core instructions multiply, and where they find each element.

mod descriptor;
mod fragment;
mod product;
mod wmma;

pub use descriptor::{Major, MatrixDescriptor};
pub use fragment::Fragment;
pub use product::{Factor, Matrices, Product};
pub use wmma::{WmmaElement, WmmaFragment, WmmaMatrix, WmmaProduct, WmmaShape};
