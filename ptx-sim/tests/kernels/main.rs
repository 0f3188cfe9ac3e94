//! Small PTX kernels, each with the values or the error that it must give.

mod bulk;
mod calls;
mod case;
mod cp_async;
mod errors;
mod grid;
mod host;
mod matrix;
mod mbarrier;
mod memory;
mod program;
mod tensor;
mod threads;
