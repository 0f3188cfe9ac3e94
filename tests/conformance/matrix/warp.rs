//! `ldmatrix`, `stmatrix`, `movmatrix` and `mma`.

use super::values::{EVERY_FLAVOUR, Part, matrix};
use super::{POSITION, load, pointer, registers, store};
use crate::harness::{Case, random};
use ptx_dsl_ir::{Factor, Op, Product, Space};
use rand::Rng;
use rand::seq::SliceRandom;

pub fn case(op: Op) -> Option<Case> {
    let row = |space| if space == Space::Generic { "[%generic]" } else { "[%row]" };
    let moved = |operands: String| moved(op, &operands);
    Some(match op {
        Op::Ldmatrix { matrices, space, .. } => {
            moved(format!("{}, {}", registers("d", matrices.count().into()), row(space)))
        }
        Op::Stmatrix { matrices, space, .. } => {
            moved(format!("{}, {}", row(space), registers("d", matrices.count().into())))
        }
        Op::Movmatrix => moved("%d0, %d1".to_owned()),
        Op::Mma { product, .. } => multiplied(op, product),
        _ => return None,
    })
}

/// Runs it between random registers and rows in random order, and gives both back.
fn moved(op: Op, operands: &str) -> Case {
    let body = format!(
        ".visible .entry moved(.param .u64 rows, .param .u64 data) {{
        {POSITION}
        .reg .b32 %d<4>, %s<4>, %row, %own;
        .reg .b64 %rows, %data, %generic;
        .shared .align 16 .b8 tile[512];
        {}{}
        ld.global.v4.b32 {{%d0, %d1, %d2, %d3}}, [%data];
        ld.global.v4.b32 {{%s0, %s1, %s2, %s3}}, [%data+16];
        ld.global.u32 %row, [%rows];
        mov.u32 %own, tile;
        mad.lo.u32 %row, %row, 16, %own;
        mad.lo.u32 %own, %thread, 16, %own;
        cvt.u64.u32 %generic, %row;
        cvta.shared.u64 %generic, %generic;
        st.shared.v4.b32 [%own], {{%s0, %s1, %s2, %s3}};
        bar.sync 0;
        {op} {operands};
        bar.sync 0;
        ld.shared.v4.b32 {{%s0, %s1, %s2, %s3}}, [%own];
        st.global.v4.b32 [%data], {{%d0, %d1, %d2, %d3}};
        st.global.v4.b32 [%data+16], {{%s0, %s1, %s2, %s3}};
        }}",
        pointer("rows", 0, 4),
        pointer("data", 0, 32),
    );
    let (mut rng, mut rows) = (random(0), Vec::from_iter(0..32u32));
    rows.shuffle(&mut rng);
    Case::new(op, body).input(&rows).output(&Vec::from_iter((0..256).map(|_| rng.random::<u32>())))
}

const BLOCKS: u32 = 4 * EVERY_FLAVOUR;

fn multiplied(op: Op, product: Product) -> Case {
    let bytes = if product.a == Factor::F64 { 8 } else { 4 };
    let (bits, pitch) = (8 * bytes, 32 * bytes);
    let [a, b, d] =
        [product.a_fragment(), product.b_fragment(), product.d_fragment()].map(|it| it.registers());
    let pointers = [("pa", a), ("pb", b), ("pc", d), ("pd", d)]
        .map(|(name, count)| pointer(name, count * pitch, bytes));
    let loads = [("a", a, "pa"), ("b", b, "pb"), ("d", d, "pc")]
        .map(|(name, count, from)| load(name, count, bits, from, pitch));
    let operands =
        [("d", d), ("a", a), ("b", b), ("d", d)].map(|(name, count)| registers(name, count));
    let body = format!(
        ".visible .entry multiplied(.param .u64 pa, .param .u64 pb, .param .u64 pc, .param .u64 pd) {{
        {POSITION}
        .reg .b{bits} %a<8>, %b<4>, %d<4>;
        .reg .b64 %pa, %pb, %pc, %pd;
        {}{}{op} {};
        {}}}",
        pointers.concat(),
        loads.concat(),
        operands.join(", "),
        store(d, bits, "pd", pitch),
    );
    let input = |part, count| move |_, _: &[u64]| matrix(product, part, BLOCKS, count * pitch);
    let case = Case::new(op, body).grid([BLOCKS, 1, 1]);
    let case = case.computed_input(input(Part::A, a)).computed_input(input(Part::B, b));
    let (case, count) = (case.computed_input(input(Part::C, d)), (BLOCKS * 32 * d) as usize);
    if bytes == 4 {
        return case.output(&vec![0u32; count]);
    }
    let is_nan = |bits| f64::from_bits(bits).is_nan();
    // PTX leaves open which NaN a double gives.
    case.output_within(&vec![0u64; count], move |_, a, b| a == b || is_nan(a) && is_nan(b))
}
