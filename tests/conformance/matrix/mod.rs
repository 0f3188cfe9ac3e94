//! The tensor cores, and the loads and stores of their fragments. All results agree bit for bit.

mod values;
mod warp;
mod warpgroup;
mod wmma;

use crate::harness::Case;
use ptx_dsl_ir::Op;

pub fn cases(forms: &[Op]) -> Vec<Case> {
    let of_warps = |&op: &Op| warp::case(op).into_iter().chain(wmma::cases(op));
    forms.iter().flat_map(of_warps).chain(warpgroup::cases(forms)).collect()
}

/// Such as `{%a0, %a1}`.
fn registers(name: &str, count: u32) -> String {
    format!("{{{}}}", Vec::from_iter((0..count).map(|at| format!("%{name}{at}"))).join(", "))
}

/// Loads each register of a fragment from `[%address]`, where they lie `pitch` bytes apart.
fn load(name: &str, count: u32, bits: u32, address: &str, pitch: u32) -> String {
    let line = |at| format!("ld.global.b{bits} %{name}{at}, [%{address}+{}];\n", at * pitch);
    (0..count).map(line).collect()
}

/// Stores the registers `%d` in the same way.
fn store(count: u32, bits: u32, address: &str, pitch: u32) -> String {
    (0..count)
        .map(|at| format!("st.global.b{bits} [%{address}+{}], %d{at};\n", at * pitch))
        .collect()
}

/// Points the register named after a parameter at the thread's part of its block's bytes.
fn pointer(name: &str, block_bytes: u32, thread_bytes: u32) -> String {
    format!(
        "ld.param.u64 %{name}, [{name}];
        mad.wide.u32 %{name}, %block, {block_bytes}, %{name};
        mad.wide.u32 %{name}, %thread, {thread_bytes}, %{name};\n"
    )
}

const POSITION: &str = ".reg .b32 %thread, %block;
    mov.u32 %thread, %tid.x;
    mov.u32 %block, %ctaid.x;";
