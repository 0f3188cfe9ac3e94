//! What the two sides have in common, and the simulator's side.

use super::case::{Argument, Case, Source};
use ptx_sim::{Class, Error, Launch, Options, Simulator, Target};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Simulator,
    Gpu,
}

pub(super) enum Ending {
    Finished,
    Trapped,
}

pub(super) trait Machine {
    const SIDE: Side;

    fn upload(&self, bytes: &[u8]) -> Result<u64, String>;
    fn download(&self, address: u64, bytes: &mut [u8]) -> Result<(), String>;
    fn launch(&self, case: &Case, source: &Source, values: &[Vec<u8>]) -> Result<Ending, String>;
}

/// The contents of the case's outputs after its launch, or `None` if it trapped.
pub(super) fn run<M: Machine>(
    machine: &M,
    case: &Case,
    source: &Source,
) -> Result<Option<Vec<Vec<u8>>>, String> {
    let (mut addresses, mut values, mut outputs) = (Vec::new(), Vec::new(), Vec::new());
    for argument in &case.arguments {
        match argument {
            Argument::Value(contents) => values.push(contents(M::SIDE, &addresses)),
            Argument::Buffer(contents, judge) => {
                let bytes = contents(M::SIDE, &addresses);
                let address = machine.upload(&bytes)?;
                addresses.push(address);
                values.push(address.to_le_bytes().into());
                outputs.extend(judge.is_some().then_some((address, bytes)));
            }
        }
    }
    if let Ending::Trapped = machine.launch(case, source, &values)? {
        return Ok(None);
    }
    let download = |(address, mut bytes): (u64, Vec<u8>)| {
        machine.download(address, &mut bytes).map(|()| bytes)
    };
    outputs.into_iter().map(download).collect::<Result<_, _>>().map(Some)
}

pub(super) struct Simulated(Simulator);

impl Simulated {
    pub fn new(options: Options) -> Self {
        Self(Simulator::new(Target::Sm90a, options))
    }
}

impl Machine for Simulated {
    const SIDE: Side = Side::Simulator;

    fn upload(&self, bytes: &[u8]) -> Result<u64, String> {
        let address = self.0.allocate(bytes.len() as u64).map_err(|error| error.to_string())?;
        self.0.write(address, bytes).map(|()| address).map_err(|error| error.to_string())
    }

    fn download(&self, address: u64, bytes: &mut [u8]) -> Result<(), String> {
        self.0.read(address, bytes).map_err(|error| error.to_string())
    }

    fn launch(&self, case: &Case, source: &Source, values: &[Vec<u8>]) -> Result<Ending, String> {
        let module = self.0.load(&source.text).map_err(|error| error.to_string())?;
        let entry = module.entry(&source.entry).ok_or("the kernel is missing")?;
        if !entry.parameters().iter().map(|each| each.bytes).eq(values.iter().map(Vec::len)) {
            return Err("the arguments do not fit the kernel's parameters".into());
        }
        let mut bytes = vec![0; entry.parameter_bytes()];
        for (parameter, value) in entry.parameters().iter().zip(values) {
            bytes[parameter.offset..][..value.len()].copy_from_slice(value);
        }
        let launch = Launch::new(case.grid, case.block, case.dynamic_shared_bytes, &bytes);
        match self.0.launch(entry, launch).map_err(|failure| failure.error) {
            Ok(_) => Ok(Ending::Finished),
            Err(Error::Findings(found)) if found[0].class == Class::Trap => Ok(Ending::Trapped),
            Err(Error::Findings(found)) => Err(found[0].to_string()),
            Err(error) => Err(error.to_string()),
        }
    }
}
