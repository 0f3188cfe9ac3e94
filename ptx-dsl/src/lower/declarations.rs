//! Everything in the module but its statements.

use super::Options;
use super::names::{Names, identifier};
use crate::abi::{FAILURE_CLAIM_SYMBOL, FAILURE_RECORD_SYMBOL};
use crate::ssa::{Allocation, Function, Id, LocationId, SharedId, Symbol, Table};
use ptx_dsl_ir::{
    FunctionId, FunctionKind, Length, Linkage, Module, Operand, Parameter, ParameterId, Position,
    PositionId, Region, Space, Target, Type, Variable, VariableId,
};
use rustc_hash::FxHashMap;

const REPORTER: &str = "ptx_dsl_fail";
const PRINT: &str = "vprintf";

/// A module under construction.
pub(super) struct Declarations {
    module: Module,
    pub reporter: Option<FunctionId>,
    print: Option<FunctionId>,
    /// Static, then dynamic.
    pub shared_bytes: (u32, u32),
}

impl Declarations {
    pub fn new(target: Target) -> Self {
        Self { module: Module::new(target), reporter: None, print: None, shared_bytes: (0, 0) }
    }

    pub fn finish(mut self) -> Module {
        self.module.version = self.module.version.max(self.module.lowest_version());
        self.module
    }
}

/// A function under construction. Variables and positions are declared when they are first used.
pub(super) struct Body<'a> {
    source: &'a Function,
    out: &'a mut Declarations,
    pub function: ptx_dsl_ir::Function,
    pub names: Names,
    /// The one shared array, and where each allocation lies in it.
    shared: Option<(VariableId, Table<SharedId, u32>)>,
    variables: FxHashMap<Symbol, ptx_dsl_ir::Symbol>,
    positions: FxHashMap<Position, PositionId>,
    locations: FxHashMap<LocationId, Option<PositionId>>,
}

impl<'a> Body<'a> {
    pub fn new(source: &'a Function, kernel: Option<&Options>, out: &'a mut Declarations) -> Self {
        let mut names = Names::default();
        for reserved in [FAILURE_RECORD_SYMBOL, FAILURE_CLAIM_SYMBOL, REPORTER, PRINT] {
            names.unique(reserved);
        }
        let mut function = ptx_dsl_ir::Function::new(REPORTER, FunctionKind::Func);
        function.linkage = Linkage::Internal;
        if let Some(options) = kernel {
            function = ptx_dsl_ir::Function::new(
                names.unique(&identifier(&options.entry)),
                FunctionKind::Entry,
            );
            function.directives.reqntid = Some(source.block_shape);
            function.directives.reqnctapercluster =
                Some(options.cluster).filter(|&it| it != [1; 3]);
            function.directives.explicitcluster = options.cluster != [1; 3];
            function.directives.maxnreg = options.max_registers;
            function.directives.minnctapersm = options.blocks_per_sm;
        }
        for parameter in &source.parameters {
            // The prefix keeps a name such as `add` from being read as an instruction.
            let name = names.unique(&format!("param_{}", identifier(&parameter.name)));
            let mut declared = match parameter.scalar {
                Some(ty) => Parameter::scalar(name, ty),
                None => Parameter::array(name, parameter.bytes.max(1), parameter.align),
            };
            declared.buffer.clone_from(&parameter.buffer);
            function.add_parameter(declared);
        }
        let (variables, positions, locations) = Default::default();
        Self { source, out, function, names, shared: None, variables, positions, locations }
    }

    pub fn finish(self) -> FunctionId {
        let needed = self.source.snippets.iter().filter_map(|snippet| snippet.version);
        self.out.module.version = needed.fold(self.out.module.version, Ord::max);
        self.out.module.add_function(self.function)
    }

    pub fn symbol(&mut self, symbol: Symbol, offset: i32) -> Operand {
        let mut offset = i64::from(offset);
        let name = match symbol {
            Symbol::Special(special) => return Operand::Special(special),
            Symbol::Parameter(id) => ptx_dsl_ir::Symbol::Parameter(ParameterId(id.0)),
            Symbol::Shared(id) => {
                let shared = self.shared.take().unwrap_or_else(|| self.declare_shared());
                let (array, offsets) = self.shared.insert(shared);
                offset += i64::from(offsets[id]);
                ptx_dsl_ir::Symbol::Module(*array)
            }
            Symbol::Local(id) => self.variable(symbol, |this| {
                let allocation = &this.source.memory.local[id];
                let name = this.names.unique("scratch");
                let mut array =
                    bytes(name, Space::Local, allocation.bytes.into(), allocation.align);
                array.regions.push(region(allocation, 0, format!("local{}", id.index())));
                array
            }),
            Symbol::Data(id) => self.variable(symbol, |this| {
                let data = &this.source.memory.data[id];
                let name = this.names.unique("table");
                let mut variable = bytes(name, Space::Global, data.bytes.len() as u64, data.align);
                variable.initializer = data.bytes.iter().map(|&byte| byte.into()).collect();
                variable
            }),
            Symbol::Reporter => {
                ptx_dsl_ir::Symbol::Function(self.out.reporter.expect("it is defined first"))
            }
            Symbol::Print => {
                let module = &mut self.out.module;
                ptx_dsl_ir::Symbol::Function(
                    *self.out.print.get_or_insert_with(|| module.add_function(vprintf())),
                )
            }
            Symbol::Snippet(_) => unreachable!("a snippet is written out, not called"),
            Symbol::FailureRecord => {
                self.variable(symbol, |_| global(FAILURE_RECORD_SYMBOL, Type::U64))
            }
            Symbol::FailureClaim => {
                self.variable(symbol, |_| global(FAILURE_CLAIM_SYMBOL, Type::U32))
            }
        };
        Operand::Symbol(name, offset)
    }

    fn variable(
        &mut self,
        symbol: Symbol,
        describe: impl FnOnce(&mut Self) -> Variable,
    ) -> ptx_dsl_ir::Symbol {
        if let Some(&name) = self.variables.get(&symbol) {
            return name;
        }
        let name = match describe(self) {
            local if local.space == Space::Local => {
                ptx_dsl_ir::Symbol::Local(self.function.add_variable(local))
            }
            other => ptx_dsl_ir::Symbol::Module(self.out.module.add_variable(other)),
        };
        self.variables.insert(symbol, name);
        name
    }

    fn declare_shared(&mut self) -> (VariableId, Table<SharedId, u32>) {
        let allocations = &self.source.memory.shared;
        let (offsets, size) = self.source.memory.shared_layout();
        let align = allocations.iter().map(|(_, allocation)| allocation.align).max().unwrap_or(1);
        let mut array = bytes(self.names.unique("smem"), Space::Shared, size.into(), align);
        self.out.shared_bytes = (size, 0);
        if size > STATIC_SHARED_LIMIT {
            (array.linkage, array.length) = (Linkage::Extern, Length::Unsized);
            self.out.shared_bytes = (0, size);
        }
        array.regions.extend(allocations.iter().map(|(id, allocation)| {
            region(allocation, offsets[id], format!("shared{}", id.index()))
        }));
        array.regions.sort_by_key(|region| region.offset);
        (self.out.module.add_variable(array), offsets)
    }

    pub fn position(&mut self, id: LocationId) -> Option<PositionId> {
        if let Some(&position) = self.locations.get(&id) {
            return position;
        }
        let frames = &self.source.locations.get(id.index())?.frames;
        let own_package = frames.last()?.package;
        let mut inlined_at = None;
        for frame in frames.iter().rev() {
            let package = Some(frame.package).filter(|package| !package.is_empty());
            let file = if frame.package == own_package {
                self.out.module.add_file(&frame.file, package)
            } else {
                self.out.module.add_file(&format!("{}/{}", frame.package, frame.file), package)
            };
            let position = Position { file, line: frame.line, column: frame.column, inlined_at };
            let add = || self.out.module.add_position(position);
            inlined_at = Some(*self.positions.entry(position).or_insert_with(add));
        }
        self.locations.insert(id, inlined_at);
        inlined_at
    }
}

fn region(allocation: &Allocation, offset: u32, unnamed: String) -> Region {
    let Allocation { bytes, element_bytes, .. } = *allocation;
    Region { name: allocation.name.clone().unwrap_or(unnamed), offset, bytes, element_bytes }
}

fn vprintf() -> ptx_dsl_ir::Function {
    let mut function = ptx_dsl_ir::Function::new(PRINT, FunctionKind::Func);
    function.linkage = Linkage::Extern;
    function.returns.push(Parameter::scalar("count", Type::B32));
    function.parameters =
        ["format", "values"].map(|name| Parameter::scalar(name, Type::B64)).into();
    function
}

/// The most that every target and driver accept with a size.
const STATIC_SHARED_LIMIT: u32 = 48 << 10;

/// PTX has no empty arrays.
fn bytes(name: String, space: Space, count: u64, align: u32) -> Variable {
    let mut variable = Variable::new(name, space, Type::B8, Length::Array(count.max(1)));
    variable.align = align;
    variable
}

/// A variable that the host looks up by name.
fn global(name: &str, ty: Type) -> Variable {
    let mut variable = Variable::new(name, Space::Global, ty, Length::Scalar);
    variable.linkage = Linkage::Visible;
    variable
}
