//! The attribute macros of ptx-dsl.
