//! Mbarriers, of which each thread has its own, and `cp.async`.
//!
//! Tokens are opaque, so they are judged by what waits make of them.

use crate::harness::Case;
use crate::script::{self, POLICY, Script};
use ptx_dsl_ir::{Cache, Op, Space};

const ARRIVE: &str = "mbarrier.arrive.shared.b64 %token, [%slot];";
const EXPECT: &str = "mbarrier.expect_tx.shared.b64 [%slot]";
const COMPLETE: &str = "mbarrier.complete_tx.shared.b64 [%slot]";

fn address(space: Space) -> &'static str {
    if space == Space::Generic { "[%generic]" } else { "[%slot]" }
}

/// Runs `body` on an mbarrier for `count` arrivals. `%a0` is 1 to 4, and `%a1` 2 to 1,025.
fn with_mbarrier(count: &str, body: &str) -> String {
    format!(
        "and.b32 %a0, %a0, 3; add.u32 %a0, %a0, 1; and.b32 %a1, %a1, 1023; add.u32 %a1, %a1, 2;
        add.u32 %x, {count}; mbarrier.init.shared.b64 [%slot], %x;
        {body} mbarrier.inval.shared.b64 [%slot];"
    )
}

/// Shifts the outcome of a wait into `%r2`.
fn note(wait: &str) -> String {
    format!("{wait}; selp.b32 %y, 1, 0, %p; mad.lo.u32 %r2, %r2, 2, %y;")
}

fn note_first_phase() -> String {
    note("mbarrier.test_wait.parity.shared.b64 %p, [%slot], 0")
}

/// Counts, in `%r0` or `%r1`, the arrivals that the first or the second phase still needs.
fn finish(phase: u32) -> String {
    format!(
        "{{ again: mbarrier.arrive.shared.b64 _, [%slot]; add.u32 %r{phase}, %r{phase}, 1;
        mbarrier.test_wait.parity.shared.b64 %p, [%slot], {phase}; @!%p bra again; }}"
    )
}

/// Shows that the first phase, which has all its arrivals, lasts until `%a1` bytes have come.
fn deliver(complete: &str) -> String {
    let note = note_first_phase();
    format!("{note} sub.u32 %x, %a1, 1; {complete}, %x; {note} {complete}, 1; {note}")
}

fn arrivals(op: Op, expect_tx: bool, no_complete: bool, space: Space) -> Vec<String> {
    let remote = space == Space::SharedCluster;
    let arrive = format!("{op} {}, {}", if remote { "_" } else { "%token" }, address(space));
    let by_token = if remote {
        String::new()
    } else {
        note("mbarrier.test_wait.shared.b64 %p, [%slot], %token")
    };
    if expect_tx {
        let last = "mbarrier.arrive.shared.b64 _, [%slot];";
        let body = format!(
            "{arrive}, %a1; {last} {by_token} {} {by_token} {}",
            deliver(COMPLETE),
            finish(1)
        );
        return vec![with_mbarrier("0, 2", &body)];
    }
    let pending = if no_complete { "mbarrier.pending_count.b64 %r3, %token;" } else { "" };
    let script = |count: &str| {
        let body =
            format!("{arrive}{count}; {pending} {by_token} {} {by_token} {}", finish(0), finish(1));
        with_mbarrier("%a0, 2", &body)
    };
    // A count would raise the target of a form that sm_80 has.
    let counted = no_complete || op.form().requirement.target.has_clusters();
    [(!no_complete).then(|| script("")), counted.then(|| script(", %a0"))]
        .into_iter()
        .flatten()
        .collect()
}

fn waits(op: Op, parity: bool, space: Space) -> Vec<String> {
    let phase = |number: &'static str| if parity { number } else { "%token" };
    let script = |limit: &str| {
        let wait = |number| note(&format!("{op} %p, {}, {}{limit}", address(space), phase(number)));
        let second = "mbarrier.arrive.shared.b64 _, [%slot];";
        let round = |n| format!("{ARRIVE} {} {second} {}", wait(n), wait(n));
        with_mbarrier("0, 2", &(round("0") + &round("1")))
    };
    let may_sleep = matches!(op, Op::MbarrierTryWait { .. });
    [script("")].into_iter().chain(may_sleep.then(|| script(", 100"))).collect()
}

/// Copies into a slot of ones, with each size and each way to say how much to read.
fn copies(op: Op, cache: Cache, hint: bool) -> Vec<String> {
    let (make, policy) = if hint { (POLICY, ", %policy") } else { ("", "") };
    let script = |bytes: u32, read: &str| {
        let wait = match read {
            "" => "cp.async.wait_all;",
            _ => "cp.async.commit_group; cp.async.commit_group; cp.async.wait_group 1;",
        };
        let offset = 16 - bytes;
        format!(
            "{make} st.shared.v4.b32 [%slot], {{-1, -1, -1, -1}};
            rem.u32 %x, %a0, {bytes} ; and.b32 %y, %a1, 1; add.u32 %x, %x, %y; setp.eq.u32 %p, %y, 0;
            {op} [%slot+{offset}], [%in+{offset}], {bytes}{read}{policy};
            {wait} ld.shared.v4.b32 {{%r0, %r1, %r2, %r3}}, [%slot];"
        )
    };
    let sizes: &[u32] = if cache == Cache::Cg { &[16] } else { &[4, 8, 16] };
    sizes.iter().flat_map(|&bytes| ["", ", %x", ", %p"].map(|read| script(bytes, read))).collect()
}

fn texts(op: Op) -> Vec<String> {
    let text = match op {
        Op::MbarrierArrive { expect_tx, no_complete, space, .. }
        | Op::MbarrierArriveDrop { expect_tx, no_complete, space, .. } => {
            return arrivals(op, expect_tx, no_complete, space);
        }
        Op::MbarrierTestWait { parity, space, .. } | Op::MbarrierTryWait { parity, space, .. } => {
            return waits(op, parity, space);
        }
        Op::CpAsync { cache, hint, .. } => return copies(op, cache, hint),
        Op::MbarrierInit { space } | Op::MbarrierInval { space } => {
            let (init, inval, at) =
                (Op::MbarrierInit { space }, Op::MbarrierInval { space }, address(space));
            let again = format!("{ARRIVE} {inval} {at}; {init} {at}, %a0;");
            with_mbarrier("0, 9", &format!("{again} {} {}", finish(0), finish(1)))
        }
        Op::FenceMbarrierInit => with_mbarrier("%a0, 0", &format!("{op}; {}", finish(0))),
        Op::MbarrierExpectTx { space, .. } => with_mbarrier(
            "0, 1",
            &format!("{op} {}, %a1; {ARRIVE} {}", address(space), deliver(COMPLETE)),
        ),
        Op::MbarrierCompleteTx { space, .. } => {
            let complete = format!("{op} {}", address(space));
            with_mbarrier("0, 1", &format!("{EXPECT}, %a1; {ARRIVE} {}", deliver(&complete)))
        }
        Op::CpAsyncMbarrierArrive { noinc, space } => with_mbarrier(
            if noinc { "0, 2" } else { "0, 1" },
            &format!(
                "cp.async.ca.shared.global [%slot+8], [%in+8], 8; {op} {}; {} {ARRIVE}
                poll: mbarrier.test_wait.shared.b64 %p, [%slot], %token; @!%p bra poll;
                ld.shared.b32 %r0, [%slot+8]; ld.shared.b32 %r3, [%slot+12]; {}",
                address(space),
                note_first_phase(),
                finish(1)
            ),
        ),
        _ => return Vec::new(),
    };
    vec![text]
}

pub fn cases(forms: &[Op]) -> Vec<Case> {
    let scripts = |&op: &Op| texts(op).into_iter().map(move |text| Script::new(op, text));
    script::cases(forms.iter().flat_map(scripts), "", 1)
}
