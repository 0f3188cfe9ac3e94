//! Every instruction whose result depends on its sources alone.
//!
//! Forms with the same types of sources share a kernel, in which each thread takes one row of sources.

use crate::harness::{self, Case};
use crate::{latitude, values};
use ptx_dsl_ir::{Op, Role, Shape, Slot, Type};
use rand::Rng;
use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

const PER_KERNEL: usize = 32;
const BLOCK: usize = 256;
/// The rows that are shown for a form that differs.
const SHOWN: usize = 4;

type Row = [u64; 4];

/// A form, with the value of its literal operand if it has one.
#[derive(Clone, Copy)]
struct Use(Op, Option<u8>);

fn is_arithmetic(op: Op) -> bool {
    let has_meaning = matches!(op, Op::Unpack { .. } | Op::Unpack4 { .. });
    has_meaning || has_carry(op) || ptx_dsl_ir::meaning(op, Exists).is_some()
}

fn has_carry(op: Op) -> bool {
    ptx_dsl_ir::with_carry(op, [0; 3], false).is_some()
}

struct Exists;

impl ptx_dsl_ir::Apply for Exists {
    type Output = ();

    fn apply(self, _: impl Fn(Row) -> u64) {}
}

fn source_types(op: Op) -> Vec<Type> {
    let sources = op.form().operands.into_iter().filter(|s| s.role == Role::Source && !s.literal);
    sources.flat_map(|slot| vec![slot.ty; slot.width()]).collect()
}

fn is_exhaustive(types: &[Type]) -> bool {
    harness::is_full() && matches!(types, [only] if only.bits() == 16)
}

fn row_count(types: &[Type]) -> usize {
    match harness::is_full() {
        false => 2 * BLOCK,
        true if is_exhaustive(types) => 1 << 16,
        true if types.len() == 1 => 1 << 14,
        true => 1 << 15,
    }
}

/// Every pair of edges for the first two sources, as far as half of the rows go, then random ones.
fn rows(types: &[Type]) -> Vec<Row> {
    let count = row_count(types);
    if is_exhaustive(types) {
        return (0..count as u64).map(|bits| [bits, 0, 0, 0]).collect();
    }
    let rng = &mut harness::random(types.len() as u64);
    let edges: Vec<_> = types.iter().map(|&ty| values::edges(ty)).collect();
    let pairs = edges.iter().take(2).map(Vec::len).product::<usize>().min(count / 2);
    let row = |index: usize| {
        let (mut row, mut rest) = ([0; 4], index);
        for (place, (&ty, edges)) in types.iter().zip(&edges).enumerate() {
            let listed = index < pairs && place < 2;
            row[place] =
                if listed { edges[rest % edges.len()] } else { values::mixed(ty, edges, rng) };
            rest /= edges.len();
        }
        // Sums that all but cancel, and comparisons of neighbours.
        if index >= pairs && rng.random_ratio(1, 6) {
            let nudge = rng.random_range(0..4) | rng.random_range(0..2) << (types[0].bits() - 1);
            let product = || ptx_dsl_ir::evaluate(Op::mul(types[0]), &row[..2]).unwrap_or(0);
            match types {
                [a, b, c] if a == b && b == c => row[2] = product() ^ nudge,
                [a, b, ..] if a == b => row[1] = row[0] ^ nudge,
                _ => {}
            }
        }
        row
    };
    (0..count).map(row).collect()
}

/// The bank of registers for a slot. A byte that may be in a wider register is, to test that.
fn bank(slot: Slot) -> u32 {
    if slot.widens && slot.ty.bits() == 8 { 32 } else { slot.ty.bits() }
}

/// Computes one form, and stores its results side by side at `%out`.
fn statement(Use(op, literal): Use) -> String {
    let (mut operands, mut stores, mut sources) = (Vec::new(), String::new(), 0..);
    for slot in op.form().operands {
        let bits = bank(slot);
        let mut register = |index: usize| match (slot.role, literal) {
            (Role::Source, Some(literal)) if slot.literal => literal.to_string(),
            (Role::Source, _) => format!("%s{bits}_{}", sources.next().unwrap()),
            _ if slot.shape == Shape::Pair => {
                stores += "selp.b32 %d32_0, 1, 0, %d1_0; selp.b32 %d32_1, 1, 0, %d1_1;
                    st.global.v2.b32 [%out], {%d32_0, %d32_1};";
                "%d1_0|%d1_1".into()
            }
            _ if bits == 1 => {
                stores += "selp.b32 %d32_0, 1, 0, %d1_0; st.global.b32 [%out], %d32_0;";
                "%d1_0".into()
            }
            _ => {
                let offset = index as u32 * bits / 8;
                stores += &format!("st.global.b{bits} [%out+{offset}], %d{bits}_{index};");
                format!("%d{bits}_{index}")
            }
        };
        let list = (0..slot.width()).map(&mut register).collect::<Vec<_>>().join(", ");
        operands.push(if let Shape::Vector(_) = slot.shape { format!("{{{list}}}") } else { list });
    }
    let mut before = "";
    if has_carry(op) {
        // The flag comes from a sum of the sources, and afterwards goes into the result.
        before = "add.cc.u32 %b, %s32_0, %s32_1;";
        stores += "addc.u32 %b, 0, 0; shl.b32 %b, %b, 20; ld.global.u32 %t, [%out];
            xor.b32 %t, %t, %b; st.global.u32 [%out], %t;";
    }
    format!("{before} {op} {}; {stores} add.u64 %out, %out, %pitch;\n", operands.join(", "))
}

fn kernel(uses: &[Use], sources: usize) -> String {
    let load = |place: usize| {
        let offset = 8 * place;
        let loads =
            [8, 16, 32, 64].map(|n| format!("ld.global.b{n} %s{n}_{place}, [%in+{offset}];"));
        format!("{} setp.ne.u32 %s1_{place}, %s32_{place}, 0;\n", loads.concat())
    };
    let banks = [8, 16, 32, 64].map(|n| format!(".reg .b{n} %s{n}_<4>, %d{n}_<4>;")).concat();
    format!(
        ".visible .entry test(.param .u64 input, .param .u64 output, .param .u64 pitch) {{
        {banks} .reg .pred %s1_<4>, %d1_<2>; .reg .b32 %t, %b; .reg .b64 %in, %out, %pitch;
        ld.param.u64 %in, [input]; ld.param.u64 %out, [output]; ld.param.u64 %pitch, [pitch];
        mov.u32 %t, %tid.x; mov.u32 %b, %ctaid.x; mad.lo.u32 %t, %b, {BLOCK}, %t;
        mad.wide.u32 %in, %t, 32, %in; mad.wide.u32 %out, %t, 8, %out;
        {}{}}}",
        (0..sources).map(load).collect::<String>(),
        uses.iter().copied().map(statement).collect::<String>(),
    )
}

fn differences(Use(op, _): Use, rows: &[Row], ours: &[u64], theirs: &[u64]) -> Option<String> {
    if ours == theirs {
        return None;
    }
    let differs =
        |&i: &usize| ours[i] != theirs[i] && !latitude::allows(op, rows[i], ours[i], theirs[i]);
    let wrong: Vec<usize> = (0..rows.len()).filter(differs).collect();
    let sources = source_types(op).len();
    let show = |&i: &usize| {
        format!(" {:x?}: simulator {:x}, GPU {:x};", &rows[i][..sources], ours[i], theirs[i])
    };
    let shown: String =
        wrong.iter().step_by(wrong.len().div_ceil(SHOWN).max(1)).map(show).collect();
    (!wrong.is_empty()).then(|| format!("{op} differs in {} rows:{shown}", wrong.len()))
}

pub fn cases(forms: &[Op]) -> Vec<Case> {
    let mut groups = BTreeMap::<_, Vec<Use>>::new();
    for &op in forms.iter().filter(|&&op| is_arithmetic(op)) {
        let needs = op.form().requirement;
        let key = (source_types(op), needs.target.compute_capability().max((8, 0)));
        let uses = groups.entry(key).or_default();
        match op {
            Op::Lop3 => uses.extend((0..=u8::MAX).map(|table| Use(op, Some(table)))),
            _ => uses.push(Use(op, None)),
        }
    }
    let mut cases = Vec::new();
    for ((types, _), uses) in groups {
        let (count, sources) = (row_count(&types), types.len());
        let table = Arc::new(LazyLock::new(move || rows(&types)));
        for uses in uses.chunks(PER_KERNEL).map(<[Use]>::to_vec) {
            let (input, rows) = (Arc::clone(&table), Arc::clone(&table));
            let case = Case::new(format!("{}/{}", cases.len(), uses[0].0), kernel(&uses, sources))
                .grid([(count / BLOCK) as u32, 1, 1])
                .block([BLOCK as u32, 1, 1])
                .computed_input(move |_, _| bytemuck::cast_slice(&input[..]).to_vec());
            let case = case.zeros_judged(count * uses.len(), move |ours, theirs| {
                let columns = uses.iter().zip(ours.chunks(count).zip(theirs.chunks(count)));
                columns.filter_map(|(&form, (a, b))| differences(form, &rows, a, b)).collect()
            });
            cases.push(case.scalar(8 * count as u64));
        }
    }
    cases
}
