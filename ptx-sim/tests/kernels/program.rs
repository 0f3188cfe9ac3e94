//! PTX text with all that it takes to launch it.

use std::rc::Rc;

use ptx_sim::{Failure, Launch, Options, Report, Simulator, Target, TensorElement, TensorMap};

/// Makes a tensor map from the addresses of the program's buffers.
type MakeMap = Rc<dyn Fn(&[u64]) -> TensorMap>;

#[derive(Clone)]
pub enum Argument {
    /// The address of the buffer with this index.
    Address(usize),
    /// The low bytes of this, as many as the parameter has.
    #[allow(dead_code, reason = "the checker's tests share this file")]
    Value(u64),
    Map(MakeMap),
}

#[derive(Clone)]
pub struct Program {
    pub ptx: String,
    pub blocks: u32,
    pub block: [u32; 3],
    pub dynamic_shared_bytes: u32,
    /// What global memory holds at the start. The last buffer is the output.
    pub buffers: Vec<Vec<u32>>,
    /// One for each PTX parameter.
    pub arguments: Vec<Argument>,
    pub options: Options,
}

impl Program {
    /// The outcome, and the output afterwards.
    #[track_caller]
    pub fn run(&self) -> (Result<Report, Failure>, Vec<u32>) {
        let simulator = Simulator::new(Target::Sm90a, self.options);
        let module = match simulator.load(&self.ptx) {
            Ok(module) => module,
            Err(error) => panic!("{error}\n{}", self.ptx),
        };
        let upload = |words: &Vec<u32>| {
            let address = simulator.allocate(4 * words.len() as u64).unwrap();
            simulator.write(address, bytemuck::cast_slice(words)).unwrap();
            address
        };
        let addresses: Vec<u64> = self.buffers.iter().map(upload).collect();

        let entry = &module.entries()[0];
        let mut parameters = vec![0; entry.parameter_bytes()];
        for (parameter, argument) in entry.parameters().iter().zip(&self.arguments) {
            let bytes = match argument {
                Argument::Address(buffer) => &addresses[*buffer].to_le_bytes()[..],
                Argument::Value(value) => &value.to_le_bytes()[..parameter.bytes],
                Argument::Map(make) => &make(&addresses).encode()[..],
            };
            parameters[parameter.offset..][..parameter.bytes].copy_from_slice(bytes);
        }
        let grid = [self.blocks, 1, 1];
        let launch = Launch::new(grid, self.block, self.dynamic_shared_bytes, &parameters);
        let outcome = simulator.launch(entry, launch);

        let last = self.buffers.len() - 1;
        let mut output = self.buffers[last].clone();
        simulator.read(addresses[last], bytemuck::cast_slice_mut(&mut output)).unwrap();
        (outcome, output)
    }
}

/// A map of words, from extents, strides in words and box extents, each innermost first.
pub fn map(address: u64, extents: &[u64], strides: &[u64], box_extents: &[u16]) -> TensorMap {
    let strides = Vec::from_iter(strides.iter().map(|words| 4 * words));
    TensorMap::tiled(address, TensorElement::U32, extents, &strides, box_extents)
}
