//! Asynchronous operations, each an agent of its own.
//!
//! Invariant: an agent is in flight from its issue until a wait needs it or its cluster ends, and
//! touches no memory before then. So a kernel that lacks a wait reads stale bytes, or sends bytes
//! that it has since overwritten. Everything about an agent that can be wrong in itself is checked
//! when it is issued.

mod parcel;
mod tensor;
mod transfer;

pub(crate) use parcel::{Parcel, Payload};
pub(crate) use tensor::BoxCopy;
pub(crate) use transfer::{Piece, Transfer};

use crate::lanes::{self, Mask, WARP_SIZE};
use crate::memory::MemoryView;
use crate::report::Fault;
use crate::stop::{Origin, Stop};
use crate::sync::{Mbarrier, Mbarriers};

/// The kinds of group, each of which a thread counts on its own.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum GroupKind {
    CpAsync,
    Bulk,
}

/// How much of an agent's work a group wait needs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Stage {
    SourceRead,
    Complete,
}

/// What an agent does that ends with a signal to an mbarrier.
pub(crate) enum Signal {
    /// Loads, and reports the bytes.
    Load(Transfer),
    /// Writes to a block of the cluster, and reports the bytes.
    Send(Parcel),
    /// Arrives once for each lane, after those lanes' earlier `cp.async` copies.
    Arrive,
}

impl Signal {
    /// What it reports to its mbarrier.
    pub fn bytes(&self) -> u64 {
        match self {
            Self::Load(transfer) => transfer.total_bytes(),
            Self::Send(parcel) => parcel.bytes(),
            Self::Arrive => 0,
        }
    }
}

/// Identifies an agent. The lanes of `origin` are those still in flight.
#[derive(Clone, Copy)]
struct Agent {
    /// Counts up in order of issue.
    id: u64,
    origin: Origin,
}

/// An agent that belongs to a group in each of its lanes.
struct Grouped {
    agent: Agent,
    groups: [u32; WARP_SIZE],
    transfer: Transfer,
}

struct Signalling {
    agent: Agent,
    mbarrier: u64,
    signal: Signal,
}

/// The agents of one warp that complete through groups, each list in order of issue.
#[derive(Default)]
struct WarpAgents {
    /// How many groups of each kind each lane has committed.
    committed: [[u32; WARP_SIZE]; 2],
    copies: Vec<Grouped>,
    unread_stores: Vec<Grouped>,
    /// Stores that have read these bytes, and have yet to write them.
    unwritten_stores: Vec<(Grouped, Vec<u8>)>,
}

/// A cluster's agents in flight.
#[derive(Default)]
pub(crate) struct Agents {
    issued: u64,
    warps: Vec<WarpAgents>,
    signalling: Vec<Signalling>,
}

impl Agents {
    /// Adds `cp.async` copies, or one lane's bulk store, to their lanes' open groups.
    pub fn issue_grouped(&mut self, origin: Origin, kind: GroupKind, transfer: Transfer) {
        let agent = self.new_agent(origin);
        let warp = self.warp(origin.warp);
        let grouped = Grouped { agent, groups: warp.committed[kind as usize], transfer };
        match kind {
            GroupKind::CpAsync => warp.copies.push(grouped),
            GroupKind::Bulk => warp.unread_stores.push(grouped),
        }
    }

    pub fn issue_signalling(&mut self, origin: Origin, mbarrier: u64, signal: Signal) {
        let agent = self.new_agent(origin);
        self.signalling.push(Signalling { agent, mbarrier, signal });
    }

    pub fn commit_group(&mut self, origin: Origin, kind: GroupKind) {
        let committed = &mut self.warp(origin.warp).committed[kind as usize];
        lanes::each(origin.lanes).for_each(|lane| committed[lane] += 1);
    }

    /// Takes all but the waiting lanes' `newest` groups to `stage`.
    pub fn wait_groups(
        &mut self,
        waiter: Origin,
        kind: GroupKind,
        newest: u32,
        stage: Stage,
        memory: &mut MemoryView,
    ) -> Result<(), Stop> {
        let warp = self.warp(waiter.warp);
        let committed = warp.committed[kind as usize];
        let due = |grouped: &Grouped| {
            waiter.lanes & lanes::select(|lane| committed[lane] - grouped.groups[lane] > newest)
        };
        match kind {
            GroupKind::CpAsync => warp.land_copies(due, memory),
            GroupKind::Bulk => warp.advance_stores(due, stage, memory),
        }
    }

    /// Lands, in order of issue, the agents whose mbarrier is `due` when their turn comes.
    /// Returns whether there were any.
    pub fn land_signalling(
        &mut self,
        due: impl Fn(u64, &Mbarrier) -> bool,
        memory: &mut MemoryView,
        mbarriers: &mut Mbarriers,
    ) -> Result<bool, Stop> {
        let in_flight = self.signalling.len();
        for signalling in std::mem::take(&mut self.signalling) {
            let Signalling { agent, mbarrier: address, ref signal } = signalling;
            let blame = |fault| agent.origin.fault(fault);
            let mbarrier = mbarriers.get(address).map_err(blame)?;
            if !due(address, mbarrier) {
                self.signalling.push(signalling);
                continue;
            }
            match signal {
                Signal::Load(transfer) => {
                    transfer.load(agent.origin.lanes, memory).map_err(blame)?;
                    mbarrier.deliver_bytes(transfer.total_bytes()).map_err(blame)?;
                }
                Signal::Send(parcel) => {
                    parcel.deliver(memory).map_err(blame)?;
                    mbarrier.deliver_bytes(parcel.bytes()).map_err(blame)?;
                }
                Signal::Arrive => {
                    let Origin { warp, lanes, .. } = agent.origin;
                    let earlier = |copy: &Grouped| if copy.agent.id < agent.id { lanes } else { 0 };
                    self.warp(warp).land_copies(earlier, memory)?;
                    for lane in lanes::each(lanes) {
                        let blame = |fault| agent.origin.lane(lane).fault(fault);
                        mbarrier.keep_promise().map_err(blame)?;
                    }
                }
            }
        }
        Ok(self.signalling.len() < in_flight)
    }

    /// Lands every agent. Returns whether there were any.
    pub fn drain(
        &mut self,
        memory: &mut MemoryView,
        mbarriers: &mut Mbarriers,
    ) -> Result<bool, Stop> {
        let mut landed = self.land_signalling(|_, _| true, memory, mbarriers)?;
        for warp in &mut self.warps {
            landed |=
                warp.copies.len() + warp.unread_stores.len() + warp.unwritten_stores.len() > 0;
            warp.land_copies(|_| lanes::ALL_LANES, memory)?;
            warp.advance_stores(|_| lanes::ALL_LANES, Stage::Complete, memory)?;
        }
        Ok(landed)
    }

    fn new_agent(&mut self, origin: Origin) -> Agent {
        self.issued += 1;
        Agent { id: self.issued, origin }
    }

    fn warp(&mut self, index: usize) -> &mut WarpAgents {
        if self.warps.len() <= index {
            self.warps.resize_with(index + 1, WarpAgents::default);
        }
        &mut self.warps[index]
    }
}

impl WarpAgents {
    fn land_copies(
        &mut self,
        due: impl Fn(&Grouped) -> Mask,
        memory: &mut MemoryView,
    ) -> Result<(), Stop> {
        for copy in &mut self.copies {
            let lanes = due(copy) & copy.agent.origin.lanes;
            if lanes != 0 {
                copy.transfer.load(lanes, memory).map_err(|fault| copy.blame(fault))?;
                copy.agent.origin.lanes &= !lanes;
            }
        }
        self.copies.retain(|copy| copy.agent.origin.lanes != 0);
        Ok(())
    }

    fn advance_stores(
        &mut self,
        due: impl Fn(&Grouped) -> Mask,
        stage: Stage,
        memory: &mut MemoryView,
    ) -> Result<(), Stop> {
        let is_due = |store: &Grouped| due(store) & store.agent.origin.lanes != 0;
        for store in self.unread_stores.extract_if(.., |store| is_due(store)) {
            let data = store.transfer.read_source(memory).map_err(|fault| store.blame(fault))?;
            self.unwritten_stores.push((store, data));
        }
        if stage == Stage::Complete {
            for (store, data) in self.unwritten_stores.extract_if(.., |(store, _)| is_due(store)) {
                store
                    .transfer
                    .write_destination(&data, memory)
                    .map_err(|fault| store.blame(fault))?;
            }
        }
        Ok(())
    }
}

impl Grouped {
    fn blame(&self, fault: Fault) -> Stop {
        self.agent.origin.fault(fault)
    }
}
