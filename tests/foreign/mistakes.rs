//! Mistakes and questions of CUDA programmers, each with its verdict and its source lines.

use crate::compilers::{Source, source};
use crate::harness::Given::{Int, Output};
use crate::harness::{Kernel, Outcome, buffer, errors, items, reals};
use crate::triton::kernel;
use ptx_dsl::TileLayout;
use ptx_runtime::{Class, Device, Finding, ForeignArgument as Argument, SharedLine, Site};
use std::collections::BTreeSet;

const READBACK: Source = source!("cuda/readback.cu", Sm90);
const AMPERE: Source = source!("cuda/ampere.cu", Sm80);

#[track_caller]
fn line_in(source: Source, site: &Site) -> u32 {
    assert!(site.source[0].file.ends_with(source.file), "{site}");
    site.source[0].line
}

/// Some finding has this class, and is at exactly the lines that have these markers.
#[track_caller]
fn assert_found(source: Source, findings: &[Finding], class: Class, markers: &[&str]) {
    let wanted = BTreeSet::from_iter(markers.iter().map(|marker| source.line_of(marker)));
    let lines =
        |it: &Finding| BTreeSet::from_iter(it.locations.iter().map(|at| line_in(source, &at.site)));
    assert!(findings.iter().any(|finding| finding.class == class && lines(finding) == wanted));
}

fn read_back(kernel: Kernel, device: &Device) -> Outcome<i32> {
    let (mut data, mut seen) = (device.zeros::<i32>(256)?, device.zeros(3 * 256)?);
    let map = data.view_mut([16, 16])?.store_map(TileLayout::new([16, 16]))?;
    let (data, output) = (Argument::buffer_mut(&mut data), Argument::buffer_mut(&mut seen));
    kernel
        .threads(16, 16)
        .launch(device, [Argument::map(&map), data, output, Argument::value(3)])?;
    seen.to_vec()
}

/// The bank report's entry for the source line with this marker.
fn banks(kernel: Kernel, given: &[crate::harness::Given], marker: &str) -> SharedLine {
    let report = kernel.launch_with::<i32>(&kernel.simulator(), given).unwrap().1.unwrap();
    let is_marked = |it: &&SharedLine| line_in(AMPERE, &it.site) == AMPERE.line_of(marker);
    report.banks.shared().iter().find(is_marked).expect("the line should be reported").clone()
}

crate::tests! {
    fn reading_back_a_tma_store() {
        let right = Kernel::new(READBACK, "readback<(Form)0>");
        right.computes(&Vec::from_iter(0..3 * 256), |device| read_back(right, device));
        for (name, class, markers) in [
            ("readback<(Form)1>", Class::Race, ["// stores", "// reads back"]),
            ("readback<(Form)2>", Class::ReadOnlyLoad, ["// stores", "// reads back"]),
            ("readback<(Form)3>", Class::MissingProxyFence, ["// clears", "// stores"]),
            ("readback<(Form)4>", Class::MissingProxyFence, ["// fills", "// stores"]),
        ] {
            let found = errors(read_back(Kernel { name, ..right }, &right.simulator()));
            assert_found(READBACK, &found, class, &markers);
        }
    }

    fn waiting_on_a_bit_of_a_token() {
        let input = reals(512);
        let (given, kernel) = ([buffer(&input), Output(512)], |name| Kernel::new(AMPERE, name).threads(32, 1));
        kernel("tracked_copy<(Wait)0>").gives(&given, &input);
        kernel("tracked_copy<(Wait)1>").gives(&given, &input);
        let wrong = kernel("tracked_copy<(Wait)2>");
        let found = errors(wrong.launch_with::<f32>(&wrong.simulator(), &given));
        assert_found(AMPERE, &found, Class::MbarrierToken, &["// arrives", "// takes a bit"]);
    }

    fn wide_copies_conflict_only_across_lines() {
        let (input, kernel) = (items(544), Kernel::new(AMPERE, "wide_copy").threads(32, 1));
        // The counts were measured on an H100.
        for (from, to, wavefronts) in [(0, 0, 4), (8, 0, 8), (0, 16, 8), (4, 0, 12), (0, 4, 12)] {
            let given = [buffer(&input), Output(512), Int(from), Int(to)];
            kernel.gives(&given, &input[from..][..512]);
            let line = banks(kernel, &given, "// copies");
            assert_eq!((&*line.array, line.executions, line.ideal), ("staged", 4, 16));
            assert_eq!(line.wavefronts, 4 * wavefronts, "from {from} to {to}");
        }
    }

    fn halves_that_share_a_word_do_not_conflict() {
        let expected = Vec::from_iter((0..512).map(|at| ((15 - at / 32) * 32 + at % 32) as f32));
        for shared_bytes in [1024, 40 << 10] {
            let kernel = Kernel { shared_bytes, ..Kernel::new(AMPERE, "half_tile").threads(32, 8) };
            kernel.gives(&[Output(512)], &expected);
            let line = banks(kernel, &[Output(512)], "// stores halves");
            assert_eq!((line.executions, line.wavefronts, line.conflicts()), (16, 16, 0));
        }
    }

    fn reusing_cubs_storage_without_a_barrier() {
        let kernel = Kernel::new(crate::cub::CUB, "sum_rows");
        let found = errors(kernel.launch_with::<i32>(&kernel.simulator(), &[buffer(&items(256)), Output(2), Int(2)]));
        assert_found(kernel.source, &found, Class::Race, &["// reuses"]);
        let text = found[0].to_string();
        assert!(text.contains("`storage+") && text.contains("`sum_rows(int const*, int*, int)`"), "{text}");
    }

    fn loading_another_warps_wmma_tile() {
        let kernel = Kernel::new(crate::libraries::WMMA, "swap_tiles").threads(64, 1);
        let found = errors(kernel.launch_with::<f32>(&kernel.simulator(), &[Output(512)]));
        assert_found(kernel.source, &found, Class::Race, &["// stores", "// loads"]);
    }

    fn triton_programs_that_update_one_row() {
        let kernel = kernel!("unlocked_sum", Sm90a).blocks(2, 1);
        let found = errors(kernel.launch_with::<i32>(&kernel.simulator(), &[buffer(&items(256)), Output(128)]));
        assert_found(kernel.source, &found, Class::Race, &["# races"]);
    }

    fn tritons_library_is_blamed_on_its_caller() {
        let kernel = kernel!("softmax", Sm90a);
        let given = [buffer(&reals(64)), Output(64), Int(64)];
        let report = kernel.launch_with::<f32>(&kernel.simulator(), &given).unwrap().1.unwrap();
        let lines = report.banks.shared().iter().map(|line| line_in(kernel.source, &line.site));
        let wanted = ["tl.max(row)", "tl.sum(weights),"].map(|marker| kernel.source.line_of(marker));
        assert_eq!(BTreeSet::from_iter(lines), wanted.into());
    }
}
