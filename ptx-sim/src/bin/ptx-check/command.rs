//! The command line.

use std::path::PathBuf;

use clap::{Parser, ValueEnum};

use crate::plan::Plan;

const AFTER_HELP: &str = "\
Kinds of --arg:
  u32:7  s64:-1  f16:0.5        A number: u8 to u64, s8 to s64, f16, bf16, f32 or f64
  buf:65536                     A buffer of that many zeroed bytes
  buf:f32:64x128                A buffer of that type and shape. Add ,fill=1.5 or ,sequence=START[:STEP]
                                or ,random=LOW:HIGH[,seed=N]; and ,out=FILE.npy to save it afterwards
  npy:x.npy                     A buffer from a file. Add ,as=TYPE to convert it, and ,out=FILE.npy
  x=buf:256  ptr:x+16           A buffer with a name, and an address in it
  map:x,box=64x32               A tensor map. Add ,swizzle= ,type= ,shape= ,strides= ,steps= ,outside=nan
  'struct:[s32:4 buf:256]'      A struct, padded as in C. A field may have ,at=OFFSET
  'ref:[map:x,box=64x32]'       The address of such a struct in global memory
  zeros:24  file:params.bin     Plain bytes

Exit code: 0 if it found no error, 1 if it found one, 2 if it could not run the kernel.";

/// Runs a kernel of a PTX file on the CPU, and reports races, misused barriers and bank conflicts.
#[derive(Parser)]
#[command(name = "ptx-check", version, after_help = AFTER_HELP)]
pub struct Command {
    #[command(flatten)]
    pub plan: Plan,
    /// Take what the command line leaves out from a launch file
    #[arg(long, value_name = "FILE.toml")]
    pub launch: Option<PathBuf>,
    /// Print this launch as a launch file, and run nothing
    #[arg(long, conflicts_with_all = ["launch", "format", "banks", "no_checks"])]
    pub print_launch: bool,
    /// How to print the result
    #[arg(long, value_enum, default_value_t = Format::Text)]
    pub format: Format,
    /// Print the bank report too; JSON always has its numbers
    #[arg(long, conflicts_with = "no_checks")]
    pub banks: bool,
    /// Only run the kernel, and report what stops it
    #[arg(long)]
    pub no_checks: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Text,
    Json,
}

/// The format that a command line asks for, even if it does not parse.
pub fn intended_format() -> Format {
    let words: Vec<_> = std::env::args_os().collect();
    let asks = |pair: &[_]| pair == ["--format", "json"] || pair[1] == "--format=json";
    if words.windows(2).any(asks) { Format::Json } else { Format::Text }
}
