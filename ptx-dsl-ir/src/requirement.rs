//! The lowest version and target that a module needs.

use crate::form::{BASELINE, CLUSTERS, ptx};
use crate::{Function, FunctionKind, Instruction, Module, Register, Requirement, Type, Version};

impl Instruction {
    /// Where it is available, with its operands as `function` declares them.
    pub fn requirement(&self, function: &Function) -> Requirement {
        let is_predicate = |register: Register| {
            function.registers.get(register.index()).is_some_and(|found| found.ty == Type::Pred)
        };
        self.op.form().requirement_with(&self.operands, is_predicate)
    }
}

impl Function {
    /// What its instructions, directives and parameters need. Opaque instructions add nothing.
    pub fn requirement(&self) -> Requirement {
        let launch = self.directives;
        let clustered = launch.explicitcluster
            || launch.reqnctapercluster.is_some()
            || launch.maxclusterrank.is_some();
        let parameter_bytes = self.parameters.iter().fold(0u64, |end, parameter| {
            let start = end.checked_next_multiple_of(parameter.align.into()).unwrap_or(end);
            start.saturating_add(parameter.bytes())
        });
        let large = self.kind == FunctionKind::Entry && parameter_bytes > SMALL_PARAMETER_BYTES;
        let declared = [clustered.then_some(CLUSTERS), large.then_some(ptx(8, 1))];
        let used = self.instructions().map(|instruction| instruction.requirement(self));
        used.chain(declared.into_iter().flatten()).fold(BASELINE, Requirement::and)
    }
}

/// The most that a kernel's parameters may take before PTX 8.1.
const SMALL_PARAMETER_BYTES: u64 = 4352;

impl Module {
    /// What its functions need, whatever its header says.
    pub fn requirement(&self) -> Requirement {
        self.functions.iter().map(Function::requirement).fold(BASELINE, Requirement::and)
    }

    /// The lowest version that has its target and all that its functions use.
    pub fn lowest_version(&self) -> Version {
        self.requirement().version.max(self.target.lowest_version())
    }
}
