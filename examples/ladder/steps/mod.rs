//! The steps, each of which computes `C = A Bᵀ` in `bf16`, with sums in `f32`.

mod step01_naive;
mod step02_shared;
mod step03_tensor_cores;
mod step04_prefetch;
mod step05_tma;
mod step06_wgmma;
mod step07_roles;
mod step08_persistent;
mod step09_staged_store;
mod step10_multicast;

use ptx_dsl::BuildError;
use ptx_dsl::prelude::*;
use ptx_runtime::{Buffer, Device, Error, Report};

/// Row-major matrices: A is `[M, K]`, B is `[N, K]` and C is `[M, N]`.
pub struct Problem<'a> {
    pub device: &'a Device,
    /// M, N and K.
    pub shape: [usize; 3],
    pub a: &'a Buffer<bf16>,
    pub b: &'a Buffer<bf16>,
    pub c: &'a mut Buffer<bf16>,
}

/// Puts one product on the default stream. On the simulator it gives the report.
pub type Launch<'a> = Box<dyn FnMut() -> Result<Option<Report>, Error> + 'a>;

pub struct Step {
    pub name: &'static str,
    pub needs: Target,
    pub ptx: fn(Target) -> Result<String, BuildError>,
    /// Loads the kernel and makes its tensor maps.
    pub prepare: for<'a> fn(Problem<'a>) -> Result<Launch<'a>, Error>,
}

macro_rules! step {
    ($name:literal, $needs:ident, $module:ident) => {
        Step {
            name: $name,
            needs: Target::$needs,
            ptx: |target| $module::multiply().ptx(target),
            prepare: $module::prepare,
        }
    };
}

pub const STEPS: [Step; 10] = [
    step!("naive", Sm80, step01_naive),
    step!("shared", Sm80, step02_shared),
    step!("tensor_cores", Sm80, step03_tensor_cores),
    step!("prefetch", Sm80, step04_prefetch),
    step!("tma", Sm90, step05_tma),
    step!("wgmma", Sm90a, step06_wgmma),
    step!("roles", Sm90a, step07_roles),
    step!("persistent", Sm90a, step08_persistent),
    step!("staged_store", Sm90a, step09_staged_store),
    step!("multicast", Sm90a, step10_multicast),
];

pub fn named(name: &str) -> Result<&'static Step, String> {
    let known = || STEPS.map(|step| step.name).join(", ");
    let step = STEPS.iter().find(|step| step.name == name);
    step.ok_or_else(|| format!("there is no step `{name}`; they are {}", known()))
}

/// The fewest workers, up to `most`, that need no more rounds for the tiles than that many would.
fn fewest(tiles: usize, most: usize) -> usize {
    let rounds = tiles.div_ceil(most.max(1));
    tiles.div_ceil(rounds.max(1))
}
