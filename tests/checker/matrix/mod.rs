//! The matrix instructions.

pub mod operands;
pub mod registers;
pub mod warps;

use crate::case::{Case, case};

/// A warpgroup whose body can also use:
///
/// | Name | Meaning |
/// |---|---|
/// | `%c0`, ... | an accumulator of zeros |
/// | `%a0`, ..., `%one` | registers of A, and one more, each with two `f16` ones |
/// | `%tile`, `%piece` | the descriptor of `tile` as a B of 16 by 64; the thread's 16 bytes of that |
/// | `FILL;` | makes B all ones, with the fence and the barrier that it needs |
/// | `MULTIPLY;`, `MULTIPLY %d0;` | adds A times B to the accumulator |
/// | `FENCE;`, `COMMIT;`, `FINISH n;` | the other `wgmma` instructions |
/// | `OUTPUT;` | stores the last of the thread's sums as an integer |
pub fn warpgroup(body: &str) -> Case {
    let sums = Vec::from_iter((0..32).map(|at| format!("%c{at}")));
    let zeros = String::from_iter(sums.iter().map(|sum| format!("mov.b32 {sum}, 0; ")));
    let multiply = |descriptor: &str| {
        format!(
            "wgmma.mma_async.sync.aligned.m64n64k16.f32.f16.f16 {{{}}}, {{%a0, %a1, %a2, %a3}}, \
             {descriptor}, 1, 1, 1, 0;",
            sums.join(", ")
        )
    };
    let body = (body.replace("MULTIPLY;", &multiply("%tile")))
        .replace("MULTIPLY %d0;", &multiply("%d0"))
        .replace(
            "FILL;",
            &format!(
                "ONLY 0..128;\n{STORE_ONES}\nfence.proxy.async.shared::cta;\nALL;\nbar.sync 0;"
            ),
        )
        .replace("FENCE;", "wgmma.fence.sync.aligned;")
        .replace("COMMIT;", "wgmma.commit_group.sync.aligned;")
        .replace("FINISH", "wgmma.wait_group.sync.aligned")
        .replace("OUTPUT;", "cvt.rzi.u32.f32 %r7, %c31;\nst.global.u32 [%mine], %r7;");
    let start = format!(
        ".reg .b32 %c<32>, %a<4>, %one, %piece;
        .reg .b64 %tile;
        {zeros}
        mov.b32 %one, 0x3c003c00;
        mov.b32 %a0, %one; mov.b32 %a1, %one; mov.b32 %a2, %one; mov.b32 %a3, %one;
        mov.u32 %piece, tile;
        bfe.u32 %r0, %piece, 4, 14;
        cvt.u64.u32 %tile, %r0;
        or.b64 %tile, %tile, 0x1000080000;
        mad.lo.u32 %piece, %t, 16, %piece;"
    );
    case(&format!("{start}\n{body}")).shape(1, 128)
}

pub const STORE_ONES: &str = "st.shared.v4.b32 [%piece], {%one, %one, %one, %one};";

/// One whole product, after `FILL`.
pub const CYCLE: &str = "FENCE;\nMULTIPLY;\nCOMMIT;\nFINISH 0;\nOUTPUT;";
