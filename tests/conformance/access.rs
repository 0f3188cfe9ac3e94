//! Loads, stores, atomics and reductions, in each memory that they can reach.
//!
//! Each thread has a cell of 16 bytes for each form in three buffers: the memory that the form
//! accesses, its sources, and its results.

use crate::harness::{self, Case};
use crate::{latitude, values};
use ptx_dsl_ir::{AtomicOp, Op, Role, Semantics, Shape, Slot, Space, Type};
use rand::Rng;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, LazyLock};

/// As many cells as fit among a kernel's parameters.
const PER_KERNEL: usize = 192;
const THREADS: usize = 12;
const ROW_BYTES: usize = 16 * PER_KERNEL;

/// Where a kernel's cells of memory are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Home {
    Global,
    /// Global memory, with one cell for all threads.
    Contended,
    Shared,
    Local,
    Const,
    Param,
    /// The argument of a call.
    Argument,
}

fn homes(op: Op) -> &'static [Home] {
    use Home::*;
    let is_weak = |semantics| matches!(semantics, None | Some(Semantics::Weak));
    match op {
        Op::Ld {
            space: Space::Generic,
            eviction: None,
            hint: false,
            prefetch: None,
            semantics,
            ..
        }
        | Op::St { space: Space::Generic, eviction: None, hint: false, semantics, .. } => {
            if is_weak(semantics) { &[Global, Shared, Local] } else { &[Global, Shared] }
        }
        Op::St { space: Space::Param, .. } => &[Argument],
        Op::Atom { space: Space::Generic, .. } | Op::Red { space: Space::Generic, .. } => {
            &[Global, Shared]
        }
        Op::Red { space: Space::Global, operation, ty, .. }
            if !ty.is_float() && !matches!(operation, AtomicOp::Inc | AtomicOp::Dec) =>
        {
            &[Global, Contended]
        }
        Op::Ld { space, .. }
        | Op::St { space, .. }
        | Op::Atom { space, .. }
        | Op::Red { space, .. }
        | Op::AtomVector { space, .. }
        | Op::RedVector { space, .. } => match space {
            Space::Generic | Space::Global => &[Global],
            Space::Shared | Space::SharedCluster => &[Shared],
            Space::Local => &[Local],
            Space::Const => &[Const],
            Space::Param => &[Param],
        },
        _ => &[],
    }
}

/// The slot of the value that a form moves.
fn value_slot(op: Op) -> Slot {
    let is_value = |slot: &Slot| !matches!(slot.shape, Shape::Address(_));
    op.form().operands.into_iter().find(is_value).expect("an access moves a value")
}

/// One form on the cells at `index`. The place within the cell and the registers' width vary.
fn statement(op: Op, index: usize, home: Home) -> String {
    let (value, cell, variety) = (value_slot(op), 16 * index, index * 7 / 3 + index / 14);
    let (count, bytes) = (value.width(), value.ty.bytes() as usize);
    let widens = value.widens && !value.ty.is_float();
    let width = if widens { (bytes << (variety % 4)).min(8).min(16 / count) } else { bytes };
    let (bits, within) = (8 * width, variety * count * bytes % 16);
    let list = |name: &str, elements: Range<usize>| {
        let names = Vec::from_iter(elements.map(|at| format!("%{name}{bits}_{at}"))).join(", ");
        if count == 1 { names } else { format!("{{{names}}}") }
    };
    // A load or a store moves four values at most.
    let vector = if count == 1 { String::new() } else { format!(".v{}", count.min(4)) };
    let parts =
        |name| (0..count).step_by(4).map(move |at| (list(name, at..count.min(at + 4)), at * width));
    let (mut before, mut after, mut sources) = (String::new(), String::new(), 0);
    let mut operand = |slot: Slot| match (slot.shape, slot.role) {
        (Shape::Address(_), _) if home == Home::Argument => format!("[cell+{within}]"),
        (Shape::Address(Space::Generic), _) => format!("[%generic+{}]", cell + within),
        (Shape::Address(_), _) => format!("[%home+{}]", cell + within),
        (_, Role::Source) if value.widens && !slot.widens => "%policy".into(),
        (_, Role::Source) => {
            let (name, offset) = (["b", "c"][sources], cell + 8 * sources);
            for (registers, at) in parts(name) {
                before +=
                    &format!("ld.global{vector}.b{bits} {registers}, [%sources+{}]; ", offset + at);
            }
            sources += 1;
            list(name, 0..count)
        }
        _ => {
            for (registers, at) in parts("d") {
                after +=
                    &format!("st.global{vector}.b{bits} [%results+{}], {registers};", cell + at);
            }
            list("d", 0..count)
        }
    };
    let operands = op.form().operands.into_iter().map(&mut operand).collect::<Vec<_>>().join(", ");
    if home != Home::Argument {
        return format!("{before}{op} {operands}; {after}\n");
    }
    // The callee copies exactly the bytes that were stored.
    format!(
        "{before}{{ .param .align 16 .b8 cell[16]; {op} {operands};
        add.u64 %at, %memory, {cell}; call copy_{}_{within}, (cell, %at); }}\n",
        count * bytes
    )
}

/// For each size and place of a value in a cell, a function that copies it to global memory.
fn copiers() -> String {
    let copier = |(size, within): (usize, usize)| {
        let byte = |at| format!("ld.param.b8 %x, [cell+{at}]; st.global.b8 [%to+{at}], %x; ");
        format!(
            ".func copy_{size}_{within}(.param .align 16 .b8 cell[16], .param .u64 to) {{
            .reg .b16 %x; .reg .b64 %to; ld.param.u64 %to, [to]; {} ret; }}\n",
            (within..within + size).map(byte).collect::<String>()
        )
    };
    let places = |size| (0..16).step_by(size).map(move |within| (size, within));
    [1, 2, 4, 8, 16].into_iter().flat_map(places).map(copier).collect()
}

/// Copies a thread's row of cells.
fn copy_row(to: &str, from: &str) -> String {
    format!(
        "{{ .reg .b64 %i; .reg .pred %more; mov.u64 %i, 0; again: .pragma \"nounroll\";
        add.u64 %at, {from}, %i; ld.v2.b64 {{%d64_0, %d64_1}}, [%at];
        add.u64 %at, {to}, %i; st.v2.b64 [%at], {{%d64_0, %d64_1}};
        add.u64 %i, %i, 16; setp.lt.u64 %more, %i, {ROW_BYTES}; @%more bra again; }}"
    )
}

/// The cells of constant memory and of the parameter, in which no byte is zero.
fn constants() -> [u64; 2 * PER_KERNEL] {
    let mut rng = harness::random(0);
    std::array::from_fn(|_| rng.random::<u64>() | 0x0101_0101_0101_0101)
}

fn kernel(forms: &[Op], home: Home) -> String {
    let named = |space: &str, offset: &str| {
        format!(
            "mov.u64 %home, cells; add.u64 %home, %home, {offset}; cvta.{space}.u64 %generic, %home;"
        )
    };
    let (outside, setup) = match home {
        Home::Global => {
            (String::new(), "mov.u64 %home, %memory; cvta.global.u64 %generic, %home;".into())
        }
        Home::Contended => (String::new(), "sub.u64 %home, %memory, %row;".into()),
        Home::Shared => (".extern .shared .align 16 .b8 cells[];".into(), named("shared", "%row")),
        Home::Local => (
            String::new(),
            format!(".local .align 16 .b8 cells[{ROW_BYTES}]; {}", named("local", "0")),
        ),
        Home::Const => {
            let words = constants().map(|word| format!("{word:#x}")).join(", ");
            let length = 2 * PER_KERNEL;
            (format!(".const .align 16 .b64 cells[{length}] = {{{words}}};"), named("const", "0"))
        }
        Home::Param => (String::new(), "mov.u64 %home, table;".into()),
        Home::Argument => (copiers(), String::new()),
    };
    let [fill, drain] = match home {
        Home::Shared | Home::Local => {
            [copy_row("%generic", "%memory"), copy_row("%memory", "%generic")]
        }
        _ => Default::default(),
    };
    let banks =
        [8, 16, 32, 64].map(|n| format!(".reg .b{n} %b{n}_<8>, %c{n}_0, %d{n}_<8>;")).concat();
    let hinted = |op: &Op| matches!(op, Op::Ld { hint: true, .. } | Op::St { hint: true, .. });
    let policy = if forms.iter().any(hinted) { crate::script::POLICY } else { "" };
    let body: String = forms.iter().enumerate().map(|(i, &op)| statement(op, i, home)).collect();
    format!(
        "{outside}
        .visible .entry test(.param .align 16 .b8 table[{ROW_BYTES}],
            .param .u64 memory, .param .u64 sources, .param .u64 results) {{
        {banks} .reg .b64 %memory, %sources, %results, %row, %home, %generic, %at, %policy;
        mov.u32 %d32_0, %tid.x; mul.wide.u32 %row, %d32_0, {ROW_BYTES};
        ld.param.u64 %memory, [memory]; add.u64 %memory, %memory, %row;
        ld.param.u64 %sources, [sources]; add.u64 %sources, %sources, %row;
        ld.param.u64 %results, [results]; add.u64 %results, %results, %row;
        {policy} {setup} {fill}
        {body}{drain}}}"
    )
}

/// The cells of memory and of sources, thread after thread.
fn inputs(forms: &[Op], seed: u64) -> [Vec<u128>; 2] {
    let rng = &mut harness::random(seed);
    let [mut memory, mut sources] = [(); 2].map(|()| vec![0; THREADS * PER_KERNEL]);
    for (index, &op) in forms.iter().enumerate() {
        let ty = value_slot(op).ty;
        let computes = !matches!(op, Op::Ld { .. } | Op::St { .. });
        let edges = if computes { values::edges(ty) } else { Vec::new() };
        for at in (index..memory.len()).step_by(PER_KERNEL) {
            if !computes {
                [memory[at], sources[at]] = rng.random();
                continue;
            }
            let mut cell = || {
                let add =
                    |cell: u128, _| cell << ty.bits() | u128::from(values::mixed(ty, &edges, rng));
                (0..128 / ty.bits()).fold(0, add)
            };
            [memory[at], sources[at]] = [cell(), cell()];
            // Exchanges that succeed, and counters that reach their limits.
            if rng.random_ratio(1, 4) {
                memory[at] =
                    (sources[at] & u128::from(ty.mask())) * (u128::MAX / u128::from(ty.mask()));
            }
        }
    }
    [memory, sources]
}

/// Whether a cell agrees. Only a computed float may hold another NaN.
fn agrees(op: Op, ours: u128, theirs: u128) -> bool {
    let ty: Type = value_slot(op).ty;
    let same = |shift| {
        let [a, b] = [ours, theirs].map(|cell| (cell >> shift) as u64 & ty.mask());
        latitude::same_but_for_nans(ty, a, b)
    };
    !matches!(op, Op::Ld { .. } | Op::St { .. }) && (0..128).step_by(ty.bits() as usize).all(same)
}

fn case(number: usize, forms: &[Op], home: Home) -> Case {
    let forms: Arc<[Op]> = forms.into();
    let name = format!("{number}/{home:?}/{}", forms[0]);
    let case = Case::new(name, kernel(&forms, home))
        .block([THREADS as u32, 1, 1])
        .dynamic_shared((THREADS * ROW_BYTES) as u32);
    let own = Arc::clone(&forms);
    let cells = Arc::new(LazyLock::new(move || inputs(&own, number as u64)));
    let contents = |which: usize| {
        let cells = Arc::clone(&cells);
        move |_, _: &[u64]| bytemuck::cast_slice(&cells[which]).to_vec()
    };
    let judge = |what: &'static str| {
        let (forms, cells) = (Arc::clone(&forms), Arc::clone(&cells));
        move |ours: &[u128], theirs: &[u128]| {
            let first_difference = |(index, &op): (usize, &Op)| {
                let differs =
                    |&at: &usize| ours[at] != theirs[at] && !agrees(op, ours[at], theirs[at]);
                let mut own = (index..ours.len()).step_by(PER_KERNEL);
                let is_idle = match (op, what) {
                    (Op::Ld { .. } | Op::Atom { .. } | Op::AtomVector { .. }, "result") => {
                        own.clone().all(|at| ours[at] == 0)
                    }
                    (Op::St { .. }, "memory") => own.clone().all(|at| ours[at] == cells[0][at]),
                    _ => false,
                };
                if is_idle {
                    return Some(format!("{op} leaves no trace in {what}"));
                }
                let at = own.find(differs)?;
                Some(format!(
                    "{op} on {:032x} with {:032x}, {what}: simulator {:032x}, GPU {:032x}",
                    cells[0][at], cells[1][at], ours[at], theirs[at]
                ))
            };
            forms.iter().enumerate().filter_map(first_difference).collect()
        }
    };
    case.computed(|_, _| bytemuck::cast_slice(&constants()).to_vec())
        .computed_output(contents(0), judge("memory"))
        .computed_input(contents(1))
        .zeros_judged(THREADS * PER_KERNEL, judge("result"))
}

pub fn cases(forms: &[Op]) -> Vec<Case> {
    let mut groups = BTreeMap::<_, Vec<Op>>::new();
    for &op in forms {
        for &home in homes(op) {
            let target = op.form().requirement.target.compute_capability().max((8, 0));
            groups.entry((op.mnemonic(), home, target)).or_default().push(op);
        }
    }
    let kernels =
        groups.iter().flat_map(|(key, ops)| ops.chunks(PER_KERNEL).map(|forms| (forms, key.1)));
    kernels.enumerate().map(|(number, (forms, home))| case(number, forms, home)).collect()
}
