//! `sim/gemm/MxNxK`

use super::Verified;
use crate::ladder::steps::STEPS;
use crate::ladder::{Inputs, SAMPLES, TOLERANCE};
use crate::{Result, data};
use ptx_runtime::Device;

pub fn verified(device: Device, shape: [usize; 3], then: Verified) -> Result<()> {
    let (inputs, prepare) = (Inputs::new(&device, shape)?, STEPS[STEPS.len() - 1].prepare);
    let mut c = inputs.poisoned()?;
    prepare(inputs.problem(&mut c))?()?;
    let error = data::check_sample(&c, |at| inputs.reference(at), TOLERANCE, SAMPLES)?;
    let mut launch = prepare(inputs.problem(&mut c))?;
    then(error, &mut || {
        launch()?;
        Ok(device.synchronize()?)
    })
}
