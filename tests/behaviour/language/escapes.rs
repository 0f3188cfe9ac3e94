//! Printing and inline PTX.

use super::run;
use crate::support::{device, printed_by};
use ptx_dsl::prelude::*;
use ptx_runtime::Grid;

#[test]
fn println_formats_as_rust_does() {
    #[kernel(block = 2)]
    fn show(small: i8, wide: u64, single: f32) {
        let t = thread_index();
        if t == 1 {
            print!("100% {{plain}} é %d, ");
            println!("{t} {small} {0} {0:X} {small:x} [{small:5}] [{t:<3}] {small:+04}", wide);
            println!(
                "{single} {:.3} [{single:8.1}] {} {:?} [{:6}] {}",
                single as f64,
                t > 0,
                t > 1,
                true,
                "%s"
            );
        }
    }
    let printed = printed_by(|| {
        let device = device();
        device.load(show()).unwrap().launch(Grid::blocks(1), (-7, u64::MAX - 1, -2.5)).unwrap();
        device.synchronize().unwrap();
    });
    let Some(printed) = printed else { return };
    let (t, small, wide, single) = (1, -7i8, u64::MAX - 1, -2.5f32);
    let expected = format!(
        "100% {{plain}} é %d, {t} {small} {wide} {wide:X} {small:x} [{small:5}] [{t:<3}] {small:+04}\n\
         {single} {single:.3} [{single:8.1}] true false [{:6}] %s\n",
        true
    );
    assert!(printed.contains(&expected), "{printed}");
}

#[test]
fn inline_ptx_takes_and_gives_values() {
    #[device]
    fn count_down(from: u32) -> u32 {
        // SAFETY: it touches only its own registers.
        let (steps, _) = unsafe {
            ptx!(
                "{{ .reg .pred more; mov.u32 {steps}, 0;
                 again: setp.gt.u32 more, {n}, 0; @more sub.u32 {n}, {n}, 1;
                 @more add.u32 {steps}, {steps}, {stride}; @more bra again; }}",
                steps = out(u32),
                n = inout(from),
                stride = constant(2 + 1)
            )
        };
        steps
    }
    #[kernel(block = 4)]
    fn mix(input: &[u32], output: &mut [u32]) {
        let (t, x) = (thread_index(), input[thread_index()]);
        // SAFETY: the address is that of an element.
        unsafe {
            let byte = ptx!("add.u32 {}, {x}, 254;", out(u8));
            let sum = count_down(x) + count_down(x + 1) + 1000 * byte as u32;
            ptx!("@{} st.global.u32 [{}], {sum};", x != 2, global_address(&output[t]));
        }
    }
    assert_eq!(run(mix(), &[0, 1, 2, 3]), [254_003, 255_009, 0xDEAD_BEEF, 1021]);
}

#[test]
fn inline_ptx_is_parsed_and_type_checked() {
    #[kernel(block = 1)]
    fn faulty(#[comptime] case: u32, x: f32) {
        // SAFETY: none of it is ever run.
        unsafe {
            match case {
                0 => ptx!("add.u32 {}, {x}, 1;", out(u32)),
                1 => ptx!("add.u32 {} 1;", out(u32)),
                _ => ptx!("elect.sync {}|_, 1;", out(u32)),
            };
        }
    }
    let first_line = line!() - 6;
    for (case, words) in [(0, "`add.u32`"), (1, "expected")] {
        let error = faulty(case).ptx(Target::Sm80).unwrap_err();
        assert!(error.message.contains(words), "{error}");
        assert_eq!(error.location.user_frame().line, first_line + case);
    }
    assert!(faulty(2).ptx(Target::Sm80).is_err());
}

#[test]
fn an_unknown_instruction_runs_on_the_gpu_and_is_named_by_the_simulator() {
    #[kernel(block = 1)]
    fn differences(data: &mut [u32]) {
        // SAFETY: it touches only its own registers.
        data[0] =
            unsafe { ptx!("vabsdiff.u32.u32.u32 {}, {}, 50;", out(u32), data[0], version(7, 1)) };
    }
    let ptx = differences().ptx(Target::Sm80).unwrap();
    assert!(ptx.starts_with(".version 7.1") && ptx.contains("vabsdiff.u32.u32.u32"), "{ptx}");
    let device = device();
    let mut data = device.upload(&[8]).unwrap();
    device.load(differences()).unwrap().launch(Grid::blocks(1), (&mut data,)).unwrap();
    if device.is_simulator() {
        let message = data.to_vec().unwrap_err().to_string();
        assert!(message.contains("vabsdiff") && message.contains("escapes.rs"), "{message}");
    } else {
        assert_eq!(data.to_vec().unwrap(), [42]);
    }
}

#[test]
fn a_kernel_that_waits_for_another_has_no_read_only_loads_and_keeps_them_below_the_wait() {
    #[kernel(block = 32)]
    fn dependent(#[comptime] waits: bool, index: &[u32], data: &[u32], out: &mut [u32]) {
        let t = thread_index();
        out[t] = data[t];
        if waits {
            // SAFETY: it only waits.
            unsafe { ptx!("griddepcontrol.wait;") };
        }
        out[t] += data[index[0] as usize + t];
    }
    let [plain, waiting] = [false, true].map(|waits| dependent(waits).ptx(Target::Sm90).unwrap());
    assert_eq!(plain.matches("ld.global.nc").count(), 3, "{plain}");
    assert!(!waiting.contains(".nc"), "{waiting}");
    let (_, kernel) = waiting.split_once(".entry").unwrap();
    let (above, _) = kernel.split_once("griddepcontrol.wait").unwrap();
    assert_eq!(above.matches("ld.global").count(), 1, "{waiting}");
}
