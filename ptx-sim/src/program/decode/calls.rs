//! The calls that inlining leaves: those of routines, and of the functions that the driver provides.

use ptx_dsl_ir as ir;
use ptx_dsl_ir::Operand::{List, Symbol as Named};
use ptx_dsl_ir::{Op, Space, Symbol, Type};

use super::{Context, Decoder, Lacking};
use crate::program::routines::{LinkedRoutine, function_address};
use crate::program::{Action, Routine, Value};

impl Decoder<'_> {
    pub(super) fn call(&mut self, operands: &[ir::Operand], at: Context) -> Result<(), Lacking> {
        let [List(results), target, List(arguments)] = operands else {
            return Err("this kind of call".to_owned());
        };
        if let Named(Symbol::Function(id), _) = target
            && let callee = &self.module.functions[id.index()]
            && callee.linkage == ir::Linkage::Extern
        {
            let action = match (&*callee.name, arguments.len()) {
                ("vprintf", 2) => Action::Print,
                ("__assertfail", 5) => Action::FailAssertion,
                (name, _) => {
                    let name = ir::demangle(name).unwrap_or_else(|| name.to_owned());
                    return Err(format!("a call of `{name}`, which has no body here"));
                }
            };
            return self.system_call(action, results.first(), &arguments[..2], at);
        }
        let mut call = at.does(Action::Call);
        call.sources.push(self.scalar(target, Type::U64, at)?.into());
        for variable in results.iter().chain(arguments) {
            call.sources.push(self.scalar(variable, Type::U64, at)?.into());
        }
        self.code.push(call);
        Ok(())
    }

    /// Moves what is passed in memory through registers.
    fn system_call(
        &mut self,
        action: Action,
        result: Option<&ir::Operand>,
        pointers: &[ir::Operand],
        at: Context,
    ) -> Result<(), Lacking> {
        let mut call = at.does(action);
        for argument in pointers {
            let mut value = self.scalar(argument, Type::U64, at)?;
            if let Named(..) = argument {
                value = self.emit(at, Action::Op(Op::ld(Space::Local, Type::U64)), [value]);
            }
            call.sources.push(value.into());
        }
        let (result, mut store) = (result.unwrap_or(&ir::Operand::Sink), None);
        self.destination(result, &mut call);
        if let Named(..) = result {
            let store = store.insert(at.does(Action::Op(Op::st(Space::Local, Type::U32))));
            store.sources.push(self.scalar(result, Type::U64, at)?.into());
            store.sources.push(Value::Register(call.results[0]).into());
        }
        self.code.extend([Some(call), store].into_iter().flatten());
        Ok(())
    }

    pub(super) fn routine(&mut self, linked: &LinkedRoutine, label_pcs: &[usize]) -> Routine {
        let parameters = linked.parameters.iter().map(|&pointer| self.register(pointer)).collect();
        let own = linked.registers.clone().map(ir::Register).chain([linked.stack_pointer]);
        Routine {
            address: function_address(linked.id),
            entry: label_pcs[linked.entry.index()],
            parameters,
            saved: own.filter_map(|register| self.declared.get(&register).copied()).collect(),
            frame_bytes: linked.frame_bytes,
        }
    }
}
