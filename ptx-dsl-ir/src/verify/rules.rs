//! Checks that concern one instruction, and that its form cannot express.

use super::{Check, Verifier, ensure};
use crate::{
    Base, Cache, FunctionId, FunctionKind, Instruction, Length, Op, Operand, Parameter, Role,
    Shape, Slot, Space, Symbol, Type,
};

impl Verifier<'_> {
    /// The operands are known to fit their slots.
    pub fn rules(&self, instruction: &Instruction) -> Check {
        let Instruction { op, operands, must_fit, .. } = instruction;
        ensure!(
            must_fit.is_none_or(Type::is_integer),
            "a result can only be marked to fit an integer"
        );
        let constant = |index: usize| match operands.get(index) {
            Some(Operand::Immediate(bits)) => Some(*bits as u32),
            _ => None,
        };
        match (*op, &operands[..]) {
            (
                Op::Call { .. },
                [
                    Operand::List(results),
                    Operand::Symbol(Symbol::Function(callee), _),
                    Operand::List(arguments),
                ],
            ) => self.call(*op, results, *callee, arguments),
            (Op::Call { .. }, [Operand::List(results), _, Operand::List(arguments)]) => {
                results.iter().chain(arguments).try_for_each(|operand| match *operand {
                    Operand::Register(register) => self.register(register).map(drop),
                    Operand::Symbol(symbol @ Symbol::Local(_), 0)
                        if self.symbol(symbol)?.space == Some(Space::Param) =>
                    {
                        Ok(())
                    }
                    _ => Err("an indirect call takes registers and `.param` variables".into()),
                })
            }
            (Op::Brx { .. }, [_, Operand::List(targets)]) => {
                ensure!(!targets.is_empty(), "it has no targets");
                targets.iter().try_for_each(|target| match target {
                    Operand::Label(label) => self.label(*label),
                    _ => Err("its targets must be labels".into()),
                })
            }
            (Op::CpAsync { cache, hint, .. }, _) => {
                let has_read = operands.len() - usize::from(hint) > 3;
                copy_size(cache, constant(2), constant(3).filter(|_| has_read))
            }
            (Op::BarArrive { .. }, _) if constant(1) == Some(0) => {
                Err("its thread count cannot be 0".into())
            }
            (Op::BarSync { .. } | Op::BarArrive { .. }, _) => barrier(constant(0), constant(1)),
            (Op::BarRed { .. }, _) => {
                barrier(constant(1), constant(2).filter(|_| operands.len() == 4))
            }
            (Op::Setmaxnreg { .. }, _) => {
                let is_valid = |count: u32| (24..=256).contains(&count) && count.is_multiple_of(8);
                ensure!(
                    constant(0).is_some_and(is_valid),
                    "it takes a multiple of 8 from 24 to 256"
                );
                Ok(())
            }
            (
                Op::BulkLoad { .. }
                | Op::BulkStore { .. }
                | Op::BulkReduce { .. }
                | Op::BulkSend
                | Op::BulkSendReduce { .. },
                _,
            ) => {
                ensure!(
                    constant(2).is_none_or(|bytes| bytes % 16 == 0),
                    "it copies a multiple of 16 bytes"
                );
                Ok(())
            }
            (Op::Bfe { .. } | Op::Bfi { .. }, _) => {
                let field = constant(operands.len() - 2).max(constant(operands.len() - 1));
                ensure!(field <= Some(255), "the start and the length of a field are at most 255");
                Ok(())
            }
            (Op::Wgmma { .. } | Op::WgmmaFromRegisters { .. }, _) => {
                let mut flags = (4..operands.len()).filter_map(constant).map(u32::cast_signed);
                let signs = flags.by_ref().take(2).all(|sign| matches!(sign, 1 | -1));
                ensure!(signs, "the signs of A and B are 1 or -1");
                ensure!(flags.all(|flag| matches!(flag, 0 | 1)), "a transpose is 0 or 1");
                Ok(())
            }
            (Op::Lop3, _) => {
                ensure!(constant(4) <= Some(0xff), "its truth table has 8 bits");
                Ok(())
            }
            (
                Op::MbarrierArrive { space, .. } | Op::MbarrierArriveDrop { space, .. },
                [token, ..],
            ) => {
                let is_sink = *token == Operand::Sink;
                ensure!(
                    space != Space::SharedCluster || is_sink,
                    "a remote arrival gives no token; write `_`"
                );
                Ok(())
            }
            (
                Op::St { .. },
                [Operand::Address { base: Base::Symbol(Symbol::Parameter(_)), .. }, ..],
            ) => Err("a function cannot write its own parameters".into()),
            _ => Ok(()),
        }
    }

    fn call(
        &self,
        op: Op,
        results: &[Operand],
        callee: FunctionId,
        arguments: &[Operand],
    ) -> Check {
        let name = self.symbol(Symbol::Function(callee))?.name;
        let callee = &self.module.functions[callee.index()];
        ensure!(
            callee.kind == FunctionKind::Func,
            "`{name}` is a kernel, which only a host can launch"
        );
        for (what, role, given, declared) in [
            ("result", Role::Destination, results, &callee.returns),
            ("argument", Role::Source, arguments, &callee.parameters),
        ] {
            ensure!(
                given.len() == declared.len(),
                "it has {} {what}s, and `{name}` has {}",
                given.len(),
                declared.len()
            );
            for (index, (operand, parameter)) in given.iter().zip(declared).enumerate() {
                self.argument(op, operand, role, parameter)
                    .map_err(|problem| format!("{what} {}: {problem}", index + 1))?;
            }
        }
        Ok(())
    }

    fn argument(&self, op: Op, operand: &Operand, role: Role, parameter: &Parameter) -> Check {
        let bytes = parameter.bytes();
        if let Operand::Symbol(symbol @ Symbol::Local(_), 0) = operand {
            let object = self.symbol(*symbol)?;
            if object.space == Some(Space::Param) && object.bytes == bytes {
                return Ok(());
            }
        } else if parameter.length == Length::Scalar {
            return self.value(op, operand, Slot::new(role, Shape::Scalar, parameter.ty));
        }
        Err(format!("expected a `.param` variable of {bytes} bytes"))
    }
}

fn copy_size(cache: Cache, bytes: Option<u32>, read: Option<u32>) -> Check {
    ensure!(cache != Cache::Cg || bytes == Some(16), "with `.cg` it copies 16 bytes");
    ensure!(matches!(bytes, Some(4 | 8 | 16)), "it copies 4, 8 or 16 bytes");
    ensure!(read <= bytes, "it cannot read more bytes than it copies");
    Ok(())
}

fn barrier(id: Option<u32>, threads: Option<u32>) -> Check {
    ensure!(id < Some(16), "barriers are numbered 0 to 15");
    ensure!(threads.is_none_or(|count| count % 32 == 0), "its thread count is a multiple of 32");
    Ok(())
}
