//! Compiles and runs the code in the manual.

use ptx_dsl::Kernel;
use ptx_runtime::{Device, Grid, Target};

#[cfg(doctest)]
macro_rules! pages {
    ($($name:ident $path:literal)*) => {$(
        #[doc = include_str!($path)]
        mod $name {}
    )*};
}

#[cfg(doctest)]
pages! {
    readme "../README.md"
    package_readme "../ptx-dsl/README.md"
    asynchronous "../docs/asynchronous.md"
    banks "../docs/banks.md"
    checker "../docs/checker.md"
    clusters "../docs/clusters.md"
    export "../docs/export.md"
    interop "../docs/interop.md"
    kernels "../docs/kernels.md"
    kernels_attention "../docs/kernels-attention.md"
    kernels_grids "../docs/kernels-grids.md"
    kernels_products "../docs/kernels-products.md"
    kernels_rows "../docs/kernels-rows.md"
    language "../docs/language.md"
    numbers "../docs/numbers.md"
    pipelines "../docs/pipelines.md"
    runtime "../docs/runtime.md"
    testing "../docs/testing.md"
    tiles "../docs/tiles.md"
    tma "../docs/tma.md"
    tuning "../docs/tuning.md"
}

/// Asserts that an example of the checker's page has findings of this class only, and none once fixed.
#[track_caller]
pub fn check_example(class: &str, example: fn(bool) -> Kernel<(&'static mut [u32],)>) {
    for (fixed, expected) in [(false, &[class][..]), (true, &[])] {
        let device = Device::simulator(Target::Sm90a);
        let mut data = device.zeros::<u32>(64).unwrap();
        let kernel = device.load(example(fixed)).unwrap();
        kernel.launch(Grid::covering(1), (&mut data,)).unwrap();
        let outcome = device.synchronize();
        let findings = kernel.report().expect("the simulator reports on each launch").findings;
        let mut classes = Vec::from_iter(findings.iter().map(|finding| finding.class.name()));
        classes.dedup();
        assert_eq!(classes, expected, "{outcome:?}");
    }
}
