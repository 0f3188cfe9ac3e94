//! The registers of a `wgmma`, its fence and its groups.

use ptx_sim::Class::*;

use super::{CYCLE, warpgroup};
use crate::case::{Case, POISON};
use crate::check::Check;

fn filled(body: &str) -> Case {
    warpgroup(&format!("FILL;\n{body}"))
}

/// Two steps, with an A of ones and then of twos in the same registers.
pub fn reloaded(newest: u32) -> Case {
    filled(&format!(
        "mov.u32 %r0, 0;
        step:
        mad.lo.u32 %a0, %r0, 0x04000400, %one;
        mov.b32 %a1, %a0; mov.b32 %a2, %a0; mov.b32 %a3, %a0;
        FENCE;\nMULTIPLY;\nCOMMIT;\nFINISH {newest};
        add.u32 %r0, %r0, 1;
        setp.lt.u32 %p0, %r0, 2;
        @%p0 bra step;
        FINISH 0;\nOUTPUT;"
    ))
}

#[test]
fn a_is_reloaded_while_its_product_is_in_flight() {
    reloaded(0).cleanly_gives([48; 128]);
    reloaded(1)
        .reports(RegisterInFlight)
        .saying("`%a0`")
        .at("mad.lo.u32 %a0", ..)
        .at("mma_async", ..);
    // The first product sees the second A.
    reloaded(1).unchecked().gives([64; 128]);
}

#[test]
fn the_accumulator_is_touched_before_the_wait() {
    for early in ["COMMIT;\nOUTPUT;", "COMMIT;\nFINISH 1;\nOUTPUT;", "FINISH 0;\nOUTPUT;\nCOMMIT;"]
    {
        let broken = filled(&format!("FENCE;\nMULTIPLY;\n{early}\nFINISH 0;"));
        broken.reports(RegisterInFlight).saying("`%c31`").at("cvt.rzi", ..).at("mma_async", ..);
        broken.unchecked().gives([0; 128]);
    }
    let written = filled("FENCE;\nMULTIPLY;\nCOMMIT;\n@%first mov.b32 %c3, 0;\nFINISH 0;");
    written.reports(RegisterInFlight).at("@%first mov", 0..1).saying("writes it");
}

#[test]
fn an_accumulator_in_flight_is_the_next_products_a() {
    let second = "wgmma.mma_async.sync.aligned.m64n8k16.f16.f16.f16 {%r0, %r1}, {%c0, %c1, %c2, %c3}, %tile, 0, 1, 1, 0;";
    let chained = |between: &str| {
        filled(&format!("FENCE;\nMULTIPLY;\nCOMMIT;\n{between}\n{second}\nCOMMIT;\nFINISH 0;"))
    };
    chained("FINISH 0;\nFENCE;").is_clean();
    chained("FENCE;").reports(RegisterInFlight).saying("takes it as A");
    chained("FINISH 0;").reports(MissingWgmmaFence).saying("`%c0`");
}

#[test]
fn a_chain_of_one_shape_needs_one_fence() {
    let chain = "MULTIPLY;\nMULTIPLY;\nCOMMIT;\nFINISH 0;\nMULTIPLY;\nCOMMIT;\nFINISH 0;\nOUTPUT;";
    filled(&format!("FENCE;\n{chain}")).cleanly_gives([48; 128]);
    filled(chain).reports(MissingWgmmaFence).at("mma_async", ..);
}

#[test]
fn another_shape_on_the_same_accumulator_needs_a_fence() {
    let narrow = "wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%c28, %c29, %c30, %c31}, %tile, %tile, 1, 1, 1, 0, 0;";
    let both = |between: &str| {
        filled(&format!("FENCE;\nMULTIPLY;\n{between}\n{narrow}\nCOMMIT;\nFINISH 0;\nOUTPUT;"))
    };
    both("FENCE;").cleanly_gives([32; 128]);
    both("").reports(MissingWgmmaFence).at("m64n8k16", ..).at("m64n64k16", ..);
}

#[test]
fn the_fence_comes_before_the_last_use() {
    for (late, name) in [
        ("mov.b32 %c7, 0;", "`%c7`"),
        ("mov.b32 %a2, %one;", "`%a2`"),
        ("mov.b32 %r0, %c7;", "`%c7`"),
    ] {
        filled(&format!("{late}\n{CYCLE}")).cleanly_gives([16; 128]);
        let broken = filled(&CYCLE.replace("FENCE;", &format!("FENCE;\n{late}\n")));
        broken.reports(MissingWgmmaFence).saying(name).at("mov.b32", ..).at("mma_async", ..);
    }
}

#[test]
fn an_accumulator_needs_a_value_only_if_it_is_added_to() {
    let unset = filled(CYCLE).replacing("mov.b32 %c31, 0;", "");
    unset.reports(UninitialisedRead).saying("`%c31`");
    unset.replacing("%tile, 1,", "%tile, 0,").cleanly_gives([16; 128]);
}

#[test]
fn a_product_is_outstanding_at_exit() {
    for ending in ["", "COMMIT;", "FINISH 0;", "COMMIT;\nFINISH 1;"] {
        filled(&format!("FENCE;\nMULTIPLY;\n{ending}")).reports(InFlightAtExit).at("mma_async", ..);
    }
}

#[test]
fn a_wait_lands_only_the_groups_that_it_covers() {
    let second = "wgmma.mma_async.sync.aligned.m64n8k16.f16.f16.f16 {%r4, %r5}, %tile, %tile, 0, 1, 1, 0, 0;";
    let both = |output: &str| {
        filled(&format!(
            "FENCE;\nMULTIPLY;\nCOMMIT;\n{second}\nCOMMIT;\nFINISH 1;\n{output}\nFINISH 0;"
        ))
    };
    both("OUTPUT;").cleanly_gives([16; 128]);
    both("st.global.u32 [%mine], %r4;").unchecked().gives([POISON; 128]);
}
