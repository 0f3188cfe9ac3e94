//! The products of a warpgroup: their issue, their groups, and the waits at which they happen.

use std::sync::Arc;

use ptx_dsl_ir::{Major, MatrixDescriptor, Op, Product, Round};

use super::matrix::{collect_sums, deal_sums};
use super::{Executor, Flow, Outcome, Step};
use crate::lanes::{ALL_LANES, WARP_SIZE};
use crate::matrix::{GROUP_WARPS, Multiplier, Operand, Pending, SharedMatrix, Sources, WARP_ROWS};
use crate::report::Fault;
use crate::stop::Stop;
use crate::warp::Reason;

pub(super) fn is_wgmma(op: Op) -> bool {
    use Op::*;
    matches!(
        op,
        Wgmma { .. } | WgmmaFromRegisters { .. } | WgmmaFence | WgmmaCommitGroup | WgmmaWaitGroup
    )
}

/// The scalar operands of a `wgmma.mma_async`.
struct Request {
    a: Option<SharedMatrix>,
    b: SharedMatrix,
    accumulates: bool,
    negates: bool,
}

impl<'a> Executor<'_, 'a, '_> {
    /// Call with a whole warp.
    pub(super) fn run_wgmma(&mut self, step: Step<'a>, op: Op) -> Outcome {
        let at = step.origin;
        let blame = |fault| at.fault(fault);
        match op {
            Op::Wgmma { product, satfinite } | Op::WgmmaFromRegisters { product, satfinite } => {
                let request = self.request(step, product, matches!(op, Op::Wgmma { .. }));
                self.issue_product(step, product, satfinite, request.map_err(blame)?)
                    .map_err(blame)?;
            }
            Op::WgmmaWaitGroup => {
                let newest = self.scalar(step, 0);
                if self.place.warpgroups.laggards(at.warp, newest).next().is_some() {
                    self.warp.paths.wait(step.path(), Reason::Warpgroup(newest));
                    return Ok(Flow::Leave(at.lanes));
                }
                self.place.warpgroups.reach(at, None).map_err(blame)?;
                let due = self.place.warpgroups.take_due(at.warp, newest);
                self.check(|checker| checker.wait_for_products(at, due.len() as u64));
                let code = self.place.code;
                let sums = |it: &Pending| (&code[it.origin.pc].results, it.multiplier.product.d);
                due.chunk_by(|a, b| sums(a) == sums(b)).try_for_each(|chain| self.land(chain))?;
            }
            Op::WgmmaCommitGroup => {
                self.place.warpgroups.reach(at, None).map_err(blame)?;
                self.place.warpgroups.commit(at.warp);
            }
            _ => {
                self.place.warpgroups.reach(at, None).map_err(blame)?;
                self.check(|checker| checker.fence_registers(at));
            }
        }
        Ok(Flow::Next)
    }

    fn request(&self, step: Step, product: Product, is_a_shared: bool) -> Result<Request, Fault> {
        let held = if is_a_shared { 0 } else { product.a_fragment().registers() as usize };
        let mut scalars = (step.instruction.results.len() + held..step.instruction.sources.len())
            .map(|index| self.source(step, index));
        if scalars.clone().any(|lanes| *lanes != [lanes[0]; WARP_SIZE]) {
            return Err(Fault::warpgroup(
                "has a warp whose lanes differ in a descriptor or in the predicate",
                None,
            ));
        }
        // Signs and transposes that the type lacks have no effect.
        let mut next = || scalars.next().map_or(0, |lanes| lanes[0]);
        let (a, b, accumulates) = (is_a_shared.then(&mut next), next(), next() != 0);
        let negates = next() != next();
        let mut matrix = |bits, ty, lines| SharedMatrix {
            descriptor: MatrixDescriptor::decode(bits),
            major: if next() == 0 { Major::K } else { Major::Mn },
            ty,
            lines,
            rank: step.origin.rank(),
        };
        let a = a.map(|bits| matrix(bits, product.a, product.m.into()));
        Ok(Request { a, b: matrix(b, product.b, product.n.into()), accumulates, negates })
    }

    fn issue_product(
        &mut self,
        step: Step,
        product: Product,
        saturates: bool,
        Request { a, b, accumulates, negates }: Request,
    ) -> Result<(), Fault> {
        let origin = step.origin;
        let descriptors =
            |a: Option<SharedMatrix>, b: SharedMatrix| (a.map(|a| a.descriptor), b.descriptor);
        let sources = match self.place.warpgroups.sources(origin) {
            Some((known, _)) if descriptors(known.a, known.b) == descriptors(a, b) => known,
            Some((_, first)) => {
                let other = Some((first, "gives others"));
                return Err(Fault::warpgroup(
                    "gives different descriptors in different warps",
                    other,
                ));
            }
            None => {
                for fault in a.into_iter().chain([b]).filter_map(SharedMatrix::misalignment) {
                    self.check(|checker| checker.report(origin, fault));
                }
                Arc::new(Sources::new(a, b, &self.place.memory)?)
            }
        };
        self.place.warpgroups.reach(origin, Some(&sources))?;
        let multiplier = Multiplier { product, saturates, round: Round::Rn, negates };
        let pending = Pending { origin, multiplier, accumulates, sources };
        self.check(|checker| checker.start_product(&pending));
        self.place.warpgroups.issue(pending);
        Ok(())
    }

    /// Makes this warp's part of products that have one accumulator, from what its registers hold now.
    fn land(&mut self, chain: &[Pending]) -> Result<(), Stop> {
        let results = &self.place.code[chain[0].origin.pc].results;
        let (registers, fragment) =
            (&mut self.warp.registers, chain[0].multiplier.product.d_fragment());
        let mut sums = collect_sums(fragment, |index| registers.get(results[index]));
        for &Pending { origin, multiplier, accumulates, ref sources } in chain {
            let (a, b) = sources.read(&self.place.memory).map_err(|fault| origin.fault(fault))?;
            if !accumulates {
                sums.fill(0);
            }
            if let Some(a) = a {
                multiplier.run(a, b, origin.warp % GROUP_WARPS * WARP_ROWS as usize, &mut sums);
            } else {
                let (product, held) =
                    (multiplier.product, &self.place.code[origin.pc].sources[results.len()..]);
                let a =
                    Operand::held(product.a_fragment(), product.a, |at| registers.read(held[at]));
                multiplier.run(&a, b, 0, &mut sums);
            }
        }
        deal_sums(fragment, &sums, registers, results, ALL_LANES);
        Ok(())
    }
}
