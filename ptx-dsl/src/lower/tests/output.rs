//! Registers, names and declarations.

use super::kit::{Kit, body, run};
use super::random;
use crate::lower::Passes;
use ptx_dsl_ir::Type::*;
use ptx_dsl_ir::{Op, Space};
use std::process::Command;

#[test]
fn a_loop_that_swaps_two_variables_uses_a_spare_register() {
    let mut kit = Kit::new(1);
    let (out, n) = (kit.slice("out"), kit.scalar("n", U64));
    let [one, two] = [1, 2].map(|bits| kit.constant(U32, bits));
    let state = kit.count_to(n, &[one, two], |kit, _, state| {
        vec![kit.named("b", state[1]), kit.named("a", state[0])]
    });
    kit.effect(Op::st(Space::Global, U32), &[out.0, state[0]]);
    let output = kit.compile(Passes { version: false, ..Passes::default() });
    insta::assert_snapshot!(body(&output));
    for n in 0..4 {
        let mut slices = [vec![0]];
        assert_eq!(run(&output, &mut slices, &[n]), Ok(None));
        assert_eq!(slices[0], [1 + n as u32 % 2]);
    }
}

/// Has every kind of symbol, and names that PTX does not allow.
fn declarations(tile_bytes: u32) -> Kit {
    let mut kit = Kit::new(64);
    let (_, flag) = kit.function.allocate_shared(4, 4, 4);
    let (id, tile) = kit.function.allocate_shared(tile_bytes, 1024, 4);
    kit.function.name_allocation(crate::ssa::Symbol::Shared(id), "größe");
    let (local, table) =
        (kit.function.allocate_local(16, 4, 4).1, kit.function.constant_data(vec![1, 2, 3, 4], 4));
    let entry = kit.op(Op::ld(Space::Global, U32), &[table]);
    let mut value = kit.scalar("add", U32);
    for name in ["tid", "r#loop", "_", "größe", "r1", "tid"] {
        value = kit.op(Op::mul(U32), &[value, entry]);
        kit.function.name(value, name);
    }
    let element = kit.op(Op::add(U32), &[tile, value]);
    for (space, address) in [(Space::Shared, flag), (Space::Shared, element), (Space::Local, local)]
    {
        kit.effect(Op::st(space, U32), &[address, value]);
    }
    kit
}

#[test]
fn symbols_are_declared_and_names_made_legal() {
    let output = declarations(1024).compile(Passes::default());
    assert_eq!((output.static_shared_bytes, output.dynamic_shared_bytes), (1028, 0));
    insta::assert_snapshot!(output.module.print(true));
}

#[test]
fn shared_memory_past_48_kib_is_dynamic() {
    let output = declarations(48 << 10).compile(Passes::default());
    assert_eq!((output.static_shared_bytes, output.dynamic_shared_bytes), (0, (48 << 10) + 4));
    assert!(output.module.print(false).contains(".extern .shared .align 1024 .b8 smem[];"));
}

#[test]
#[ignore = "needs ptxas"]
fn ptxas_accepts_what_is_lowered() {
    let ptxas = std::env::var_os("PTXAS").unwrap_or("ptxas".into());
    let stem = std::env::temp_dir().join(format!("ptx-dsl-lowered-{}", std::process::id()));
    let (source, binary) = (stem.with_extension("ptx"), stem.with_extension("cubin"));
    let kernels = [1024, 64 << 10].map(declarations).into_iter().chain((0..60).map(random::kernel));
    for (index, kit) in kernels.enumerate() {
        let ptx = kit.compile(Passes::all(index % 4 != 3)).module.print(true);
        std::fs::write(&source, &ptx).unwrap();
        let mut command = Command::new(&ptxas);
        let output = command.arg("-arch=sm_80").arg(&source).arg("-o").arg(&binary).output();
        let output = output.expect("ptxas should be on the PATH, or named by PTXAS");
        assert!(output.status.success(), "{}\n{ptx}", String::from_utf8_lossy(&output.stderr));
    }
    [source, binary].iter().for_each(|path| std::fs::remove_file(path).unwrap());
}
