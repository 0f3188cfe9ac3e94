//! Dependent launches, which overlap the one before.

use ptx_dsl::prelude::*;
use ptx_runtime::{Class, Device, Finding, Grid, SimulatorOptions};

use crate::check::{SEEDS, listed};

#[derive(Clone, Copy, PartialEq)]
enum Trigger {
    None,
    Early,
    /// After a release fence, which shows the earlier stores to the dependent launch.
    Fenced,
}

#[kernel(block = 32)]
fn produce(#[comptime] trigger: Trigger, index: &mut [u32], data: &mut [u32]) {
    if host!(trigger == Trigger::Early) {
        launch::allow_dependents();
    }
    let t = thread_index();
    if t == 0 {
        index[0] = 32; // store
    }
    if host!(trigger == Trigger::Fenced) {
        fence::memory(Ordering::Release, Scope::Device);
        launch::allow_dependents();
    }
    (data[t], data[t + 32]) = (t as u32, t as u32 + 32);
}

#[derive(Clone, Copy, PartialEq)]
enum Form {
    ReadsEarly,
    Waits,
    OneWarpWaits,
    ReadOnly,
}

#[kernel(block = 32)]
fn consume(#[comptime] form: Form, index: &[u32], data: &[u32], output: &mut [u32]) {
    if host!(form == Form::OneWarpWaits) {
        if thread_index() == 0 {
            launch::wait_for_prerequisite();
        }
        sync_threads();
    } else if host!(form != Form::ReadsEarly) {
        launch::wait_for_prerequisite();
    }
    let start: u32 = if host!(form == Form::ReadOnly) {
        // SAFETY: the address is that of an element.
        unsafe { ptx!("ld.global.nc.u32 {}, [{}];", out(u32), global_address(&index[0])) } // read-only
    } else {
        index[0] // load
    };
    if host!(form == Form::ReadsEarly) {
        launch::wait_for_prerequisite(); // wait
    }
    output[thread_index()] = data[start as usize + thread_index()];
}

/// Runs between the two, and may or may not hold the last back until the first has ended.
#[kernel(block = 32)]
fn between(#[comptime] waits_first: bool) {
    if waits_first {
        launch::wait_for_prerequisite();
    }
    launch::allow_dependents();
    launch::wait_for_prerequisite();
}

#[derive(Clone, Copy)]
struct Run {
    trigger: Trigger,
    form: Form,
    grid: Grid,
    /// Whether the index is one that the first kernel does not write.
    has_own_index: bool,
    between: Option<bool>,
}

const EARLY: Run = Run {
    trigger: Trigger::None,
    form: Form::ReadsEarly,
    grid: Grid::blocks(1).dependent(),
    has_own_index: false,
    between: None,
};

impl Run {
    /// The findings, which are none only if the values are right.
    fn findings(self, seed: u64) -> Result<Vec<Finding>, ptx_runtime::Error> {
        let mut options = SimulatorOptions::default();
        options.seed = seed;
        let device = Device::simulator_with(Target::Sm90, options);
        let (mut index, mut data) = (device.zeros::<u32>(1)?, device.zeros::<u32>(64)?);
        let (own_index, mut output) = (device.upload(&[32u32])?, device.zeros::<u32>(32)?);
        let (first, second) =
            (device.load(produce(self.trigger))?, device.load(consume(self.form))?);
        let middle =
            self.between.map(|waits_first| device.load(between(waits_first))).transpose()?;
        first.launch(Grid::blocks(1), (&mut index, &mut data))?;
        middle.map(|middle| middle.launch(self.grid, ())).transpose()?;
        second.launch(
            self.grid,
            (if self.has_own_index { &own_index } else { &index }, &data, &mut output),
        )?;
        match output.to_vec() {
            Ok(values) => assert_eq!(values, Vec::from_iter(32..64)),
            Err(error) if error.findings().is_empty() => return Err(error),
            Err(error) => return Ok(error.findings().to_vec()),
        }
        Ok(Vec::new())
    }

    #[track_caller]
    fn is_clean(self) {
        for findings in SEEDS.map(|seed| self.findings(seed).unwrap()) {
            assert!(findings.is_empty(), "{}", listed(&findings));
        }
    }

    #[track_caller]
    fn reports(self, class: Class, words: &[&str]) {
        for findings in SEEDS.map(|seed| self.findings(seed).unwrap()) {
            let text = listed(&findings);
            assert_eq!(Vec::from_iter(findings.iter().map(|it| it.class)), [class], "{text}");
            assert!(words.iter().all(|word| text.contains(word)), "{text}");
        }
    }
}

#[test]
fn a_small_read_sits_above_the_dependency_wait() {
    for trigger in [Trigger::None, Trigger::Early] {
        let names = ["`produce`", "`consume`", "`index[0]`", "// store", "// load", "// wait"];
        Run { trigger, ..EARLY }.reports(Class::Race, &names);
        Run { trigger, form: Form::Waits, ..EARLY }.is_clean();
    }
}

#[test]
fn an_early_read_is_right_if_nothing_unreleased_overlaps_it() {
    Run { grid: Grid::blocks(1), ..EARLY }.is_clean();
    Run { has_own_index: true, ..EARLY }.is_clean();
    Run { trigger: Trigger::Fenced, ..EARLY }.is_clean();
    Run { form: Form::OneWarpWaits, ..EARLY }.is_clean();
}

#[test]
fn an_overlap_reaches_past_a_launch_that_lets_the_next_begin_before_it_waits() {
    Run { between: Some(false), ..EARLY }.reports(Class::Race, &["`produce`"]);
    Run { between: Some(true), ..EARLY }.is_clean();
}

#[test]
fn a_read_only_load_is_wrong_even_below_the_wait() {
    let read_only = Run { form: Form::ReadOnly, ..EARLY };
    read_only.reports(Class::ReadOnlyLoad, &["// read-only", "// store"]);
    Run { grid: Grid::blocks(1), ..read_only }.is_clean();
}
