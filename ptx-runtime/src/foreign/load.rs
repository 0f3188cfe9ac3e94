//! Reads from PTX text what the DSL would have told of its kernel.

use super::ForeignKernel;
use crate::error::Result;
use crate::{Device, Error, LoadedKernel};
use ptx_dsl::abi::Compiled;
use ptx_dsl_ir::{Function, Module, Operand, Space, Symbol};
use std::collections::HashSet;

/// PTX text, the kernel in it that is wanted, and the shapes to launch that with.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct ForeignPtx<'a> {
    text: &'a str,
    kernel: Option<&'a str>,
    block: Option<[u32; 3]>,
    cluster: Option<[u32; 3]>,
    dynamic_shared_bytes: u32,
    is_cooperative: bool,
}

impl<'a> ForeignPtx<'a> {
    /// The only kernel of a text, with the shapes that it requires and no dynamic shared memory.
    pub fn new(text: &'a str) -> Self {
        Self {
            text,
            kernel: None,
            block: None,
            cluster: None,
            dynamic_shared_bytes: 0,
            is_cooperative: false,
        }
    }

    /// Chooses the kernel, by its name in the PTX or in C++. `scale` will do for
    /// `lib::scale<float>(float*)` if it fits no other.
    pub fn kernel(self, name: &'a str) -> Self {
        Self { kernel: Some(name), ..self }
    }

    /// The threads of a block along x, y and z. Needed unless the kernel has `.reqntid`.
    pub fn block(self, shape: [u32; 3]) -> Self {
        Self { block: Some(shape), ..self }
    }

    /// The blocks of a cluster along x, y and z, for a kernel that does not state them.
    pub fn cluster(self, shape: [u32; 3]) -> Self {
        Self { cluster: Some(shape), ..self }
    }

    /// Launches it as `cudaLaunchCooperativeKernel` does, which a grid's `sync()` needs. All the
    /// blocks must then fit on the device at once.
    pub fn cooperative(self) -> Self {
        Self { is_cooperative: true, ..self }
    }

    /// The size of its `extern __shared__` array.
    pub fn dynamic_shared_bytes(self, bytes: u32) -> Self {
        Self { dynamic_shared_bytes: bytes, ..self }
    }
}

impl Device {
    /// Loads a kernel from PTX text that any compiler has made. Each call makes a module of its own,
    /// with its own variables.
    ///
    /// # Errors
    /// [`Error::Load`] if the text is not PTX for this device, the name fits no kernel or several, or
    /// the kernel cannot have these shapes.
    pub fn load_foreign(&self, ptx: ForeignPtx<'_>) -> Result<ForeignKernel> {
        let refuse =
            |kernel: &str, reason| -> Error { Error::Load { kernel: kernel.to_owned(), reason } };
        let unchosen = |reason| refuse(ptx.kernel.unwrap_or("?"), reason);
        let module = ptx_dsl_ir::parse(ptx.text).map_err(|error| unchosen(error.to_string()))?;
        let kernels: Vec<_> = module.kernels().collect();
        let names: Vec<_> = kernels.iter().map(|kernel| kernel.name.as_str()).collect();
        let kernel = kernels[ptx_dsl_ir::choose_kernel(&names, ptx.kernel).map_err(unchosen)?];
        let compiled =
            self.describe(ptx, &module, kernel).map_err(|reason| refuse(&kernel.name, reason))?;
        Ok(LoadedKernel::new(self.clone(), self.install(compiled, kernel.parameters.clone())?))
    }

    fn describe(
        &self,
        ptx: ForeignPtx<'_>,
        module: &Module,
        kernel: &Function,
    ) -> Result<Compiled, String> {
        let (major, minor) = self.target().compute_capability();
        if !module.target.runs_on(major, minor) {
            return Err(format!("it is for {}, which {} cannot run", module.target, self.name()));
        }
        let directives = kernel.directives;
        let block = ptx.block.or(directives.reqntid);
        let block = block.ok_or("it requires no block shape; give one with `ForeignPtx::block`")?;
        if let Some(objection) = directives.objection(self.target(), block, ptx.cluster) {
            return Err(format!("it {objection}"));
        }
        let text = ptx_dsl_ir::without_file_marks(ptx.text).to_owned();
        let mut compiled = Compiled::unchecked(kernel.name.clone(), text, module, block);
        compiled.cluster = directives.reqnctapercluster.or(ptx.cluster).unwrap_or([1; 3]);
        compiled.launch_states_cluster = directives.reqnctapercluster.is_none()
            && ptx.cluster.is_some()
            && self.target().has_clusters();
        compiled.static_shared_bytes = static_shared_bytes(module, kernel);
        compiled.dynamic_shared_bytes = ptx.dynamic_shared_bytes;
        compiled.is_cooperative = ptx.is_cooperative;
        Ok(compiled)
    }
}

/// The shared variables that a kernel and the functions that it calls name, without padding.
fn static_shared_bytes(module: &Module, kernel: &Function) -> u32 {
    let (mut functions, mut seen, mut variables) = (vec![kernel], HashSet::new(), Vec::new());
    while let Some(function) = functions.pop() {
        variables.extend(&function.variables);
        let operands = function.instructions().flat_map(|instruction| &instruction.operands);
        for symbol in operands.filter_map(Operand::symbol) {
            match symbol {
                Symbol::Module(id) if seen.insert(symbol) => {
                    variables.push(&module.variables[id.index()]);
                }
                Symbol::Function(id) if seen.insert(symbol) => {
                    functions.push(&module.functions[id.index()]);
                }
                _ => {}
            }
        }
    }
    let shared = variables.into_iter().filter(|variable| variable.space == Space::Shared);
    let bytes = shared.map(|variable| variable.bytes()).fold(0, u64::saturating_add);
    bytes.try_into().unwrap_or(u32::MAX)
}
