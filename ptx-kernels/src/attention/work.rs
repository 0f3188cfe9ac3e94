//! Which queries a block takes, in what order, and which keys they see.

use super::config::Config;
use crate::divisor::Divisor;
use bytemuck::{Pod, Zeroable};
use ptx_dsl::prelude::*;
use std::f32::consts::LN_2;

/// The sizes of a launch. A *tile* is the queries of one head that a block takes at a time.
///
/// The heads of all sequences are cut into *sections*, whose keys fit L2. The blocks take a
/// section's tiles in rounds, there and back again. Causal tiles come longest first, so each block
/// gets about the same number of keys.
#[device]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Problem {
    /// Includes the factor log₂ e.
    pub scale: f32,
    pub keys: i32,
    /// How many keys the first query sees. Each later one sees one more, while there are any.
    pub reach: i32,
    /// The query heads of a sequence, and how many of them share a head of keys.
    pub heads: Divisor,
    pub group: Divisor,
    /// In each head.
    pub tiles: Divisor,
    /// The heads in a section, and its rounds.
    pub section: Divisor,
    pub rounds: Divisor,
    /// The number of the last section, and its heads, which include those left over.
    pub last_section: u32,
    pub last_heads: Divisor,
    pub all_rounds: u32,
}

/// One tile.
#[device]
#[derive(Clone, Copy, Default)]
pub struct Work {
    pub batch: u32,
    pub head: u32,
    pub key_head: u32,
    /// The first query.
    pub top: u32,
    /// How many tiles of keys it takes: at least one.
    pub steps: u32,
}

#[device]
impl Problem {
    /// This block's first work from `round` on, and moves `round` past it.
    pub fn next(&self, #[comptime] config: Config, round: &mut u32) -> Option<Work> {
        let mut work = None;
        while work.is_none() && *round < self.all_rounds {
            work = self.work(config, *round);
            *round += 1;
        }
        work
    }

    fn work(&self, #[comptime] config: Config, round: u32) -> Option<Work> {
        let (own, blocks) = (block_index() as u32, block_count() as u32);
        let section = self.rounds.divide(round).0.min(self.last_section);
        let heads = if section == self.last_section { self.last_heads } else { self.section };
        let seat = if round % 2 == 0 { own } else { blocks - 1 - own };
        let place = (round - section * self.rounds.value) * blocks + seat;
        if place >= heads.value * self.tiles.value {
            return None;
        }
        let (mut head, mut tile) = self.tiles.divide(place);
        if self.reach < self.keys {
            (tile, head) = heads.divide(place);
            tile = self.tiles.value - 1 - tile;
        }
        let (batch, head) = self.heads.divide(section * self.section.value + head);
        let (top, height) = (tile * config.block_rows() as u32, config.block_rows() as u32);
        let keys = self.visible(top + height - 1, 0).max(1) as u32;
        Some(Work {
            batch,
            head,
            key_head: self.group.divide(head).0,
            top,
            steps: (keys - 1) / config.keys as u32 + 1,
        })
    }

    /// How many keys a query sees, from `first_key` on. It may be negative.
    pub fn visible(&self, query: u32, first_key: u32) -> i32 {
        (query as i32 + self.reach).min(self.keys) - first_key as i32
    }
}

#[device]
impl Work {
    /// Stores the natural logarithms of the rows from `top` on, given those to base 2.
    pub fn store_logarithms(
        &self,
        destination: &mut Option<ViewMut<f32, 3>>,
        top: u32,
        logarithms: PerRow<f32, 4>,
    ) {
        if let Some(destination) = destination {
            // All lanes make this check, so that none is left for the few that store.
            let (mut heads, head) =
                (destination.matrix_mut([self.batch as usize]), self.head as usize);
            logarithms.for_each(|row, logarithm| {
                let query = top as usize + row;
                if head < heads.shape()[0] && query < heads.shape()[1] {
                    heads[[head, query]] = logarithm * LN_2;
                }
            });
            sync_warp();
        }
    }
}
