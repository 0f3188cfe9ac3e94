//! `wmma`: loads, products and stores of whole matrices.
//!
//! The checker sees each element as an ordinary access by the lane that holds it. The bank report
//! leaves them out, since ptxas chooses the instructions that they become.

use ptx_dsl_ir::{Factor, Op, Round, Type, WmmaFragment, WmmaMatrix, WmmaProduct};

use super::{Executor, Step, unmodelled};
use crate::check::{Lanewise, Manner};
use crate::lanes::{self, Lanes, WARP_SIZE};
use crate::matrix::{Multiplier, Operand};
use crate::memory::{Direction, check_alignment};
use crate::report::Fault;

/// Rows or columns in memory start at a multiple of this, or of a lane's share if that is less.
const ALIGNMENT: u64 = 16;

impl Executor<'_, '_, '_> {
    pub(super) fn run_wmma(&mut self, step: Step, op: Op) -> Result<(), Fault> {
        match op {
            Op::WmmaLoad { matrix, by_columns, shape, space, ty } => {
                let fragment = WmmaFragment { shape, matrix, ty };
                let mut elements = vec![[0; WARP_SIZE]; fragment.elements() as usize];
                self.move_elements(
                    step,
                    fragment,
                    by_columns,
                    space,
                    Direction::Read,
                    &mut elements,
                )?;
                self.deal_elements(step, fragment, &elements);
            }
            Op::WmmaStore { by_columns, shape, space, ty } => {
                let fragment = WmmaFragment { shape, matrix: WmmaMatrix::C, ty };
                let mut elements = self.collect_elements(step, fragment, 1);
                self.move_elements(
                    step,
                    fragment,
                    by_columns,
                    space,
                    Direction::Write,
                    &mut elements,
                )?;
            }
            Op::WmmaMma { product, round, satfinite, .. } => {
                self.wmma_product(step, product, round.unwrap_or(Round::Rn), satfinite);
            }
            _ => return Err(unmodelled(op)),
        }
        Ok(())
    }

    fn move_elements(
        &mut self,
        step: Step,
        fragment: WmmaFragment,
        by_columns: bool,
        space: ptx_dsl_ir::Space,
        direction: Direction,
        elements: &mut [Lanes],
    ) -> Result<(), Fault> {
        let is_store = direction == Direction::Write;
        let (size, [lines, length]) = (u64::from(fragment.ty.bytes()), fragment.extents());
        let lines_are_contiguous = by_columns == (fragment.matrix == WmmaMatrix::B);
        let stride_at = 1 + if is_store { fragment.registers() as usize } else { 0 };
        let stride = match step.instruction.sources.get(stride_at) {
            Some(_) => self.scalar(step, stride_at),
            None => if lines_are_contiguous { length } else { lines }.into(),
        };
        let start = self.place_of(step, 0, space)?;
        let alignment = ALIGNMENT.min(u64::from(fragment.elements()) * size);
        for place in [start, start.offset(stride * size)] {
            check_alignment(place.access(size, direction), alignment)?;
        }
        let like = if is_store { Op::st } else { Op::ld };
        let manner = Type::untyped(8 * size as u32).and_then(|ty| Manner::of(like(space, ty)));
        for (element, values) in (0..).zip(elements) {
            let (mut addresses, mut stored) = ([0; WARP_SIZE], Vec::new());
            for (lane, value) in values.iter_mut().enumerate() {
                let (line, at) = fragment.position(lane as u32, element);
                let (outer, inner) = if lines_are_contiguous { (line, at) } else { (at, line) };
                let place = start.offset((u64::from(outer) * stride + u64::from(inner)) * size);
                addresses[lane] = place.address;
                if is_store {
                    let bytes = &value.to_le_bytes()[..size as usize];
                    self.place.memory.write(place, bytes)?;
                    stored.extend(bytes);
                } else {
                    *value = self.place.memory.read_value(place, size as usize)?;
                }
            }
            let (origin, space, stored) =
                (step.origin, start.space, is_store.then_some(&stored[..]));
            let access =
                Lanewise { origin, space, addresses: &addresses, size: size as usize, stored };
            self.check(|checker| {
                manner.into_iter().for_each(|manner| checker.access(access, manner))
            });
        }
        Ok(())
    }

    /// Each of the lanes' elements in turn, from the sources from `first` on.
    fn collect_elements(&self, step: Step, fragment: WmmaFragment, first: usize) -> Vec<Lanes> {
        let (bits, per_register) = (8 * fragment.ty.bytes(), fragment.per_register());
        let element = |index: u32| {
            let (register, shift) = (index / per_register, index % per_register * bits);
            self.source(step, first + register as usize)
                .map(|all| all >> shift & u64::MAX >> (64 - bits))
        };
        (0..fragment.elements()).map(element).collect()
    }

    fn deal_elements(&mut self, step: Step, fragment: WmmaFragment, elements: &[Lanes]) {
        let (bits, groups) =
            (8 * fragment.ty.bytes(), elements.chunks(fragment.per_register() as usize));
        for (&register, group) in step.instruction.results.iter().zip(groups.cycle()) {
            let join = |lane: usize| {
                group.iter().rfold(0, |all: u64, it| all.unbounded_shl(bits) | it[lane])
            };
            self.warp.registers.write(register, step.origin.lanes, join);
        }
    }

    fn wmma_product(&mut self, step: Step, kind: WmmaProduct, round: Round, saturates: bool) {
        let [a, b, c] = [WmmaMatrix::A, WmmaMatrix::B, WmmaMatrix::C].map(|it| kind.fragment(it));
        // A factor has all its lines of one K together, and the sums have one row after another.
        let index = |fragment: WmmaFragment, lane: usize, element| {
            let ([lines, length], (line, at)) =
                (fragment.extents(), fragment.position(lane as u32, element));
            (if fragment == c { line * length + at } else { at * lines + line }) as usize
        };
        let gather = |fragment: WmmaFragment, first: u32| {
            let mut matrix = vec![0; fragment.elements() as usize * WARP_SIZE];
            for (element, values) in
                (0..).zip(self.collect_elements(step, fragment, first as usize))
            {
                lanes::each(lanes::ALL_LANES)
                    .for_each(|lane| matrix[index(fragment, lane, element)] = values[lane]);
            }
            matrix
        };
        let mut product = kind.product();
        // An H100 sums `tf32` in two steps, and cuts the result of each.
        product.k /= if product.a == Factor::Tf32 { 2 } else { 1 };
        let (left, right) = (gather(a, 0), gather(b, a.registers()));
        let mut sums = gather(c, a.registers() + b.registers());
        let [m, n, k] = [product.m.into(), product.n.into(), usize::from(product.k)];
        for (left, right) in left.chunks(m * k).zip(right.chunks(n * k)) {
            let (left, right) =
                (Operand::new(left, m, product.a), Operand::new(right, n, product.b));
            Multiplier { product, saturates, round, negates: false }
                .run(&left, &right, 0, &mut sums);
        }
        let element = |element| std::array::from_fn(|lane| sums[index(c, lane, element)]);
        self.deal_elements(step, c, &Vec::from_iter((0..c.elements()).map(element)));
    }
}
