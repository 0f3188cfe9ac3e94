//! The wavefronts of `cp.async.cg`, whose bytes go from L2 to shared memory a sector at a time.
//!
//! One wavefront moves sectors of one global line to one shared line, whichever lanes asked for
//! them. It takes the same halves of each sector, swaps the halves of all or of none, and can
//! reorder the sectors only so that those 64 bytes apart stay 64 bytes apart.

use smallvec::SmallVec;

use super::request::Request;
use super::rule::{LINE_BYTES, SECTOR_BYTES};
use crate::lanes::{self, Lanes, Mask, WARP_SIZE};

const HALF_BYTES: u64 = SECTOR_BYTES / 2;
const SECTORS: usize = (LINE_BYTES / SECTOR_BYTES) as usize;

/// One or both halves of a global sector, on their way to a shared one. Sectors count from address 0.
struct Move {
    from: u64,
    to: u64,
    swaps: bool,
    /// A bit for each half of `from` that is read.
    halves: u8,
    lanes: Mask,
}

impl Move {
    fn can_go_with(&self, other: &Self) -> bool {
        // With the line's number in the high bits, these are 1 to 3 for other sectors of one line.
        let (from, to) = (self.from ^ other.from, self.to ^ other.to);
        matches!((from, to), (2, 2) | (1 | 3, 1 | 3))
            && (self.swaps, self.halves) == (other.swaps, other.halves)
    }
}

/// Gives the lanes that each wavefront serves.
pub(super) fn each_wavefront(source: Request, destinations: &Lanes, mut visit: impl FnMut(Mask)) {
    let moves = moves(source, destinations);
    let mut waiting = ((1u64 << moves.len()) - 1) as Mask;
    while waiting != 0 {
        let mut chosen = SmallVec::<[&Move; SECTORS]>::new();
        for index in lanes::each(waiting) {
            if chosen.iter().all(|other| moves[index].can_go_with(other)) {
                chosen.push(&moves[index]);
                waiting &= !(1 << index);
            }
        }
        visit(chosen.iter().fold(0, |lanes, chosen| lanes | chosen.lanes));
    }
}

fn moves(source: Request, destinations: &Lanes) -> SmallVec<[Move; WARP_SIZE]> {
    let mut moves = SmallVec::<[Move; WARP_SIZE]>::new();
    for lane in lanes::each(source.lanes) {
        let (global, shared) = (source.addresses[lane], destinations[lane]);
        let (from, to) = (global / SECTOR_BYTES, shared / SECTOR_BYTES);
        let swaps = (global ^ shared) & HALF_BYTES != 0;
        let (halves, lanes) = (1 << (global / HALF_BYTES % 2), 1 << lane);
        match moves
            .iter_mut()
            .rfind(|known| (known.from, known.to, known.swaps) == (from, to, swaps))
        {
            Some(known) => {
                (known.halves, known.lanes) = (known.halves | halves, known.lanes | lanes)
            }
            None => moves.push(Move { from, to, swaps, halves, lanes }),
        }
    }
    moves
}
