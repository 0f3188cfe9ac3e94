//! Device code means what the same Rust means on the host.

/// Defines a test from items that include `pub fn f(x: u32) -> u32`. They are compiled once as plain
/// Rust and once as device code, and `f` must give the same for every input.
macro_rules! agree {
    ($name:ident: $($item:item)*) => {
        #[allow(clippy::all, clippy::pedantic, reason = "these try out forms, idiomatic or not")]
        mod $name {
            mod host {
                $($item)*
            }

            mod staged {
                use ptx_dsl::prelude::*;

                $(#[device] $item)*

                #[kernel(block = 64)]
                pub fn apply(input: &[u32], output: &mut [u32]) {
                    let i = global_index();
                    if i < output.len() {
                        output[i] = f(input[i]);
                    }
                }
            }

            #[test]
            fn agrees() {
                $crate::language::assert_agrees(staged::apply(), host::f);
            }
        }
    };
}

mod bounds;
mod checks;
mod control;
mod crates;
mod data;
mod escapes;
mod iterators;
mod memory;
mod miscompiles;
mod names;
mod order;

use crate::support::device;
use ptx_dsl::Kernel;
use ptx_runtime::Grid;

type Map = Kernel<(&'static [u32], &'static mut [u32])>;

/// What a kernel makes of each input, on a grid that covers them.
fn run(kernel: Map, input: &[u32]) -> Vec<u32> {
    let device = device();
    let mut output = device.upload(&vec![0xDEAD_BEEF; input.len()]).unwrap();
    let arguments = (&device.upload(input).unwrap(), &mut output);
    device.load(kernel).unwrap().launch(Grid::covering(input.len()), arguments).unwrap();
    output.to_vec().unwrap()
}

#[track_caller]
fn assert_agrees(kernel: Map, host: fn(u32) -> u32) {
    let input: Vec<u32> = (0..150).collect();
    assert_eq!(run(kernel, &input), input.iter().map(|&x| host(x)).collect::<Vec<_>>());
}
