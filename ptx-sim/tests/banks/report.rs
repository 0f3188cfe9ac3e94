//! What the report and its warnings say.

use ptx_sim::{Class, MemoryAccess, Options, Report, Severity, SharedLine};

use crate::support::{FIRST_LINE, careless, run};

fn one_warp(body: &str) -> Report {
    run(careless(), [1, 32], body, &[]).0
}

fn cost(line: &SharedLine) -> [u64; 3] {
    [line.executions, line.wavefronts, line.ideal]
}

/// 8 warps transpose 32 x 32 words through rows of `stride` words.
fn transpose(options: Options, stride: u32) -> Report {
    let step = |row: u32| {
        let (global, shared) = (row * 128, row * stride * 4);
        let store = format!(
            ".loc 1 10 5\nld.global.u32 %r4, [%d0 + {global}];\nst.shared.u32 [%r2 + {shared}], %r4;"
        );
        let load = format!(
            ".loc 1 12 5\nld.shared.u32 %r4, [%r3 + {}];\nst.global.u32 [%d0 + {global}], %r4;",
            row * 4
        );
        (store, load)
    };
    let (stores, loads): (String, String) = [0, 8, 16, 24].map(step).into_iter().unzip();
    let body = format!(
        "and.b32 %r0, %t, 31;
        shr.u32 %r1, %t, 5;
        mad.wide.u32 %d0, %t, 4, %data;
        mad.lo.u32 %r2, %r1, {stride}, %r0;
        mad.lo.u32 %r2, %r2, 4, %tile;
        mad.lo.u32 %r3, %r0, {stride}, %r1;
        mad.lo.u32 %r3, %r3, 4, %tile;
        {stores}
        bar.sync 0;
        {loads}"
    );
    let (report, words) = run(options, [1, 256], &body, &Vec::from_iter(0..1024));
    assert_eq!(words, Vec::from_iter((0..1024).map(|index| index % 32 * 32 + index / 32)));
    report
}

#[test]
fn padding_that_the_index_ignores_is_reported_once_on_every_seed() {
    for seed in 0..4 {
        let mut options = Options::default();
        options.seed = seed;
        let report = transpose(options, 32);
        let [store, load] = report.banks.shared() else { panic!("{}", report.banks) };
        assert_eq!((cost(store), cost(load)), ([32, 32, 32], [32, 1024, 32]));
        assert_eq!(report.banks.instructions().len(), 8);

        let [finding] = &report.findings[..] else { panic!("{:?}", report.findings) };
        assert_eq!((finding.class, finding.severity()), (Class::BankConflict, Severity::Warning));
        assert_eq!(
            finding.message,
            "a warp's load from `tile` takes 32 wavefronts against an ideal of 1: 31 bank conflicts"
        );
        assert_eq!(finding.locations[0].site.source[0].line, 12);
        assert!(finding.help.contains("from 128 to 132 bytes"), "{finding}");
        assert_eq!(report, transpose(options, 32));
    }
}

#[test]
fn padding_that_the_index_uses_is_clean() {
    let report = transpose(Options::default(), 33);
    report.banks.assert_no_conflicts();
    assert_eq!(Vec::from_iter(report.banks.shared().iter().map(cost)), [[32; 3]; 2]);
    assert_eq!(report.findings, []);
}

fn wide_load(stride: u32) -> Report {
    one_warp(&format!(
        "mad.lo.u32 %r0, %t, {stride}, %tile;\nld.shared.v4.f32 {{%r4, %r5, %r6, %r7}}, [%r0];"
    ))
}

#[test]
fn wide_loads_conflict_within_a_quarter_warp() {
    let report = wide_load(128);
    assert_eq!(report.findings[0].locations[0].site.ptx_line, FIRST_LINE + 1);
    assert_eq!(
        report.banks.to_string(),
        "\
shared memory  access  array  executions  wavefronts  ideal  conflicts
PTX line 15    load    tile            1          32      4         28

global memory: no accesses

PTX line 15: a warp's load from `tile` takes 32 wavefronts against an ideal of 4: 28 bank conflicts
  cause: with a stride of 128 bytes from lane to lane, lanes 0-7 need different words of banks 0-3
  fix: pad the stride from 128 to 144 bytes and index with that, or XOR the index of each 16-byte column with its row's
  bank    0-3   4-7  8-11 12-15 16-19 20-23 24-27 28-31
  lane      0     .     .     .     .     .     .     .
  lane      1     .     .     .     .     .     .     .
  lane      2     .     .     .     .     .     .     .
  lane      3     .     .     .     .     .     .     .
  and 4 more"
    );
}

#[test]
fn wide_loads_of_different_quarters_may_share_banks() {
    for report in [16, 144].map(wide_load) {
        assert_eq!(cost(&report.banks.shared()[0]), [1, 4, 4]);
        assert_eq!(report.findings, []);
    }
}

#[test]
#[should_panic(expected = "28 bank conflicts")]
fn the_assertion_prints_the_report() {
    wide_load(128).banks.assert_no_conflicts();
}

#[test]
#[should_panic(expected = "the checks were off")]
fn the_assertion_does_not_pass_unchecked() {
    let mut options = Options::default();
    options.checks = false;
    transpose(options, 33).banks.assert_no_conflicts();
}

#[test]
fn allowing_the_class_keeps_the_numbers() {
    let report = transpose(Options::default().allow(Class::BankConflict), 32);
    assert_eq!((report.findings.len(), report.banks.conflicts()), (0, 992));
}

#[test]
fn the_worst_execution_of_any_block_is_explained() {
    let body = "mov.u32 %r1, %ctaid.x;
        setp.eq.u32 %p, %r1, 150;
        selp.u32 %r1, 16, 8, %p;
        mad.lo.u32 %r0, %t, %r1, %tile;
        st.shared.u32 [%r0], %t;";
    let (report, _) = run(Options::default(), [200, 32], body, &[]);
    let line = &report.banks.shared()[0];
    assert_eq!((cost(line), line.site.block), ([200, 402, 200], [150, 0, 0]));
    assert!(line.worst.as_ref().unwrap().fix.contains("its 16 bytes as one vector"));
}

#[test]
fn a_copy_names_the_side_that_leaves_its_line() {
    for (cache, [shared, global], wavefronts, words) in [
        ("cg", ["16, %tile", "16, %d1"], 8, "source of lanes 0-7 straddles a 128-byte line"),
        ("cg", ["16, %r1", "16, %data"], 12, "shared memory: it starts 16 bytes into one"),
        ("cg", ["144, %tile", "16, %data"], 32, "destination of lanes 0-7 is spread over 8"),
        ("ca", ["16, %tile", "64, %data"], 16, "same banks of L1"),
        ("ca", ["32, %tile", "16, %data"], 8, "stride of 32 bytes"),
    ] {
        let report = one_warp(&format!(
            "add.u32 %r1, %tile, 16;
            add.u64 %d1, %data, 32;
            mad.lo.u32 %r0, %t, {shared};
            mad.wide.u32 %d0, %t, {global};
            cp.async.{cache}.shared.global [%r0], [%d0], 16;
            cp.async.wait_all;"
        ));
        let worst = report.banks.shared()[0].worst.as_ref().unwrap();
        assert_eq!((worst.wavefronts, worst.ideal), (wavefronts, 4));
        assert!(worst.cause.contains(words), "{}", worst.cause);
    }
}

#[test]
fn lanes_that_copy_zeros_read_nothing() {
    let report = one_warp(
        "mad.lo.u32 %r0, %t, 16, %tile;
        mad.wide.u32 %d0, %t, 16, %data;
        setp.ge.u32 %p, %t, 12;
        selp.u64 %d0, %data, %d0, %p;
        cp.async.cg.shared.global [%r0], [%d0], 16, %p;
        cp.async.wait_all;",
    );
    let (shared, global) = (&report.banks.shared()[0], &report.banks.global()[0]);
    assert_eq!((shared.access, cost(shared)), (MemoryAccess::UncachedCopy, [1, 4, 4]));
    assert_eq!((global.sectors, global.fewest), (6, 6));
}

#[test]
fn atomics_on_one_address_take_turns_but_do_not_conflict() {
    let report = one_warp("red.shared.max.u32 [tile], %t;\nld.shared.u32 %r0, [tile];");
    assert_eq!(Vec::from_iter(report.banks.shared().iter().map(cost)), [[1, 32, 32], [1, 1, 1]]);
}

#[test]
fn sectors_are_counted_against_the_fewest() {
    for (stride, offset, expected) in
        [(4, 0, (4, 4)), (4, 4, (5, 4)), (8, 0, (8, 4)), (-128, 4096, (32, 4)), (0, 0, (1, 1))]
    {
        let report = one_warp(&format!(
            "mad.wide.s32 %d0, %t, {stride}, %data;
            ld.global.u32 %r0, [%d0 + {offset}];
            st.global.u32 [%d0 + {offset}], %r0;
            red.global.add.u32 [%d0 + {offset}], 1;"
        ));
        let lines = report.banks.global().iter();
        let costs = lines.map(|line| (line.buffer.as_str(), (line.sectors, line.fewest)));
        assert_eq!(Vec::from_iter(costs), [("data", expected); 3], "stride {stride}");
    }
}

#[test]
fn generic_addresses_count_where_they_land() {
    let report = one_warp(
        "cvta.shared.u64 %d0, tile;
        setp.lt.u32 %p, %t, 8;
        selp.u64 %d0, %d0, %data, %p;
        mad.wide.u32 %d0, %t, 128, %d0;
        st.u32 [%d0], %t;",
    );
    let (shared, global) = (&report.banks.shared()[0], &report.banks.global()[0]);
    assert_eq!((shared.array.as_str(), cost(shared)), ("tile", [1, 8, 1]));
    assert_eq!((global.sectors, global.fewest), (24, 3));
}
