//! Asynchronous copies and the mbarriers that track them.

use super::*;

macro_rules! asynchronous_rows { ([$next:ident $($rest:ident)*] $($rows:tt)*) => { $next! { [$($rest)*] $($rows)*
    /// `[shared], [global], bytes{, read}` copies 4, 8 or 16 bytes. Past `read` bytes it writes
    /// zeros; a predicate in that place makes them all zeros when true.
    CpAsync "cp.async" {
        cache: Cache => "shared.global", hint: bool = "L2::cache_hint", prefetch: Option<Prefetch>,
    } => {
        let read = src(U32).optional().or_predicate();
        let form = form([address(Shared), address(Global), src(U32).literal(), read]);
        prefetching(hinted(copy(form.needs(CP_ASYNC), Shared, Global), hint), prefetch)
            .only(matches!(cache, Cache::Ca | Cache::Cg), "it takes `.ca` or `.cg`")
            .operand_floors(const { &[(3, When::Predicate, ptx(7, 5))] })
    };
    /// Closes this thread's open copies into a group.
    CpAsyncCommitGroup "cp.async.commit_group" => form([]).needs(CP_ASYNC).volatile();
    /// Waits for all but this many of the newest groups.
    CpAsyncWaitGroup "cp.async.wait_group" =>
        form([src(U32).literal()]).needs(CP_ASYNC).synchronises();
    /// Commits, then waits for every group.
    CpAsyncWaitAll "cp.async.wait_all" => fence().needs(CP_ASYNC);
    /// Arrives on `[barrier]` once this thread's earlier copies have landed.
    CpAsyncMbarrierArrive "cp.async.mbarrier.arrive" { noinc: bool, space: Space => "b64" } =>
        mbarrier(form([address(space)]), space, LOCAL).asynchronous();

    /// `[barrier], count` starts an mbarrier.
    MbarrierInit "mbarrier.init" { space: Space => "b64" } =>
        mbarrier(form([address(space), src(U32)]), space, LOCAL);
    /// Ends the mbarrier at `[barrier]`.
    MbarrierInval "mbarrier.inval" { space: Space => "b64" } =>
        mbarrier(form([address(space)]), space, LOCAL);
    /// `token, [barrier]{, count}` arrives. With `expect_tx` the last operand is a number of bytes.
    MbarrierArrive "mbarrier.arrive" {
        expect_tx: bool, no_complete: bool = "noComplete", semantics: Option<Semantics>,
        scope: Option<Scope>, space: Space => "b64",
    } => arrive(expect_tx, no_complete, semantics, scope, space);
    /// Arrives like `mbarrier.arrive`, and lowers the count of every later phase.
    MbarrierArriveDrop "mbarrier.arrive_drop" {
        expect_tx: bool, no_complete: bool = "noComplete", semantics: Option<Semantics>,
        scope: Option<Scope>, space: Space => "b64",
    } => arrive(expect_tx, no_complete, semantics, scope, space);
    /// `[barrier], bytes` adds to the transaction count.
    MbarrierExpectTx "mbarrier.expect_tx" {
        semantics: Option<Semantics>, scope: Option<Scope>, space: Space => "b64",
    } => transaction(semantics, scope, space);
    /// `[barrier], bytes` takes from the transaction count.
    MbarrierCompleteTx "mbarrier.complete_tx" {
        semantics: Option<Semantics>, scope: Option<Scope>, space: Space => "b64",
    } => transaction(semantics, scope, space);
    /// `done, [barrier], token` asks whether a phase, given by token or by parity, is complete.
    MbarrierTestWait "mbarrier.test_wait" {
        parity: bool, semantics: Option<Semantics>, scope: Option<Scope>, space: Space => "b64",
    } => wait(parity, semantics, scope, space);
    /// Like `mbarrier.test_wait`, but may first sleep, for the nanoseconds of an optional operand.
    MbarrierTryWait "mbarrier.try_wait" {
        parity: bool, semantics: Option<Semantics>, scope: Option<Scope>, space: Space => "b64",
    } => wait(parity, semantics, scope, space)
        .operand_if(true, src(U32).optional())
        .needs(ptx(7, 8).on(Sm90, "poll with `mbarrier.test_wait`"));
    /// The pending count in the token of a `noComplete` arrival.
    MbarrierPendingCount "mbarrier.pending_count.b64" => form([dst(U32), src(B64)]).needs(MBARRIER);

    /// `[shared], [global], bytes, [barrier]{, mask}{, policy}`. `space` is `SharedCluster`, or from
    /// PTX 8.6 on `Shared`.
    BulkLoad "cp.async.bulk" {
        space: Space = "shared::cta" => "global.mbarrier::complete_tx::bytes",
        multicast: bool = "multicast::cluster", hint: bool = "L2::cache_hint",
    } => bulk_load(form([address(space), address(Global), src(U32), address(space)]), space, multicast, hint);
    /// `[global], [shared], bytes{, policy}`, completed by a bulk group.
    BulkStore "cp.async.bulk.global.shared::cta.bulk_group" { hint: bool = "L2::cache_hint" } =>
        bulk_store(form([address(Global), address(Shared), src(U32)]), hint);
    /// `[shared], [map, {coordinates}], [barrier]{, mask}{, policy}`, with `space` as for `BulkLoad`.
    TensorLoad "cp.async.bulk.tensor" {
        rank: Rank, space: Space = "shared::cta" => "global.mbarrier::complete_tx::bytes",
        multicast: bool = "multicast::cluster", hint: bool = "L2::cache_hint",
    } => bulk_load(form([address(space), tensor(rank), address(space)]), space, multicast, hint);
    /// `[map, {coordinates}], [shared]{, policy}`, completed by a bulk group.
    TensorStore "cp.async.bulk.tensor" {
        rank: Rank => "global.shared::cta.bulk_group", hint: bool = "L2::cache_hint",
    } => bulk_store(form([tensor(rank), address(Shared)]), hint);
    /// Closes this thread's open bulk stores into a group.
    BulkCommitGroup "cp.async.bulk.commit_group" => form([]).needs(BULK_STORE).volatile();
    /// Waits for all but this many of the newest groups; with `read`, only until their sources
    /// have been read.
    BulkWaitGroup "cp.async.bulk.wait_group" { read: bool } =>
        form([src(U32).literal()]).needs(BULK_STORE).synchronises();
    /// Brings the tensor map at `[map]` into its cache.
    PrefetchTensormap "prefetch" { space: Space => "tensormap" } =>
        form([address(space)])
            .spaces(space, &[Generic, Space::Const, Space::Param])
            .needs(BULK_LOAD)
            .volatile();
}}}
pub(super) use asynchronous_rows;

pub(super) const CP_ASYNC: Requirement = ptx(7, 0).on(Sm80, "load and store through registers");
pub(super) const MBARRIER: Requirement = ptx(7, 0).on(Sm80, "use a block barrier");
pub(super) const BULK_LOAD: Requirement = ptx(8, 0).on(Sm90, "load with `cp.async`");
pub(super) const BULK_STORE: Requirement = ptx(8, 0).on(Sm90, "use ordinary stores");
const TRANSACTIONS: Requirement =
    ptx(8, 0).on(Sm90, "track `cp.async` copies with `cp.async.mbarrier.arrive`");
const COUNTED_ARRIVE: Requirement = ptx(7, 8).on(Sm90, "arrive once for each count");
const RELAXED: Requirement = ptx(8, 6).on(Sm90, "leave out `.relaxed`");

/// The spaces of an mbarrier that must be in this block, and of one that may be in a peer.
pub(super) const LOCAL: &[Space] = &[Generic, Shared];
const REMOTE: &[Space] = &[Generic, Shared, SharedCluster];

pub(super) fn tensor(rank: Rank) -> Slot {
    src(S32).shaped(Shape::Tensor(rank.count()))
}

pub(super) fn copy(form: Form, to: Space, from: Space) -> Form {
    form.reads(from).writes(to).asynchronous()
}

pub(super) fn bulk_load(form: Form, space: Space, multicast: bool, hint: bool) -> Form {
    hinted(copy(form.needs(BULK_LOAD), space, Global).operand_if(multicast, src(B16)), hint)
        .spaces(space, &[Shared, SharedCluster])
        .only(!multicast || space == SharedCluster, "multicast needs `.shared::cluster`")
        .needs_if(space == Shared, ptx(8, 6))
}

pub(super) fn bulk_store(form: Form, hint: bool) -> Form {
    hinted(copy(form.needs(BULK_STORE), Global, Shared), hint)
}

pub(super) fn mbarrier(form: Form, space: Space, allowed: &[Space]) -> Form {
    form.needs(MBARRIER)
        .spaces(space, allowed)
        .needs_if(space == SharedCluster, ptx(8, 0))
        .updates(Shared)
}

fn scoped(
    form: Form,
    semantics: Option<Semantics>,
    scope: Option<Scope>,
    allowed: &[Semantics],
) -> Form {
    ordered(form, semantics, scope, allowed)
        .only(semantics.is_some() == scope.is_some(), "an ordering and a scope go together")
        .only(scope <= Some(Scope::Cluster), "its scope is `.cta` or `.cluster`")
        .needs_if(scope.is_some(), ptx(8, 0))
}

pub(super) fn arrive(
    expect_tx: bool,
    no_complete: bool,
    semantics: Option<Semantics>,
    scope: Option<Scope>,
    space: Space,
) -> Form {
    const SINK: (usize, When, Requirement) = (0, When::Sink, ptx(7, 1));
    const COUNT: (usize, When, Requirement) = (2, When::Present, COUNTED_ARRIVE);
    let counted = expect_tx || no_complete;
    let count = if counted { src(U32) } else { src(U32).optional() };
    let form = form([dst(B64).or_sink(), address(space), count]).needs_if(expect_tx, TRANSACTIONS);
    let relaxed = semantics == Some(Semantics::Relaxed);
    let local = !expect_tx && !relaxed && scope <= Some(Scope::Cta) && space != SharedCluster;
    scoped(mbarrier(form, space, REMOTE), semantics, scope, &[Semantics::Release])
        .only(!no_complete || local, "`.noComplete` is for a plain arrival within the block")
        .needs_if(relaxed, RELAXED)
        .operand_floors(if counted { &[SINK] } else { &[SINK, COUNT] })
        .synchronises()
}

pub(super) fn transaction(
    semantics: Option<Semantics>,
    scope: Option<Scope>,
    space: Space,
) -> Form {
    let form = form([address(space), src(U32)]).needs(TRANSACTIONS);
    scoped(mbarrier(form, space, REMOTE), semantics, scope, &[])
}

pub(super) fn wait(
    parity: bool,
    semantics: Option<Semantics>,
    scope: Option<Scope>,
    space: Space,
) -> Form {
    let form = form([dst(Pred), address(space), src(if parity { U32 } else { B64 })]);
    scoped(mbarrier(form, space, LOCAL), semantics, scope, &[Semantics::Acquire])
        .needs_if(parity, ptx(7, 1))
        .needs_if(semantics == Some(Semantics::Relaxed), RELAXED)
        .synchronises()
}
