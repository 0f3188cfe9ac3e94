//! Checks on what a module and its functions declare.

use super::{Check, available, ensure};

use crate::parse::{is_identifier, is_reserved};
use crate::{
    Directives, Function, FunctionKind, Length, Linkage, Module, Space, Statement, Symbol, Type,
    Variable,
};
use rustc_hash::FxHashSet;

/// The names of one scope.
#[derive(Default)]
pub(super) struct Names<'a>(FxHashSet<&'a str>);

impl<'a> Names<'a> {
    pub fn contains(&self, name: &str) -> bool {
        self.0.contains(name)
    }

    fn add(&mut self, name: &'a str) -> Check {
        ensure!(is_identifier(name), "`{}` is not a PTX identifier", name.escape_debug());
        ensure!(!is_reserved(name), "`{name}` is a name that PTX reserves");
        ensure!(self.0.insert(name), "`{name}` is declared twice");
        Ok(())
    }
}

pub(super) fn module(module: &Module) -> Check {
    let (target, lowest) = (module.target, module.target.lowest_version());
    ensure!(
        module.version >= lowest,
        "{target} needs PTX {lowest}, and `.version` is {}",
        module.version
    );
    for (index, position) in module.positions.iter().enumerate() {
        ensure!(position.file.index() < module.files.len(), "position {index} has no file");
        ensure!(
            position.inlined_at.is_none_or(|caller| caller.index() < index),
            "position {index} must come after the one that it is inlined at"
        );
    }
    let mut names = Names::default();
    for declared in &module.variables {
        names.add(&declared.name)?;
        variable(module, declared, &[Space::Global, Space::Shared, Space::Const])?;
    }
    module.functions.iter().try_for_each(|function| names.add(&function.name))
}

/// Gives the function's names and, for each label, whether it is placed.
pub(super) fn function<'a>(
    module: &Module,
    function: &'a Function,
) -> Check<(Names<'a>, Vec<bool>)> {
    let mut names = Names::default();
    let is_kernel = function.kind == FunctionKind::Entry;
    let passed = function.passed_registers();
    ensure!(!is_kernel || passed.is_empty(), "a kernel's parameters must be `.param`");
    ensure!(
        function.linkage == Linkage::Extern || passed.iter().all(|(_, found)| found.is_some()),
        "a `.reg` parameter needs a register of its name"
    );
    let parameters = function.returns.iter().chain(&function.parameters);
    for parameter in parameters.filter(|parameter| !parameter.is_register) {
        names.add(&parameter.name)?;
        storage(&parameter.name, parameter.ty, parameter.align)?;
        ensure!(parameter.bytes() > 0, "the parameter `{}` has no size", parameter.name);
    }
    for declared in &function.variables {
        names.add(&declared.name)?;
        let spaces = [Space::Local, Space::Shared, Space::Param, Space::Global, Space::Const];
        variable(module, declared, &spaces)?;
        ensure!(
            declared.linkage == Linkage::Internal,
            "declare `{}` outside the function",
            declared.name
        );
    }
    function.registers.iter().try_for_each(|register| names.add(&register.name))?;
    function.labels.iter().try_for_each(|label| names.add(label))?;
    ensure!(!is_kernel || function.returns.is_empty(), "a kernel has no results");
    ensure!(
        is_kernel || function.directives == Directives::default(),
        "only a kernel takes launch directives"
    );
    ensure!(
        function.linkage != Linkage::Extern || function.statements.is_empty(),
        "an extern function has no body"
    );
    directives(&function.directives)?;
    let (parameters, directives) = (function.parameters.clone(), function.directives);
    let signature = Function { parameters, directives, ..Function::new("", function.kind) };
    available(module, signature.requirement())
        .map_err(|problem| format!("its directives or parameters: {problem}"))?;
    Ok((names, placed_labels(function)?))
}

fn placed_labels(function: &Function) -> Check<Vec<bool>> {
    let mut placed = vec![false; function.labels.len()];
    for statement in &function.statements {
        if let Statement::Label(label) = statement {
            let index = label.index();
            ensure!(index < placed.len(), "label {index} is not declared");
            ensure!(!placed[index], "the label `{}` is placed twice", function.labels[index]);
            placed[index] = true;
        }
    }
    Ok(placed)
}

fn storage(name: &str, ty: Type, align: u32) -> Check {
    ensure!(ty != Type::Pred, "`{name}` cannot have type `.{ty}`");
    ensure!(align.is_power_of_two(), "the alignment of `{name}` is not a power of two");
    Ok(())
}

fn variable(module: &Module, variable: &Variable, spaces: &[Space]) -> Check {
    let Variable { name, space, length, .. } = variable;
    storage(name, variable.ty, variable.align)?;
    ensure!(spaces.contains(space), "`{name}` cannot be declared in `.{space}` here");
    let is_extern = variable.linkage == Linkage::Extern;
    ensure!(is_extern || variable.bytes() > 0, "`{name}` needs a size, or must be `.extern`");
    if !variable.initializer.is_empty() {
        ensure!(
            matches!(space, Space::Global | Space::Const) && !is_extern,
            "`{name}` cannot have an initialiser: only global and constant definitions do"
        );
        let room = variable.bytes() / u64::from(variable.ty.bytes());
        ensure!(
            variable.initializer.len() as u64 <= room,
            "`{name}` has more initial values than elements"
        );
    }
    for address in &variable.addresses {
        let exists = match address.symbol {
            Symbol::Function(id) => id.index() < module.functions.len(),
            Symbol::Module(id) => (module.variables.get(id.index()))
                .is_some_and(|other| matches!(other.space, Space::Global | Space::Const)),
            _ => false,
        };
        ensure!(exists, "`{name}` can point only at functions, and global or constant variables");
        let fits = variable.ty.bits() == 64 || address.byte.is_some_and(|byte| byte < 8);
        ensure!(
            fits && address.index < variable.initializer.len(),
            "an element of `{name}` cannot hold an address"
        );
    }
    for region in &variable.regions {
        let end = u64::from(region.offset) + u64::from(region.bytes);
        ensure!(
            *length == Length::Unsized || end <= variable.bytes(),
            "the region `{}` ends outside `{name}`",
            region.name
        );
    }
    Ok(())
}

fn directives(directives: &Directives) -> Check {
    let Directives { reqntid, maxntid, reqnctapercluster, maxclusterrank, .. } = *directives;
    ensure!(reqntid.is_none() || maxntid.is_none(), "`.reqntid` and `.maxntid` exclude each other");
    ensure!(
        reqnctapercluster.is_none() || maxclusterrank.is_none(),
        "`.reqnctapercluster` and `.maxclusterrank` exclude each other"
    );
    let extents = [reqntid, maxntid, reqnctapercluster].into_iter().flatten().flatten();
    let counts = [directives.maxnreg, directives.minnctapersm].into_iter().flatten();
    ensure!(extents.chain(counts).all(|count| count > 0), "a launch directive cannot be 0");

    Ok(())
}
