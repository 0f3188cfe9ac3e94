//! Branches, calls and the ways in which a thread ends.

use crate::harness::Case;
use ptx_dsl_ir::Op;

/// Each thread starts `%x` from its index, and stores it at `STORE` and at the end.
fn kernel(functions: &str, body: &str) -> String {
    let store = "st.global.u32 [%out], %x;";
    format!(
        "{functions}
        .visible .entry test(.param .u64 output) {{
        .reg .b32 %t, %x, %n; .reg .b64 %out; .reg .pred %p;
        ld.param.u64 %out, [output];
        mov.u32 %t, %tid.x;
        mov.u32 %x, %t;
        mad.wide.u32 %out, %t, 4, %out;
        {}
        {store}
        }}",
        body.replace("STORE", store)
    )
}

/// Returns early for an odd argument.
const COLLATZ: &str = ".func (.param .b32 result) collatz(.param .b32 argument) {
    .reg .b32 %a, %b; .reg .pred %odd;
    ld.param.b32 %a, [argument];
    and.b32 %b, %a, 1;
    setp.ne.u32 %odd, %b, 0;
    mad.lo.u32 %b, %a, 3, 1;
    st.param.b32 [result], %b;
    @%odd ret;
    shr.u32 %b, %a, 1;
    st.param.b32 [result], %b;
    ret;
}";

fn case(op: Op) -> Option<Case> {
    // A count that differs between lanes, unless the form promises that they agree.
    let count = |uni| if uni { "mov.u32 %n, %ntid.x;" } else { "rem.u32 %n, %t, 7;" };
    let repeat = |uni, step: &str, branch: &str| {
        let test = "setp.gt.s32 %p, %n, 0; sub.s32 %n, %n, 1;";
        format!("{} again: {step} {test} @%p {branch} again;", count(uni))
    };
    let ptx = match op {
        Op::Bra { uni } => kernel("", &repeat(uni, "mad.lo.u32 %x, %x, 5, %n;", &op.to_string())),
        Op::Call { uni } => {
            let call = format!(
                "{{ .param .b32 a; .param .b32 b; st.param.b32 [a], %x;
                {op} (b), collatz, (a); ld.param.b32 %x, [b]; }}"
            );
            let indirect = call.replace("collatz, (a)", "%f, (a), shape").replace(
                "{ ",
                "{ .reg .b64 %f; mov.u64 %f, collatz; shape: .callprototype (.param .b32 _) _ (.param .b32 _);",
            );
            // One indirect call makes the simulator use a stack for all.
            kernel(COLLATZ, &repeat(uni, &if uni { call } else { call + &indirect }, "bra"))
        }
        Op::Brx { uni } => {
            let table = "targets: .branchtargets even, odd; and.b32 %t, %n, 1;";
            let arms = "odd: mul.lo.u32 %x, %x, 3; even: add.u32 %x, %x, %n;";
            kernel("", &repeat(uni, &format!("{table} {op} %t, targets; {arms}"), "bra"))
        }
        Op::Ret | Op::Exit | Op::Trap => kernel(
            "",
            &format!("STORE {} setp.eq.u32 %p, %n, 3; @%p {op}; not.b32 %x, %x;", count(false)),
        ),
        Op::Nanosleep => kernel("", &format!("{op} %t; not.b32 %x, %x;")),
        _ => return None,
    };
    let case = Case::new(op, ptx).block([80, 1, 1]).output(&[u32::MAX; 80]);
    Some(if op == Op::Trap { case.traps() } else { case })
}

pub fn cases(forms: &[Op]) -> Vec<Case> {
    forms.iter().copied().filter_map(case).collect()
}
