//! Runs NVIDIA's assembler.

use ptx_ir::Target;
use std::path::Path;
use std::process::Command;

/// Assembles `text` through files called `name`, and gives any complaints with their lines.
pub fn assemble(name: &str, text: &str, target: Target) -> Result<(), String> {
    let source = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("{name}.ptx"));
    std::fs::write(&source, text).unwrap();
    // CUDA 13 still reads PTX for Volta, but makes no code for it.
    let machine = if target == Target::Sm70 { Target::Sm75 } else { target };
    let output = Command::new(std::env::var_os("PTXAS").unwrap_or("ptxas".into()))
        .args(["-O0", &format!("-arch={machine}"), "-o"])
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
