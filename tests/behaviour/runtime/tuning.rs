use super::assert_refused;
use crate::support::device;
use ptx_dsl::prelude::*;
use ptx_runtime::{Error, Grid, Timer, TrialOutcome, Tuner};

#[derive(Clone, Copy, Debug, PartialEq)]
struct Config {
    threads: usize,
    delay: u32,
    addend: f32,
    skip: usize,
}

const FAST: Config = Config { threads: 32, delay: 0, addend: 1.0, skip: 0 };

#[kernel(block = config.threads)]
fn add(#[comptime] config: Config, values: &mut [f32], counts: &mut [u32]) {
    let mut state = global_index() as u32 | 1;
    for _ in 0..config.delay {
        state = state.wrapping_mul(state).wrapping_add(2);
    }
    if global_index() < values.len() {
        values[global_index() + config.skip] += config.addend;
        counts[global_index()] = state & 1;
    }
}

#[test]
fn the_fastest_candidate_that_agrees_wins_and_no_buffer_changes() -> Result<(), Error> {
    let device = device();
    let (values, counts) = (device.upload(&[2.0; 32])?, device.upload(&[7; 32])?);
    let close = Config { addend: 1.00001, ..FAST };
    let candidates = [
        Config { threads: 2048, ..FAST },
        Config { delay: 100, ..FAST },
        Config { addend: 1.01, ..FAST },
        Config { skip: 1, ..FAST },
        close,
    ];
    let tune = |tuner: Tuner| {
        tuner.tune(
            candidates,
            (&values, &counts),
            |&config| device.load(add(config)),
            |_, kernel, stream, (values, counts)| {
                kernel.launch_on(stream, Grid::covering(32), (values, counts))
            },
        )
    };
    let tuning = tune(Tuner::new(&device))?;
    let time = |index: usize| match tuning.trials[index].1 {
        TrialOutcome::Timed(time) => time,
        _ => panic!("{tuning}"),
    };
    assert_eq!(tuning.best, candidates[if time(1) <= time(4) { 1 } else { 4 }]);
    assert!(matches!(tuning.trials[0].1, TrialOutcome::Skipped(Error::Build(_))));
    let text = tuning.to_string();
    for words in
        ["rejected: in output 0, element 0 is 3.01, not 3.0", "out of bounds", "best: Config"]
    {
        assert!(text.contains(words), "{text}");
    }
    assert_eq!(tune(Tuner::new(&device).tolerance(0.0).quiet())?.best, candidates[1]);
    assert_eq!((values.to_vec()?, counts.to_vec()?), (vec![2.0; 32], vec![7; 32]));
    Ok(())
}

#[test]
fn tuning_refuses_work_that_it_cannot_contain() -> Result<(), Error> {
    let device = device();
    let (values, tuner) = (device.upload(&[2.0; 32])?, Tuner::new(&device));
    let (counts, grid) = (std::cell::RefCell::new(device.upload(&[7; 32])?), Grid::covering(32));
    let load = |&config: &Config| device.load(add(config));
    let result = tuner.tune([FAST], &values, load, |_, kernel, stream, values| {
        kernel.launch_on(stream, grid, (values, &mut *counts.borrow_mut()))
    });
    assert_refused(result, &["would write one of your buffers"]);
    assert_eq!(counts.borrow().to_vec()?, [7; 32]);
    let result = tuner.tune([FAST], &values, load, |_, kernel, _, values| {
        kernel.launch(grid, (values, &mut device.scratch(32)?))
    });
    assert_refused(result, &["launch_on"]);
    let result = tuner.tune([Config { threads: 0, ..FAST }], &values, load, |_, _, _, _| Ok(()));
    assert_refused(result, &["no candidate runs", "threads: 0"]);
    Ok(())
}

#[test]
fn a_timer_runs_each_contender_equally_often_and_reports_a_failure() -> Result<(), Error> {
    let device = device();
    let (mut timer, mut counts) = (Timer::new(&device)?, device.zeros(32)?);
    let mut values = [device.zeros::<f32>(32)?, device.zeros(32)?];
    let kernel = device.load(add(FAST))?;
    let times = timer.compare(2, |index, stream| {
        kernel.launch_on(stream, Grid::covering(32), (&mut values[index], &mut counts))
    })?;
    assert!(times.len() == 2 && !times[0].is_zero());
    let runs = if device.is_simulator() { 1.0 } else { 36.0 };
    assert_eq!([values[0].to_vec()?[0], values[1].to_vec()?[0]], [runs; 2]);
    let failing = timer.time(|stream| {
        kernel.launch_on(stream, Grid::covering(32), (&mut values[0], counts.slice_mut(..1)?))
    });
    assert!(failing.unwrap_err().check_failure().is_some());
    Ok(())
}

#[test]
fn an_earlier_failure_is_not_blamed_on_a_candidate() -> Result<(), Error> {
    let device = device();
    let (mut values, counts) = (device.upload(&[2.0; 32])?, device.zeros::<u32>(32)?);
    device.load(add(FAST))?.launch(Grid::covering(32), (&mut values, &mut device.zeros(1)?))?;
    let tune = || {
        Tuner::new(&device).tune(
            [FAST, Config { addend: 2.0, ..FAST }],
            (&values, &counts),
            |&config| device.load(add(config)),
            |_, kernel, stream, (values, counts)| {
                kernel.launch_on(stream, Grid::covering(32), (values, counts))
            },
        )
    };
    assert!(tune().unwrap_err().check_failure().is_some());
    assert_eq!(tune()?.best, FAST);
    Ok(())
}
