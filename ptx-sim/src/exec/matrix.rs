//! The matrix instructions of one warp: `ldmatrix`, `stmatrix`, `movmatrix` and `mma`.

use ptx_dsl_ir::{Fragment, Matrices, Op, Round, Type};

use super::collective::Meeting;
use super::{Executor, Flow, Outcome, Step};
use crate::check::{Lanewise, Manner};
use crate::lanes::{self, ALL_LANES, Lanes, Mask, WARP_SIZE};
use crate::matrix::{Multiplier, Operand, WARP_ROWS, each_element};
use crate::memory::{Direction, POISON, Space, check_alignment};
use crate::program::Register;
use crate::report::Fault;
use crate::stop::{Origin, Stop};
use crate::warp::{Reason, Registers};

const ROW_BYTES: usize = 16;

/// The rows of up to four matrices of 8 by 8, each at the index of the lane that names it.
type Rows = [[u16; 8]; WARP_SIZE];

/// Whether all the lanes of a warp must run it together.
pub(super) fn is_matrix(op: Op) -> bool {
    matches!(op, Op::Ldmatrix { .. } | Op::Stmatrix { .. } | Op::Movmatrix | Op::Mma { .. })
        || matches!(op, Op::WmmaLoad { .. } | Op::WmmaStore { .. } | Op::WmmaMma { .. })
        || super::wgmma::is_wgmma(op)
}

impl<'a> Executor<'_, 'a, '_> {
    pub(super) fn join_matrix(&mut self, step: Step<'a>, op: Op) -> Outcome {
        if step.origin.lanes == ALL_LANES {
            return self.run_matrix(step, op);
        }
        self.warp.paths.wait(step.path(), Reason::Peers(ALL_LANES));
        self.complete_collectives().map(|()| Flow::Leave(step.origin.lanes))
    }

    /// Runs it for lanes that came one after another, and are all that the warp has left.
    pub(super) fn meet_at_matrix(&mut self, meeting: &Meeting<'a>) -> Result<(), Stop> {
        let mut pcs = [0; WARP_SIZE];
        for (_, Step { origin, .. }) in &meeting.parties {
            lanes::each(origin.lanes).for_each(|lane| pcs[lane] = origin.pc as u64);
        }
        let op = meeting.parties[0].0;
        for (pc, lanes) in lanes::by_value(pcs, meeting.lanes) {
            let origin = Origin { warp: self.warp.index, lanes, pc: pc as usize };
            if lanes != ALL_LANES {
                if super::wgmma::is_wgmma(op) {
                    return Err(origin.fault(Fault::warpgroup(
                        "has a warp in which only some lanes run a `wgmma` instruction",
                        None,
                    )));
                }
                self.check(|checker| checker.report(origin, Fault::PartialWarp));
            }
            let step = Step { instruction: &self.place.code[origin.pc], origin };
            if let Flow::Next = self.run_matrix(step, op)? {
                self.warp.paths.resume(origin.pc + 1, lanes);
            }
        }
        Ok(())
    }

    fn run_matrix(&mut self, step: Step<'a>, op: Op) -> Outcome {
        self.warp.spin.note_effect(step.origin.lanes);
        match op {
            Op::Ldmatrix { matrices, trans, space } => {
                let mut rows = [[POISON as u16; _]; _];
                self.move_rows(step, matrices, space, Direction::Read, &mut rows)?;
                self.deal_rows(step, &rows, trans);
            }
            Op::Stmatrix { matrices, trans, space } => {
                let mut rows = self.collect_rows(step, 1, trans);
                self.move_rows(step, matrices, space, Direction::Write, &mut rows)?;
            }
            Op::Movmatrix => self.deal_rows(step, &self.collect_rows(step, 0, false), true),
            Op::Mma { product, satfinite, round } => {
                let round = round.unwrap_or(Round::Rn);
                self.mma(step, Multiplier { product, saturates: satfinite, round, negates: false });
            }
            _ if super::wgmma::is_wgmma(op) => return self.run_wgmma(step, op),
            _ => self.run_wmma(step, op).map_err(|fault| step.origin.fault(fault))?,
        }
        Ok(Flow::Next)
    }

    /// Reads or writes each row, as an ordinary access by the lane that names it.
    fn move_rows(
        &mut self,
        step: Step<'a>,
        matrices: Matrices,
        space: ptx_dsl_ir::Space,
        direction: Direction,
        rows: &mut Rows,
    ) -> Result<(), Stop> {
        let naming: Mask = ALL_LANES >> (WARP_SIZE - 8 * usize::from(matrices.count()));
        let origin = Origin { lanes: step.origin.lanes & naming, ..step.origin };
        let mut bytes = rows.map(|row| bytemuck::cast::<_, [u8; ROW_BYTES]>(row.map(u16::to_le)));
        let mut addresses: Lanes = [0; _];
        self.each_lane(Step { origin, ..step }, |this, step| {
            let (lane, place) = (lanes::first(step.origin.lanes), this.place_of(step, 0, space)?);
            let access = place.access(ROW_BYTES as u64, direction);
            if place.space != Space::Shared || place.rank() != origin.rank() {
                let rule = "the rows of a matrix are in the block's own shared memory";
                return Err(Fault::WrongSpace { access, rule });
            }
            check_alignment(access, ROW_BYTES as u64)?;
            addresses[lane] = place.address;
            match direction {
                Direction::Read => this.place.memory.read(place, &mut bytes[lane]),
                Direction::Write => this.place.memory.write(place, &bytes[lane]),
            }
        })?;
        *rows = bytes.map(|row| bytemuck::cast::<_, [u16; 8]>(row).map(u16::from_le));

        self.place.banks.note_rows(origin, direction, &addresses, ROW_BYTES as u64);
        let (like, stored) = match direction {
            Direction::Read => (Op::ld(space, Type::B16), None),
            Direction::Write => (Op::st(space, Type::B16), Some(bytes.as_flattened())),
        };
        let access = Lanewise {
            origin,
            space: Space::Shared,
            addresses: &addresses,
            size: ROW_BYTES,
            stored,
        };
        if let Some(manner) = Manner::of(like) {
            self.check(|checker| checker.access(access, manner));
        }
        Ok(())
    }

    /// The matrices in the sources from `first` on.
    fn collect_rows(&self, step: Step, first: usize, transposes: bool) -> Rows {
        let mut rows: Rows = [[0; _]; _];
        for matrix in 0..step.instruction.sources.len() - first {
            for (lane, bits) in self.source(step, first + matrix).iter().enumerate() {
                for half in 0..2 {
                    let (row, column) = position(lane, half, transposes);
                    rows[8 * matrix + row][column] = (bits >> (16 * half)) as u16;
                }
            }
        }
        rows
    }

    /// Sets each result to a matrix.
    fn deal_rows(&mut self, step: Step, rows: &Rows, transposes: bool) {
        for (&register, rows) in step.instruction.results.iter().zip(rows.chunks(8)) {
            let element = |lane, half| {
                let (row, column) = position(lane, half, transposes);
                u64::from(rows[row][column]) << (16 * half)
            };
            self.warp
                .registers
                .write(register, step.origin.lanes, |at| element(at, 0) | element(at, 1));
        }
    }

    fn mma(&mut self, step: Step, multiplier: Multiplier) {
        let product = multiplier.product;
        let (a, b, d) = (product.a_fragment(), product.b_fragment(), product.d_fragment());
        let first_b = a.registers() as usize;
        let first_c = first_b + b.registers() as usize;
        let a = Operand::held(a, product.a, |index| self.source(step, index));
        let b = Operand::held(b, product.b, |index| self.source(step, first_b + index));
        let mut sums = collect_sums(d, |index| self.source(step, first_c + index));
        multiplier.run(&a, &b, 0, &mut sums);
        deal_sums(d, &sums, &mut self.warp.registers, &step.instruction.results, step.origin.lanes);
    }
}

#[inline]
fn position(lane: usize, half: u32, transposes: bool) -> (usize, usize) {
    let (row, column) = Fragment::EIGHT_BY_EIGHT.position(lane as u32, half);
    let (row, column) = (row as usize, column as usize);
    if transposes { (column, row) } else { (row, column) }
}

/// One warp's rows of an accumulator, one after another, from its registers.
pub(super) fn collect_sums<'r>(
    fragment: Fragment,
    register: impl Fn(usize) -> &'r Lanes,
) -> Vec<u64> {
    let columns = fragment.columns as usize;
    let mut sums = vec![0; fragment.rows.min(WARP_ROWS) as usize * columns];
    let mask = u64::MAX >> (64 - 8 * fragment.element_bytes);
    each_element(fragment, |index, shift, positions| {
        for (bits, (row, column)) in register(index).iter().zip(positions) {
            sums[row * columns + column] = bits >> shift & mask;
        }
    });
    sums
}

/// The reverse of [`collect_sums`].
pub(super) fn deal_sums(
    fragment: Fragment,
    sums: &[u64],
    registers: &mut Registers,
    results: &[Register],
    lanes: Mask,
) {
    let (columns, mut values) = (fragment.columns as usize, [0; WARP_SIZE]);
    each_element(fragment, |index, shift, positions| {
        for (bits, (row, column)) in values.iter_mut().zip(positions) {
            *bits = sums[row * columns + column] << shift | if shift == 0 { 0 } else { *bits };
        }
        registers.copy(results[index], lanes, &values);
    });
}
