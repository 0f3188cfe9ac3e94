//! A kernel decoded for execution: flat operands, resolved addresses, and compiled lane loops.

mod decode;
mod delays;
mod idioms;
mod inline;
mod layout;
pub(crate) mod names;
mod overflow;
mod passing;
mod pure;
mod routines;
mod source;
mod tokens;
mod watch;

use std::sync::Arc;

use ptx_dsl_ir::{Directives, Op, PositionId, Special};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

pub(crate) use layout::{Array, Layout};
pub(crate) use passing::pass_in_memory;
pub(crate) use routines::{STACK_BYTES, function_address, link};
pub(crate) use source::Source;

use crate::Site;
use crate::lanes::Lanes;
use crate::memory::Space;

pub(crate) struct Kernel {
    pub name: String,
    pub directives: Directives,
    pub layout: Layout,
    /// Ends with an `exit`, so that every path does.
    pub code: Vec<Instruction>,
    /// In the order of their addresses. A kernel whose calls are all inlined has none.
    pub routines: Vec<Routine>,
    /// What each register starts as.
    pub registers: Vec<Initial>,
    pub constants: Vec<Lanes>,
    pub uses_async_proxy: bool,
    /// The names of the registers that some `wgmma` sums into or takes as A.
    pub wgmma_names: FxHashMap<Register, String>,
    /// The loads whose value an `atom.cas` goes on to compare with.
    pub guesses: FxHashSet<usize>,
    source: Arc<Source>,
}

impl Kernel {
    /// Whether it asks for the memory through which a cooperative launch synchronises its blocks.
    pub fn reads_grid_workspace(&self) -> bool {
        self.registers.iter().any(|it| matches!(it, Initial::Special(Special::Envreg2)))
    }

    pub fn site(&self, pc: usize, block: [u32; 3], thread: [u32; 3]) -> Site {
        let Instruction { line, position, .. } = self.code[pc];
        Site {
            kernel: self.name.clone(),
            block,
            thread,
            ptx_line: line,
            instruction: self.source.line(line).to_owned(),
            source: position.map_or_else(Vec::new, |position| self.source.frames(position)),
        }
    }
}

/// A function that is called with a stack.
pub(crate) struct Routine {
    pub address: u64,
    pub entry: usize,
    /// They take the local addresses of its results, and then of its arguments.
    pub parameters: Vec<Register>,
    /// The registers that a return restores.
    pub saved: Vec<Register>,
    pub frame_bytes: u64,
}

#[derive(Clone, Copy)]
pub(crate) enum Initial {
    Bits(u64),
    Special(Special),
    /// This address in the first block's shared memory, moved to the warp's own block.
    Shared(u64),
}

/// A register's index in a warp's register file. Values in it are zero-extended to 64 bits.
pub(crate) type Register = u32;

/// Where a source operand's lanes are.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Value {
    Register(Register),
    /// An index into [`Kernel::constants`].
    Constant(u32),
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Operand {
    pub value: Value,
    /// What an address adds to the value.
    pub offset: i32,
}

#[derive(Clone, Copy)]
pub(crate) struct Guard {
    pub register: Register,
    pub negated: bool,
}

pub(crate) struct Instruction {
    pub action: Action,
    pub guard: Option<Guard>,
    /// The destinations, with vectors and pairs spread out.
    pub results: SmallVec<[Register; 4]>,
    /// The bits that the destination registers have, which a load or `cvt` extends its value to.
    pub result_mask: u64,
    /// The sources in the order written, with vectors and tensor coordinates spread out.
    pub sources: SmallVec<[Operand; 4]>,
    pub line: u32,
    pub position: Option<PositionId>,
}

pub(crate) enum Action {
    /// Computes results from sources alone.
    Pure(pure::Computation),
    Branch {
        target: usize,
    },
    /// `brx.idx`
    Switch(Box<[usize]>),
    /// A call of a [`Routine`].
    Call,
    Return,
    /// A call of `vprintf`.
    Print,
    /// A call of `__assertfail`.
    FailAssertion,
    /// A `cp.async` with a predicate in place of its source size.
    CopyUnless(ptx_dsl_ir::Cache),
    /// Does nothing. It lists those of the next instruction's registers that some `wgmma` has.
    Watch,
    /// Any other instruction of the table.
    Op(Op),
    /// What to say that the simulator lacks, should a thread get here.
    Unmodelled(String),
}

impl Action {
    /// The instructions that it may jump to.
    fn targets_mut(&mut self) -> &mut [usize] {
        match self {
            Self::Branch { target } => std::slice::from_mut(target),
            Self::Switch(targets) => targets,
            _ => &mut [],
        }
    }
}

/// The memory that an address in `space` reaches, unless the address itself decides.
#[inline]
pub(crate) fn memory_of(space: ptx_dsl_ir::Space) -> Option<Space> {
    match space {
        ptx_dsl_ir::Space::Generic => None,
        ptx_dsl_ir::Space::Global | ptx_dsl_ir::Space::Const => Some(Space::Global),
        ptx_dsl_ir::Space::Shared | ptx_dsl_ir::Space::SharedCluster => Some(Space::Shared),
        ptx_dsl_ir::Space::Local => Some(Space::Local),
        ptx_dsl_ir::Space::Param => Some(Space::Param),
    }
}
