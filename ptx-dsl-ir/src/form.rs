//! What the table says about one instruction with its modifiers chosen.

use crate::{Operand, Space, Target, Type, Version};
use smallvec::SmallVec;

/// The lowest version and target that have something.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Requirement {
    /// The lowest version of PTX.
    pub version: Version,
    /// The lowest target; see [`Target::includes`].
    pub target: Target,
    /// What to do on a lower target, as a clause such as "use cp.async". May be empty.
    pub alternative: &'static str,
}

pub(crate) const BASELINE: Requirement = ptx(6, 0);
pub(crate) const CLUSTERS: Requirement =
    ptx(7, 8).on(Target::Sm90, "exchange data between blocks through global memory");

/// Needs this version, on any target.
pub(crate) const fn ptx(major: u8, minor: u8) -> Requirement {
    Requirement { version: Version::new(major, minor), target: Target::Sm70, alternative: "" }
}

impl Requirement {
    pub(crate) const fn on(self, target: Target, alternative: &'static str) -> Self {
        Self { version: self.version, target, alternative }
    }

    /// What it takes to have both.
    #[must_use]
    pub fn and(self, other: Self) -> Self {
        let stricter = if self.target.includes(other.target) { self } else { other };
        Self { version: self.version.max(other.version), ..stricter }
    }
}

/// Whether an instruction reads or writes an operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Written.
    Destination,
    /// Read. An address is a source even when the instruction stores through it.
    Source,
    /// Read and written in place, so that its registers must never be copied.
    Tied,
}

/// How an operand is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// One value.
    Scalar,
    /// This many values in braces.
    Vector(u8),
    /// A destination that may be followed by `|` and a predicate destination.
    Pair,
    /// `[base+offset]` in this space.
    Address(Space),
    /// `[map, {coordinates}]` with this many coordinates.
    Tensor(u8),
    /// The target of a branch.
    Label,
    /// The function that is called.
    Function,
    /// The results or arguments of a call, or the targets of an indexed branch.
    List,
}

/// What an instruction accepts as one of its operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Slot {
    /// Whether it is read or written.
    pub role: Role,
    /// How it is written.
    pub shape: Shape,
    /// The type of the value or of each element; `U64` for an address, whose register may also be
    /// 32 bits wide in shared, local, constant and parameter space.
    pub ty: Type,
    /// It must be an immediate.
    pub literal: bool,
    /// It must be a register, or a vector that has one.
    pub needs_register: bool,
    /// The least and the greatest that this immediate may be, if the table says.
    pub bounds: Option<(u8, u8)>,
    /// It may be left out. Only trailing operands can be, except the thread count of `bar.red`
    /// and a wait's time limit; see [`Form::slots_for`].
    pub optional: bool,
    /// It may be `_`.
    pub sink: bool,
    /// Its register may be wider than `ty`, as for `ld`, `st` and `cvt`.
    pub widens: bool,
    /// A predicate may stand in its place, as for the source size of `cp.async`.
    pub or_predicate: bool,
}

impl Slot {
    pub(crate) const fn new(role: Role, shape: Shape, ty: Type) -> Self {
        Self {
            role,
            shape,
            ty,
            literal: false,
            needs_register: false,
            bounds: None,
            optional: false,
            sink: false,
            widens: false,
            or_predicate: false,
        }
    }

    pub(crate) const fn shaped(self, shape: Shape) -> Self {
        Self { shape, ..self }
    }

    /// A vector of `count` elements, or a scalar if that is 1.
    pub(crate) const fn times(self, count: u8) -> Self {
        if count == 1 { self } else { self.shaped(Shape::Vector(count)) }
    }

    pub(crate) const fn literal(self) -> Self {
        Self { literal: true, ..self }
    }

    pub(crate) const fn literal_in(self, least: u8, most: u8) -> Self {
        Self { bounds: Some((least, most)), ..self.literal() }
    }

    pub(crate) const fn in_register(self) -> Self {
        Self { needs_register: true, ..self }
    }

    pub(crate) const fn optional(self) -> Self {
        Self { optional: true, ..self }
    }

    pub(crate) const fn or_sink(self) -> Self {
        Self { sink: true, ..self }
    }

    pub(crate) const fn widening(self) -> Self {
        Self { widens: true, ..self }
    }

    pub(crate) const fn or_predicate(self) -> Self {
        Self { or_predicate: true, ..self }
    }

    /// How many values it holds when flattened: a vector's elements, an address's base, a tensor's
    /// map and coordinates. A pair counts as one.
    pub const fn width(self) -> usize {
        match self.shape {
            Shape::Vector(count) => count as usize,
            Shape::Tensor(rank) => rank as usize + 1,
            _ => 1,
        }
    }
}

/// A set of memories. Generic addresses reach them all, and both shared spaces count as one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Spaces(u8);

impl Spaces {
    /// The memories that an address in `space` can reach.
    pub const fn of(space: Space) -> Self {
        Self(match space {
            Space::Global => 1,
            Space::Shared | Space::SharedCluster => 2,
            Space::Local => 4,
            Space::Const => 8,
            Space::Param => 16,
            Space::Generic => 31,
        })
    }

    /// Whether it holds no memory.
    pub const fn is_empty(self) -> bool {
        self.0 == 0
    }

    /// Whether some memory is in both sets.
    pub const fn overlaps(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    /// The memories in either set.
    #[must_use]
    pub const fn union(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

/// What an instruction does besides writing its destinations.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Effects {
    /// The memories it reads.
    pub reads: Spaces,
    /// The memories it writes.
    pub writes: Spaces,
    /// It orders or completes other accesses, so none may be moved or merged across it.
    pub synchronises: bool,
    /// Its accesses go on after it has been issued.
    pub asynchronous: bool,
    /// It is never removed or merged, even if its results are unused.
    pub volatile: bool,
    /// It branches, calls or ends the thread.
    pub control: bool,
}

impl Effects {
    /// Whether it has no effect and reads no memory.
    pub fn is_pure(self) -> bool {
        self == Self::default()
    }

    /// Whether it can be dropped when its results are unused.
    pub fn is_removable(self) -> bool {
        Self { reads: Spaces::default(), ..self }.is_pure()
    }
}

/// A way of writing an operand that needs more than the instruction itself does.
#[derive(Clone, Copy, Debug)]
pub(crate) enum When {
    Present,
    Sink,
    Predicate,
}

/// Everything the table says about an [`Op`](crate::Op).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Form {
    /// Its operands, in the order in which they are written.
    pub operands: SmallVec<[Slot; 8]>,
    /// Why PTX has no such combination of modifiers, if it has none.
    pub illegal: Option<&'static str>,
    /// Where it is available; [`Form::requirement_with`] adds what the operands need.
    pub requirement: Requirement,
    /// What it does besides writing its destinations.
    pub effects: Effects,
    /// Other threads take part, so it is never duplicated, merged or moved across a branch.
    pub convergent: bool,
    /// The hardware only approximates its result, so it is never folded.
    pub approximate: bool,
    operand_floors: &'static [(usize, When, Requirement)],
}

impl Form {
    /// Whether its results depend on its sources alone, and it does nothing else.
    pub fn is_pure(&self) -> bool {
        self.effects.is_pure() && !self.convergent
    }

    /// The slots that `count` operands fill. Optional slots are filled from the first on.
    pub fn slots_for(&self, count: usize) -> impl Iterator<Item = Slot> + '_ {
        let compulsory = self.operands.iter().filter(|slot| !slot.optional).count();
        let mut spare = count.saturating_sub(compulsory);
        self.operands.iter().copied().filter(move |slot| {
            let filled = !slot.optional || spare > 0;
            spare -= usize::from(slot.optional && filled);
            filled
        })
    }

    /// Where it is available with these operands. `is_predicate` tells the type of a register.
    pub fn requirement_with(
        &self,
        operands: &[Operand],
        is_predicate: impl Fn(crate::Register) -> bool,
    ) -> Requirement {
        let floors = self.operand_floors.iter().filter(|(index, when, _)| {
            match (when, operands.get(*index)) {
                (When::Present, Some(_)) | (When::Sink, Some(Operand::Sink)) => true,
                (When::Predicate, Some(Operand::Register(register) | Operand::Not(register))) => {
                    is_predicate(*register)
                }
                _ => false,
            }
        });
        let specials = operands.iter().filter_map(|operand| match operand {
            Operand::Special(special) => Some(special.requirement()),
            _ => None,
        });
        floors.map(|floor| floor.2).chain(specials).fold(self.requirement, Requirement::and)
    }

    pub(crate) fn new(operands: &[Slot]) -> Self {
        Self {
            operands: SmallVec::from_slice(operands),
            illegal: None,
            requirement: BASELINE,
            effects: Effects::default(),
            convergent: false,
            approximate: false,
            operand_floors: &[],
        }
    }

    /// Appends an operand that a modifier brings with it.
    pub(crate) fn operand_if(mut self, condition: bool, slot: Slot) -> Self {
        self.operands.extend(condition.then_some(slot));
        self
    }

    /// Legal only if `condition` holds.
    pub(crate) fn only(mut self, condition: bool, otherwise: &'static str) -> Self {
        self.illegal = self.illegal.or((!condition).then_some(otherwise));
        self
    }

    /// Legal only if `ty` is one of `allowed`.
    pub(crate) fn types(self, ty: Type, allowed: &[Type]) -> Self {
        self.only(allowed.contains(&ty), "it does not take this type")
    }

    /// Legal only if `space` is one of `allowed`.
    pub(crate) fn spaces(self, space: Space, allowed: &[Space]) -> Self {
        self.only(allowed.contains(&space), "it does not take this state space")
            .needs_if(space == Space::SharedCluster, CLUSTERS)
    }

    pub(crate) fn needs(mut self, requirement: Requirement) -> Self {
        self.requirement = self.requirement.and(requirement);
        self
    }

    pub(crate) fn needs_if(self, condition: bool, requirement: Requirement) -> Self {
        if condition { self.needs(requirement) } else { self }
    }

    pub(crate) fn operand_floors(self, floors: &'static [(usize, When, Requirement)]) -> Self {
        Self { operand_floors: floors, ..self }
    }

    pub(crate) fn reads(mut self, space: Space) -> Self {
        self.effects.reads = self.effects.reads.union(Spaces::of(space));
        self
    }

    pub(crate) fn writes(mut self, space: Space) -> Self {
        self.effects.writes = self.effects.writes.union(Spaces::of(space));
        self
    }

    pub(crate) fn updates(self, space: Space) -> Self {
        self.reads(space).writes(space).volatile()
    }

    pub(crate) fn synchronises(mut self) -> Self {
        self.effects.synchronises = true;
        self
    }

    pub(crate) fn asynchronous(mut self) -> Self {
        self.effects.asynchronous = true;
        self
    }

    pub(crate) fn volatile(mut self) -> Self {
        self.effects.volatile = true;
        self
    }

    pub(crate) fn control(mut self) -> Self {
        self.effects.control = true;
        self
    }

    pub(crate) fn convergent(self) -> Self {
        Self { convergent: true, ..self }
    }

    pub(crate) fn approximate_if(self, approximate: bool) -> Self {
        Self { approximate, ..self }
    }
}
