//! Named barriers, roles, rings and the tile schedule.

mod barriers;
mod kernels;
mod products;
mod refusals;
mod rings;
mod roles;
mod schedule;

use ptx_dsl::Target;
use ptx_runtime::{Device, SimulatorOptions};

/// The test's device if it is a GPU that runs the target, and else simulators with several seeds.
fn devices(target: Target) -> Vec<Device> {
    let device = crate::support::device();
    if !device.is_simulator() && device.target().includes(target) {
        return vec![device];
    }
    let seeded = |seed| {
        let mut options = SimulatorOptions::default();
        options.seed = seed;
        Device::simulator_with(target, options)
    };
    (0..3).map(seeded).collect()
}
