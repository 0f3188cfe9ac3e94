//! Tests of what programs do. They run on the device that `PTX_DEVICE` chooses, and are one binary
//! so that they link once and travel to a GPU machine as one file.

mod asynchronous;
mod cluster;
mod collective;
mod combining;
mod kernels;
mod language;
mod numbers;
mod pipelines;
mod runtime;
mod scans;
mod support;
mod tiles;
