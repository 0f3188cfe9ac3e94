//! `wgmma`. Shared memory is full of random elements, so both sides must also agree on where a
//! descriptor finds each one.

use super::values::{EVERY_FLAVOUR, Part, matrix};
use super::{POSITION, load, pointer, registers, store};
use crate::harness::Case;
use ptx_dsl_ir::{Major, MatrixDescriptor, Op, Product};
use std::collections::BTreeMap;

/// Room for 64 and for 256 rows of 128 bytes, that start up to eight rows in.
const A_BYTES: u32 = 10 << 10;
const B_BYTES: u32 = 34 << 10;
/// From one register of a fragment to the next, in global memory.
const PITCH: u32 = 4 * 128;

/// For each set of types, one kernel runs every N, and another the least N on every flavour.
pub fn cases(forms: &[Op]) -> Vec<Case> {
    let mut families = BTreeMap::<_, Vec<_>>::new();
    for &op in forms {
        let (Op::Wgmma { product, satfinite } | Op::WgmmaFromRegisters { product, satfinite }) = op
        else {
            continue;
        };
        let source = if matches!(op, Op::Wgmma { .. }) { "shared" } else { "registers" };
        let (Product { d, a, b, .. }, saturating) =
            (product, if satfinite { ".satfinite" } else { "" });
        families
            .entry(format!("wgmma.{d}.{a}.{b}{saturating}/{source}"))
            .or_default()
            .push((op, product));
    }
    let both = |(name, forms): (String, Vec<_>)| {
        let values = case(format!("{name}/values"), &[forms[0]; 5], EVERY_FLAVOUR);
        [values, case(format!("{name}/shapes"), &forms, 1)]
    };
    families.into_iter().flat_map(both).collect()
}

fn case(name: String, forms: &[(Op, Product)], blocks: u32) -> Case {
    let counts = forms.iter().map(|(_, product)| product.d_fragment().registers());
    let (widest, total) = (counts.clone().max().unwrap(), counts.sum::<u32>());
    let body = format!(
        ".visible .entry multiplied(.param .u64 pa, .param .u64 pb, .param .u64 pc, .param .u64 pd) .reqntid 128 {{
        {POSITION}
        .reg .b32 %a<4>, %d<128>, %at, %left;
        .reg .b64 %pa, %pb, %pc, %pd, %from, %tile_a, %tile_b, %desc_a, %desc_b;
        .reg .pred %more;
        .shared .align 1024 .b8 tile_a[{A_BYTES}];
        .shared .align 1024 .b8 tile_b[{B_BYTES}];
        {}{}{}{}{}{}
        fence.proxy.async;
        bar.sync 0;
        {}}}",
        pointer("pa", A_BYTES, 16),
        pointer("pb", B_BYTES, 16),
        pointer("pc", widest * PITCH, 4),
        pointer("pd", total * PITCH, 4),
        fill("a", A_BYTES),
        fill("b", B_BYTES),
        String::from_iter(forms.iter().zip(0..).map(|(&(op, product), turn)| multiply(op, product, turn))),
    );
    let product = forms[0].1;
    let input = |part, bytes| move |_, _: &[u64]| matrix(product, part, blocks, bytes);
    (Case::new(name, body).grid([blocks, 1, 1]).block([128, 1, 1]))
        .computed_input(input(Part::A, A_BYTES))
        .computed_input(input(Part::B, B_BYTES))
        .computed_input(input(Part::C, widest * PITCH))
        .output(&vec![0u32; (blocks * total * 128) as usize])
}

/// Copies a matrix to its tile, and sets the register of that name to the start of a descriptor.
fn fill(name: &str, bytes: u32) -> String {
    format!(
        "mov.u32 %at, tile_{name};
        bfe.u32 %left, %at, 4, 14;
        cvt.u64.u32 %tile_{name}, %left;
        mad.lo.u32 %at, %thread, 16, %at;
        mov.u64 %from, %p{name};
        mov.u32 %left, {bytes};
        fill_{name}:
        ld.global.v4.b32 {{%a0, %a1, %a2, %a3}}, [%from];
        st.shared.v4.b32 [%at], {{%a0, %a1, %a2, %a3}};
        add.u64 %from, %from, 2048;
        add.u32 %at, %at, 2048;
        sub.u32 %left, %left, 2048;
        setp.ne.u32 %more, %left, 0;
        @%more bra fill_{name};\n"
    )
}

/// One product, whose `turn` picks its layouts, its signs and whether it accumulates.
fn multiply(op: Op, product: Product, turn: u32) -> String {
    let is_shared = matches!(op, Op::Wgmma { .. });
    let transposes = [turn / 8 % 2, turn / 4 % 2].map(|flag| flag == 1 && product.has_transposes());
    let [major_a, major_b] = transposes.map(|flag| if flag { Major::Mn } else { Major::K });
    let count = product.d_fragment().registers();
    let a = if is_shared { "%desc_a".to_owned() } else { registers("a", 4) };
    let mut operands =
        vec![registers("d", count), a, "%desc_b".into(), u8::from(turn % 5 != 4).to_string()];
    let signs = [turn % 3 == 1, turn % 7 % 3 == 2 || turn == 7]
        .map(|is_negated| if is_negated { "-1" } else { "1" });
    operands.extend(signs.iter().filter(|_| product.has_signs()).map(|&sign| sign.into()));
    let flags = transposes[usize::from(!is_shared)..].iter().filter(|_| product.has_transposes());
    operands.extend(flags.map(|&flag| u8::from(flag).to_string()));
    format!(
        "add.u64 %desc_a, %tile_a, {:#x};
        add.u64 %desc_b, %tile_b, {:#x};
        ld.global.v4.b32 {{%a0, %a1, %a2, %a3}}, [%pa+{}];
        {}wgmma.fence.sync.aligned;
        {op} {};
        wgmma.commit_group.sync.aligned;
        wgmma.wait_group.sync.aligned 0;
        {}add.u64 %pd, %pd, {};\n",
        descriptor(major_a, 64, turn + 1),
        descriptor(major_b, product.n.into(), turn),
        turn % 5 * 2048,
        load("d", count, 32, "pc", PITCH),
        operands.join(", "),
        store(count, 32, "pd", PITCH),
        count * PITCH,
    )
}

/// Goes through the swizzles, both orders of the two offsets, steps along K and base offsets.
fn descriptor(major: Major, lines: u32, turn: u32) -> u64 {
    let swizzle = [0, 32, 64, 128][turn as usize % 4];
    let (width, is_swapped) = (swizzle.max(16), turn / 16 % 2 == 1);
    let eight = 8 * width;
    let (leading, stride) = match (major, swizzle, is_swapped) {
        (Major::K, 32.., _) => (16, eight),
        (Major::K, _, false) | (Major::Mn, 0, false) => (eight, 2 * eight),
        (Major::K, _, true) | (Major::Mn, 0, true) => (16 * lines, eight),
        (Major::Mn, _, false) => (2 * eight, eight),
        (Major::Mn, _, true) => (eight, eight * (2 * lines).div_ceil(width)),
    };
    let along = if major == Major::K && swizzle > 0 { turn / 4 * 32 % swizzle } else { 0 };
    let base_offset = if turn > 8 && turn.is_multiple_of(3) { turn / 3 % (width / 16) } else { 0 };
    let start = along + 128 * base_offset + if swizzle == 0 { 4 * turn } else { 0 };
    MatrixDescriptor { start, leading, stride, base_offset, swizzle }.encode().unwrap()
}
