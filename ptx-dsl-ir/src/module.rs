//! Modules, functions and what they declare.

use crate::{Instruction, Opaque, Space, Symbol, Target, Type, Version};
use rustc_hash::FxHashMap;
use std::cell::LazyCell;

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident),*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub u32);

        impl $name {
            /// Its place in the list that it indexes.
            #[inline]
            pub const fn index(self) -> usize {
                self.0 as usize
            }
        }
    )*};
}

ids! {
    /// An entry of [`Function::registers`].
    Register,
    /// An entry of [`Function::labels`].
    Label,
    /// An entry of [`Function::parameters`] or [`Function::returns`].
    ParameterId,
    /// An entry of [`Module::variables`] or [`Function::variables`].
    VariableId,
    /// An entry of [`Module::functions`].
    FunctionId,
    /// An entry of [`Module::files`].
    FileId,
    /// An entry of [`Module::positions`].
    PositionId
}

/// Appends `item` and gives its index.
fn push<T>(list: &mut Vec<T>, item: T) -> u32 {
    list.push(item);
    (list.len() - 1) as u32
}

/// One PTX file. Addresses are always 64 bits wide.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Module {
    /// The `.version` line.
    pub version: Version,
    /// The `.target` line.
    pub target: Target,
    /// Free comments above the header.
    pub comments: Vec<String>,
    /// The source files.
    pub files: Vec<File>,
    /// The source positions that instructions refer to.
    pub positions: Vec<Position>,
    /// The variables outside any function.
    pub variables: Vec<Variable>,
    /// Kernels, functions and [`Linkage::Extern`] declarations.
    pub functions: Vec<Function>,
}

impl Module {
    /// An empty module at the lowest version that `target` allows.
    pub fn new(target: Target) -> Self {
        Self {
            version: target.lowest_version(),
            target,
            comments: Vec::new(),
            files: Vec::new(),
            positions: Vec::new(),
            variables: Vec::new(),
            functions: Vec::new(),
        }
    }

    /// The id of this file, which is added if it is new.
    pub fn add_file(&mut self, path: &str, package: Option<&str>) -> FileId {
        let new = File { path: path.to_owned(), package: package.map(str::to_owned) };
        let known = self.files.iter().position(|file| *file == new);
        FileId(known.map_or_else(|| push(&mut self.files, new), |index| index as u32))
    }

    /// Adds a position, after the one that it is inlined at.
    pub fn add_position(&mut self, position: Position) -> PositionId {
        PositionId(push(&mut self.positions, position))
    }

    /// Adds a variable, which operands name as [`Symbol::Module`](crate::Symbol::Module).
    pub fn add_variable(&mut self, variable: Variable) -> VariableId {
        VariableId(push(&mut self.variables, variable))
    }

    /// Adds a function.
    pub fn add_function(&mut self, function: Function) -> FunctionId {
        FunctionId(push(&mut self.functions, function))
    }

    /// The functions that a host can launch.
    pub fn kernels(&self) -> impl Iterator<Item = &Function> {
        self.functions.iter().filter(|function| function.kind == FunctionKind::Entry)
    }

    /// A position and the calls that led to it, innermost first.
    pub fn frames(&self, position: PositionId) -> impl Iterator<Item = &Position> {
        let caller = |frame: &&Position| self.positions.get(frame.inlined_at?.index());
        std::iter::successors(self.positions.get(position.index()), caller)
            .take(self.positions.len())
    }
}

/// A place in a source file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Position {
    /// The file.
    pub file: FileId,
    /// Counted from 1.
    pub line: u32,
    /// Counted from 1; 0 if unknown.
    pub column: u32,
    /// The call that this code was inlined into.
    pub inlined_at: Option<PositionId>,
}

/// Who else can see a variable or a function.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Linkage {
    /// This module only.
    Internal,
    /// `.visible`
    Visible,
    /// `.weak`
    Weak,
    /// `.extern`: a function without a body, or dynamic shared memory.
    Extern,
}

/// How many elements a variable or a parameter has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Length {
    /// It is not an array.
    Scalar,
    /// `name[n]`
    Array(u64),
    /// `name[]`, for dynamic shared memory.
    Unsized,
}

impl Length {
    fn bytes(self, ty: Type) -> u64 {
        match self {
            Self::Scalar => ty.bytes().into(),
            Self::Array(count) => count.saturating_mul(ty.bytes().into()),
            Self::Unsized => 0,
        }
    }
}

/// A source file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct File {
    /// What `.file` says.
    pub path: String,
    /// The Cargo package that holds it, carried in a structured comment.
    pub package: Option<String>,
}

/// A variable in memory.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Variable {
    /// A PTX identifier.
    pub name: String,
    /// Who else can see it.
    pub linkage: Linkage,
    /// Where it lives. [`Space::Param`] is for the arguments and results of calls.
    pub space: Space,
    /// The type of each element.
    pub ty: Type,
    /// How many elements it has.
    pub length: Length,
    /// Its alignment in bytes.
    pub align: u32,
    /// The bits of its first elements; the rest are zero.
    pub initializer: Vec<u64>,
    /// The elements of `initializer` that are addresses, in order. Their bits there are zero.
    pub addresses: Vec<InitialAddress>,
    /// The named parts of it, carried in structured comments.
    pub regions: Vec<Region>,
}

impl Variable {
    /// An internal variable, aligned as its type.
    pub fn new(name: impl Into<String>, space: Space, ty: Type, length: Length) -> Self {
        Self {
            name: name.into(),
            linkage: Linkage::Internal,
            space,
            ty,
            length,
            align: ty.bytes(),
            initializer: Vec::new(),
            addresses: Vec::new(),
            regions: Vec::new(),
        }
    }

    /// Its size; 0 if it is unsized.
    pub fn bytes(&self) -> u64 {
        self.length.bytes(self.ty)
    }
}

/// An element of a variable that starts as an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct InitialAddress {
    /// Which element.
    pub index: usize,
    /// A function, or a variable of the module in global or constant memory.
    pub symbol: Symbol,
    /// Bytes to add.
    pub offset: i64,
    /// Whether it is a generic address, or one in the symbol's own space.
    pub is_generic: bool,
    /// The one byte of the address that the element holds, as in a packed struct; 0 is the lowest.
    pub byte: Option<u8>,
}

/// A part of a variable that the source program knows by a name of its own.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Region {
    /// Any text.
    pub name: String,
    /// Bytes from the start of the variable.
    pub offset: u32,
    /// Its size.
    pub bytes: u32,
    /// The size of one element.
    pub element_bytes: u32,
}

/// A parameter or a result of a function.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Parameter {
    /// A PTX identifier.
    pub name: String,
    /// The type of each element.
    pub ty: Type,
    /// How many elements it has.
    pub length: Length,
    /// Its alignment in bytes.
    pub align: u32,
    /// What it points at, carried in a structured comment.
    pub buffer: Option<Buffer>,
    /// Whether it is declared `.reg`. A body then has a register of the same name.
    pub is_register: bool,
}

impl Parameter {
    /// A parameter that holds one value.
    pub fn scalar(name: impl Into<String>, ty: Type) -> Self {
        let (name, length, align) = (name.into(), Length::Scalar, ty.bytes());
        Self { name, ty, length, align, buffer: None, is_register: false }
    }

    /// A parameter that is an array of bytes.
    pub fn array(name: impl Into<String>, bytes: u32, align: u32) -> Self {
        Self { length: Length::Array(bytes.into()), align, ..Self::scalar(name, Type::B8) }
    }

    /// Its size.
    pub fn bytes(&self) -> u64 {
        self.length.bytes(self.ty)
    }
}

/// The buffer that a pointer parameter points at, as the source program knows it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Buffer {
    /// Any text.
    pub name: String,
    /// The size of one element.
    pub element_bytes: u32,
}

/// Who calls a function.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FunctionKind {
    /// `.entry`: the host.
    Entry,
    /// `.func`: other device code.
    Func,
}

/// The directives between a kernel's parameters and its body.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Directives {
    /// The exact shape of a block.
    pub reqntid: Option<[u32; 3]>,
    /// A shape whose product bounds the threads of a block.
    pub maxntid: Option<[u32; 3]>,
    /// The exact shape of a cluster.
    pub reqnctapercluster: Option<[u32; 3]>,
    /// The most blocks in a cluster.
    pub maxclusterrank: Option<u32>,
    /// A launch must give a cluster shape.
    pub explicitcluster: bool,
    /// A launch's grid counts clusters. No device here launches such a kernel.
    pub blocksareclusters: bool,
    /// The most registers for a thread.
    pub maxnreg: Option<u32>,
    /// The fewest blocks that should fit on a multiprocessor.
    pub minnctapersm: Option<u32>,
}

/// A register's name and type.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RegisterDeclaration {
    /// A PTX identifier, with its `%`, that is unique in the function.
    pub name: String,
    /// Its type.
    pub ty: Type,
}

/// One line of a function's body.
#[derive(Clone, Debug, PartialEq)]
pub enum Statement {
    /// The place that a label names.
    Label(Label),
    /// An instruction of the table.
    Instruction(Instruction),
    /// An instruction that the table lacks.
    Opaque(Opaque),
    /// `.pragma`, such as `nounroll`.
    Pragma(String),
    /// A free comment, of any text.
    Comment(String),
}

/// A kernel or a function. It has one scope: the parser renames what nested scopes declare.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Function {
    /// A PTX identifier.
    pub name: String,
    /// Who calls it.
    pub kind: FunctionKind,
    /// Who else can see it. An extern function has no body.
    pub linkage: Linkage,
    /// Its results.
    pub returns: Vec<Parameter>,
    /// Its parameters.
    pub parameters: Vec<Parameter>,
    /// What it asks of a launch.
    pub directives: Directives,
    /// Its registers.
    pub registers: Vec<RegisterDeclaration>,
    /// The names of its labels.
    pub labels: Vec<String>,
    /// The variables declared in its body.
    pub variables: Vec<Variable>,
    /// Its body.
    pub statements: Vec<Statement>,
}

impl Function {
    /// An empty, visible function.
    pub fn new(name: impl Into<String>, kind: FunctionKind) -> Self {
        Self {
            name: name.into(),
            kind,
            linkage: Linkage::Visible,
            returns: Vec::new(),
            parameters: Vec::new(),
            directives: Directives::default(),
            registers: Vec::new(),
            labels: Vec::new(),
            variables: Vec::new(),
            statements: Vec::new(),
        }
    }

    /// Adds a parameter.
    pub fn add_parameter(&mut self, parameter: Parameter) -> ParameterId {
        ParameterId(push(&mut self.parameters, parameter))
    }

    /// Declares a register. The name includes its `%`.
    pub fn add_register(&mut self, name: impl Into<String>, ty: Type) -> Register {
        Register(push(&mut self.registers, RegisterDeclaration { name: name.into(), ty }))
    }

    /// Names a label, which a [`Statement::Label`] then places.
    pub fn add_label(&mut self, name: impl Into<String>) -> Label {
        Label(push(&mut self.labels, name.into()))
    }

    /// Adds a variable, which operands name as [`Symbol::Local`](crate::Symbol::Local).
    pub fn add_variable(&mut self, variable: Variable) -> VariableId {
        VariableId(push(&mut self.variables, variable))
    }

    /// Each `.reg` result and parameter, with the register of its name.
    pub fn passed_registers(&self) -> Vec<(Symbol, Option<Register>)> {
        let results = (0..).map(|id| Symbol::Return(ParameterId(id))).zip(&self.returns);
        let parameters = (0..).map(|id| Symbol::Parameter(ParameterId(id))).zip(&self.parameters);
        let by_name = LazyCell::new(|| {
            FxHashMap::from_iter(self.registers.iter().map(|it| &it.name).zip((0..).map(Register)))
        });
        let passed = results.chain(parameters).filter(|(_, parameter)| parameter.is_register);
        passed.map(|(symbol, parameter)| (symbol, by_name.get(&parameter.name).copied())).collect()
    }

    /// Appends an instruction.
    pub fn push(&mut self, instruction: Instruction) {
        self.statements.push(Statement::Instruction(instruction));
    }

    /// Its instructions of the table, in order.
    pub fn instructions(&self) -> impl Iterator<Item = &Instruction> {
        self.statements.iter().filter_map(|statement| match statement {
            Statement::Instruction(instruction) => Some(instruction),
            _ => None,
        })
    }
}
