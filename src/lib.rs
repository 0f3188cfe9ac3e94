//! Compiles and runs the code in the manual.
