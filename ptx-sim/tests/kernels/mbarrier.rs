//! Phases, tokens and counts.

use ptx_sim::Class::*;

use crate::case::{Case, case, count};

/// One thread that stores `%p0` to `%p3` after running `body` on an mbarrier of this count.
fn flags(count: u32, body: &str) -> Case {
    let store = |p| format!("selp.u32 %r0, 1, 0, %p{p};\nst.global.u32 [%out+{}], %r0;\n", 4 * p);
    case(&format!("INIT {count};\n{body}\n{}", (0..4).map(store).collect::<String>())).shape(1, 1)
}

#[test]
fn parity_names_the_latest_completed_phase() {
    flags(
        1,
        "mbarrier.test_wait.parity.shared.b64 %p0, [bar], 1;
        mbarrier.test_wait.parity.shared.b64 %p1, [bar], 0;
        mbarrier.arrive.shared.b64 _, [bar];
        mbarrier.test_wait.parity.shared.b64 %p2, [bar], 1;
        mbarrier.test_wait.parity.shared.b64 %p3, [bar], 0;",
    )
    .gives([1, 0, 0, 1]);
}

#[test]
fn a_phase_needs_its_arrivals_and_its_bytes() {
    flags(
        3,
        "mbarrier.arrive.shared.b64 %d0, [bar], 2;
        mbarrier.test_wait.shared.b64 %p0, [bar], %d0;
        mbarrier.complete_tx.relaxed.cta.shared.b64 [bar], 16;
        mbarrier.arrive.expect_tx.shared.b64 _, [bar], 48;
        mbarrier.test_wait.shared.b64 %p1, [bar], %d0;
        mbarrier.complete_tx.relaxed.cta.shared.b64 [bar], 32;
        mbarrier.try_wait.shared.b64 %p2, [bar], %d0, 100;
        mbarrier.arrive.noComplete.shared.b64 %d1, [bar], 1;
        mbarrier.pending_count.b64 %r1, %d1;
        setp.eq.u32 %p3, %r1, 3;",
    )
    .gives([0, 0, 1, 1]);
}

#[test]
fn dropping_lowers_the_count_of_later_phases() {
    flags(
        2,
        "mbarrier.arrive_drop.shared.b64 %d0, [bar];
        mbarrier.test_wait.shared.b64 %p0, [bar], %d0;
        mbarrier.arrive.shared.b64 _, [bar];
        mbarrier.test_wait.shared.b64 %p1, [bar], %d0;
        mbarrier.arrive.shared.b64 %d0, [bar];
        mbarrier.test_wait.shared.b64 %p2, [bar], %d0;
        mbarrier.inval.shared.b64 [bar];
        mbarrier.init.shared.b64 [bar], 1;
        mbarrier.test_wait.parity.shared.b64 %p3, [bar], 0;",
    )
    .gives([0, 1, 1, 0]);
}

#[test]
fn no_bit_of_a_token_gives_the_parity() {
    let arrive = |phase| {
        format!(
            "mbarrier.arrive.shared.b64 %d0, [bar];\nst.global.u64 [%out+{}], %d0;\n",
            8 * phase
        )
    };
    let body: String = (0..32).map(arrive).collect();
    let words = case(&format!("INIT 1;\n{body}")).shape(1, 1).unchecked().output();
    for bit in 0..64 {
        let bits = count((0..32).map(|phase| words[2 * phase + bit / 32] >> (bit % 32) & 1));
        assert!(bits.windows(2).any(|pair| pair[0] == pair[1]), "bit {bit} alternates");
    }
}

#[test]
fn warps_hand_over_data_through_many_phases() {
    case(
        "INIT 64;
        mov.u32 %r0, 0;
        mov.u32 %r1, 0;
        xor.b32 %r2, %slot, 128;
        round:
        add.u32 %r3, %t, %r1;
        st.shared.u32 [%slot], %r3;
        mbarrier.arrive.shared.b64 _, [bar];
        WAIT 0;
        ld.shared.u32 %r3, [%r2];
        add.u32 %r0, %r0, %r3;
        mbarrier.arrive.shared.b64 _, [bar];
        WAIT 1;
        add.u32 %r1, %r1, 1;
        setp.lt.u32 %p0, %r1, 5;
        @%p0 bra round;
        st.global.u32 [%mine], %r0;",
    )
    .shape(1, 64)
    .gives((0..64).map(|t| 5 * (t ^ 32) + 10));
}

#[test]
fn a_bounded_poll_gives_up_by_itself() {
    case(
        "INIT 1;
        mov.u32 %r0, 0;
        poll:
        mbarrier.test_wait.parity.shared.b64 %p0, [bar], 0;
        add.u32 %r0, %r0, 1;
        setp.lt.and.u32 %p0, %r0, 5000, !%p0;
        @%p0 bra poll;
        st.global.u32 [%mine], %r0;",
    )
    .gives([5000; 32]);
}

#[test]
fn a_loop_over_two_mbarriers_wakes_for_either() {
    for offset in [0, 8] {
        case(&format!(
            "@%first mbarrier.init.shared.b64 [bar+8], 1;
            INIT 1;
            @%first bra signal;
            poll:
            mbarrier.test_wait.parity.shared.b64 %p0, [bar], 0;
            mbarrier.test_wait.parity.shared.b64 %p1, [bar+8], 0;
            or.pred %p0, %p0, %p1;
            @!%p0 bra poll;
            st.global.u32 [%mine], 1;
            exit;
            signal:
            mbarrier.arrive.shared.b64 _, [bar+{offset}];"
        ))
        .gives([0, 1, 1]);
    }
}

#[test]
fn a_missing_arrival_is_a_deadlock_and_not_a_timeout() {
    let kernel = case("INIT 65;\nmbarrier.arrive.shared.b64 _, [bar];\nWAIT 0;").shape(2, 64);
    let deadlock = kernel.faults(Deadlock, "has 64 of 65 arrivals and 0 bytes outstanding");
    let waiter = &deadlock.locations[0];
    assert_eq!((waiter.site.ptx_line, &waiter.threads), (27, &count(0..64)));
}

#[test]
fn misuse_faults() {
    let one = |body: &str, class, words| case(body).shape(1, 1).faults(class, words);
    one("mbarrier.arrive.shared.b64 _, [bar];", MbarrierLifetime, "not initialised");
    one("INIT 1;\nmbarrier.inval.shared.b64 [bar];\nWAIT 0;", MbarrierLifetime, "not initialised");
    one("INIT %t;", MbarrierRange, "count 0");
    one("mov.u32 %r0, 0x100000;\nINIT %r0;", MbarrierRange, "count 1048576");
    one("INIT 2;\nmbarrier.arrive.shared.b64 _, [bar], 3;", MbarrierRange, "gets 3 arrivals");
    one(
        "INIT 1;\nmbarrier.arrive.noComplete.shared.b64 %d0, [bar], 1;",
        MbarrierRange,
        "noComplete",
    );
    one(
        "INIT 1;\nmbarrier.arrive.expect_tx.shared.b64 _, [bar], 0x100000;",
        MbarrierRange,
        "at most 1048575",
    );
    one("INIT 1;\nmov.u32 %r0, 2;\nWAIT %r0;", MbarrierRange, "parity 2");
    one("INIT 1;\nmbarrier.test_wait.shared.b64 %p0, [bar], %d0;", MbarrierToken, "not its token");
    one("mbarrier.init.shared.b64 [bar+4], 1;", Misaligned, "aligned to 8");
    one("mbarrier.init.b64 [%out], 1;", OutOfBounds, "lives in shared memory");
    one(
        "INIT 1;
        mbarrier.arrive.shared.b64 %d0, [bar];
        mbarrier.arrive.shared.b64 _, [bar];
        mbarrier.test_wait.shared.b64 %p0, [bar], %d0;",
        MbarrierToken,
        "is in phase 2",
    );
    one("INIT 1;\nINIT 1;", MbarrierLifetime, "initialised while it is live");
}
