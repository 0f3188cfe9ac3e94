//! The cluster's barrier, transfers between its blocks, and `setmaxnreg`.

use ptx_dsl_ir::{Op, Vector};
use smallvec::smallvec;

use super::collective::Meeting;
use super::copy::BULK_ALIGNMENT;
use super::{Executor, Step, unmodelled};
use crate::agents::{Parcel, Payload};
use crate::lanes;
use crate::memory::{Direction, Place, Space, check_alignment};
use crate::program::memory_of;
use crate::report::Fault;
use crate::stop::{Origin, Stop};
use crate::warp::Reason;

impl Executor<'_, '_, '_> {
    /// Executes what needs all of a warp's live lanes, and may have to be tried again.
    /// Returns whether they go on.
    pub(super) fn act_as_warp(&mut self, meeting: &Meeting) -> Result<bool, Stop> {
        let (op, first) = meeting.parties[0];
        let (at, warp) = (Origin { lanes: meeting.lanes, ..first.origin }, self.warp.index);
        let blame = |fault| at.fault(fault);
        let obstacle = match op {
            Op::ClusterArrive { .. } => {
                let ends_round = self.place.cluster_barrier.arrive(warp).map_err(blame)?;
                self.check(|checker| checker.arrive_in_cluster(at));
                self.end_cluster_round(ends_round);
                None
            }
            Op::ClusterWait { .. } if self.place.cluster_barrier.lets_pass(warp) => {
                self.place.cluster_barrier.pass(warp);
                self.check(|checker| checker.pass_cluster_barrier(at));
                None
            }
            Op::ClusterWait { .. } => Some(Reason::ClusterBarrier),
            Op::TensormapPublish { scope } => {
                self.publish_map(first, at, scope).map(|()| None).map_err(blame)?
            }
            Op::Setmaxnreg { increases } => {
                let count = self.scalar(first, 0) as u32;
                let pool = &mut self.place.registers[at.rank()];
                pool.set(at, count, increases).map_err(blame)?.map(Reason::Registers)
            }
            _ => return Err(blame(unmodelled(op))),
        };
        let Some(reason) = obstacle else { return Ok(true) };
        for (_, party) in &meeting.parties {
            self.warp.paths.wait(party.path(), reason.clone());
        }
        Ok(false)
    }

    pub(super) fn end_cluster_round(&mut self, ends: bool) {
        if ends {
            self.check(|checker| checker.end_cluster_round());
        }
    }

    /// What a source names in the step's first lane. Only an address in the cluster's shared
    /// space, or a generic one, may be in another block.
    pub(super) fn place_of(
        &self,
        step: Step,
        index: usize,
        space: ptx_dsl_ir::Space,
    ) -> Result<Place, Fault> {
        let place =
            Place::resolve(memory_of(space), self.scalar(step, index), step.origin.thread());
        match space {
            ptx_dsl_ir::Space::Shared => self.own(step.origin, place),
            _ => Ok(place),
        }
    }

    /// Refuses a place in another block of the cluster.
    pub(super) fn own(&self, at: Origin, place: Place) -> Result<Place, Fault> {
        if place.rank() == at.rank() || place.rank() >= self.place.registers.len() {
            return Ok(place);
        }
        let rule = "it is in another block, and this instruction reaches only its own";
        Err(Fault::WrongSpace { access: place.access(1, Direction::Read), rule })
    }

    /// What one lane's `st.async`, `red.async` or bulk copy sends to the block of `mbarrier`.
    pub(super) fn parcel(&self, step: Step, op: Op, mbarrier: u64) -> Result<Parcel, Fault> {
        let (space, ty, count, reduction) = match op {
            Op::StAsync { space, vector, ty, .. } => (space, Some(ty), Vector::count(vector), None),
            Op::RedAsync { space, operation, ty } => (space, Some(ty), 1, Some((operation, ty))),
            Op::BulkSendReduce { operation, ty } => {
                (ptx_dsl_ir::Space::SharedCluster, None, 0, Some((operation, ty)))
            }
            _ => (ptx_dsl_ir::Space::SharedCluster, None, 0, None),
        };
        let (to, memory) = (self.place_of(step, 0, space)?, &self.place.memory);
        let (payload, alignment) = match ty {
            Some(ty) => {
                let mut bytes = smallvec![];
                for index in 1..=count.into() {
                    let lane = lanes::first(step.origin.lanes);
                    bytes.extend(
                        self.source(step, index)[lane]
                            .to_le_bytes()
                            .into_iter()
                            .take(ty.bytes() as usize),
                    );
                }
                let size = bytes.len() as u64;
                (Payload::Bytes(bytes), size)
            }
            None => {
                let (from, bytes) =
                    (self.place_of(step, 1, ptx_dsl_ir::Space::Shared)?, self.bulk_size(step, 2)?);
                check_alignment(from.access(bytes, Direction::Read), BULK_ALIGNMENT)?;
                memory.check(from, bytes, Direction::Read)?;
                (Payload::Shared { address: from.address, bytes }, BULK_ALIGNMENT)
            }
        };
        let parcel = Parcel { to: to.address, payload, reduction };
        let access = to.access(parcel.bytes(), Direction::Write);
        let is_to_self = to.rank() == step.origin.rank();
        let rule = match op {
            _ if to.space != Space::Shared => "it sends to shared memory",
            _ if to.rank() != Place::shared(mbarrier).rank() => {
                "its mbarrier must be in the block that it writes to"
            }
            Op::StAsync { .. } if self.place.registers.len() == 1 => {
                "`st.async` needs a cluster of two blocks or more"
            }
            Op::RedAsync { .. } | Op::BulkSend | Op::BulkSendReduce { .. } if is_to_self => {
                "it must go to another block"
            }
            _ => {
                check_alignment(access, alignment)?;
                return memory.check(to, parcel.bytes(), Direction::Write).map(|()| parcel);
            }
        };
        Err(Fault::WrongSpace { access, rule })
    }
}
