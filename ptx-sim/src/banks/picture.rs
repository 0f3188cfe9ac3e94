//! Draws lanes against banks.

use super::request::Request;
use super::rule::{self, BANKS, WORD_BYTES};
use crate::lanes::{self, Mask};

const MOST_ROWS: usize = 4;

/// A row for each wavefront, with the first lane that it serves in each bank or run of banks.
pub(super) fn draw(request: Request, wavefronts: &[Mask]) -> String {
    let span = request.size.div_ceil(WORD_BYTES) as usize;
    let width = if span == 1 { 3 } else { 6 };
    let row = |label: &str, cell: &dyn Fn(usize) -> String| {
        let cells = (0..BANKS).step_by(span).map(|bank| format!("{:>width$}", cell(bank)));
        format!("{label:<5}{}", String::from_iter(cells))
    };
    let heading =
        |bank| if span == 1 { format!("{bank}") } else { format!("{bank}-{}", bank + span - 1) };
    let mut rows = vec![row("bank", &heading)];
    for &served in wavefronts.iter().take(MOST_ROWS) {
        rows.push(row("lane", &|bank| {
            let lane =
                lanes::each(served).find(|&lane| rule::bank(request.addresses[lane]) == bank);
            lane.map_or(".".to_owned(), |lane| lane.to_string())
        }));
    }
    if wavefronts.len() > MOST_ROWS {
        rows.push(format!("and {} more", wavefronts.len() - MOST_ROWS));
    }
    rows.join("\n")
}
