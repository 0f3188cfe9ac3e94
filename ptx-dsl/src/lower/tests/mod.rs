//! Tests of the passes and of lowering, on functions that are built by hand or at random.

mod checks;
mod kit;
mod loops;
mod output;
mod passes;
mod program;
mod random;
mod sizes;
