//! Whole messages, as a user sees them.

use ptx_sim::Class::*;

use crate::check::Check;
use crate::pipelines::{Form, pipeline};
use crate::{barriers, bulk, cp_async, proxies, tensors};

#[test]
fn race_with_a_copy() {
    let kernel = cp_async::chunks(cp_async::Barrier::AfterRead, 32);
    insta::assert_snapshot!(kernel.reports(Race).rendered());
}

#[test]
fn missing_proxy_fence() {
    insta::assert_snapshot!(proxies::counted(false, 0).reports(MissingProxyFence).rendered());
}

#[test]
fn stale_phase() {
    let kernel = pipeline(Form::RestartsParity, 2, 2, 3);
    insta::assert_snapshot!(kernel.reports(MbarrierPhase).rendered());
}

#[test]
fn too_few_bytes() {
    insta::assert_snapshot!(tensors::expecting(1024).reports(MbarrierBytes).rendered());
}

#[test]
fn missing_arrival() {
    insta::assert_snapshot!(bulk::loaded_row(false).reports(Deadlock).rendered());
}

#[test]
fn divergent_barrier() {
    insta::assert_snapshot!(barriers::swapped(64).leads_with(BarrierDivergence).rendered());
}
