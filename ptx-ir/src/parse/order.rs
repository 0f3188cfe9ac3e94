//! Puts functions in the order of their definitions, so that prototypes leave no trace.

use crate::{Base, FunctionId, Module, Operand, Piece, Statement, Symbol};

/// `order` lists every function once.
pub(super) fn sort_functions(module: &mut Module, order: &[FunctionId]) {
    if order.is_sorted() {
        return;
    }
    let mut new_ids = order.to_vec();
    for (new, old) in (0..).zip(order) {
        new_ids[old.index()] = FunctionId(new);
    }
    let mut functions: Vec<_> = new_ids.iter().zip(module.functions.drain(..)).collect();
    functions.sort_by_key(|entry| entry.0);
    module.functions.extend(functions.into_iter().map(|entry| entry.1));
    let own = module.functions.iter_mut().flat_map(|function| &mut function.variables);
    for address in module.variables.iter_mut().chain(own).flat_map(|it| &mut it.addresses) {
        if let Symbol::Function(id) = &mut address.symbol {
            *id = new_ids[id.index()];
        }
    }
    for statement in module.functions.iter_mut().flat_map(|function| &mut function.statements) {
        match statement {
            Statement::Instruction(instruction) => {
                instruction.operands.iter_mut().for_each(|operand| renumber(operand, &new_ids));
            }
            Statement::Opaque(opaque) => {
                for piece in &mut opaque.pieces {
                    if let Piece::Operand(operand) = piece {
                        renumber(operand, &new_ids);
                    }
                }
            }
            _ => {}
        }
    }
}

fn renumber(operand: &mut Operand, new_ids: &[FunctionId]) {
    if let Operand::Symbol(Symbol::Function(id), _)
    | Operand::Address { base: Base::Symbol(Symbol::Function(id)), .. }
    | Operand::Tensor { map: Base::Symbol(Symbol::Function(id)), .. } = operand
    {
        *id = new_ids[id.index()];
    }
    if let Operand::Vector(items)
    | Operand::List(items)
    | Operand::Tensor { coordinates: items, .. } = operand
    {
        items.iter_mut().for_each(|item| renumber(item, new_ids));
    }
}
