use super::*;
use std::process::Command;

const TARGETS: [Target; 4] = [Target::Sm80, Target::Sm90a, Target::Sm100, Target::Sm120];

/// Each step with each target that has what it needs.
fn everywhere() -> impl Iterator<Item = (&'static Step, Target)> {
    let pairs = STEPS.iter().flat_map(|step| TARGETS.map(|target| (step, target)));
    pairs.filter(|(step, target)| target.includes(step.needs))
}

#[track_caller]
fn assert_clean(step: &Step, target: Target, shape: [usize; 3]) {
    let report = check(step, &Device::simulator(target), shape).unwrap().unwrap();
    assert!(report.findings.is_empty(), "{} on {target}: {:?}", step.name, report.findings);
}

#[test]
fn every_step_is_right_and_has_no_bank_conflicts_wherever_it_builds() {
    // Rows of A and B that straddle lines of 128 bytes would cost `cp.async` conflicts.
    everywhere().for_each(|(step, target)| assert_clean(step, target, [136, 8, 320]));
}

#[test]
fn every_step_is_right_when_no_size_is_a_multiple_of_a_tile() {
    for step in &STEPS {
        check(step, &Device::simulator(step.needs), [70, 264, 72]).unwrap();
    }
}

#[test]
fn persistent_blocks_take_several_tiles_each() {
    let rows = 128 * Device::simulator(Target::Sm90a).sm_count() + 8;
    for name in ["persistent", "staged_store", "multicast"] {
        assert_clean(steps::named(name).unwrap(), Target::Sm90a, [rows, 8, 72]);
    }
}

#[test]
fn a_step_with_wgmma_names_the_alternative_elsewhere() {
    let message = (steps::named("wgmma").unwrap().ptx)(Target::Sm100).unwrap_err().message;
    assert!(message.contains("needs sm_90a") && message.contains("`mma.sync`"), "{message}");
}

#[test]
fn the_tutorial_quotes_the_steps_as_they_are() {
    let root = std::path::Path::new(env!("CARGO_MANIFEST_DIR"));
    let read = |path: std::path::PathBuf| std::fs::read_to_string(path).unwrap();
    let unindented = |text: &str| text.lines().map(str::trim).collect::<Vec<_>>().join("\n");
    let files = std::fs::read_dir(root.join("examples/ladder/steps")).unwrap();
    let sources: Vec<_> = files.map(|file| unindented(&read(file.unwrap().path()))).collect();
    let tutorial = unindented(&read(root.join("docs/tutorial.md")));
    let quotes = tutorial.split("```rust\n").skip(1).filter_map(|rest| rest.split("```").next());
    assert!(quotes.clone().count() >= STEPS.len());
    for quote in quotes {
        assert!(sources.iter().any(|source| source.contains(quote)), "no step has:\n{quote}");
    }
}

#[test]
#[ignore = "needs ptxas"]
fn ptxas_neither_spills_nor_serialises_any_step() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("step.ptx");
    for (step, target) in everywhere() {
        std::fs::write(&path, (step.ptx)(target).unwrap()).unwrap();
        let output = Command::new(std::env::var_os("PTXAS").unwrap_or("ptxas".into()))
            .args([&format!("--gpu-name={target}"), "--verbose", "--warn-on-spills", "-o"])
            .args([&path.with_extension("cubin"), &path])
            .output()
            .expect("ptxas should be on the path, or named by PTXAS");
        let log = String::from_utf8_lossy(&output.stderr);
        let is_quiet = !log.contains("(C75") && !log.contains("warning");
        assert!(output.status.success() && is_quiet, "{} on {target}: {log}", step.name);
    }
}

#[test]
fn generated_ptx() {
    let ptx = (STEPS[STEPS.len() - 1].ptx)(Target::Sm90a).unwrap();
    insta::with_settings!({ snapshot_path => "../snapshots", prepend_module_to_snapshot => false }, {
        insta::assert_snapshot!("ladder__generated_ptx", ptx);
    });
}
