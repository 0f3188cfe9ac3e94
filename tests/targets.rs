//! The kernels of the examples and the behaviour tests, built and assembled for several GPUs.

#[path = "../ptx-dsl-ir/tests/assembler/mod.rs"]
mod assembler;

use ptx_dsl_ir::Target;
use rayon::prelude::*;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

const TARGETS: &str = "sm_86,sm_89,sm_90a,sm_100,sm_120";

/// Between them, these tests load each kind of kernel in `ptx-kernels`.
const LIBRARY_SAMPLE: [&str; 5] = [
    "target",
    "matmul::groups",
    "int4::weights_are",
    "attention::pages_of",
    "rows::rows_of_a_block",
];

fn programs() -> Vec<PathBuf> {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["build", "--workspace", "--examples", "--test=behaviour", "--message-format=json"]);
    let output = cargo.output().expect("cargo should start");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let executable = |line: &str| {
        let message: serde_json::Value = serde_json::from_str(line).expect("it is JSON");
        let is_wanted = matches!(message["target"]["kind"][0].as_str(), Some("example" | "test"));
        message["executable"].as_str().filter(|_| is_wanted).map(PathBuf::from)
    };
    String::from_utf8_lossy(&output.stdout).lines().filter_map(executable).collect()
}

/// Runs a program, and gives the files of the kernels that it loaded: all of them with
/// `PTX_FULL=1`, and else the smallest variant of each for each target.
fn saved_by(program: &Path, root: &Path) -> Vec<PathBuf> {
    let folder = root.join(program.file_stem().unwrap());
    let run = |arguments: &[&str], targets: &str| {
        let output = Command::new(program)
            .args(arguments)
            .envs([("PTX_DEVICE", "sim"), ("PTX_SAVE_TARGETS", targets), ("PTX_FULL", "0")])
            .env("PTX_SAVE", &folder)
            .output()
            .expect("the program should start");
        // Whether its results are right is for its own run to say.
        assert!(
            output.status.code().is_some(),
            "{} ended with {}",
            program.display(),
            output.status
        );
    };
    // `ptx-kernels` chooses its kernels by target, so its tests load them on each.
    if !folder.to_string_lossy().contains("behaviour") {
        run(&[], TARGETS);
    } else if assembler::is_full() {
        run(&["--skip=kernels::"], TARGETS);
        run(&["kernels::"], "");
    } else {
        // These load hundreds of large variants of one kernel.
        run(&["--skip=kernels::", "--skip=numbers::exact", "--skip=numbers::accuracy"], TARGETS);
        run(&LIBRARY_SAMPLE, "");
    }
    let entries = std::fs::read_dir(folder).expect("every program loads a kernel");
    let mut paths: Vec<PathBuf> = entries.map(|entry| entry.unwrap().path()).collect();
    if assembler::is_full() {
        return paths;
    }
    paths.sort_by_cached_key(|path| {
        std::cmp::Reverse((path.metadata().unwrap().len(), path.clone()))
    });
    let family =
        |path: PathBuf| ((path.with_extension("").with_extension("x"), is_ptx(&path)), path);
    paths.into_iter().map(family).collect::<BTreeMap<_, _>>().into_values().collect()
}

fn is_ptx(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "ptx")
}

/// A kernel must assemble, or be refused for something that the target really lacks.
fn check(index: usize, path: &Path) -> Result<(), String> {
    let (name, text) =
        (path.file_name().unwrap().to_string_lossy(), std::fs::read_to_string(path).unwrap());
    let target: Target = name.split('.').nth(1).unwrap().parse().unwrap();
    if is_ptx(path) {
        // Unoptimised, a role does not fit its budget of registers.
        let level = if text.contains("setmaxnreg") { "-O3" } else { "-O0" };
        return assembler::assemble_at(level, &format!("saved_{index}"), &text, target)
            .map_err(|e| format!("{name}: {e}"));
    }
    let lacks =
        |other: &Target| !target.includes(*other) && text.contains(&format!("needs {other},"));
    let is_too_big = text.contains("shared memory") && target.limits().shared_per_block < 227 << 10;
    if Target::ALL.iter().any(lacks) || is_too_big {
        Ok(())
    } else {
        Err(format!("{name}: {text}"))
    }
}

#[test]
#[ignore = "needs ptxas"]
fn ptxas_takes_every_kernel_for_every_target_that_has_its_instructions() {
    let root = tempfile::tempdir().unwrap();
    let paths: Vec<_> =
        programs().par_iter().flat_map(|path| saved_by(path, root.path())).collect();
    let assembled = paths.iter().filter(|path| is_ptx(path)).count();
    println!("{assembled} kernels assembled, {} refused", paths.len() - assembled);
    let complaints: String =
        paths.par_iter().enumerate().filter_map(|(i, path)| check(i, path).err()).collect();
    assert!(assembled > 0 && complaints.is_empty(), "{complaints}");
}
