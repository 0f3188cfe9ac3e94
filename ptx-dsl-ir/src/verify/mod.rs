//! Checks that a module is PTX that ptxas accepts.
//!
//! Of the module and its declarations:
//! - the version can name the target;
//! - names are identifiers, and unique in their scope;
//! - types, spaces, alignments, lengths and initialisers are ones that can be declared;
//! - regions lie inside their variable, and positions have a file and an earlier caller;
//! - directives are on kernels, agree with each other, and exist on the target;
//! - an extern function has no body.
//!
//! Of each statement:
//! - the modifiers are a legal combination;
//! - the number, shapes and types of the operands, and that the guard is a predicate;
//! - destinations are registers, and operands that must be constants are, and are in range;
//! - registers, symbols and positions exist, and a symbol is not hidden or in another space;
//! - a label is placed at most once, and is placed if anything branches to it;
//! - a call matches its callee;
//! - the target and the version have the instruction.
//!
//! Of an opaque instruction, only the guard and the names are checked. Nothing here follows the
//! flow of values, so a register that is read before it is written passes.

mod declarations;
mod operands;
mod rules;

use crate::{
    Form, Function, Guard, Instruction, Label, Module, Op, Opaque, Operand, Piece, PositionId,
    Requirement, Statement, Type,
};
use rustc_hash::FxHashMap;
use std::fmt;

/// The first thing that [`verify`] found wrong.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub struct VerifyError {
    /// The function that it is in, if any.
    pub function: Option<String>,
    /// The opcode of the instruction at fault, if it is one.
    pub opcode: Option<String>,
    /// The instruction's line in the PTX text, from 1; 0 if it was not parsed.
    pub line: u32,
    /// Where the source program has the instruction.
    pub position: Option<PositionId>,
    /// What is wrong.
    pub message: String,
    /// How many instructions stand before it on its line.
    pub(crate) earlier_on_line: usize,
}

impl VerifyError {
    fn new(function: Option<&Function>, message: String) -> Self {
        let function = function.map(|function| function.name.clone());
        Self { function, opcode: None, line: 0, position: None, message, earlier_on_line: 0 }
    }
}

impl fmt::Display for VerifyError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.line > 0 {
            write!(f, "line {}: ", self.line)?;
        }
        if let Some(opcode) = &self.opcode {
            write!(f, "`{opcode}` ")?;
        }
        if let Some(function) = &self.function {
            write!(f, "in `{function}`: ")?;
        }
        f.write_str(&self.message)
    }
}

/// Passes, or says what is wrong.
type Check<T = ()> = Result<T, String>;

macro_rules! ensure {
    ($condition:expr, $($message:tt)*) => {
        let holds: bool = $condition;
        if !holds {
            return Err(format!($($message)*));
        }
    };
}
use ensure;

/// Checks declarations, modifiers, operands, labels and symbols, and that the module's target and
/// version have every instruction in it. Every id in a module that passes is in range.
pub fn verify(module: &Module) -> Result<(), VerifyError> {
    declarations::module(module).map_err(|message| VerifyError::new(None, message))?;
    let mut forms = FxHashMap::default();
    for function in &module.functions {
        let (names, placed) = declarations::function(module, function)
            .map_err(|message| VerifyError::new(Some(function), message))?;
        let verifier = Verifier { module, function, names, placed };
        for (index, statement) in function.statements.iter().enumerate() {
            verifier.statement(statement, &mut forms).map_err(|error| {
                let shares_line = |earlier: &&Statement| {
                    matches!(earlier, Statement::Instruction(it) if it.line == error.line)
                };
                let earlier = function.statements[..index].iter().filter(shares_line);
                VerifyError { earlier_on_line: earlier.count(), ..error }
            })?;
        }
    }
    Ok(())
}

fn available(module: &Module, requirement: Requirement) -> Check {
    let Requirement { version, target, alternative } = requirement;
    let otherwise = if alternative.is_empty() { "" } else { "; on that target, " };
    ensure!(
        module.target.includes(target),
        "it needs {target}, and the target is {}{otherwise}{alternative}",
        module.target
    );
    ensure!(
        module.version >= version,
        "it needs PTX {version}, and `.version` is {}",
        module.version
    );
    Ok(())
}

struct Verifier<'a> {
    module: &'a Module,
    function: &'a Function,
    /// What the function declares.
    names: declarations::Names<'a>,
    /// For each label, whether a statement places it.
    placed: Vec<bool>,
}

impl Verifier<'_> {
    fn statement(
        &self,
        statement: &Statement,
        forms: &mut FxHashMap<Op, Form>,
    ) -> Result<(), VerifyError> {
        let (check, opcode, line, position): (_, &dyn fmt::Display, _, _) = match statement {
            Statement::Instruction(instruction @ Instruction { op, line, position, .. }) => {
                let form = forms.entry(*op).or_insert_with(|| op.form());
                (self.instruction(instruction, form), op, *line, *position)
            }
            Statement::Opaque(opaque) => {
                (self.opaque(opaque), &opaque.opcode, opaque.line, opaque.position)
            }
            Statement::Label(_) | Statement::Pragma(_) | Statement::Comment(_) => return Ok(()),
        };
        check.map_err(|message| VerifyError {
            opcode: Some(opcode.to_string()),
            line,
            position,
            ..VerifyError::new(Some(self.function), message)
        })
    }

    fn instruction(&self, instruction: &Instruction, form: &Form) -> Check {
        if let Some(reason) = form.illegal {
            return Err(reason.to_owned());
        }
        self.prefix(instruction.guard, instruction.position)?;
        let (operands, most) = (&instruction.operands, form.operands.len());
        let (count, fewest) = (operands.len(), form.slots_for(0).count());
        ensure!(
            (fewest..=most).contains(&count),
            "it takes {} operand{}, and has {count}",
            if fewest == most { most.to_string() } else { format!("{fewest} to {most}") },
            if most == 1 { "" } else { "s" }
        );
        for (index, (operand, slot)) in operands.iter().zip(form.slots_for(count)).enumerate() {
            self.operand(instruction.op, operand, slot)
                .map_err(|problem| format!("operand {}: {problem}", index + 1))?;
        }
        self.rules(instruction)?;
        let is_predicate = |register| self.register(register).is_ok_and(|r| r.ty == Type::Pred);
        available(self.module, form.requirement_with(operands, is_predicate))
    }

    fn opaque(&self, opaque: &Opaque) -> Check {
        self.prefix(opaque.guard, opaque.position)?;
        opaque.pieces.iter().try_for_each(|piece| match piece {
            Piece::Text(text) => {
                ensure!(text.is_ascii(), "PTX must be ASCII");
                Ok(())
            }
            Piece::Operand(Operand::Register(register)) => self.register(*register).map(drop),
            Piece::Operand(Operand::Symbol(symbol, _)) => self.symbol(*symbol).map(drop),
            Piece::Operand(Operand::Label(label)) => self.label(*label),
            Piece::Operand(_) => {
                Err("a piece must be text, a register, a label or a symbol".into())
            }
        })
    }

    fn prefix(&self, guard: Option<Guard>, position: Option<PositionId>) -> Check {
        let known = |position: PositionId| position.index() < self.module.positions.len();
        ensure!(position.is_none_or(known), "its source position is not in the module");
        guard.map_or(Ok(()), |guard| {
            self.predicate(guard.register).map_err(|problem| format!("its guard: {problem}"))
        })
    }

    fn label(&self, label: Label) -> Check {
        let name = self.function.labels.get(label.index());
        let name = name.ok_or_else(|| format!("label {} is not declared", label.0))?;
        ensure!(self.placed[label.index()], "the label `{name}` is never placed");
        Ok(())
    }
}
