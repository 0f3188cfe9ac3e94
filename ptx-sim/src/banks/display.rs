//! The bank report, as text.

use std::fmt;

use super::{BankReport, Conflict, GlobalLine, MemoryAccess, SharedLine};
use crate::Site;

/// The columns that hold words. Numbers follow them.
const TEXT_COLUMNS: usize = 3;

impl fmt::Display for BankReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.is_none() {
            return f.write_str("no bank report: the checks were off, or the kernel did not start");
        }
        let mut parts = vec![
            table(
                [
                    "shared memory",
                    "access",
                    "array",
                    "executions",
                    "wavefronts",
                    "ideal",
                    "conflicts",
                ],
                self.shared().iter().map(SharedLine::cells),
            ),
            table(
                ["global memory", "access", "buffer", "executions", "sectors", "fewest"],
                self.global().iter().map(GlobalLine::cells),
            ),
        ];
        for line in self.shared() {
            let Some(conflict @ Conflict { cause, fix, picture, .. }) = &line.worst else {
                continue;
            };
            let (place, headline) = (place(&line.site), line.headline(conflict));
            let picture = picture.replace('\n', "\n  ");
            parts.push(format!("{place}: {headline}\n  cause: {cause}\n  fix: {fix}\n  {picture}"));
        }
        f.write_str(&parts.join("\n\n"))
    }
}

impl fmt::Display for MemoryAccess {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Load => "load",
            Self::Store => "store",
            Self::Atomic => "atomic",
            Self::CompareAndSwap => "compare-and-swap",
            Self::CachedCopy => "cp.async.ca",
            Self::UncachedCopy => "cp.async.cg",
            Self::MatrixLoad => "ldmatrix",
            Self::MatrixStore => "stmatrix",
        })
    }
}

impl SharedLine {
    pub(super) fn headline(&self, Conflict { wavefronts, ideal, .. }: &Conflict) -> String {
        let Self { access, array, .. } = self;
        let preposition = match access {
            MemoryAccess::Load | MemoryAccess::MatrixLoad => "from",
            MemoryAccess::Atomic | MemoryAccess::CompareAndSwap => "on",
            MemoryAccess::Store
            | MemoryAccess::MatrixStore
            | MemoryAccess::CachedCopy
            | MemoryAccess::UncachedCopy => "to",
        };
        let conflicts = wavefronts - ideal;
        let plural = if conflicts == 1 { "" } else { "s" };
        format!(
            "a warp's {access} {preposition} `{array}` takes {wavefronts} wavefronts against an \
             ideal of {ideal}: {conflicts} bank conflict{plural}"
        )
    }

    fn cells(&self) -> Vec<String> {
        let numbers = [self.executions, self.wavefronts, self.ideal, self.conflicts()];
        cells(&self.site, self.access, &self.array, &numbers)
    }
}

impl GlobalLine {
    fn cells(&self) -> Vec<String> {
        cells(&self.site, self.access, &self.buffer, &[self.executions, self.sectors, self.fewest])
    }
}

fn cells(site: &Site, access: MemoryAccess, name: &str, numbers: &[u64]) -> Vec<String> {
    let words: [_; TEXT_COLUMNS] = [place(site), access.to_string(), name.to_owned()];
    words.into_iter().chain(numbers.iter().map(u64::to_string)).collect()
}

fn place(site: &Site) -> String {
    match site.source.first() {
        Some(frame) => format!("{}:{}", frame.file, frame.line),
        None => format!("PTX line {}", site.ptx_line),
    }
}

fn table<const N: usize>(headings: [&str; N], body: impl Iterator<Item = Vec<String>>) -> String {
    let rows: Vec<_> = std::iter::once(headings.map(str::to_owned).to_vec()).chain(body).collect();
    if rows.len() == 1 {
        return format!("{}: no accesses", headings[0]);
    }
    let widths: [usize; N] = std::array::from_fn(|column| {
        rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0)
    });
    let pad = |(column, cell): (usize, &String)| match widths[column] {
        width if column < TEXT_COLUMNS => format!("{cell:<width$}"),
        width => format!("{cell:>width$}"),
    };
    let line = |row: &Vec<String>| Vec::from_iter(row.iter().enumerate().map(pad)).join("  ");
    Vec::from_iter(rows.iter().map(line)).join("\n")
}
