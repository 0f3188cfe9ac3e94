//! Generic device code from another crate.

use super::run;
use crate::support::device;
use ptx_dsl::prelude::*;
use ptx_runtime::Grid;
use test_library::{Complex, Monoid, Window, combine_runs};

#[device]
#[derive(Clone, Copy)]
struct Sum(u32);

#[device]
impl Monoid for Sum {
    fn identity() -> Self {
        Sum(0)
    }

    fn combine(self, other: Self) -> Self {
        Sum(self.0 + other.0)
    }
}

#[test]
fn a_foreign_generic_takes_a_local_type_and_a_closure() {
    #[kernel(block = 8)]
    fn moving_sum(input: &[u32], output: &mut [u32]) {
        let t = thread_index();
        let mut window = Window::<Sum, 3>::empty();
        for &value in &input[..t] {
            if value == 0 {
                continue;
            }
            window.push(Sum(value));
        }
        if t == 7 {
            return;
        }
        let unit = Complex::real(10.0) + Complex { re: 0.0, im: 1.0 };
        output[t] = window.finish(|Sum(sum)| sum * unit.re as u32 + input[t]);
    }
    assert_eq!(
        run(moving_sum(), &[1, 2, 0, 3, 4, 5, 6, 7]),
        [1, 12, 30, 33, 64, 95, 126, 0xDEAD_BEEF]
    );
}

#[test]
fn a_foreign_kernel_takes_structs_by_value_and_in_both_memories() {
    let device = device();
    let (i, two) = (Complex { re: 0.0, im: 1.0 }, Complex { re: 2.0, im: 0.0 });
    let (input, mut output) =
        (device.upload(&[i, i, two, i, two, two]).unwrap(), device.zeros(2).unwrap());
    let kernel = device.load(combine_runs::<Complex, 3>()).unwrap();
    kernel.launch(Grid::blocks(2), (i, &input, &mut output)).unwrap();
    assert_eq!(
        output.to_vec().unwrap(),
        [Complex { re: 0.0, im: -2.0 }, Complex { re: -4.0, im: 0.0 }]
    );
    assert!(kernel.ptx().contains("ld.shared.v2.f32"), "an aligned struct moves as one vector");
}

#[test]
fn a_location_names_the_users_line_first_and_the_other_crate_by_package() {
    #[kernel(block = 1)]
    fn empty_window(output: &mut [u32]) {
        let mut window = Window::<Sum, 0>::empty();
        window.push(Sum(output[0]));
    }
    let line = line!() - 2;
    let device = device();
    let mut output = device.zeros(1).unwrap();
    device.load(empty_window()).unwrap().launch(Grid::blocks(1), (&mut output,)).unwrap();
    let location = output.to_vec().unwrap_err().check_failure().unwrap().location.to_string();
    assert!(
        location.starts_with(&format!("tests/behaviour/language/crates.rs:{line}:")),
        "{location}"
    );
    assert!(location.contains(", in test-library/src/lib.rs:"), "{location}");
}
