//! The state of the build that is running on this thread, and the appending of instructions.

use super::control::Flow;
use super::duties::Duties;
use super::frames::Frames;
use super::naming::Unnamed;
use super::raw::{Raw, Source, bits_type, class_of, operation_type};
use crate::abi::{CheckSite, MessagePart, ParameterInfo};
use crate::kernel::Options;
use crate::memory::Memory;
use crate::pipeline::role::Warps;
use crate::ssa::{
    Block, CheckId, Emit, Folder, Function, LocationId, Scope, Symbol, Value, Values,
};
use crate::{BuildError, Target};
use ptx_dsl_ir::{Op, Special, Type};
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};
use std::cell::RefCell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicU32, Ordering};

pub(crate) struct Builder {
    pub kernel: &'static str,
    pub target: Target,
    pub waits_for_prerequisite: bool,
    pub is_cooperative: bool,
    pub options: Options,
    pub function: Function,
    /// Where instructions go. After an exit, a block that nothing leads to.
    pub block: Block,
    pub frames: Frames,
    pub flow: Flow,
    pub memory: Memory,
    pub duties: Duties,
    pub warps: Warps,
    pub parameters: Vec<ParameterInfo>,
    /// What the next `let` gives its name to.
    pub latest: Option<Value>,
    pub unnamed: Vec<Unnamed>,
    serial: u32,
    locations: FxHashMap<SmallVec<[usize; 4]>, LocationId>,
    checks: FxHashMap<(LocationId, Vec<MessagePart>), CheckId>,
}

thread_local! {
    static CURRENT: RefCell<Option<Box<Builder>>> = const { RefCell::new(None) };
}

/// The running build, which goes back to the thread when this is dropped.
///
/// Every use of [`with`] is compiled anew in the user's crate, so its work is done here instead.
struct Loan(Option<Box<Builder>>);

impl Loan {
    #[track_caller]
    fn take() -> Self {
        let mut builder = CURRENT.take();
        if let Some(builder) = &mut builder {
            builder.frames.move_to(panic::Location::caller());
        }
        Self(builder)
    }

    #[track_caller]
    fn builder(&mut self) -> &mut Builder {
        self.0.as_mut().expect("device code was called on the host: only a `#[kernel]` can call it")
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        if let Some(builder) = self.0.take() {
            CURRENT.set(Some(builder));
        }
    }
}

/// Gives access to the running build, and notes the caller's position.
#[track_caller]
pub(crate) fn with<R>(action: impl FnOnce(&mut Builder) -> R) -> R {
    action(Loan::take().builder())
}

#[track_caller]
pub(crate) fn try_with<R>(action: impl FnOnce(&mut Builder) -> R) -> Option<R> {
    Loan::take().0.as_deref_mut().map(action)
}

/// Ends the build with a [`BuildError`] at the current line of device code. It is how a library
/// refuses comptime values, from a plain function or in `host!`.
///
/// # Panics
/// If no kernel is being built.
#[track_caller]
pub fn refuse(message: impl Into<String>) -> ! {
    let error = with(|builder| builder.error(message.into()));
    raise(error)
}

fn raise(error: BuildError) -> ! {
    // Unwinding without the panic hook prints nothing, which would leave an abort unexplained.
    if cfg!(panic = "abort") {
        panic!("{error}");
    }
    panic::resume_unwind(Box::new(error))
}

impl Builder {
    pub fn new(kernel: &'static str, target: Target, options: Options, frames: Frames) -> Self {
        static BUILDS: AtomicU32 = AtomicU32::new(1);
        let function = Function::new(options.block_shape());
        Self {
            kernel,
            target,
            waits_for_prerequisite: false,
            is_cooperative: false,
            options,
            block: function.entry(),
            function,
            frames,
            flow: Flow::default(),
            memory: Memory::default(),
            duties: Duties::default(),
            warps: Warps::default(),
            parameters: Vec::new(),
            latest: None,
            unnamed: Vec::new(),
            serial: BUILDS.fetch_add(1, Ordering::Relaxed),
            locations: FxHashMap::default(),
            checks: FxHashMap::default(),
        }
    }

    /// Runs `body` with this as the thread's build.
    pub fn run(self, body: impl FnOnce()) -> Result<Self, BuildError> {
        let outer = CURRENT.replace(Some(Box::new(self)));
        let outcome = panic::catch_unwind(AssertUnwindSafe(body));
        let builder = CURRENT.replace(outer).expect("a nested build puts this one back");
        match outcome.map_err(|payload| payload.downcast::<BuildError>()) {
            Ok(()) => Ok(*builder),
            Err(Ok(error)) => Err(*error),
            Err(Err(payload)) => panic::resume_unwind(payload),
        }
    }

    fn error(&self, message: String) -> BuildError {
        BuildError { kernel: self.kernel, location: self.frames.location(), message }
    }

    pub fn refuse(&self, message: impl Into<String>) -> ! {
        raise(self.error(message.into()))
    }

    /// Refuses at a position that was noted earlier.
    pub fn refuse_at(&self, location: LocationId, message: &str) -> ! {
        let location = self.function.locations[location.0 as usize].clone();
        raise(BuildError { kernel: self.kernel, location, message: message.into() })
    }

    pub fn location(&mut self) -> LocationId {
        *self.locations.entry(self.frames.key()).or_insert_with(|| {
            self.function.locations.push(self.frames.location());
            LocationId(self.function.locations.len() as u32 - 1)
        })
    }

    pub fn raw(&self, ty: Type, source: Source) -> Raw {
        Raw { ty, build: self.serial, source }
    }

    pub fn wrap(&mut self, ty: Type, value: Value) -> Raw {
        match self.function.as_constant(value) {
            Some(bits) => Raw { ty, build: 0, source: Source::Constant(bits) },
            None => {
                self.latest = Some(value);
                self.raw(ty, Source::Value(value))
            }
        }
    }

    /// What `raw` is for the code being staged, as opposed to the exits that are pending.
    pub fn live(&self, raw: Raw) -> Raw {
        if raw.build != 0 && raw.build != self.serial {
            self.refuse("this value was made while another kernel was built");
        }
        self.flow.on_edge(raw, u32::MAX).retyped(raw.ty)
    }

    pub fn as_constant(&self, raw: Raw) -> Option<u64> {
        if let Source::Constant(bits) = self.live(raw).source { Some(bits) } else { None }
    }

    pub fn value(&mut self, raw: Raw) -> Value {
        match self.live(raw).source {
            Source::Constant(bits) => self.function.constant(class_of(raw.ty), bits),
            Source::Undefined => self.function.undefined(class_of(raw.ty)),
            Source::Value(value) => value,
            Source::Unread { cell, leaf, stamp } => {
                let loaded = self.read_late(cell, leaf, stamp);
                self.value(loaded)
            }
            Source::Select(index) => {
                let [condition, then, otherwise] = self.memory.cells.selects[index as usize];
                let selected = self.select(condition, then, otherwise);
                self.value(selected)
            }
            Source::Split(_) => unreachable!("`live` resolves splits"),
        }
    }

    /// The least and greatest bit patterns that the value's register can hold.
    pub fn range(&mut self, raw: Raw) -> (u64, u64) {
        let value = self.value(raw);
        self.function.range(value)
    }

    pub fn assume_range(&mut self, raw: Raw, min: u64, max: u64) {
        if let Source::Value(value) = self.live(raw).source {
            self.function.assume_range(value, min, max);
        }
    }

    /// Appends an instruction, which the target must have.
    pub fn emit(
        &mut self,
        op: Op,
        args: &[Raw],
        results: &[Type],
        must_fit: Option<Type>,
    ) -> SmallVec<[Raw; 4]> {
        let form = op.form();
        if let Some(reason) = form.illegal {
            self.refuse(format!("there is no `{op}`: {reason}"));
        }
        self.require(
            &format_args!("`{op}`"),
            form.requirement.target,
            form.requirement.alternative,
        );
        let args: Values = args.iter().map(|&arg| self.value(arg)).collect();
        if form.effects.synchronises || form.effects.asynchronous {
            self.memory.disturb();
        }
        let classes: SmallVec<[_; 4]> = results.iter().map(|&ty| class_of(ty)).collect();
        if let (true, &[class]) = (form.is_pure(), &classes[..]) {
            let (function, scope) = (&mut self.function, &mut Scope::default());
            let mut folder = Folder { function, scope, block: self.block, location: LocationId(0) };
            if let Some(constant) = folder.constant_result(op, &args, class, must_fit) {
                return smallvec![self.wrap(results[0], constant)];
            }
        }
        let location = self.location();
        let emit = Emit { op, args: &args, results: &classes, must_fit, location };
        let values = self.function.emit(self.block, emit);
        results.iter().zip(values).map(|(&ty, value)| self.wrap(ty, value)).collect()
    }

    pub fn require(&self, what: &dyn std::fmt::Display, needed: Target, alternative: &str) {
        if !self.target.includes(needed) {
            let target = self.target;
            self.refuse(format!(
                "{what} needs {needed}, but the target is {target}; instead, {alternative}"
            ));
        }
    }

    /// Appends an instruction with one result.
    pub fn op(&mut self, op: Op, ty: Type, args: &[Raw]) -> Raw {
        self.emit(op, args, &[ty], None)[0]
    }

    /// Appends an instruction with no result.
    pub fn effect(&mut self, op: Op, args: &[Raw]) {
        self.emit(op, args, &[], None);
    }

    pub fn call(&mut self, callee: Symbol, args: &[Raw], results: &[Type]) -> SmallVec<[Raw; 4]> {
        let callee = self.function.address(callee, 0);
        let args = [&[self.wrap(Type::U64, callee)], args].concat();
        self.emit(Op::Call { uni: false }, &args, results, None)
    }

    pub fn special(&mut self, special: Special) -> Raw {
        let location = self.location();
        let value = self.function.special(self.block, special, location);
        self.wrap(special.ty(), value)
    }

    pub fn select(&mut self, condition: Raw, then: Raw, otherwise: Raw) -> Raw {
        let (then, otherwise, ty) = (self.live(then), self.live(otherwise), then.ty);
        match (self.as_constant(condition), ty) {
            (Some(0), _) => otherwise,
            (Some(_), _) => then,
            _ if then == otherwise || otherwise.source == Source::Undefined => then,
            _ if then.source == Source::Undefined => otherwise,
            (None, Type::Pred) => {
                let inverse = self.op(Op::Not { ty }, ty, &[condition]);
                let then = self.op(Op::And { ty }, ty, &[condition, then]);
                let otherwise = self.op(Op::And { ty }, ty, &[inverse, otherwise]);
                self.op(Op::Or { ty }, ty, &[then, otherwise])
            }
            (None, Type::F32 | Type::F64) => {
                self.op(Op::Selp { ty }, ty, &[then, otherwise, condition])
            }
            _ => self.op(Op::Selp { ty: bits_type(ty) }, ty, &[then, otherwise, condition]),
        }
    }

    /// The site of a check, and its values as the failure record holds them. Each `{}` in the
    /// message shows the next value.
    fn site(&mut self, message: &Message) -> (CheckId, Values, LocationId) {
        let (mut parts, mut values) = (Vec::new(), Values::new());
        for piece in &message.0 {
            let raw = match *piece {
                Piece::Text(ref text) => {
                    parts.push(MessagePart::Text(text.clone()));
                    continue;
                }
                Piece::Value(raw) => raw,
                Piece::Formatted(_, ref specification) => self.refuse(format!(
                    "a failed check cannot format its values with `:{specification}`: use `{{}}`"
                )),
            };
            if values.len() == crate::abi::FAILURE_VALUES {
                self.refuse(format!("a message can show at most {} run-time values", values.len()));
            }
            let (part, recorded) = match operation_type(raw.ty) {
                Type::S32 | Type::S64 => {
                    (MessagePart::Signed(values.len()), self.cast(raw, Type::S64))
                }
                Type::U32 | Type::U64 => (MessagePart::Unsigned(values.len()), raw),
                Type::Pred => (MessagePart::Bool(values.len()), self.cast(raw, Type::U32)),
                Type::F64 => (MessagePart::F64(values.len()), self.reinterpret(raw, Type::U64)),
                _ => {
                    let single = self.cast(raw, Type::F32);
                    (MessagePart::F32(values.len()), self.reinterpret(single, Type::U32))
                }
            };
            parts.push(part);
            values.push(self.value(recorded));
        }
        let location = self.location();
        let check = *self.checks.entry((location, parts)).or_insert_with_key(|(_, parts)| {
            let location = self.function.locations[location.0 as usize].clone();
            self.function.checks.push(CheckSite { location, message: parts.clone() });
            CheckId(self.function.checks.len() as u32 - 1)
        });
        (check, values, location)
    }

    /// Makes the launch fail, before any later effect of this thread, unless `ok` holds.
    pub fn check(&mut self, ok: Raw, message: impl FnOnce() -> Message) {
        if self.as_constant(ok) == Some(1) {
            return;
        }
        let (latest, ok) = (self.latest, self.value(ok));
        let (check, values, location) = self.site(&message());
        self.function.check(self.block, ok, check, &values, location);
        self.latest = latest;
    }

    pub fn fail(&mut self, message: &Message) {
        let (check, values, location) = self.site(message);
        self.function.fail(self.block, check, &values, location);
        self.block = self.function.add_block();
    }
}

/// A part of a message.
#[derive(Clone)]
pub enum Piece {
    /// Shown as it is.
    Text(String),
    /// Known only when the kernel runs.
    Value(Raw),
    /// The same, with what follows the `:` in the format string.
    Formatted(Raw, String),
}

/// What a failed check says.
pub(crate) struct Message(pub Vec<Piece>);

impl Message {
    /// Each `{}` in the template shows the next value. Never pass a user's text as the template.
    pub fn new(template: &str, values: &[Raw]) -> Self {
        let mut values = values.iter().map(|&value| Piece::Value(value));
        let with_value = |text: &str| [Some(Piece::Text(text.into())), values.next()];
        Self(template.split("{}").flat_map(with_value).flatten().collect())
    }
}
