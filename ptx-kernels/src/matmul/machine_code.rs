//! Tests of what ptxas makes of the kernel for Hopper. A slip there costs speed, and changes no result.

use super::epilogue::{Entry, gated, sum_only};
use super::tiling::{Form, MatmulMethod, Tiling};
use super::variant::Variant;
use super::wgmma_kernel::multiply_wgmma;
use ptx_dsl::prelude::{E4m3, Target, bf16, device_closure};
use rayon::prelude::*;
use std::path::{Path, PathBuf};
use std::process::Command;

fn run(program: &Path, command: impl FnOnce(&mut Command) -> &mut Command) -> [String; 2] {
    let output = command(&mut Command::new(program)).output().expect("see docs/testing.md");
    let texts = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert!(output.status.success(), "{}", texts[1]);
    texts
}

fn check(variant: Variant) {
    let ptx = match variant.form {
        Form { input_bytes: 1, .. } => {
            multiply_wgmma::<E4m3, bf16>(variant, sum_only).ptx(variant.target)
        }
        Form { is_paired: true, .. } => {
            multiply_wgmma::<bf16, bf16>(variant, gated).ptx(variant.target)
        }
        Form { is_scaled: true, .. } => {
            let fused = device_closure!(|it: Entry| (it.sum + it.bias).max(0.0) + it.residual);
            multiply_wgmma::<bf16, bf16>(variant, fused).ptx(variant.target)
        }
        _ => multiply_wgmma::<bf16, bf16>(variant, sum_only).ptx(variant.target),
    };
    let folder = tempfile::tempdir().unwrap();
    let [source, binary] = ["kernel.ptx", "kernel.cubin"].map(|name| folder.path().join(name));
    std::fs::write(&source, ptx.unwrap()).unwrap();
    let ptxas = PathBuf::from(std::env::var_os("PTXAS").unwrap_or("ptxas".into()));
    let [_, log] = run(&ptxas, |it| {
        it.args(["-arch=sm_90a", "--verbose", "--warn-on-spills", "-o"]).args([&binary, &source])
    });
    assert!(!log.contains("(C75") && !log.contains("warning"), "{variant:?}: {log}");

    let [code, _] = run(&ptxas.with_file_name("nvdisasm"), |it| it.arg("-c").arg(&binary));
    let products = &code[code.find("GMMA").unwrap()..code.rfind("GMMA").unwrap()];
    // A descriptor that is in ordinary registers takes two for each product.
    assert!(products.matches("R2UR").count() < 2, "{variant:?}: {products}");
}

#[test]
#[ignore = "needs ptxas and nvdisasm"]
fn ptxas_spills_nothing_and_keeps_descriptors_in_uniform_registers() {
    let forms = [
        Form::PLAIN,
        Form { input_bytes: 1, is_scaled: true, ..Form::PLAIN },
        Form { is_scaled: true, b_is_transposed: true, ..Form::PLAIN },
        Form { is_paired: true, ..Form::PLAIN },
        Form { is_grouped: true, ..Form::PLAIN },
    ];
    let (target, mut variants) = (Target::Sm90a, Vec::new());
    for form in forms {
        let tilings = Tiling::candidates(target, form);
        for tiling in tilings.filter(|tiling| tiling.method == MatmulMethod::Wgmma) {
            let general = Variant { target, form, tiling, needs_store_map: false };
            variants.push(general);
            variants
                .extend((!form.is_grouped).then_some(Variant { needs_store_map: true, ..general }));
        }
    }
    variants.into_par_iter().for_each(check);
}
