//! The blocks of a grid that `--only-blocks` picks.

use std::collections::BTreeSet;
use std::str::FromStr;

const MAX_BLOCKS: usize = 1 << 20;
const EXPECTED: &str = "expected block numbers, ranges, `last` or `corners`, such as 0-3,100,last";

#[derive(Clone)]
pub struct Blocks(Vec<Part>);

#[derive(Clone, Copy)]
enum Part {
    /// The first and the last, counted with x fastest. `None` is the grid's last block.
    Range(Option<u64>, Option<u64>),
    Corners,
}

impl FromStr for Blocks {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let index = |text: &str| match text.trim() {
            "last" => Ok(None),
            number => number.parse().map(Some).or(Err(EXPECTED.to_owned())),
        };
        let part = |text: &str| match text.split_once('-').unwrap_or((text, text)) {
            _ if text.trim() == "corners" => Ok(Part::Corners),
            (first, last) => Ok(Part::Range(index(first)?, index(last)?)),
        };
        text.split(',').map(part).collect::<Result<_, _>>().map(Self)
    }
}

pub fn volume(grid: [u32; 3]) -> u64 {
    grid.into_iter().map(u64::from).fold(1, u64::saturating_mul)
}

impl Blocks {
    /// Their indices along x, y and z.
    pub fn within(&self, grid: [u32; 3]) -> Result<Vec<[u32; 3]>, String> {
        // The launch refuses an empty grid in its own words.
        let grid = grid.map(|extent| extent.max(1));
        let (end, mut blocks) = (volume(grid) - 1, BTreeSet::new());
        for part in &self.0 {
            let Part::Range(first, last) = *part else {
                let corner =
                    |sides: u32| [0, 1, 2].map(|axis| (sides >> axis & 1) * (grid[axis] - 1));
                blocks.extend((0..8).map(corner));
                continue;
            };
            let (first, last) = (first.unwrap_or(end), last.unwrap_or(end));
            if first > last || last > end {
                return Err(format!(
                    "`--only-blocks` asks for blocks {first} to {last}, but the grid has 0 to {end}"
                ));
            }
            if (last - first).saturating_add(blocks.len() as u64) >= MAX_BLOCKS as u64 {
                return Err(format!("`--only-blocks` may pick at most {MAX_BLOCKS} blocks"));
            }
            blocks.extend((first..=last).map(|index| ptx_sim::unflatten(index, grid)));
        }
        Ok(Vec::from_iter(blocks))
    }
}
