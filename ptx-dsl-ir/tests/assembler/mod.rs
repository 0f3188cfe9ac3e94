//! Runs NVIDIA's assembler, and chooses the forms to try.

use ptx_dsl_ir::{Op, Target};
use std::path::Path;
use std::process::Command;

/// Assembles `text` through files called `name`, and gives any complaints with their lines.
#[allow(dead_code, reason = "some tests choose the level")]
pub fn assemble(name: &str, text: &str, target: Target) -> Result<(), String> {
    assemble_at("-O0", name, text, target)
}

/// The same at another level of optimisation, which takes longer.
pub fn assemble_at(level: &str, name: &str, text: &str, target: Target) -> Result<(), String> {
    let source = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("{name}.ptx"));
    std::fs::write(&source, text).unwrap();
    // CUDA 13 still reads PTX for Volta, but makes no code for it.
    let machine = if target == Target::Sm70 { Target::Sm75 } else { target };
    let output = Command::new(std::env::var_os("PTXAS").unwrap_or("ptxas".into()))
        .args([level, &format!("-arch={machine}"), "-o"])
        .args([&source.with_extension("cubin"), &source])
        .output()
        .expect("ptxas should be on the PATH, or named by PTXAS");
    if output.status.success() {
        return Ok(());
    }
    let lines: Vec<&str> = text.lines().collect();
    let explain = |complaint: &str| {
        let (number, problem) = complaint.split_once(", line ")?.1.split_once(';')?;
        Some(format!("{} {problem}\n", lines.get(number.parse::<usize>().ok()? - 1)?))
    };
    let complaints = String::from_utf8_lossy(&output.stderr);
    let explained = complaints.lines().map(|line| explain(line).unwrap_or(format!("{line}\n")));
    Err(format!("{name} ({}):\n{}", output.status, explained.collect::<String>()))
}

/// Whether to take the time for everything.
pub fn is_full() -> bool {
    std::env::var_os("PTX_FULL").is_some_and(|value| value == "1")
}

/// Without `PTX_FULL=1`, about this many forms are taken from each row, evenly spread.
const SAMPLE: usize = 150;

/// The forms of the table, or a sample of them.
#[allow(dead_code, reason = "not every test that assembles goes through the table")]
pub fn forms() -> Vec<Op> {
    let all = Op::all();
    if is_full() {
        return all;
    }
    let rows = all.chunk_by(|a, b| std::mem::discriminant(a) == std::mem::discriminant(b));
    // An odd step does not fall in with the flags, which alternate.
    rows.flat_map(|row| row.iter().step_by((row.len() / SAMPLE) | 1)).copied().collect()
}
