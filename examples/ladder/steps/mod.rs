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
    /// Loads the kernel and makes its tensor maps.
    pub prepare: for<'a> fn(Problem<'a>) -> Result<Launch<'a>, Error>,
}

pub const STEPS: [Step; 10] = [
    Step { name: "naive", needs: Target::Sm80, prepare: step01_naive::prepare },
    Step { name: "shared", needs: Target::Sm80, prepare: step02_shared::prepare },
    Step { name: "tensor_cores", needs: Target::Sm80, prepare: step03_tensor_cores::prepare },
    Step { name: "prefetch", needs: Target::Sm80, prepare: step04_prefetch::prepare },
    Step { name: "tma", needs: Target::Sm90, prepare: step05_tma::prepare },
    Step { name: "wgmma", needs: Target::Sm90a, prepare: step06_wgmma::prepare },
    Step { name: "roles", needs: Target::Sm90a, prepare: step07_roles::prepare },
    Step { name: "persistent", needs: Target::Sm90a, prepare: step08_persistent::prepare },
    Step { name: "staged_store", needs: Target::Sm90a, prepare: step09_staged_store::prepare },
    Step { name: "multicast", needs: Target::Sm90a, prepare: step10_multicast::prepare },
];

pub fn named(name: &str) -> Result<&'static Step, String> {
    let known = || STEPS.map(|step| step.name).join(", ");
    let step = STEPS.iter().find(|step| step.name == name);
    step.ok_or_else(|| format!("there is no step `{name}`; they are {}", known()))
}
