//! The command line.

use std::path::PathBuf;

use clap::{Parser, ValueEnum};
use ptx_sim::{Class, Options, Target};

use crate::argument::Argument;

/// Runs a kernel of a PTX file on the CPU, and reports races, misused barriers and bank conflicts.
#[derive(Parser)]
#[command(
    name = "ptx-check",
    version,
    after_help = "Exit code: 0 if it found no error, 1 if it found one, 2 if it could not run the kernel."
)]
pub struct Command {
    /// The PTX text
    #[arg(value_name = "FILE.ptx")]
    pub file: PathBuf,
    /// The .entry to run, if the file has several
    #[arg(long, value_name = "NAME")]
    pub kernel: Option<String>,
    /// Blocks in the grid
    #[arg(long, value_name = "X[,Y,Z]", value_parser = shape)]
    pub grid: [u32; 3],
    /// Threads in a block
    #[arg(long, value_name = "X[,Y,Z]", value_parser = shape)]
    pub block: [u32; 3],
    /// Blocks in a cluster, unless the kernel says
    #[arg(long, value_name = "X[,Y,Z]", value_parser = shape)]
    pub cluster: Option<[u32; 3]>,
    /// Dynamic shared memory
    #[arg(long, value_name = "BYTES", default_value_t = 0)]
    pub shared: u32,
    /// One for each parameter, in order: buf:BYTES for a zeroed buffer, or a scalar such as u32:7,
    /// s64:-1 or f16:0.5
    #[arg(long = "arg", value_name = "KIND:VALUE")]
    pub arguments: Vec<Argument>,
    /// How to print the result
    #[arg(long, value_enum, default_value_t = Format::Text)]
    pub format: Format,
    /// Print the bank report too; JSON always has its numbers
    #[arg(long, conflicts_with = "no_checks")]
    pub banks: bool,
    /// The GPU whose limits apply, such as sm_90a [default: the file's .target]
    #[arg(long)]
    pub target: Option<Target>,
    /// Decides the order of blocks and warps
    #[arg(long, default_value_t = Options::default().seed)]
    seed: u64,
    /// Leave out a class of finding; may be repeated
    #[arg(long, value_name = "CLASS", value_delimiter = ',', value_parser = allowable)]
    allow: Vec<Class>,
    /// How many warp instructions may run without a block finishing
    #[arg(long, value_name = "STEPS", default_value_t = Options::default().step_limit)]
    #[arg(value_parser = clap::value_parser!(u64).range(1..))]
    step_limit: u64,
    /// Only run the kernel, and report what stops it
    #[arg(long)]
    no_checks: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Text,
    Json,
}

impl Command {
    pub fn options(&self) -> Options {
        let mut options = self.allow.iter().copied().fold(Options::default(), Options::allow);
        options.seed = self.seed;
        options.step_limit = self.step_limit;
        options.checks = !self.no_checks;
        options
    }
}

/// The format that a command line asks for, even if it does not parse.
pub fn intended_format() -> Format {
    let words: Vec<_> = std::env::args_os().collect();
    let asks = |pair: &[_]| pair == ["--format", "json"] || pair[1] == "--format=json";
    if words.windows(2).any(asks) { Format::Json } else { Format::Text }
}

fn shape(text: &str) -> Result<[u32; 3], &'static str> {
    const EXPECTED: &str = "expected one to three whole numbers, such as 256 or 32,8";
    let mut shape = [1; 3];
    for (axis, extent) in text.split(',').enumerate() {
        *shape.get_mut(axis).ok_or(EXPECTED)? = extent.trim().parse().or(Err(EXPECTED))?;
    }
    Ok(shape)
}

fn allowable(name: &str) -> Result<Class, String> {
    match name.parse::<Class>() {
        Ok(class) if class.is_fatal() => {
            Err(format!("a kernel cannot go on after `{class}`, so it cannot be allowed"))
        }
        parsed => parsed.map_err(|unknown| unknown.to_string()),
    }
}
