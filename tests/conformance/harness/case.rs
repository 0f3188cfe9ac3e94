//! One launch of one kernel, and how its results are judged.

use super::machine::{self, Machine, Side, Simulated};
use bytemuck::Pod;
use ptx_dsl_ir::{Function, Op, Target, Version};
use ptx_sim::{Class, Options};
use std::collections::HashSet;
use std::fmt::Debug;

/// The differences that are listed for one buffer, unless it has a judge of its own.
const SHOWN: usize = 8;

/// Makes bytes for one side, from the addresses of the buffers before them.
type Contents = Box<dyn Fn(Side, &[u64]) -> Vec<u8> + Send + Sync>;
/// Lists what is wrong, given the simulator's bytes and the GPU's.
type Judge = Box<dyn Fn(&[u8], &[u8]) -> Vec<String> + Send + Sync>;

pub(super) enum Argument {
    Value(Contents),
    Buffer(Contents, Option<Judge>),
}

/// A kernel with its arguments, which are added in the order of its parameters.
pub struct Case {
    name: String,
    body: String,
    traps: bool,
    pub(super) options: Options,
    pub(super) grid: [u32; 3],
    pub(super) block: [u32; 3],
    pub(super) dynamic_shared_bytes: u32,
    pub(super) arguments: Vec<Argument>,
}

/// A case's whole PTX.
pub struct Source {
    pub text: String,
    pub target: Target,
    pub entry: String,
    pub forms: HashSet<Op>,
}

fn fixed<T: Pod>(data: &[T]) -> Contents {
    let bytes = bytemuck::cast_slice(data).to_vec();
    Box::new(move |_, _| bytes.clone())
}

impl Case {
    /// One warp of a module with one kernel. `body` has no header: it gets the lowest target, from
    /// sm_80 on, and the lowest version that the table claims for its instructions.
    pub fn new(name: impl ToString, body: impl Into<String>) -> Self {
        Self {
            name: name.to_string(),
            body: body.into(),
            traps: false,
            options: Options::default(),
            grid: [1; 3],
            block: [32, 1, 1],
            dynamic_shared_bytes: 0,
            arguments: Vec::new(),
        }
    }

    pub fn grid(self, grid: [u32; 3]) -> Self {
        Self { grid, ..self }
    }

    pub fn block(self, block: [u32; 3]) -> Self {
        Self { block, ..self }
    }

    pub fn dynamic_shared(self, dynamic_shared_bytes: u32) -> Self {
        Self { dynamic_shared_bytes, ..self }
    }

    /// Lets the checker pass over a class of errors.
    pub fn allow(self, class: Class) -> Self {
        Self { options: self.options.allow(class), ..self }
    }

    /// The kernel must end in a trap on both sides.
    pub fn traps(self) -> Self {
        Self { traps: true, ..self }
    }

    fn with(mut self, argument: Argument) -> Self {
        self.arguments.push(argument);
        self
    }

    /// A parameter passed by value.
    pub fn scalar<T: Pod>(self, value: T) -> Self {
        self.with(Argument::Value(fixed(&[value])))
    }

    /// A parameter, such as a tensor map, made from the addresses of the buffers before it.
    pub fn computed(self, make: impl Fn(Side, &[u64]) -> Vec<u8> + Send + Sync + 'static) -> Self {
        self.with(Argument::Value(Box::new(make)))
    }

    /// A pointer to a buffer that is not compared.
    pub fn input<T: Pod>(self, data: &[T]) -> Self {
        self.with(Argument::Buffer(fixed(data), None))
    }

    /// An [`input`](Self::input) made from the addresses of the buffers before it.
    pub fn computed_input(
        self,
        make: impl Fn(Side, &[u64]) -> Vec<u8> + Send + Sync + 'static,
    ) -> Self {
        self.with(Argument::Buffer(Box::new(make), None))
    }

    /// A pointer to a buffer that starts as `data`, and must end with the same bits on both sides.
    pub fn output<T: Pod + Debug>(self, data: &[T]) -> Self {
        self.output_within(data, |_, a, b| bytemuck::bytes_of(&a) == bytemuck::bytes_of(&b))
    }

    /// An output whose elements must satisfy `agree(index, simulator's, GPU's)`.
    pub fn output_within<T: Pod + Debug>(
        self,
        data: &[T],
        agree: impl Fn(usize, T, T) -> bool + Send + Sync + 'static,
    ) -> Self {
        let place = self.arguments.len();
        self.output_judged(data, move |ours, theirs| {
            let wrong: Vec<_> =
                (0..ours.len()).filter(|&i| !agree(i, ours[i], theirs[i])).collect();
            let line = |&i: &usize| {
                format!("argument {place}[{i}]: simulator {:x?}, GPU {:x?}", ours[i], theirs[i])
            };
            let total = format!("{} of {} elements differ", wrong.len(), ours.len());
            wrong
                .iter()
                .take(SHOWN)
                .map(line)
                .chain((wrong.len() > SHOWN).then_some(total))
                .collect()
        })
    }

    /// An output for which `judge(simulator's, GPU's)` lists what is wrong. Without a GPU, it is
    /// given the simulator's twice.
    pub fn output_judged<T: Pod>(
        self,
        data: &[T],
        judge: impl Fn(&[T], &[T]) -> Vec<String> + Send + Sync + 'static,
    ) -> Self {
        self.computed_output(fixed(data), judge)
    }

    /// The same for `count` zeros, which take no memory until the case runs.
    pub fn zeros_judged<T: Pod>(
        self,
        count: usize,
        judge: impl Fn(&[T], &[T]) -> Vec<String> + Send + Sync + 'static,
    ) -> Self {
        self.computed_output(move |_, _| vec![0; count * size_of::<T>()], judge)
    }

    /// The same for contents that are made when the case runs.
    pub fn computed_output<T: Pod>(
        self,
        make: impl Fn(Side, &[u64]) -> Vec<u8> + Send + Sync + 'static,
        judge: impl Fn(&[T], &[T]) -> Vec<String> + Send + Sync + 'static,
    ) -> Self {
        let typed = bytemuck::pod_collect_to_vec::<u8, T>;
        let judge = move |ours: &[u8], theirs: &[u8]| judge(&typed(ours), &typed(theirs));
        self.with(Argument::Buffer(Box::new(make), Some(Box::new(judge))))
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub(super) fn in_suite(self, suite: &str) -> Self {
        Self { name: format!("{suite}/{}", self.name), ..self }
    }

    pub fn source(&self) -> Result<Source, String> {
        let text = |version: Version, target: Target| {
            format!(".version {version}\n.target {target}\n.address_size 64\n{}\n", self.body)
        };
        let widest = text(Version::new(9, 0), Target::Sm90a);
        let module = ptx_dsl_ir::parse(&widest).map_err(|error| error.to_string())?;
        let needed = module.requirement();
        let target =
            if needed.target.includes(Target::Sm80) { needed.target } else { Target::Sm80 };
        let instructions = module.functions.iter().flat_map(Function::instructions);
        Ok(Source {
            text: text(needed.version.max(target.lowest_version()), target),
            target,
            entry: module.kernels().next().ok_or("it has no kernel")?.name.clone(),
            forms: instructions.map(|instruction| instruction.op).collect(),
        })
    }

    /// Runs the simulator's side alone.
    pub fn simulate(&self) -> Result<(), String> {
        let ours = self.results(&Simulated::new(self.options), &self.source()?)?;
        self.judge(&ours, &ours)
    }

    pub(super) fn compare(&self, gpu: &impl Machine, source: &Source) -> Result<(), String> {
        let ours = self.results(&Simulated::new(self.options), source)?;
        self.judge(&ours, &self.results(gpu, source)?)
    }

    fn results<M: Machine>(&self, machine: &M, source: &Source) -> Result<Vec<Vec<u8>>, String> {
        match machine::run(machine, self, source) {
            Ok(Some(_)) if self.traps => Err("it did not trap".into()),
            Ok(None) if !self.traps => Err("it trapped, or its launch failed".into()),
            outcome => outcome.map(Option::unwrap_or_default),
        }
        .map_err(|error| format!("{:?}: {error}", M::SIDE))
    }

    fn judge(&self, ours: &[Vec<u8>], theirs: &[Vec<u8>]) -> Result<(), String> {
        let judges = self.arguments.iter().filter_map(|argument| match argument {
            Argument::Buffer(_, judge) => judge.as_ref(),
            Argument::Value(_) => None,
        });
        let outputs = judges.zip(ours.iter().zip(theirs));
        let lines = outputs.flat_map(|(judge, (ours, theirs))| judge(ours, theirs));
        let report: String = lines.map(|line| format!("\n    {line}")).collect();
        if report.is_empty() { Ok(()) } else { Err(report) }
    }
}
