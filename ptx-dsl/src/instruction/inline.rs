//! `ptx!`: PTX text inside device code. It is parsed and verified like any other.

use crate::ssa::{Snippet, Symbol};
use crate::stage::builder::{Builder, refuse, with};
use crate::stage::raw::{Raw, class_of};
use crate::{Element, Scalar, Val};
use ptx_dsl_ir::{Function, FunctionKind, Module, Space, Statement, Type, Version};

/// One operand of `ptx!`.
pub enum InlineOperand {
    /// A register that the text reads, writes, or both.
    Register {
        /// What it holds at first.
        input: Option<Raw>,
        /// The type of its result.
        output: Option<Type>,
    },
    /// A number that is written into the text.
    Literal(String),
}

impl InlineOperand {
    /// `value`
    pub fn input<T: Scalar>(value: Val<T>) -> Self {
        Self::Register { input: Some(value.raw()), output: None }
    }

    /// `out(T)`
    pub fn output<T: Scalar>() -> Self {
        Self::Register { input: None, output: Some(T::TYPE) }
    }

    /// `inout(value)`
    pub fn both<T: Scalar>(value: Val<T>) -> Self {
        Self::Register { input: Some(value.raw()), output: Some(T::TYPE) }
    }

    /// `constant(value)`
    #[track_caller]
    pub fn constant<T: crate::value::scalar::Integer>(value: Val<T>) -> Self {
        Self::Literal(format!("{:?}", value.constant()))
    }
}

/// A part of the template.
pub enum InlinePiece {
    /// PTX.
    Text(&'static str),
    /// The operand with this index.
    Operand(usize),
}

/// The results of `ptx!`, in order.
pub struct InlineResults(std::vec::IntoIter<Raw>);

impl InlineResults {
    /// The next one.
    pub fn output<T: Scalar>(&mut self) -> Val<T> {
        Val::from_raw(self.0.next().expect("there is a result for each output"))
    }

    /// The next one, which has the type of the value that went in.
    pub fn both<T: Scalar>(&mut self, _: Val<T>) -> Val<T> {
        self.output()
    }
}

/// Appends the text.
///
/// # Safety
/// The text may do anything.
#[track_caller]
pub unsafe fn inline_ptx(
    template: &[InlinePiece],
    operands: &[InlineOperand],
    version: Option<(u8, u8)>,
) -> InlineResults {
    with(|builder| {
        let mut snippet = Snippet {
            body: Function::new("snippet", FunctionKind::Entry),
            inputs: Vec::new(),
            outputs: Vec::new(),
            version: None,
        };
        let (mut arguments, mut types, mut spellings) = (Vec::new(), Vec::new(), Vec::new());
        for (index, operand) in operands.iter().enumerate() {
            spellings.push(match *operand {
                InlineOperand::Literal(ref number) => number.clone(),
                InlineOperand::Register { input, output } => {
                    let (name, ty) =
                        (format!("%operand{index}"), input.map(|raw| raw.ty).or(output));
                    let register = snippet
                        .body
                        .add_register(&name, class_of(ty.expect("it is read or written")).ty());
                    snippet.inputs.extend(input.map(|_| register));
                    snippet.outputs.extend(output.map(|_| register));
                    arguments.extend(input);
                    types.extend(output);
                    name
                }
            });
        }
        let spell = |piece: &InlinePiece| match *piece {
            InlinePiece::Text(text) => text,
            InlinePiece::Operand(index) => &spellings[index],
        };
        builder.parse_snippet(
            &template.iter().map(spell).collect::<String>(),
            version,
            &mut snippet,
        );
        builder.function.snippets.push(snippet);
        let callee = Symbol::Snippet(builder.function.snippets.len() - 1);
        let results = builder.call(callee, &arguments, &types);
        // The text knows nothing of how narrow integers are kept.
        let extended: Vec<Raw> =
            results.into_iter().map(|raw| builder.wrap_to(raw, raw.ty)).collect();
        InlineResults(extended.into_iter())
    })
}

impl Builder {
    fn parse_snippet(&self, text: &str, version: Option<(u8, u8)>, snippet: &mut Snippet) {
        let mut module = Module::new(self.target);
        match ptx_dsl_ir::parse_statements(text, &module, &mut snippet.body) {
            Ok(statements) => snippet.body.statements = statements,
            Err(error) => self.refuse(format!("in the text of `ptx!`, {error}")),
        }
        if !snippet.body.variables.is_empty() {
            self.refuse("the text of `ptx!` can declare only registers: allocate with `shared` or `local`, and pass the address");
        }
        let unknown = snippet
            .body
            .statements
            .iter()
            .any(|statement| matches!(statement, Statement::Opaque(_)));
        snippet.version = version
            .map(|(major, minor)| Version::new(major, minor))
            .or(unknown.then_some(Version::new(8, 0)));
        module.add_function(snippet.body.clone());
        module.version = module.lowest_version();
        if let Err(error) = ptx_dsl_ir::verify(&module) {
            self.refuse(format!(
                "in the text of `ptx!`, `{}`: {}",
                error.opcode.unwrap_or_default(),
                error.message
            ));
        }
    }
}

#[track_caller]
fn address_in<T>(space: Space, reference: &T) -> Raw {
    match super::place_of(reference).filter(|place| place.space == space) {
        Some(place) => with(|builder| builder.address(&place, 0)),
        None => refuse(format!("this reference is not to {} memory", space.name())),
    }
}

/// The address of an element of global memory, for a `.global` operand in `ptx!`.
///
/// The text must not write through the address of an element of a `&[T]` parameter.
#[track_caller]
pub fn global_address<T: Element>(element: &T) -> Val<u64> {
    Val::from_raw(address_in(Space::Global, element))
}

/// The address of an element of shared memory, for a `.shared` operand in `ptx!`.
#[track_caller]
pub fn shared_address<T: Element>(element: &T) -> Val<u32> {
    Val::from_raw(address_in(Space::Shared, element))
}
