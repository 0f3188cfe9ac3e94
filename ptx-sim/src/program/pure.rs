//! Compiles the instructions whose results depend on their sources alone into loops over lanes.

use std::ops::Range;

use ptx_dsl_ir::{Apply, Op, Type};

use super::overflow::OverflowCheck;
use super::{Instruction, memory_of};
use crate::lanes::{Lanes, Mask, WARP_SIZE};
use crate::memory::{Place, RANK_SHIFT, Space};
use crate::stop::{Origin, Stop};
use crate::warp::Registers;

/// The cycles or nanoseconds that a round of a delay takes.
const TICK: u64 = 1 << 14;

type LaneLoop = Box<dyn Fn(&Instruction, Mask, &mut Registers) + Send + Sync>;

pub(crate) struct Computation {
    lane_loop: LaneLoop,
    overflow_check: Option<Box<OverflowCheck>>,
    /// Whether its result is one of its sources.
    pub is_copy: bool,
    /// Whether it is an `and`.
    pub is_mask: bool,
    pub may_take_token: bool,
}

impl Computation {
    /// `result_mask` is as in [`Instruction`]. An error says what the simulator lacks.
    pub fn new(op: Op, must_fit: Option<Type>, result_mask: u64) -> Result<Self, String> {
        let lacking = || format!("`{op}`");
        let lane_loop = match op {
            Op::Unpack { ty } => unpack(ty.bits() / 2),
            Op::Unpack4 { ty } => unpack(ty.bits() / 4),
            Op::SetpBoth { .. } => {
                let compare = ptx_dsl_ir::meaning(op, Compile).ok_or_else(lacking)?;
                Box::new(move |instruction: &Instruction, lanes, registers: &mut Registers| {
                    compare(instruction, lanes, registers);
                    let (first, second) = (instruction.results[0], instruction.results[1]);
                    let both = *registers.get(first);
                    registers.write(first, lanes, |lane| both[lane] & 1);
                    registers.write(second, lanes, |lane| both[lane] >> 1);
                })
            }
            Op::Cvta { to, space } => {
                let window = memory_of(space).map_or(0, Space::window);
                let shift = if to { window.wrapping_neg() } else { window };
                Compile.apply(move |[address, ..]| address.wrapping_add(shift))
            }
            // Its second source is an address in the thread's own block.
            Op::Isspacep { space: ptx_dsl_ir::Space::Shared } => {
                Compile.apply(|[address, own, ..]| {
                    let place = Place::resolve(None, address, 0);
                    (place.space == Space::Shared && place.rank() == Place::shared(own).rank())
                        .into()
                })
            }
            Op::Mapa { .. } => Compile.apply(|[address, rank, ..]| {
                address & !(0xff << RANK_SHIFT) | rank.min(0xff) << RANK_SHIFT
            }),
            Op::Getctarank { .. } => Compile.apply(|[address, ..]| address >> RANK_SHIFT & 0xff),
            Op::Isspacep { space } => {
                let space = memory_of(space);
                Compile.apply(move |[address, ..]| {
                    (Some(Place::resolve(None, address, 0).space) == space).into()
                })
            }
            Op::Cvt { to, .. }
                if to.is_signed() && (to.bits() < 32 || result_mask != to.mask()) =>
            {
                let convert = ptx_dsl_ir::meaning(op, Compile).ok_or_else(lacking)?;
                extend_result(convert, to)
            }
            _ => ptx_dsl_ir::meaning(op, Compile).ok_or_else(lacking)?,
        };
        let overflow_check = must_fit
            .map(|ty| OverflowCheck::new(op, ty).ok_or_else(|| format!("a `fits` mark on `{op}`")));
        let overflow_check = overflow_check.transpose()?.map(Box::new);
        let is_copy = matches!(op, Op::Mov { .. } | Op::Selp { .. });
        let is_mask = matches!(op, Op::And { .. });
        Ok(Self { overflow_check, is_copy, is_mask, ..Self::plain(lane_loop) })
    }

    fn plain(lane_loop: LaneLoop) -> Self {
        Self {
            lane_loop,
            overflow_check: None,
            is_copy: false,
            is_mask: false,
            may_take_token: false,
        }
    }

    /// Moves a timer, its second result, forward, and reads it.
    pub fn tick(mask: u64) -> Self {
        Self::plain(Box::new(move |instruction, lanes, registers| {
            let times = registers.get(instruction.results[1]).map(|time| time.wrapping_add(TICK));
            registers.write(instruction.results[1], lanes, |lane| times[lane] & mask);
            registers
                .write(instruction.results[0], lanes, |lane| times[lane] & instruction.result_mask);
        }))
    }

    /// Its second result is the carry flag, which it also reads.
    pub fn with_carry(op: Op) -> Self {
        let lane_loop: LaneLoop = Box::new(move |instruction, lanes, registers| {
            let (result, flag) = (instruction.results[0], instruction.results[1]);
            let ([a, b, c, _], flags) = (sources(instruction, registers), registers.get(flag));
            let sums: [_; WARP_SIZE] = std::array::from_fn(|lane| {
                ptx_dsl_ir::with_carry(op, [a[lane], b[lane], c[lane]], flags[lane] != 0)
                    .unwrap_or_default()
            });
            registers.write(result, lanes, |lane| sums[lane].0);
            registers.write(flag, lanes, |lane| sums[lane].1.into());
        });
        Self::plain(lane_loop)
    }

    /// `isspacep.const`, or else `isspacep.global`. Constant variables live in global memory here,
    /// and parameters do on a GPU.
    pub fn is_in_space(asks_for_constant: bool, constants: Vec<Range<u64>>) -> Self {
        let holds = move |address: u64| {
            let is_constant = constants.iter().any(|range| range.contains(&address));
            match Place::resolve(None, address, 0).space {
                Space::Global | Space::Param => is_constant == asks_for_constant,
                Space::Shared | Space::Local => false,
            }
        };
        let lane_loop: LaneLoop = Box::new(move |instruction, lanes, registers| {
            let addresses = *registers.read(instruction.sources[0]);
            registers.write(instruction.results[0], lanes, |lane| holds(addresses[lane]).into());
        });
        Self::plain(lane_loop)
    }

    #[inline]
    pub fn run(
        &self,
        instruction: &Instruction,
        origin: Origin,
        registers: &mut Registers,
        stops_at_overflow: bool,
    ) -> Result<(), Stop> {
        if stops_at_overflow && let Some(check) = &self.overflow_check {
            check.run(sources(instruction, registers), origin)?;
        }
        (self.lane_loop)(instruction, origin.lanes, registers);
        Ok(())
    }
}

/// Makes a loop of its own for each meaning, which the compiler can then vectorise.
struct Compile;

impl Apply for Compile {
    type Output = LaneLoop;

    fn apply(self, f: impl Fn([u64; 4]) -> u64 + Copy + Send + Sync + 'static) -> LaneLoop {
        Box::new(move |instruction, lanes, registers| {
            // A meaning is total, so idle lanes compute too: that is cheaper than skipping them.
            let [a, b, c, d] = sources(instruction, registers);
            let mut results = [0; WARP_SIZE];
            for (lane, result) in results.iter_mut().enumerate() {
                *result = f([a[lane], b[lane], c[lane], d[lane]]);
            }
            registers.copy(instruction.results[0], lanes, &results);
        })
    }
}

/// Spare sources are zero.
#[inline(always)]
fn sources<'r>(instruction: &Instruction, registers: &'r Registers) -> [&'r Lanes; 4] {
    let operands = &instruction.sources[..];
    let source = |index| operands.get(index).map_or(&[0; WARP_SIZE], |&at| registers.read(at));
    [source(0), source(1), source(2), source(3)]
}

fn unpack(bits: u32) -> LaneLoop {
    Box::new(move |instruction, lanes, registers| {
        let whole = *registers.read(instruction.sources[0]);
        for (index, &register) in (0..).zip(&instruction.results) {
            let part = |lane: usize| whole[lane] >> (index * bits) & ((1 << bits) - 1);
            registers.write(register, lanes, part);
        }
    })
}

/// Extends a signed result to the width of its register, and no further.
fn extend_result(compute: LaneLoop, ty: Type) -> LaneLoop {
    Box::new(move |instruction, lanes, registers| {
        compute(instruction, lanes, registers);
        let register = instruction.results[0];
        let narrow = *registers.get(register);
        registers.write(register, lanes, |lane| ty.extend(narrow[lane]) & instruction.result_mask);
    })
}
