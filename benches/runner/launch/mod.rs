//! `launch/..`: what it costs the host to launch a kernel.

mod first;
mod steady;

use crate::Family;

pub const FAMILY: Family = Family {
    name: "launch",
    description: "By the wall clock. `steady` is each launch in a run of small additions, where `driver` \
                  is a bare `cuLaunchKernel` of the same PTX; `maps` adds two tensor maps, and \
                  `matmul` is that plain call at 64³. `cudarc` passes cudarc's memory: on its default \
                  stream, and on a new one, where it records events. `first` \
                  builds, compiles and runs a kernel with all caches off, and its `gemm` is `matmul` \
                  at 4096³.",
    listed: || {
        ["steady", "maps", "cudarc/default", "cudarc/events", "matmul", "first/saxpy", "first/gemm"]
            .map(String::from)
            .into()
    },
    measure: |segments| match segments {
        ["steady"] => steady::measure(false),
        ["maps"] => steady::measure(true),
        ["cudarc", "default"] => steady::measure_cudarc(false),
        ["cudarc", "events"] => steady::measure_cudarc(true),
        ["matmul"] => steady::measure_product(),
        ["first", "saxpy"] => first::measure_saxpy(),
        ["first", "gemm"] => first::measure_product(),
        _ => Err("there is no such row; see --list".into()),
    },
};
