//! What only the inside of a plan shows. The results are tested with the other operations'.

use super::*;
use ptx_dsl::prelude::*;
use ptx_runtime::Report;

/// Counts the visits to each tile, and each block's steps.
#[kernel(block = 1)]
fn walk(
    #[comptime] config: Config,
    problem: Problem,
    mut visits: ViewMut<u32, 3>,
    steps: &mut [u32],
) {
    let mut round = 0;
    while let Some(work) = problem.next(config, &mut round) {
        let tile = work.top as usize / config.block_rows();
        visits[[work.batch as usize, work.head as usize, tile]] += 1;
        steps[block_index()] += work.steps;
    }
}

#[test]
fn each_tile_is_taken_once_and_blocks_get_even_shares() -> Result<(), Error> {
    let (device, config) = (Device::simulator(Target::Sm90a), Config::all(Target::Sm90a, 128)[0]);
    let kernel = device.load(walk(config))?;
    for [batch, heads, length] in [[2, 16, 8192], [1, 37, 11_500], [1, 9, 17_000], [64, 16, 1000]] {
        for causal in [false, true] {
            let sizes = Sizes { batch, heads, key_heads: 1, queries: length, keys: length };
            let (problem, blocks) = config.launch(sizes, causal, 1.0, 132);
            let shape = [batch, heads, length.div_ceil(config.block_rows())];
            let (mut visits, mut steps) =
                (device.zeros(shape.iter().product())?, device.zeros(blocks)?);
            kernel.launch(Grid::blocks(blocks), (problem, visits.view_mut(shape)?, &mut steps))?;
            assert!(visits.to_vec()?.iter().all(|&count| count == 1), "{sizes:?}");
            let steps: Vec<u32> = steps.to_vec()?;
            let mean = f64::from(steps.iter().sum::<u32>()) / blocks as f64;
            let most = f64::from(*steps.iter().max().expect("there are blocks"));
            let slack = if causal { 0.05 * mean } else { length.div_ceil(config.keys) as f64 };
            assert!(most < mean + slack, "{sizes:?}, {causal}: {most} steps, against {mean}");
        }
    }
    Ok(())
}

#[test]
fn small_heads_get_tall_tiles_unless_those_waste_work() {
    let rows = |length, causal| {
        let sizes = Sizes { batch: 1, heads: 1, key_heads: 1, queries: length, keys: length };
        Config::choose(Target::Sm90a, 64, sizes, causal).block_rows()
    };
    assert_eq!([100, 256, 512, 8192].map(|length| rows(length, false)), [128, 128, 192, 192]);
    assert_eq!([512, 2048].map(|length| rows(length, true)), [128, 192]);
}

#[track_caller]
fn assert_clean(report: Option<Report>) {
    let report = report.expect("it has run");
    report.banks.assert_no_conflicts();
    assert!(report.findings.is_empty(), "{:#?}", report.findings);
}

#[test]
fn no_kernel_has_bank_conflicts_or_other_warnings() -> Result<(), Error> {
    let targets = [Target::Sm90a, Target::Sm80, Target::Sm86];
    for (target, head) in targets.into_iter().flat_map(|target| [(target, 64), (target, 128)]) {
        let (device, shape) = (Device::simulator(target), [1, 1, 144, head]);
        let (x, mut out) = (device.zeros::<bf16>(144 * head)?, device.zeros(144 * head)?);
        let (plan, stream, all) =
            (Attention::new(&device, head)?, device.default_stream(), x.view(shape)?);
        // Where a plan has two kernels, the mask chooses between them.
        for causal in [false, true] {
            let (options, out) = (AttentionOptions { causal, scale: None }, out.view_mut(shape)?);
            plan.run(&stream, options, all.clone(), all.clone(), all.clone(), out, None)?;
        }
        for kernel in plan.kernels.values() {
            assert_clean(match kernel {
                Loaded::Wgmma(kernel) => kernel.report(),
                Loaded::Mma(kernel) => kernel.report(),
            });
        }

        let (table, lengths) = (device.upload(&[0])?, device.upload(&[100])?);
        let (page_table, lengths) = (table.view([1, 1])?, lengths.slice(..)?);
        let cache = PagedCache { keys: all.clone(), values: all, page_table, lengths };
        paged_attention(None, x.view([1, 144, head])?, cache, out.view_mut([1, 144, head])?)?;
        assert_clean(PagedAttention::<bf16>::new(&device, head)?.attend.report());
    }
    Ok(())
}
