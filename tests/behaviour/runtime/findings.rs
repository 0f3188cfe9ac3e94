//! What the simulator's checker finds comes back as a failed check does.

use crate::support::printed_by;
use ptx_dsl::prelude::*;
use ptx_runtime::{Class, Device, Error, Finding, Grid, SimulatorOptions};

const ONE: Grid = Grid::blocks(1);

#[kernel(block = 64)]
fn reverse(synchronises: bool, out: &mut [u32]) {
    let (t, words) = (thread_index(), shared::<[u32; 64]>());
    words[t] = 0;
    sync_threads();
    words[t] = t as u32;
    if synchronises {
        sync_threads();
    }
    out[t] = words[63 - t];
}

fn simulator() -> Device {
    Device::simulator(Target::Sm90a)
}

fn classes(findings: &[Finding]) -> Vec<Class> {
    findings.iter().map(|finding| finding.class).collect()
}

#[test]
fn a_race_is_one_error_with_its_source_and_leaves_the_device_usable() -> Result<(), Error> {
    let device = simulator();
    let (kernel, mut out) = (device.load(reverse())?, device.zeros(64)?);
    assert_eq!(kernel.report(), None);
    for synchronises in [false, false, true] {
        kernel.launch(ONE, (synchronises, &mut out))?;
    }
    assert_eq!(kernel.report().unwrap().findings, []);
    let error = out.to_vec().unwrap_err();
    assert_eq!(classes(error.findings()), [Class::Race]);
    assert!(!error.is_context_lost());
    assert_eq!(error.findings()[0].element.as_ref().unwrap().buffer, "words");
    assert!(error.to_string().starts_with("error[race]: "), "{error}");
    // The GPU machine has no sources.
    if std::path::Path::new(file!()).exists() {
        for line in ["|     words[t] = t as u32;", "|     out[t] = words[63 - t];"] {
            assert!(error.to_string().contains(line), "{error}");
        }
    }
    assert_eq!(out.to_vec()?, Vec::from_iter((0..64).rev()));
    Ok(())
}

#[test]
fn findings_belong_to_their_stream() -> Result<(), Error> {
    let device = simulator();
    let (guilty, innocent, mut out) =
        (device.new_stream()?, device.new_stream()?, device.zeros(64)?);
    device.load(reverse())?.launch_on(&guilty, ONE, (false, &mut out))?;
    innocent.synchronize()?;
    for result in [device.synchronize(), guilty.synchronize()] {
        assert_eq!(classes(result.unwrap_err().findings()), [Class::Race]);
    }
    device.synchronize()
}

#[test]
fn an_allowed_class_is_no_error() -> Result<(), Error> {
    let options = SimulatorOptions::default().allow(Class::Race);
    let device = Device::simulator_with(Target::Sm80, options);
    device.load(reverse())?.launch(ONE, (false, &mut device.zeros(64)?))?;
    device.synchronize()
}

#[test]
fn a_failed_check_comes_first_and_carries_the_findings() -> Result<(), Error> {
    let device = simulator();
    device.load(reverse())?.launch(ONE, (false, &mut device.zeros(63)?))?;
    let error = device.synchronize().unwrap_err();
    assert_eq!(error.check_failure().unwrap().thread, [63, 0, 0]);
    assert_eq!(classes(error.findings()), [Class::Race]);
    assert!(error.to_string().contains("may be the cause:\n\nerror[race]"), "{error}");
    device.synchronize()
}

#[test]
fn a_fatal_finding_loses_the_context_and_keeps_the_earlier_ones() -> Result<(), Error> {
    #[kernel(block = 1)]
    fn waits() {
        let barrier = Mbarrier::new();
        barrier.init(2);
        barrier.wait(barrier.arrive());
    }
    let device = simulator();
    device.load(reverse())?.launch(ONE, (false, &mut device.zeros(64)?))?;
    let kernel = device.load(waits())?;
    kernel.launch(ONE, ())?;
    for _ in 0..2 {
        let error = device.synchronize().unwrap_err();
        assert_eq!(classes(error.findings()), [Class::Race, Class::Deadlock]);
        assert!(error.is_context_lost() && error.to_string().ends_with("restart the process"));
    }
    assert_eq!(classes(&kernel.report().unwrap().findings), [Class::Deadlock]);
    Ok(())
}

#[test]
fn a_warning_is_printed_once_and_a_bank_conflict_never() {
    #[kernel(block = 64)]
    fn careless(out: &mut [u32]) {
        shared::<[u32; 2048]>()[32 * thread_index()] = 1;
        out[0] = 1;
    }
    let printed = printed_by(|| {
        let device = simulator();
        let (kernel, mut out) = (device.load(careless()).unwrap(), device.zeros(1).unwrap());
        for _ in 0..2 {
            kernel.launch(ONE, (&mut out,)).unwrap();
            assert_eq!(out.to_vec().unwrap(), [1]);
        }
        let mut found = classes(&kernel.report().unwrap().findings);
        found.sort();
        assert_eq!(found, [Class::SameValueWrite, Class::BankConflict]);
    });
    if let Some(printed) = printed {
        assert_eq!(printed.matches("warning[").count(), 1, "{printed}");
        assert!(printed.contains("warning[same-value-write]"), "{printed}");
    }
}

#[test]
fn a_product_that_wraps_in_32_bits_is_an_overflow_unless_it_says_so() -> Result<(), Error> {
    #[kernel(block = 1)]
    fn offset(#[comptime] form: u32, row: i32, stride: i32, out: &mut [i64]) {
        out[0] = match form {
            0 => (row * stride) as i64,
            1 => (row as u32 * stride as u32) as i64,
            2 => row.wrapping_mul(stride) as i64,
            _ => row as i64 * stride as i64,
        };
    }
    let first_line = line!() - 6;
    let device = simulator();
    let run = |form: u32, row: i32| {
        let mut out = device.zeros(1)?;
        device.load(offset(form))?.launch(ONE, (row, 65_536, &mut out))?;
        Ok::<_, Error>(out.to_vec()?[0])
    };
    for (form, row, ty) in [(0, 40_000, "i32"), (1, 65_536, "u32")] {
        let error = run(form, row).unwrap_err();
        let [finding] = error.findings() else { panic!("{error}") };
        assert_eq!(finding.class, Class::Overflow);
        assert_eq!(finding.locations[0].site.source[0].line, first_line + form);
        let words = [ty, &row.to_string(), "65536"];
        assert!(words.iter().all(|word| finding.message.contains(word)), "{error}");
    }
    assert_eq!(run(2, 40_000)?, -1_673_527_296);
    assert_eq!([run(3, 40_000)?, run(3, 65_536)?], [2_621_440_000, 4_294_967_296]);
    Ok(())
}
