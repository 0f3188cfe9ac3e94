//! The memory that a kernel declares, and the symbols that address it.

use super::*;
use ptx_dsl_ir::{Space, Statement};
use std::cmp::Reverse;

/// A piece of shared or local memory.
pub(crate) struct Allocation {
    pub bytes: u32,
    pub align: u32,
    pub element_bytes: u32,
    pub name: Option<String>,
}

/// Bytes in global memory that never change.
#[derive(PartialEq)]
pub(crate) struct Data {
    pub bytes: Vec<u8>,
    pub align: u32,
}

pub(crate) struct Memory {
    pub shared: Table<SharedId, Allocation>,
    pub local: Table<LocalId, Allocation>,
    pub data: Table<DataId, Data>,
}

impl Memory {
    pub(super) fn new() -> Self {
        Self { shared: Table::new(), local: Table::new(), data: Table::new() }
    }

    /// The offset of each shared allocation, and the size of them all, which saturates.
    pub fn shared_layout(&self) -> (Table<SharedId, u32>, u32) {
        let mut order: Vec<_> = self.shared.iter().collect();
        // The strictest alignment first leaves the least padding.
        order.sort_by_key(|(_, allocation)| Reverse(allocation.align));
        let mut offsets = Table::filled(order.len(), 0);
        let mut end = 0u32;
        for (id, allocation) in order {
            offsets[id] = end.checked_next_multiple_of(allocation.align).unwrap_or(u32::MAX);
            end = offsets[id].saturating_add(allocation.bytes);
        }
        (offsets, end)
    }
}

impl Function {
    /// The `B64` address of a parameter in parameter space.
    pub fn parameter_address(&mut self, parameter: ParameterId) -> Value {
        self.address(Symbol::Parameter(parameter), 0)
    }

    /// Reserves shared memory and gives its `B32` address.
    pub fn allocate_shared(
        &mut self,
        bytes: u32,
        align: u32,
        element_bytes: u32,
    ) -> (SharedId, Value) {
        let allocation = Allocation { bytes, align: align.max(1), element_bytes, name: None };
        let id = self.memory.shared.push(allocation);
        (id, self.address(Symbol::Shared(id), 0))
    }

    /// Names shared or local memory.
    pub fn name_allocation(&mut self, symbol: Symbol, name: &str) {
        let allocation = match symbol {
            Symbol::Shared(id) => &mut self.memory.shared[id],
            Symbol::Local(id) => &mut self.memory.local[id],
            _ => unreachable!("no other symbol is allocated"),
        };
        allocation.name = Some(name.to_owned());
        let address = self.address(symbol, 0);
        self.name(address, name);
    }

    /// The shared memory that a block needs so far, padding included.
    pub fn shared_bytes(&self) -> u32 {
        self.memory.shared_layout().1
    }

    /// Reserves memory for each thread and gives its `B64` address in local space.
    pub fn allocate_local(
        &mut self,
        bytes: u32,
        align: u32,
        element_bytes: u32,
    ) -> (LocalId, Value) {
        let allocation = Allocation { bytes, align: align.max(1), element_bytes, name: None };
        let id = self.memory.local.push(allocation);
        (id, self.address(Symbol::Local(id), 0))
    }

    /// The `B64` address in global space of a copy of these bytes.
    pub fn constant_data(&mut self, bytes: Vec<u8>, align: u32) -> Value {
        let data = Data { bytes, align: align.max(1) };
        let known = self.memory.data.iter().find_map(|(id, old)| (*old == data).then_some(id));
        let id = known.unwrap_or_else(|| self.memory.data.push(data));
        self.address(Symbol::Data(id), 0)
    }

    /// The address of a symbol that is not a special register.
    pub fn address(&mut self, symbol: Symbol, offset: i32) -> Value {
        let (class, align) = match symbol {
            Symbol::Shared(id) => (Class::B32, self.memory.shared[id].align),
            Symbol::Local(id) => (Class::B64, self.memory.local[id].align),
            Symbol::Data(id) => (Class::B64, self.memory.data[id].align),
            _ => (Class::B64, 1),
        };
        let facts = Facts::any(class).with_zeros((align | offset as u32).trailing_zeros());
        self.intern(class, Definition::Symbol(symbol, offset), facts)
    }

    /// The symbol that a value is the address of, and the offset from it.
    pub fn as_address(&self, value: Value) -> Option<(Symbol, i32)> {
        match self.values[value].definition {
            Definition::Symbol(Symbol::Special(_), _) => None,
            Definition::Symbol(symbol, offset) => Some((symbol, offset)),
            _ => None,
        }
    }

    /// A kernel that waits for another one overlaps it, so nothing is read-only for all its run.
    /// Returns whether it is such a kernel.
    pub fn drop_read_only_loads_if_dependent(&mut self) -> bool {
        let mut statements = self.snippets.iter().flat_map(|snippet| &snippet.body.statements);
        let is_wait = |statement: &Statement| matches!(statement, Statement::Instruction(it) if it.op == Op::DependencyWait);
        let waits =
            |(_, own): (_, &super::Instruction)| matches!(own.kind, Kind::Op(Op::DependencyWait));
        if !statements.any(is_wait) && !self.instructions.iter().any(waits) {
            return false;
        }
        for id in (0..self.instructions.len()).map(InstructionId::new) {
            if let Kind::Op(Op::Ld { nc, .. }) = &mut self.instructions[id].kind {
                *nc = false;
            }
        }
        true
    }

    /// Whether this is a load that cannot fault and always gives the same.
    pub(super) fn reads_own_parameter(&self, op: Op, args: &[Value]) -> bool {
        matches!(op, Op::Ld { space: Space::Param, .. })
            && matches!(self.as_address(args[0]), Some((Symbol::Parameter(id), offset))
                if self.parameters.get(id.index()).is_some_and(|p| (offset as u32) < p.bytes))
    }
}
