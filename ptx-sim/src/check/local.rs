//! Reads of local memory that nothing has written.
//!
//! Compilers copy a struct's padding along with its fields. So a read passes if any of its bytes
//! is written, or if its value only moves to another place in local memory.

use rustc_hash::FxHashMap;

use super::{Checker, Lanewise, Manner};
use crate::lanes;
use crate::memory::{Place, Space};
use crate::stop::Origin;

#[derive(Default)]
pub(super) struct LocalHistory {
    /// For each byte of each thread.
    written: Vec<bool>,
    /// The reads to report unless their store is to local memory, by thread and by that store.
    copies: FxHashMap<(u32, usize), (Origin, Place)>,
}

impl LocalHistory {
    #[inline]
    pub fn is_copying(&self) -> bool {
        !self.copies.is_empty()
    }
}

impl Checker<'_> {
    pub(super) fn access_local(&mut self, access: Lanewise, manner: Manner) {
        let (grid, pc) = (self.reporter.grid, access.origin.pc);
        let per_thread = grid.kernel.layout.local_bytes;
        self.local.written.resize(per_thread * grid.thread_span(), false);
        for lane in lanes::each(access.origin.lanes) {
            let (origin, address) = (access.origin.lane(lane), access.addresses[lane]);
            let start = origin.thread() as usize * per_thread + address as usize;
            let written = &mut self.local.written[start..start + access.size];
            if manner.writes {
                written.fill(true);
            } else if !written.contains(&true) && !grid.kernel.sets_bit_field(pc) {
                let place = Place { space: Space::Local, address, owner: origin.thread() };
                match grid.kernel.store_of_copy(pc) {
                    Some(store) => {
                        _ = self.local.copies.insert((place.owner, store), (origin, place))
                    }
                    None => self.reporter.uninitialised(origin, place),
                }
            }
        }
    }

    #[cold]
    pub(super) fn end_copies(&mut self, Lanewise { origin, space, .. }: Lanewise) {
        for lane in lanes::each(origin.lanes) {
            let copy = self.local.copies.remove(&(origin.lane(lane).thread(), origin.pc));
            if let Some((read, place)) = copy.filter(|_| space != Space::Local) {
                self.reporter.uninitialised(read, place);
            }
        }
    }
}
