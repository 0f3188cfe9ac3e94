//! Gives each of a kernel's parameters and variables an address.

use std::collections::BTreeSet;
use std::ops::Range;

use ptx_dsl_ir::{Function, Length, Module, Operand, Space, Special, Symbol, Target, Variable};
use rustc_hash::FxHashMap;

use super::memory_of;
use super::routines::Linked;
use crate::{Error, Parameter, memory};

/// Where shared variables start from Hopper on, after the bytes that the system keeps.
const RESERVED_SHARED_BYTES: u64 = 1024;
const MAX_LOCAL_BYTES: u64 = 512 << 10;
const MAX_PARAMETER_BYTES: u64 = 32764;

pub(crate) struct Layout {
    pub parameters: Vec<Parameter>,
    /// What each parameter points at, if the PTX says.
    pub buffers: Vec<Option<ptx_dsl_ir::Buffer>>,
    pub arrays: Vec<Array>,
    /// Where the constant variables are in global memory.
    pub constants: Vec<Range<u64>>,
    /// The lowest shared address that the kernel may use.
    pub first_shared: u64,
    /// Dynamic shared memory follows it.
    pub static_shared: Range<u64>,
    /// Local memory per thread, which also holds the arguments of calls.
    pub local_bytes: usize,
    addresses: FxHashMap<Symbol, (Space, u64)>,
}

/// A variable, or a named part of one.
pub(crate) struct Array {
    pub name: String,
    pub space: memory::Space,
    pub start: u64,
    pub element_bytes: u32,
}

impl Layout {
    /// `globals` holds the addresses of the module's and of the kernel's variables in global memory.
    pub fn new(
        module: &Module,
        Linked { function: kernel, pointers, .. }: &Linked,
        globals: [&[Option<u64>]; 2],
        device: Target,
    ) -> Result<Self, Error> {
        let mut addresses = FxHashMap::default();
        let mut parameter_end = 0;
        let mut parameters = Vec::new();
        for (index, parameter) in (0..).zip(&kernel.parameters) {
            let offset = reserve(&mut parameter_end, parameter.bytes(), parameter.align);
            addresses
                .insert(Symbol::Parameter(ptx_dsl_ir::ParameterId(index)), (Space::Param, offset));
            let (name, bytes) = (parameter.name.clone(), parameter.bytes() as usize);
            let declared = parameter.clone();
            parameters.push(Parameter { name, offset: offset as usize, bytes, declared });
        }

        // Cooperative groups keep the state of tiles larger than a warp there.
        let reserved = Operand::Special(Special::ReservedSmemOffset1);
        let uses_reserved = kernel.instructions().any(|it| it.operands.contains(&reserved));
        let shared_start =
            if device.has_clusters() || uses_reserved { RESERVED_SHARED_BYTES } else { 0 };
        let first_shared = if uses_reserved { 0 } else { shared_start };
        let (mut shared_end, mut local_end) = (shared_start, 0);
        let (mut dynamic, mut dynamic_alignment) = (Vec::new(), 1);
        for (symbol, variable, global) in used_variables(module, kernel, globals) {
            let (bytes, align) = (variable.bytes(), variable.align);
            let place = match (global, variable.space) {
                (Some(address), space) => (space, address),
                _ if pointers.contains_key(&symbol) => continue,
                (None, Space::Local | Space::Param) => {
                    (Space::Local, reserve(&mut local_end, bytes, align))
                }
                (None, _) if variable.length == Length::Unsized => {
                    dynamic.push(symbol);
                    dynamic_alignment = align.max(dynamic_alignment);
                    continue;
                }
                (None, _) => (Space::Shared, reserve(&mut shared_end, bytes, align)),
            };
            addresses.insert(symbol, place);
        }
        let dynamic_start = reserve(&mut shared_end, 0, dynamic_alignment);
        addresses
            .extend(dynamic.into_iter().map(|symbol| (symbol, (Space::Shared, dynamic_start))));

        for (what, bytes, limit) in [
            ("parameters", parameter_end, MAX_PARAMETER_BYTES),
            ("shared memory", shared_end - shared_start, device.limits().shared_per_block.into()),
            ("local memory", local_end, MAX_LOCAL_BYTES),
        ] {
            if bytes > limit {
                let name = &kernel.name;
                let problem = format!("`{name}` has {bytes} bytes of {what}; the limit is {limit}");
                return Err(Error::InvalidPtx(problem));
            }
        }
        let static_shared = shared_start..shared_end;
        let buffers = kernel.parameters.iter().map(|parameter| parameter.buffer.clone()).collect();
        let name = "reserved".to_owned();
        let reserved = Array { name, space: memory::Space::Shared, start: 0, element_bytes: 1 };
        let arrays = used_variables(module, kernel, globals)
            .filter_map(|(symbol, variable, _)| Some(arrays_of(variable, *addresses.get(&symbol)?)))
            .flatten()
            .chain(uses_reserved.then_some(reserved))
            .collect();
        let constants = used_variables(module, kernel, globals)
            .filter(|(_, variable, _)| variable.space == Space::Const)
            .filter_map(|(_, variable, start)| Some(start?..start? + variable.bytes()))
            .collect();
        let local_bytes = local_end as usize;
        Ok(Self {
            parameters,
            buffers,
            arrays,
            constants,
            first_shared,
            static_shared,
            local_bytes,
            addresses,
        })
    }

    /// A symbol's space and its address there. Functions and the variables of routines have none.
    pub fn address(&self, symbol: Symbol) -> Option<(Space, u64)> {
        self.addresses.get(&symbol).copied()
    }
}

fn arrays_of(variable: &Variable, (space, address): (Space, u64)) -> Vec<Array> {
    let array = |name: &String, offset: u32, element_bytes| Array {
        name: name.clone(),
        space: memory_of(space).unwrap_or(memory::Space::Global),
        start: address + u64::from(offset),
        element_bytes,
    };
    match &variable.regions[..] {
        [] => vec![array(&variable.name, 0, variable.ty.bytes())],
        parts => {
            parts.iter().map(|part| array(&part.name, part.offset, part.element_bytes)).collect()
        }
    }
}

/// Takes aligned bytes from `end` on. It saturates, and the caller checks the total.
pub(super) fn reserve(end: &mut u64, bytes: u64, alignment: u32) -> u64 {
    let start = end.checked_next_multiple_of(alignment.max(1).into()).unwrap_or(u64::MAX);
    *end = start.saturating_add(bytes);
    start
}

/// The kernel's own variables, and those of the module that it names.
fn used_variables<'a>(
    module: &'a Module,
    kernel: &'a Function,
    [of_module, of_kernel]: [&'a [Option<u64>]; 2],
) -> impl Iterator<Item = (Symbol, &'a Variable, Option<u64>)> {
    let operands = kernel.instructions().flat_map(|instruction| &instruction.operands);
    let index = |symbol| if let Symbol::Module(id) = symbol { Some(id) } else { None };
    let named = BTreeSet::from_iter(operands.filter_map(Operand::symbol).filter_map(index));
    let of_module = named
        .into_iter()
        .map(|id| (Symbol::Module(id), &module.variables[id.index()], of_module[id.index()]));
    let ids = (0..).map(|index| Symbol::Local(ptx_dsl_ir::VariableId(index)));
    let own = ids.zip(&kernel.variables).zip(of_kernel);
    of_module.chain(own.map(|((id, variable), &global)| (id, variable, global)))
}
