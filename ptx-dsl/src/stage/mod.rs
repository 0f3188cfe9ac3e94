//! The machinery that staged code runs on: it turns the calls that the macros wrote into SSA.

pub(crate) mod builder;
pub(crate) mod carry;
pub(crate) mod control;
pub(crate) mod duties;
pub(crate) mod frames;
pub(crate) mod host;
pub(crate) mod mention;
pub(crate) mod naming;
pub(crate) mod raw;
pub(crate) mod repeat;
pub(crate) mod variables;
