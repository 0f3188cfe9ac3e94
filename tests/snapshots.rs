//! The generated PTX is readable and stable, and the real assembler accepts it.

use ptx_dsl::prelude::*;
use std::path::{Path, PathBuf};
use std::process::Command;

#[kernel(block = 128)]
fn dot(x: &[f32], y: &[f32], partial: &mut [f32]) {
    let sums = shared::<[f32; 128]>();
    let t = thread_index();
    let mut sum = 0.0;
    for (a, b) in x.iter().zip(y).skip(global_index()).step_by(global_size()) {
        sum += a * b;
    }
    sums[t] = sum;
    #[unroll]
    for level in (0..7).rev() {
        sync_threads();
        if t < 1 << level {
            sums[t] += sums[t + (1 << level)];
        }
    }
    if t == 0 {
        partial[block_index()] = sums[0];
    }
}

#[device]
fn find(haystack: &[u32], needle: u32) -> Option<usize> {
    let (mut low, mut high) = (0, haystack.len());
    while low < high {
        let middle = low + (high - low) / 2;
        if haystack[middle] == needle {
            return Some(middle);
        } else if haystack[middle] < needle {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    None
}

#[kernel(block = 64)]
fn search(haystack: &[u32], needles: &[u32], found: &mut [i64]) {
    let Some(&needle) = needles.get(global_index()) else { return };
    found[global_index()] = find(haystack, needle).map_or(-1, |index| index as i64);
}

#[kernel(block = 32)]
fn bulk_round_trip(input: &[f16], output: &mut [f16]) {
    let (staging, full) = (shared::<[f16; 40_000]>(), Mbarrier::new());
    if elect_one() {
        full.init(1);
        let token = full.arrive_expect_tx(staging.size_in_bytes());
        bulk::load(staging, &input[..40_000], full);
        full.wait(token);
        bulk::store(&mut output[..staging.len()], staging);
        bulk::commit_group();
        bulk::wait_writes_visible(0);
    }
}

#[test]
fn loops_and_shared_memory() {
    insta::assert_snapshot!(dot().ptx(Target::Sm80).unwrap());
}

#[test]
fn early_exits() {
    insta::assert_snapshot!(search().ptx(Target::Sm86).unwrap());
}

#[test]
fn bulk_copies_and_dynamic_shared_memory() {
    insta::assert_snapshot!(bulk_round_trip().ptx(Target::Sm120).unwrap());
}

#[test]
fn text_is_the_same_in_every_build_and_names_no_host_path() {
    let located = || search().compile(Target::Sm90a).unwrap().ptx;
    assert_eq!(located(), std::thread::spawn(located).join().unwrap());
    assert!(located().contains("tests/snapshots.rs\""));
    assert!(!located().contains(env!("CARGO_MANIFEST_DIR")));
    assert!(!search().ptx(Target::Sm90a).unwrap().contains(".loc"));
}

fn assemble(name: &str, ptx: &str) {
    let target = ptx_dsl_ir::parse(ptx).unwrap_or_else(|error| panic!("{name}: {error}")).target;
    let input = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name).with_extension("ptx");
    std::fs::write(&input, ptx).unwrap();
    let output = Command::new(std::env::var_os("PTXAS").unwrap_or("ptxas".into()))
        .args([&format!("--gpu-name={target}"), "--warning-as-error", "--output-file"])
        .args([input.with_extension("cubin"), input])
        .output()
        .expect("ptxas should be on the path, or named by PTXAS");
    assert!(output.status.success(), "{name}: {}", String::from_utf8_lossy(&output.stderr));
}

#[test]
#[ignore = "needs ptxas"]
fn ptxas_assembles_every_snapshot() {
    for folder in ["examples/snapshots", "tests/snapshots"] {
        let entries =
            std::fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join(folder)).unwrap();
        let paths: Vec<PathBuf> = entries.map(|entry| entry.unwrap().path()).collect();
        assert!(!paths.is_empty());
        for path in paths {
            let snapshot = insta::Snapshot::from_file(&path).unwrap();
            let ptx = snapshot.as_text().expect("a snapshot of PTX is text").to_string();
            assemble(&path.file_stem().unwrap().to_string_lossy(), &ptx);
        }
    }
}

#[test]
#[ignore = "needs ptxas"]
fn ptxas_assembles_locations_for_every_target() {
    for &target in Target::ALL.iter().filter(|target| target.has_cp_async()) {
        assemble(&format!("located_{target}"), &search().compile(target).unwrap().ptx);
    }
}
