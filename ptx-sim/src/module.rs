//! Loaded PTX: its kernels, its global variables, and what a launch must satisfy.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use ptx_dsl_ir::{InitialAddress, Space, Symbol};

use crate::program::{Kernel, Source, function_address, link, names, pass_in_memory};
use crate::{Error, Launch, Simulator};

/// A loaded PTX module. Its variables live until it and all its entries are dropped.
#[derive(Clone, Debug)]
pub struct Module {
    variables: Arc<Variables>,
    entries: Vec<Entry>,
    kernel_names: Vec<String>,
}

/// A `.global` or `.const` variable of a module.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Global {
    /// Its device address.
    pub address: u64,
    /// Its size.
    pub bytes: u64,
}

/// Where one argument goes in [`Launch::parameters`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Parameter {
    /// Its name in the PTX.
    pub name: String,
    /// Where it starts: after the one before it, at a multiple of its alignment.
    pub offset: usize,
    /// Its size.
    pub bytes: usize,
    /// Its type and alignment.
    pub declared: ptx_dsl_ir::Parameter,
}

/// A kernel that can be launched. Cheap to clone.
#[derive(Clone)]
pub struct Entry {
    kernel: Arc<Kernel>,
    variables: Arc<Variables>,
}

impl Module {
    /// `choose` is given the names of the kernels, and says which to decode.
    pub(crate) fn load(
        simulator: &Simulator,
        text: &str,
        choose: impl FnOnce(&[&str]) -> Result<Range<usize>, Error>,
    ) -> Result<Self, Error> {
        let mut ir =
            ptx_dsl_ir::parse(text).map_err(|error| Error::InvalidPtx(error.to_string()))?;
        ptx_dsl_ir::verify(&ir)
            .map_err(|error| Error::InvalidPtx(error.in_text(text).to_string()))?;
        let device = simulator.target();
        let (major, minor) = device.compute_capability();
        if !ir.target.runs_on(major, minor) {
            let problem = format!("it is for {}, which does not run on {device}", ir.target);
            return Err(Error::InvalidPtx(problem));
        }

        let kernel_names = Vec::from_iter(ir.kernels().map(|kernel| kernel.name.clone()));
        let chosen = choose(&Vec::from_iter(kernel_names.iter().map(String::as_str)))?;
        pass_in_memory(&mut ir);
        let mut positions = std::mem::take(&mut ir.positions);
        let chosen = ir.kernels().take(chosen.end).skip(chosen.start);
        let linked = chosen.map(|kernel| link(&ir, kernel, &mut positions));
        let linked = Vec::from_iter(linked);
        ir.positions = positions;
        let source = Arc::new(Source::new(text, &ir));
        let mut variables = Variables { simulator: simulator.clone(), allocated: Vec::new() };
        let mut kernels = Vec::new();
        let shared_by_all = variables.allocate(&ir.variables)?;
        variables.point(&ir.variables, &shared_by_all, &shared_by_all)?;
        for linked in linked {
            let own = variables.allocate(&linked.function.variables)?;
            variables.point(&linked.function.variables, &own, &shared_by_all)?;
            kernels.push(Kernel::decode(&ir, &linked, [&shared_by_all, &own], &source, device)?);
        }
        let variables = Arc::new(variables);
        let entry = |kernel| Entry { kernel: Arc::new(kernel), variables: Arc::clone(&variables) };
        Ok(Self { entries: kernels.into_iter().map(entry).collect(), variables, kernel_names })
    }

    /// Its kernels, in the order of the text.
    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    /// The names of all the kernels of its text, loaded or not.
    pub fn kernel_names(&self) -> impl Iterator<Item = &str> {
        self.kernel_names.iter().map(String::as_str)
    }

    /// The kernel with this name.
    pub fn entry(&self, name: &str) -> Option<&Entry> {
        self.entries.iter().find(|entry| entry.name() == name)
    }

    /// The `.global` or `.const` variable with this name, or the only one that C++ calls so within its
    /// namespace.
    pub fn global(&self, name: &str) -> Option<Global> {
        let all = || self.variables.allocated.iter();
        let mut in_cpp = all().filter(|it| names::cpp_variable(&it.0).is_some_and(|it| it == name));
        let only_in_cpp = || in_cpp.next().filter(|_| in_cpp.next().is_none());
        all().find(|(known, _)| known == name).or_else(only_in_cpp).map(|&(_, global)| global)
    }
}

impl Entry {
    /// Its name in the PTX.
    pub fn name(&self) -> &str {
        &self.kernel.name
    }

    /// Its parameters, in order.
    pub fn parameters(&self) -> &[Parameter] {
        &self.kernel.layout.parameters
    }

    /// The length of [`Launch::parameters`]: the end of the last parameter.
    pub fn parameter_bytes(&self) -> usize {
        self.parameters().last().map_or(0, |last| last.offset + last.bytes)
    }

    /// The shared memory that it declares with a size, including padding.
    pub fn static_shared_bytes(&self) -> u32 {
        let range = &self.kernel.layout.static_shared;
        (range.end - range.start) as u32
    }

    /// Whether it names an `.extern .shared` array, whose size the launch gives.
    pub fn has_dynamic_shared(&self) -> bool {
        let layout = &self.kernel.layout;
        let mut shared = layout.arrays.iter().filter(|it| it.space == crate::memory::Space::Shared);
        shared.any(|array| array.start >= layout.static_shared.end)
    }

    /// Whether it may synchronise its whole grid, which traps unless [`Launch::is_cooperative`].
    pub fn may_sync_grid(&self) -> bool {
        self.kernel.reads_grid_workspace()
    }

    /// What it asks of a launch.
    pub fn directives(&self) -> ptx_dsl_ir::Directives {
        self.kernel.directives
    }

    /// How many blocks a launch runs, which [`Launch::only_blocks`] may make fewer than its grid has.
    pub fn blocks_to_run(&self, launch: &Launch) -> u64 {
        let cluster = launch.cluster_shape(&self.kernel);
        let volume =
            |shape: [u32; 3]| shape.into_iter().map(u64::from).fold(1, u64::saturating_mul);
        let of_clusters = |chosen: Vec<u64>| volume(cluster).saturating_mul(chosen.len() as u64);
        launch.chosen_clusters(cluster).map_or(volume(launch.grid), of_clusters)
    }

    pub(crate) fn kernel(&self) -> &Arc<Kernel> {
        &self.kernel
    }

    pub(crate) fn check_launch(&self, simulator: &Simulator, launch: &Launch) -> Result<(), Error> {
        match self.objection(simulator, launch) {
            Some(problem) => {
                Err(Error::InvalidLaunch(format!("`{}` {problem}", names::kernel(self.name()))))
            }
            None => Ok(()),
        }
    }

    fn objection(&self, simulator: &Simulator, launch: &Launch) -> Option<String> {
        let Launch { grid, block, dynamic_shared_bytes: dynamic, parameters, .. } = *launch;
        let (target, directives) = (simulator.target(), self.kernel.directives);
        let limits = target.limits();
        let within = |shape: [u32; 3], most: [u32; 3]| {
            shape.iter().zip(most).all(|(extent, most)| (1..=most).contains(extent))
        };
        let cluster = launch.cluster_shape(&self.kernel);
        let is_outside =
            |index: &&[u32; 3]| index.iter().zip(grid).any(|(&at, extent)| at >= extent);
        let (fixed, most_shared) = (self.static_shared_bytes(), limits.shared_per_block);

        Some(if !simulator.is_same_device(&self.variables.simulator) {
            "was loaded on another simulator".to_owned()
        } else if !within(grid, limits.grid) {
            format!("is given grid {grid:?}, but its extents must be from 1 to {:?}", limits.grid)
        } else if let Some(problem) = directives.objection(target, block, launch.cluster) {
            problem
        } else if grid.iter().zip(cluster).any(|(extent, part)| !extent.is_multiple_of(part)) {
            format!("is given grid {grid:?}, which is not a multiple of its cluster {cluster:?}")
        } else if let Some(index) = launch.only_blocks.into_iter().flatten().find(is_outside) {
            format!("is to run block {index:?}, which is outside its grid {grid:?}")
        } else if u64::from(fixed) + u64::from(dynamic) > u64::from(most_shared) {
            format!(
                "has {fixed} bytes of static and {dynamic} of dynamic shared memory, \
                 but {target} allows {most_shared} in all"
            )
        } else if parameters.len() != self.parameter_bytes() {
            let (given, needed) = (parameters.len(), self.parameter_bytes());
            format!("is given {given} bytes of parameters, but takes {needed}")
        } else {
            return None;
        })
    }
}

impl fmt::Debug for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Entry")
            .field("name", &self.name())
            .field("parameters", &self.parameters())
            .finish()
    }
}

/// Owns the allocations of a module's variables.
#[derive(Debug)]
struct Variables {
    simulator: Simulator,
    allocated: Vec<(String, Global)>,
}

impl Variables {
    /// Allocates and initialises those that live in global memory, and gives their addresses.
    fn allocate(&mut self, variables: &[ptx_dsl_ir::Variable]) -> Result<Vec<Option<u64>>, Error> {
        let mut memory = self.simulator.memory();
        let place = |variable: &ptx_dsl_ir::Variable| {
            if !matches!(variable.space, Space::Global | Space::Const) {
                return Ok(None);
            }
            let bytes = variable.bytes();
            let address = memory.allocate(bytes, variable.align.into())?;
            self.allocated.push((variable.name.clone(), Global { address, bytes }));
            let element =
                |bits: &u64| bits.to_le_bytes().into_iter().take(variable.ty.bytes() as _);
            let initial: Vec<u8> = variable.initializer.iter().flat_map(element).collect();
            memory.write(address, &initial).map(|()| Some(address))
        };
        variables.iter().map(place).collect()
    }

    /// Writes the elements that start as addresses, into variables at `starts`.
    fn point(
        &self,
        variables: &[ptx_dsl_ir::Variable],
        starts: &[Option<u64>],
        of_module: &[Option<u64>],
    ) -> Result<(), Error> {
        for (variable, start) in variables.iter().zip(starts) {
            for &InitialAddress { index, symbol, offset, byte, .. } in &variable.addresses {
                let base = match symbol {
                    Symbol::Function(id) => Some(function_address(id)),
                    Symbol::Module(id) => of_module[id.index()],
                    _ => None,
                };
                let bytes = base.unwrap_or(0).wrapping_add_signed(offset).to_le_bytes();
                let bytes = byte.map_or(&bytes[..], |byte| &bytes[byte.into()..][..1]);
                let element = index as u64 * u64::from(variable.ty.bytes());
                self.simulator.write(start.unwrap_or(0) + element, bytes)?;
            }
        }
        Ok(())
    }
}

impl Drop for Variables {
    fn drop(&mut self) {
        for (_, global) in &self.allocated {
            // It fails only if the host has freed the variable itself.
            self.simulator.free(global.address).ok();
        }
    }
}
