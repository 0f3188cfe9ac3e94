//! Warps that do one job.

use super::chain::Chain;
use crate::instruction::registers;
use crate::instruction::thread::block_threads;
use crate::ssa::LocationId;
use crate::stage::builder::{Builder, refuse, with};
use crate::stage::carry::{Restore, Saved, no_undefined};
use crate::stage::raw::Raw;
use crate::value::compare::{PartialEq as _, PartialOrd as _};
use crate::{
    Carry, Comptime, Int, NamedBarriers, Number, Stage, Target, Val, device, elect_one, lit,
    sync_threads, sync_warp, target, thread_rank, uniform_warp_index,
};

/// Consecutive warps of a block that do one job, with indices and a barrier of their own.
///
/// Each new role takes the next warps, and the build fails unless they make up the block.
///
/// ```
/// use ptx_dsl::prelude::*;
///
/// #[kernel(block = 384)]
/// fn two_jobs(marks: &mut [u32], squares: &mut [u32]) {
///     let few = Role::warpgroups(1).registers(40);
///     let many = Role::warpgroups(2).registers(232);
///     few.run(|| marks[few.thread_index()] = 1);
///     many.run(|| squares[many.thread_index()] = (many.thread_index() as u32).pow(2));
/// }
///
/// assert!(two_jobs().ptx(Target::Sm90a)?.contains("setmaxnreg.inc.sync.aligned.u32 232"));
/// # Ok::<(), ptx_dsl::BuildError>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Role {
    first_warp: usize,
    warps: usize,
    /// Whether each of its warpgroups acts alone.
    is_divided: bool,
}

/// A role that took warps of the block.
struct Declared {
    role: Role,
    location: LocationId,
    registers: Option<usize>,
    has_run: bool,
}

/// What a build knows about the warps of its block.
#[derive(Default)]
pub(crate) struct Warps {
    pub uniform_index: Option<Raw>,
    pub named_barriers: usize,
    declared: Vec<Declared>,
    barriers: Vec<(Role, NamedBarriers)>,
    pub(super) chain: Option<Chain>,
    /// The role whose `run` is being staged, unless that is the whole block.
    pub running: Option<Role>,
}

impl Warps {
    fn declaration(&mut self, role: Role) -> Option<&mut Declared> {
        self.declared.iter_mut().find(|own| own.role == Role { is_divided: false, ..role })
    }
}

/// The value, which is below `count`, in a form that lets the optimiser see so.
fn below(value: Val<u32>, count: usize) -> Val<usize> {
    let last = lit(count as u32 - 1);
    if count.is_power_of_two() { value & last } else { value.min(last) }.cast()
}

impl Role {
    /// The next `count` warps of the block.
    #[track_caller]
    pub fn warps(count: impl Comptime<usize>) -> Self {
        let (warps, threads) = (count.into_host(), block_threads());
        with(|builder| {
            let first_warp = builder.warps.declared.iter().map(|own| own.role.warps).sum::<usize>();
            if warps == 0 {
                builder.refuse("a role needs at least one warp");
            }
            if warps > threads / 32 - first_warp {
                builder.refuse(format!(
                    "with this role, the roles have {} threads, but the block has {threads}",
                    warps.saturating_add(first_warp).saturating_mul(32)
                ));
            }
            let (role, location) =
                (Self { first_warp, warps, is_divided: false }, builder.location());
            builder.warps.declared.push(Declared {
                role,
                location,
                registers: None,
                has_run: false,
            });
            role
        })
    }

    /// The next `count` warpgroups of the block, of 128 threads each.
    #[track_caller]
    pub fn warpgroups(count: impl Comptime<usize>) -> Self {
        let role = Self::warps(count.into_host().saturating_mul(4));
        role.require_warpgroups("this role");
        role
    }

    /// All threads of the block, which must be whole warps. It takes none away from other roles.
    #[track_caller]
    pub fn block() -> Self {
        let threads = block_threads();
        if !threads.is_multiple_of(32) {
            refuse(format!("this needs a block of whole warps, but it has {threads} threads"));
        }
        Self { first_warp: 0, warps: threads / 32, is_divided: false }
    }

    /// The role whose [`run`](Self::run) this is called in, or else the [`block`](Self::block).
    #[track_caller]
    pub fn current() -> Self {
        match with(|builder| builder.warps.running) {
            Some(role) => role,
            None => Self::block(),
        }
    }

    /// Gives each of its threads `count` registers, a multiple of 8 from 24 to 256, from when it
    /// first runs. The build fails if the roles together want more than the block
    /// [starts with](registers::at_launch). Only sm_90a moves registers; elsewhere this does nothing.
    /// PTX: `setmaxnreg`, in [`run`](Self::run).
    #[track_caller]
    #[must_use]
    pub fn registers(self, count: impl Comptime<usize>) -> Self {
        let count = registers::checked(count.into_host()) as usize;
        self.require_warpgroups("a role with a budget of registers");
        with(|builder| match builder.warps.declaration(self) {
            Some(declared) if !declared.has_run => declared.registers = Some(count),
            _ => builder
                .refuse("give registers to a new role, as in `Role::warpgroups(1).registers(40)`"),
        });
        self
    }

    /// The same warps, with each warpgroup on its own: 128 threads with their own indices and barrier.
    #[track_caller]
    #[must_use]
    pub fn per_warpgroup(self) -> Self {
        self.require_warpgroups("a role that is divided into warpgroups");
        Self { is_divided: self.warps > 4, ..self }
    }

    /// The warps of both, which must be neighbours.
    #[track_caller]
    #[must_use]
    pub fn and(self, other: Self) -> Self {
        if self.end() != other.first_warp && other.end() != self.first_warp {
            refuse("only roles that were declared one after the other can be joined");
        }
        let first_warp = self.first_warp.min(other.first_warp);
        Self { first_warp, warps: self.warps + other.warps, is_divided: false }
    }

    fn end(self) -> usize {
        self.first_warp + self.warps
    }

    #[track_caller]
    fn require_warpgroups(self, what: &str) {
        if !self.first_warp.is_multiple_of(4) || !self.warps.is_multiple_of(4) {
            refuse(format!(
                "{what} must be whole warpgroups, which start at multiples of 4 warps, but it has \
                 warps {}..{}: declare roles of single warps last",
                self.first_warp,
                self.end()
            ));
        }
    }

    fn includes(self, other: Self) -> bool {
        self.first_warp <= other.first_warp && other.end() <= self.end()
    }

    pub(crate) fn overlaps(self, other: Self) -> bool {
        self.first_warp < other.end() && other.first_warp < self.end()
    }

    /// Refuses code that threads of other roles would run too.
    #[track_caller]
    pub(super) fn require_running(self, what: &str) {
        if !self.includes(Self::current()) {
            refuse(format!(
                "{what} is for the threads of warps {}..{}: call it inside that role's `run`",
                self.first_warp,
                self.end()
            ));
        }
    }

    fn own_warps(self) -> usize {
        if self.is_divided { 4 } else { self.warps }
    }

    /// The number of its threads, a constant.
    pub fn threads(self) -> Val<usize> {
        lit(self.own_warps() * 32)
    }

    /// This thread's index in the role.
    #[track_caller]
    pub fn thread_index(self) -> Val<usize> {
        self.require_running("`thread_index`");
        let rank = thread_rank().cast::<Val<u32>>().wrapping_sub(lit(self.first_warp as u32 * 32));
        below(rank, self.own_warps() * 32)
    }

    /// The index of this thread's warp in the role. ptxas knows that all lanes agree on it.
    #[track_caller]
    pub fn warp_index(self) -> Val<usize> {
        self.require_running("`warp_index`");
        if self.warps == 1 {
            return lit(0);
        }
        let warp = uniform_warp_index().cast::<Val<u32>>();
        below(warp.wrapping_sub(lit(self.first_warp as u32)), self.own_warps())
    }

    /// The index of this thread's warpgroup in the role. ptxas knows that all lanes agree on it.
    #[track_caller]
    pub fn warpgroup_index(self) -> Val<usize> {
        self.require_warpgroups("a role that counts its warpgroups");
        self.warp_index() / lit(4)
    }

    /// True in one thread of the role, always the same. All lanes of a warp call it together.
    /// PTX: `elect.sync` in its first warp, or before sm_90 a test for lane 0.
    #[track_caller]
    pub fn elect_one(self) -> Val<bool> {
        elect_in(self.warp_index().eq(&lit(0)))
    }

    /// Waits for all threads of the role, and orders their memory accesses. A role of several warps
    /// takes a [`NamedBarrier`](crate::NamedBarrier) for this, or one for each warpgroup.
    /// PTX: `barrier.sync.aligned`, or `bar.warp.sync` for one warp.
    #[track_caller]
    pub fn sync(self) {
        self.require_running("`sync`");
        // Inside another role, a named barrier lets the roles meet from different lines.
        if self == Self::block() && self == Self::current() {
            return sync_threads();
        }
        if self.warps == 1 {
            return sync_warp();
        }
        let known = with(|builder| builder.warps.barriers.iter().copied().find(|it| it.0 == self));
        let barriers = known.map(|(_, barriers)| barriers).unwrap_or_else(|| {
            let barriers = NamedBarriers::new(self.warps / self.own_warps(), self.threads());
            with(|builder| builder.warps.barriers.push((self, barriers)));
            barriers
        });
        let undivided = Self { is_divided: false, ..self };
        barriers[if self.is_divided { undivided.warpgroup_index() } else { lit(0) }].sync();
    }

    /// Runs `body` in the role's threads, with its registers. The other threads go straight on, and
    /// these do too when they are done. `sync_threads` is refused inside; use [`sync`](Self::sync).
    ///
    /// Runs with nothing but arithmetic between them become the sides of one branch, which ptxas makes
    /// better code of.
    #[track_caller]
    pub fn run(self, body: impl FnOnce()) {
        let around = Self::current();
        if !around.includes(self) {
            refuse("this role's threads never get here, since this is inside another role's `run`");
        }
        let mut is_member = lit(true);
        if self.first_warp > around.first_warp {
            is_member &= uniform_warp_index().ge(&lit(self.first_warp));
        }
        if self.end() < around.end() {
            is_member &= uniform_warp_index().lt(&lit(self.end()));
        }
        let is_conditional = is_member.as_constant().is_none();
        let running = (self != Self::block()).then_some(self);
        let outer = with(|builder| std::mem::replace(&mut builder.warps.running, running));
        let mut chain = with(|builder| builder.chain_to(self));
        run_if(is_member, self, || {
            body();
            chain.ends.push((self, with(|builder| builder.block)));
        });
        with(|builder| {
            builder.warps.running = outer;
            if is_conditional {
                builder.end_chain(chain);
            }
        });
    }

    fn take_registers(self) {
        let budget = with(|builder| {
            let declared = builder.warps.declaration(self)?;
            declared.registers.filter(|_| !std::mem::replace(&mut declared.has_run, true))
        });
        if let Some(count) = budget.filter(|_| target().includes(Target::Sm90a)) {
            if count > registers::at_launch().constant() {
                registers::increase_to(count);
            } else {
                registers::decrease_to(count);
            }
        }
    }
}

#[device]
fn elect_in(is_first_warp: bool) -> bool {
    is_first_warp && elect_one()
}

#[device]
fn run_if(is_member: bool, role: Role, body: impl FnOnce()) {
    if is_member {
        role.take_registers();
        body();
    }
}

impl Builder {
    /// Refuses roles whose threads or registers do not add up.
    pub fn verify_roles(&self) {
        let declared = &self.warps.declared;
        let Some(last) = declared.last() else { return };
        let threads = self.options.block_shape().iter().product::<u32>() as usize;
        if last.role.end() * 32 != threads {
            let taken = last.role.end() * 32;
            let message = format!("the roles have {taken} threads, but the block has {threads}");
            self.refuse_at(last.location, &message);
        }
        if let Some(idle) = declared.iter().find(|own| own.registers.is_some() && !own.has_run) {
            let message = "this role has a budget of registers, but never runs: call its `run`";
            self.refuse_at(idle.location, message);
        }
        if !self.target.includes(Target::Sm90a) {
            return;
        }
        let at_launch = self.options.registers_at_launch(self.target);
        let shares =
            declared.iter().map(|own| (own.role.warps * 32, own.registers.unwrap_or(at_launch)));
        let wanted: usize = shares.clone().map(|(threads, each)| threads * each).sum();
        if wanted > threads * at_launch {
            let terms: Vec<_> =
                shares.map(|(threads, each)| format!("{threads} x {each}")).collect();
            let message = format!(
                "the roles want {} = {wanted} registers, but the block starts with {threads} x \
                 {at_launch} = {}, so it would wait for ever: lower a role's `registers`",
                terms.join(" + "),
                threads * at_launch
            );
            self.refuse_at(last.location, &message);
        }
    }
}

#[diagnostic::do_not_recommend]
impl Stage for Role {
    type Staged = Self;
}

#[diagnostic::do_not_recommend]
impl Carry for Role {
    fn save(&self, saved: &mut Saved) {
        saved.host(self);
    }

    fn restore(&mut self, restore: &mut Restore<'_>) {
        restore.skip();
    }

    fn undefined() -> Self {
        no_undefined::<Self, _>()
    }
}
