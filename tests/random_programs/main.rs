//! Random programs give the same as plain Rust and as device code.
//!
//! `PTX_SEED` is the first seed and `PTX_PROGRAMS` their number. The latest batch stays in
//! `target/tmp/random_programs/`, so one program's text is there after a run of that one alone.

mod batch;
mod generate;

use std::path::Path;
use std::process::Command;

/// Larger batches compile no faster, and take more memory.
const BATCH: usize = 500;

fn setting(name: &str) -> Option<u64> {
    let value = std::env::var(name).ok()?;
    Some(value.parse().unwrap_or_else(|_| panic!("{name} must be a number, not {value:?}")))
}

#[test]
fn random_programs_agree() {
    let usual = if std::env::var_os("PTX_FULL").is_some() { 3000 } else { 200 };
    let (first, count) =
        (setting("PTX_SEED").unwrap_or(0), setting("PTX_PROGRAMS").unwrap_or(usual));
    let seeds: Vec<u64> = (first..first + count).collect();
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("random_programs");
    let mut all_agree = true;
    for seeds in seeds.chunks(BATCH) {
        let (executable, rejected) = batch::compile(seeds.to_vec(), &folder);
        rejected.iter().for_each(|(seed, error)| println!("seed {seed}: {error}"));
        let output = Command::new(executable).output().expect("the batch should start");
        print!("{}", String::from_utf8_lossy(&[output.stderr, output.stdout].concat()));
        all_agree &= output.status.success() && rejected.is_empty();
    }
    assert!(all_agree, "rerun one program with PTX_SEED=<seed> PTX_PROGRAMS=1, and see {folder:?}");
}

#[test]
fn a_difference_is_noticed() {
    #[ptx_dsl::device]
    fn staged(h: u32, a: u32, _: u32, m: &mut [u32], _: &mut [[u8; 3]]) -> Option<u32> {
        m[h as usize % 12] = 1;
        Some(a)
    }
    let compare = |host| batch::runner::compare(0, host, staged, false);
    let same = compare(|h, a, _, m, _| {
        m[h as usize % 12] = 1;
        Some(a)
    });
    assert!(same.is_ok_and(|finished| finished < 64), "some lanes should fail their check");
    let other_store = compare(|h, a, _, m, _| {
        m[h as usize % 12] = 2;
        Some(a)
    });
    assert!(other_store.unwrap_err().starts_with("mismatch"));
}
