//! The rules of `wgmma`.
//!
//! A warpgroup's products lie on one strand, whose time counts them and whose lanes are its warps.

mod order;
mod registers;

use std::collections::{BTreeMap, VecDeque};

use super::Checker;
use super::history::Needs;
use super::order::{Clock, Time};
use crate::Class;
use crate::matrix::Pending;
use crate::stop::Origin;
use order::Release;
use registers::Registers;

#[derive(Default)]
pub(super) struct Products {
    warps: Vec<WarpProducts>,
    /// By a warpgroup's first warp and a product's time, until all its warps have waited for it.
    starts: BTreeMap<(usize, Time), Start>,
}

#[derive(Default)]
struct Start {
    /// That its warps have got as far as its issue.
    clock: Clock,
    /// What each must know to read B.
    needs: Needs,
}

#[derive(Default)]
struct WarpProducts {
    started: Time,
    /// How many of those it has waited for.
    ended: Time,
    latest: Option<Origin>,
    /// Its last few arrivals with products in flight, oldest first.
    releases: VecDeque<Release>,
    registers: Registers,
}

impl Products {
    fn warp(&mut self, index: usize) -> &mut WarpProducts {
        if self.warps.len() <= index {
            self.warps.resize_with(index + 1, WarpProducts::default);
        }
        &mut self.warps[index]
    }
}

impl Checker<'_> {
    /// One warp's `wgmma.mma_async`.
    pub fn start_product(&mut self, pending: &Pending) {
        self.claim_registers(pending);
        self.read_sources(pending);
        let warp = self.products.warp(pending.origin.warp);
        (warp.started, warp.latest) = (warp.started + 1, Some(pending.origin));
    }

    /// Call once all threads have exited.
    pub(super) fn close_products(&mut self) {
        let unfinished = self.products.warps.iter().filter(|warp| warp.ended < warp.started);
        for origin in unfinished.filter_map(|warp| warp.latest) {
            self.reporter.add(Class::InFlightAtExit, [origin.pc; 2], |words| {
                let help = "commit its group, and run `wgmma.wait_group 0` before the threads exit";
                words
                    .finding("a `wgmma` may still be running when its warp exits", help)
                    .at(words.location(origin, "starts it, and no wait covers it"))
                    .note("its registers and shared memory can be given to other threads at once")
            });
        }
    }
}
