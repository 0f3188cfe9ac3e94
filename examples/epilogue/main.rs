//! A product's sums leave the registers in four ways: by a bulk store, staged through shared memory,
//! shuffled, and by copy warps. The benchmarks `epilogue/...` time them.

mod forms;
mod kernels;

use forms::{Form, reference};
use kernels::DEPTH;
use ptx_dsl::prelude::*;
use ptx_runtime::{Device, Error};

/// Multiplies small integers, whose sums `bf16` holds exactly.
fn check(device: &Device, form: Form, [rows, columns]: [usize; 2]) -> Result<(), Error> {
    let number = |index: usize| bf16::from_f32((index * index % 1009 % 5) as f32 - 2.0);
    let queries: Vec<bf16> = (0..rows * DEPTH).map(number).collect();
    let keys: Vec<bf16> = (7..7 + columns * DEPTH).map(number).collect();
    let factors = [&device.upload(&queries)?, &device.upload(&keys)?];
    let mut scores = device.upload(&vec![bf16::NAN; rows * columns])?;
    form.prepare(device, factors, &mut scores)?()?;
    for (index, score) in scores.to_vec()?.into_iter().enumerate() {
        assert_eq!(score.to_f64(), reference(&queries, &keys, index), "{form:?}, score {index}");
    }
    Ok(())
}

fn main() -> Result<(), Error> {
    let device = Device::cuda_or_simulator()?;
    // Neither extent is a multiple of the tile's, and each needs more than one block.
    let shape @ [rows, columns] = [150, 1192];
    println!("{rows} x {columns} scores on {}:", device.name());
    for form in
        Form::ALL.into_iter().filter(|&form| form != Form::Bulk || device.target().has_tma())
    {
        check(&device, form, shape)?;
        println!("  {}: right", form.name());
    }
    let refusal =
        kernels::by_bulk_store().ptx(Target::Sm80).expect_err("Ampere has no bulk copies");
    println!("\nThe bulk form on sm_80:\n{refusal}");
    Ok(())
}

#[test]
fn every_form_is_right_on_each_target_that_has_it() {
    for target in [Target::Sm86, Target::Sm90a] {
        for form in Form::ALL.into_iter().filter(|&form| form != Form::Bulk || target.has_tma()) {
            for shape in [[1, 8], [130, 392]] {
                check(&Device::simulator(target), form, shape).unwrap();
            }
        }
    }
}

#[test]
fn the_bulk_form_names_its_alternative_on_ampere() {
    let error =
        check(&Device::simulator(Target::Sm80), Form::Bulk, [1, 8]).unwrap_err().to_string();
    assert!(error.contains("needs sm_90, but the target is sm_80"), "{error}");
    assert!(error.contains("ordinary stores"), "{error}");
}

#[test]
fn threads_store_16_bytes_at_a_time() {
    for kernel in [kernels::staged(), kernels::shuffled(), kernels::by_copy_warps()] {
        let ptx = kernel.ptx(Target::Sm90a).unwrap();
        let entry = &ptx[ptx.find(".entry").unwrap()..];
        let stores = entry.matches("st.global").count();
        assert!(stores > 0 && stores == entry.matches("st.global.v4").count(), "{ptx}");
    }
}

#[test]
fn generated_ptx() {
    insta::with_settings!({ snapshot_path => "../snapshots" }, {
        insta::assert_snapshot!(kernels::by_bulk_store().ptx(Target::Sm90a).unwrap());
    });
}
