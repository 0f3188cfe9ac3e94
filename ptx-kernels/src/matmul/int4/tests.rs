//! What only the inside of a plan shows. The results are tested with the other operations'.

use super::*;
use half::f16;
use ptx_dsl::Target;

#[test]
fn blocks_come_in_even_waves() {
    let launch = |shape| {
        let config = Config::choose(Target::Sm90a, 132, shape);
        let (sizes, blocks) = config.launch(132, shape);
        (config.tokens(), sizes.bands, blocks)
    };
    assert_eq!(launch([1, 4096, 4096]), (8, 1, 128));
    assert_eq!(launch([9, 11_008, 4096]), (16, 3, 115));
    assert_eq!(launch([16, 28_672, 8192]), (16, 7, 128));
    assert_eq!(launch([1, 40_000, 4096]), (8, 5, 250));
    assert_eq!(launch([100, 4096, 4096]), (32, 4, 128));
}

#[test]
fn every_kernel_is_right_and_has_no_bank_conflicts_or_other_warnings() -> Result<(), Error> {
    for target in [Target::Sm90a, Target::Sm86, Target::Sm120] {
        let device = Device::simulator(target);
        let plan = Int4Matmul::<f16>::new(&device)?;
        for (config, kernel) in &plan.kernels {
            let (tokens, outputs) = (config.tokens(), device.sm_count() * config.height());
            let (ones, codes) = (device.upload(&[f16::ONE; 128])?, device.upload(&[u32::MAX; 16])?);
            let weights = Int4Weights {
                codes: codes.view_strided([outputs, 16], [0, 1])?,
                scales: ones.view_strided([outputs, 1], [0, 1])?,
                zeros: None,
            };
            let (x, mut y) =
                (ones.view_strided([tokens, 128], [0, 1])?, device.zeros(tokens * outputs)?);
            plan.run(&device.default_stream(), x, weights, y.view_mut([tokens, outputs])?)?;
            assert!(y.to_vec()?.iter().all(|sum| sum.to_f32() == 7.0 * 128.0), "{config:?}");
            let report = kernel.report().expect("those sizes choose it");
            report.banks.assert_no_conflicts();
            assert!(report.findings.is_empty(), "{:#?}", report.findings);
        }
    }
    Ok(())
}
