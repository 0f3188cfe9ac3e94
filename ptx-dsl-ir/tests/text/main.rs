//! The parser and the verifier, and their agreement with the printer.

mod parse;
mod property;
mod round_trip;
mod scopes;
mod verify;

const HEADER: &str = ".version 8.0\n.target sm_80\n.address_size 64\n";

/// Together they use every construct that the parser reads.
const TOUR: &str = include_str!("tour.ptx");
const BY_HAND: &str = include_str!("by_hand.ptx");

/// A module whose kernel has `statements` from line 6 on.
fn kernel(statements: &str) -> String {
    format!(
        "{HEADER}.global .b32 g; .shared .b8 s[64]; .extern .func (.param .b32 y) f(.param .b64 x);
        .entry k(.param .u64 a) {{ .reg .b32 %r<2>; .reg .b64 %d; .reg .f32 %f; .reg .pred %p;\n\
        {statements}\n}}"
    )
}
