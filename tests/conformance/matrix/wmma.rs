//! `wmma`. Its fragments are opaque, so each case loads three matrices and stores the result.

use super::registers;
use crate::harness::{Case, random};
use half::{bf16, f16};
use ptx_dsl_ir::{Op, Space, WmmaElement, WmmaFragment, WmmaMatrix};
use rand::Rng;

/// Room for a matrix of 32 lines of 32 words.
const BYTES: usize = 4096;

pub fn cases(op: Op) -> Vec<Case> {
    [Space::Generic, Space::Global, Space::Shared]
        .into_iter()
        .filter_map(|space| case(op, space))
        .collect()
}

fn values(fragment: WmmaFragment) -> Vec<u8> {
    let mut rng = random(fragment.matrix as u64);
    let element = |_| {
        let value: f32 = rng.random_range(-4.0..4.0);
        let bits = match fragment.ty {
            WmmaElement::F16 => f16::from_f32(value).to_bits().into(),
            WmmaElement::Bf16 => bf16::from_f32(value).to_bits().into(),
            WmmaElement::Tf32 | WmmaElement::F32 => value.to_bits().into(),
            WmmaElement::F64 => (f64::from(value) / 3.0).to_bits(),
            // Near the greatest sum, so that some saturate.
            WmmaElement::S32 => i32::MAX as u64 - rng.random_range(0..50_000),
            WmmaElement::S8 | WmmaElement::U8 => rng.random(),
        };
        bits.to_le_bytes().into_iter().take(fragment.ty.bytes() as usize)
    };
    (0..BYTES).flat_map(element).take(BYTES).collect()
}

fn case(op: Op, space: Space) -> Option<Case> {
    let Op::WmmaMma { a_by_columns, b_by_columns, product, .. } = op else { return None };
    let [a, b, c] = [WmmaMatrix::A, WmmaMatrix::B, WmmaMatrix::C].map(|it| product.fragment(it));
    let held = |it: WmmaFragment| registers(it.matrix.name(), it.registers());
    let base = if space == Space::Shared { "%tile" } else { "%data" };
    // One space goes without a stride.
    let stride = if space == Space::Generic { "" } else { ", 32" };
    let load = |fragment @ WmmaFragment { shape, matrix, ty }, by_columns| {
        let (op, offset) =
            (Op::WmmaLoad { matrix, by_columns, shape, space, ty }, matrix as usize * BYTES);
        format!("{op} {}, [{base}+{offset}]{stride};", held(fragment))
    };
    let store = Op::WmmaStore { by_columns: b_by_columns, shape: c.shape, space, ty: c.ty };
    let copy = |label: &str, from: &str, to: &str| match space {
        Space::Shared => format!(
            "mov.u32 %t, %tid.x; mul.wide.u32 %at, %t, 4;
            {label}: add.u64 %from, %{from}, %at; add.u64 %to, %{to}, %at;
            ld.u32 %t, [%from]; st.u32 [%to], %t;
            add.u64 %at, %at, 128; setp.lt.u64 %p, %at, {}; @%p bra {label};",
            4 * BYTES
        ),
        _ => String::new(),
    };
    let bits = if c.ty == WmmaElement::F64 { 64 } else { 32 };
    let body = format!(
        ".visible .entry whole(.param .u64 data) {{
        .reg .b{bits} %a<8>, %b<8>, %c<8>; .reg .b32 %t; .reg .pred %p;
        .reg .b64 %data, %tile, %generic, %at, %from, %to;
        .shared .align 128 .b8 tile[{}];
        ld.param.u64 %data, [data]; mov.u64 %tile, tile; cvta.shared.u64 %generic, %tile;
        {} bar.sync 0;
        {} {} {}
        {op} {sums}, {}, {}, {sums};
        {store} [{base}+{}], {sums}{stride};
        bar.sync 0; {}
        }}",
        4 * BYTES,
        copy("fill", "data", "generic"),
        load(a, a_by_columns),
        load(b, b_by_columns),
        load(c, a_by_columns),
        held(a),
        held(b),
        3 * BYTES,
        copy("drain", "generic", "data"),
        sums = held(c),
    );
    let data = [values(a), values(b), values(c), vec![0; BYTES]].concat();
    Some(
        Case::new(format!("{op}/{space}"), body)
            .output(&bytemuck::pod_collect_to_vec::<_, u32>(&data)),
    )
}
