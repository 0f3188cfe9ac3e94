//! Operations that reduce each row of a matrix, and then rewrite it with the result.

mod affine;
mod band;
mod cross_entropy;
mod element;
mod exchange;
mod exponentials;
mod held;
mod layout;
mod norm;
mod piece;
mod plan;
mod share;
mod softmax;

pub use cross_entropy::{CrossEntropy, CrossEntropyOptions, cross_entropy};
pub use element::RowElement;
pub use norm::{LayerNorm, RmsNorm, layer_norm, rms_norm};
pub use softmax::{Softmax, log_softmax, softmax};
