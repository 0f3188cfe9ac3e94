//! The bank report: its numbers against an H100's, and what it says.

mod measured;
mod report;
mod support;
