//! Times our kernels beside their peers, and prints one JSON line for each row.
//!
//! ```text
//! cargo bench --bench runner -- [ID or PREFIX]...   the rows named, or all listed rows
//! cargo bench --bench runner -- sim parse           the rows that need no GPU
//! cargo bench --bench runner -- --list              the listed rows' ids
//! cargo bench --bench runner -- --report FILE       docs/performance.md, from the runner's lines
//! cargo bench --bench runner -- --chart FILE        docs/speed.svg, from the same
//! cargo bench --bench runner -- --simulate          checks our `parity` kernels, with no GPU
//! cargo bench --bench runner -- --ptx parity/NAME   our PTX; `--nvcc-ptx` for the peer's
//! ```

mod attention;
mod build;
mod chart;
mod copy;
mod cublas;
mod data;
mod epilogue;
mod grids;
mod ladder;
mod launch;
mod parity;
mod parse;
mod peers;
mod products;
mod python;
mod report;
mod rival;
mod row;
mod rows;
mod sim;
mod streams;
mod sweep;
mod timing;
mod transfer;
mod turn;

use rayon::prelude::*;
use row::Row;
use std::process::ExitCode;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// The rows whose ids begin with one name.
struct Family {
    name: &'static str,
    /// What the rows measure, for the report.
    description: &'static str,
    /// What follows `name/` in the ids that run by default.
    listed: fn() -> Vec<String>,
    /// Measures the row whose id goes on with these segments, listed or not.
    measure: fn(&[&str]) -> Result<row::Measurement>,
}

const FAMILIES: &[Family] = &[
    copy::FAMILY,
    streams::MAP,
    streams::SUM,
    streams::MINIMUM,
    streams::MAXIMUM,
    streams::SCAN,
    epilogue::FAMILY,
    grids::TRANSPOSE,
    grids::STENCIL,
    ladder::FAMILY,
    products::GEMM,
    products::SWIGLU,
    products::GROUPED,
    launch::FAMILY,
    transfer::FAMILY,
    parity::FAMILY,
    rows::SOFTMAX,
    rows::LOG_SOFTMAX,
    rows::RMS_NORM,
    rows::RESIDUAL_RMS_NORM,
    rows::LAYER_NORM,
    rows::CROSS_ENTROPY,
    attention::ATTENTION,
    attention::DECODE,
    sweep::FAMILY,
    build::FAMILY,
    sim::FAMILY,
    parse::FAMILY,
];

const USAGE: &str = "usage: bench [ID or PREFIX]... | --list | --report FILE | --chart FILE \
                     | --simulate | --ptx parity/NAME | --nvcc-ptx parity/NAME";

fn main() -> ExitCode {
    // SAFETY: there is no other thread yet.
    unsafe { std::env::set_var("CUDA_CACHE_DISABLE", "1") };
    // `cargo bench` adds this flag.
    let arguments: Vec<String> = std::env::args().skip(1).filter(|a| a != "--bench").collect();
    let arguments: Vec<&str> = arguments.iter().map(String::as_str).collect();
    let result = match arguments[..] {
        ["--list"] => {
            println!("{}", listed_ids().join("\n"));
            Ok(())
        }
        ["--report", path] => report::print(path),
        ["--chart", path] => chart::print(path),
        ["--simulate"] => parity::simulate(),
        ["--ptx", id] => parity::print_ptx(id),
        ["--nvcc-ptx", id] => parity::print_nvcc_ptx(id),
        [sim::PEAK_MEMORY_FLAG, id, checks] => sim::print_peak_mib(id, checks),
        _ if arguments.iter().any(|argument| argument.starts_with('-')) => Err(USAGE.into()),
        _ => run(&select(&arguments)),
    };
    result.map_or_else(
        |error| {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

fn listed_ids() -> Vec<String> {
    let ids = |family: &'static Family| {
        (family.listed)().into_iter().map(move |rest| format!("{}/{rest}", family.name))
    };
    FAMILIES.iter().flat_map(ids).collect()
}

/// A pattern stands for the listed ids that it is a prefix of, by whole segments, or else for itself.
fn select(patterns: &[&str]) -> Vec<String> {
    let listed = listed_ids();
    if patterns.is_empty() {
        return listed;
    }
    let expand = |pattern: &&str| {
        let prefix = format!("{}/", pattern.trim_end_matches('/'));
        let ids: Vec<_> = listed.iter().filter(|id| id.starts_with(&prefix)).cloned().collect();
        if ids.is_empty() { vec![pattern.to_string()] } else { ids }
    };
    patterns.iter().flat_map(expand).collect()
}

/// A row that fails does not stop the others, since time on a GPU is dear.
fn run(ids: &[String]) -> Result<()> {
    // These rows spend most of their time compiling, which they can do side by side.
    let (swept, others): (Vec<_>, Vec<_>) =
        ids.iter().partition(|id| id.starts_with(sweep::FAMILY.name));
    let mut failed = others.into_iter().filter(|id| !print_row(id)).count();
    failed += swept.into_iter().par_bridge().filter(|id| !turn::shared(|| print_row(id))).count();
    if failed == 0 { Ok(()) } else { Err(format!("{failed} of {} rows failed", ids.len()).into()) }
}

/// Tells whether the row could be measured.
fn print_row(id: &str) -> bool {
    let measured = measure(&Vec::from_iter(id.split('/')));
    let line = measured.and_then(|measured| Ok(serde_json::to_string(&Row::new(id, measured))?));
    match &line {
        Ok(line) => println!("{line}"),
        Err(error) => eprintln!("{id}: {error}"),
    }
    line.is_ok()
}

fn measure(segments: &[&str]) -> Result<row::Measurement> {
    let family = FAMILIES.iter().find(|family| segments.first() == Some(&family.name));
    let family = family.ok_or("there is no such family of rows; see --list")?;
    (family.measure)(&segments[1..])
}
