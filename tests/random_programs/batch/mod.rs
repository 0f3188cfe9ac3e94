//! Compiles programs into one executable, with rustc itself, since cargo would only add to the time.

#[allow(dead_code, reason = "for the programs; declared here so that it is linted")]
mod library;
#[allow(dead_code, reason = "as above")]
pub mod runner;

use crate::generate;
use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;
use std::{env, fs};

const HEADER: &str = "#![allow(unconditional_panic)]\nmod library;\nmod runner;\n";

/// The arguments that let rustc find this workspace's libraries, which cargo has already built.
fn libraries() -> &'static [String] {
    static ARGUMENTS: OnceLock<Vec<String>> = OnceLock::new();
    ARGUMENTS.get_or_init(|| {
        let mut cargo = Command::new(env!("CARGO"));
        cargo.args(["build", "--workspace", "--test", "random_programs", "--message-format=json"]);
        let output = cargo.output().expect("cargo should start");
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        let mut arguments = Vec::new();
        for line in String::from_utf8_lossy(&output.stdout).lines() {
            let message: serde_json::Value = serde_json::from_str(line).expect("it is JSON");
            if let Some(name @ ("ptx_dsl" | "ptx_runtime")) = message["target"]["name"].as_str()
                && let Some(file) = message["filenames"][0].as_str()
            {
                arguments.push(format!("--extern={name}={file}"));
            }
        }
        let test = env::current_exe().expect("the test should have a path");
        arguments.push(format!("-Ldependency={}", test.with_file_name("").display()));
        arguments
    })
}

/// The crate's text, and the seed that each line belongs to.
fn source(seeds: &[u64]) -> (String, Vec<Option<u64>>) {
    let (mut text, mut owners) = (String::new(), Vec::new());
    let mut add = |part: &str, owner| {
        text += part;
        owners.extend(part.lines().map(|_| owner));
    };
    add(HEADER, None);
    let programs: Vec<_> = seeds.iter().map(|&seed| (seed, generate::program(seed))).collect();
    add("mod host {\nuse crate::library::host::*;\n", None);
    for (seed, functions) in &programs {
        add(&functions.concat().replace("#[unroll]", ""), Some(*seed));
    }
    add("}\nmod staged {\nuse crate::library::staged::*;\nuse ptx_dsl::prelude::*;\n", None);
    for (seed, functions) in &programs {
        functions.iter().for_each(|function| add(&format!("#[device]\n{function}"), Some(*seed)));
    }
    let mut table = String::new();
    for seed in seeds {
        writeln!(table, "({seed}, host::program_{seed}, staged::program_{seed}),").unwrap();
    }
    add(
        &format!("}}\nfn main() -> std::process::ExitCode {{\nrunner::main(&[\n{table}])\n}}\n"),
        None,
    );
    (text, owners)
}

/// Gives the executable, and the first error of each program that had to be left out of it.
pub fn compile(mut seeds: Vec<u64>, folder: &Path) -> (PathBuf, BTreeMap<u64, String>) {
    fs::create_dir_all(folder).unwrap();
    fs::write(folder.join("library.rs"), include_str!("library.rs")).unwrap();
    fs::write(folder.join("runner.rs"), include_str!("runner.rs")).unwrap();
    let executable = folder.join("programs").with_extension(env::consts::EXE_EXTENSION);
    let mut rejected = BTreeMap::new();
    loop {
        let (text, owners) = source(&seeds);
        fs::write(folder.join("programs.rs"), &text).unwrap();
        let output = Command::new(env::var_os("RUSTC").unwrap_or("rustc".into()))
            .args(["programs.rs", "--edition=2024", "--cap-lints=allow", "--error-format=short"])
            .args(["-Cstrip=symbols", "-Ccodegen-units=1", "-Cdebug-assertions=off"])
            .args(libraries())
            .current_dir(folder)
            .output()
            .expect("rustc should start");
        if output.status.success() {
            return (executable, rejected);
        }
        let (errors, before) = (String::from_utf8_lossy(&output.stderr), rejected.len());
        for error in errors.lines() {
            let line = error.strip_prefix("programs.rs:").and_then(|rest| rest.split(':').next());
            let line = line.and_then(|line| line.parse::<usize>().ok());
            if let Some(line) = line
                && let Some(seed) = owners[line - 1]
            {
                let is_staged = text.lines().take(line).any(|line| line == "mod staged {");
                let kind = if is_staged { "does not compile" } else { "invalid Rust" };
                let program = generate::program(seed).concat();
                let code = text.lines().nth(line - 1).unwrap_or_default().trim();
                rejected
                    .entry(seed)
                    .or_insert(format!("{kind}: {error}\n    {code}\nin\n{program}"));
            }
        }
        assert!(rejected.len() > before, "{errors}");
        seeds.retain(|seed| !rejected.contains_key(seed));
    }
}
