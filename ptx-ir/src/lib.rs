//! PTX as typed data: the instruction table, printer, parser, verifier and targets.
