//! Puts functions in the order of their definitions, so that prototypes and aliases leave no trace.

use crate::{FunctionId, Module, Name, Symbol};

/// Every function is either once in `order`, or an alias with one that is.
pub(super) fn sort_functions(
    module: &mut Module,
    order: &[FunctionId],
    aliases: &[(FunctionId, FunctionId)],
) {
    if order.is_sorted() && aliases.is_empty() {
        return;
    }
    let mut new_ids = vec![FunctionId(u32::MAX); module.functions.len()];
    for (new, old) in (0..).zip(order) {
        new_ids[old.index()] = FunctionId(new);
    }
    let mut functions: Vec<_> = new_ids.iter().zip(module.functions.drain(..)).collect();
    functions.sort_by_key(|entry| entry.0);
    module.functions.extend(functions.into_iter().take(order.len()).map(|entry| entry.1));
    for (alias, meant) in aliases {
        new_ids[alias.index()] = new_ids[meant.index()];
    }
    let mut renumber = |name: Name<'_>| {
        if let Name::Symbol(Symbol::Function(id)) = name {
            *id = new_ids[id.index()];
        }
    };
    let own = module.functions.iter_mut().flat_map(|function| &mut function.variables);
    for address in module.variables.iter_mut().chain(own).flat_map(|it| &mut it.addresses) {
        renumber(Name::Symbol(&mut address.symbol));
    }
    for statement in module.functions.iter_mut().flat_map(|function| &mut function.statements) {
        statement.rename(&mut renumber);
    }
}
