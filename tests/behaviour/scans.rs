//! Reductions and scans over warps, blocks and clusters.

use crate::support::hopper;
use ptx_dsl::prelude::*;
use ptx_runtime::{Error, Grid};

/// `x -> a * x + b`. To compose two is associative, and not commutative.
type Map = [u32; 2];

#[device]
fn compose(first: [u32; 2], then: [u32; 2]) -> [u32; 2] {
    [first[0].wrapping_mul(then[0]), first[1].wrapping_mul(then[0]).wrapping_add(then[1])]
}

fn compose_on_host(first: Map, then: &Map) -> Map {
    [first[0].wrapping_mul(then[0]), first[1].wrapping_mul(then[0]).wrapping_add(then[1])]
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Group {
    Warp,
    Block,
    Cluster,
}

/// It runs two rounds, so that the second reuses the first's shared memory.
#[kernel(block = threads, cluster = blocks)]
fn combine(
    #[comptime] group: Group,
    #[comptime] threads: usize,
    #[comptime] blocks: usize,
    rounds: u32,
    input: &[[u32; 2]],
    output: &mut [[[u32; 2]; 4]],
) {
    let (own, add) = (input[global_index()], |a: u32, b: u32| a.wrapping_add(b));
    for round in 0..rounds {
        let term = own[1] + round;
        let (inclusive, (exclusive, total), sum) = if host!(group == Group::Warp) {
            (
                warp::scan(own, compose),
                warp::exclusive_scan(own, [1, 0], compose),
                warp::reduce(term, add),
            )
        } else if host!(group == Group::Block) {
            (
                block::scan(own, compose),
                block::exclusive_scan(own, [1, 0], compose),
                block::reduce(term, add),
            )
        } else {
            (
                cluster::scan(own, compose),
                cluster::exclusive_scan(own, [1, 0], compose),
                cluster::reduce(term, add),
            )
        };
        output[global_index()] = [inclusive, exclusive, total, [sum, round]];
    }
}

#[test]
fn in_a_role_each_warpgroup_can_reduce_on_its_own() -> Result<(), Error> {
    #[kernel(block = 384)]
    fn sum(output: &mut [u32]) {
        let (_idle, workers) = (Role::warpgroups(1), Role::warpgroups(2));
        workers.per_warpgroup().run(|| {
            output[thread_index()] = block::reduce(thread_index() as u32, |a, b| a + b);
        });
    }
    let device = hopper();
    let mut output = device.zeros::<u32>(384)?;
    device.load(sum())?.launch(Grid::blocks(1), (&mut output,))?;
    let expected = [[0; 128], [(128..256).sum(); 128], [(256..384).sum(); 128]];
    assert_eq!(output.to_vec()?, expected.concat());
    Ok(())
}

#[test]
fn each_group_combines_its_threads_in_order() -> Result<(), Error> {
    let device = hopper();
    let cases = [
        (Group::Warp, 64, 1, 32),
        (Group::Block, 32, 1, 32),
        (Group::Block, 224, 1, 224),
        (Group::Block, 1024, 1, 1024),
        (Group::Cluster, 96, 1, 96),
        (Group::Cluster, 64, 3, 192),
        (Group::Cluster, 160, 8, 1280),
    ];
    for (group, threads, blocks, members) in cases {
        let len = 2 * blocks * threads;
        let maps = Vec::from_iter((0..len as u32).map(|i| [2 * i + 3, i * i % 1001]));
        let (input, mut output) = (device.upload(&maps)?, device.zeros::<[Map; 4]>(len)?);
        let target = if blocks == 1 { Target::Sm80 } else { device.target() };
        let kernel = device.load_for(target, combine(group, threads, blocks))?;
        kernel.launch(Grid::covering(len), (2, &input, &mut output))?;
        let expected = (0..len).map(|i| {
            let (all, own) = (&maps[i / members * members..][..members], i % members);
            let prefix = |count: usize| all[..count].iter().fold([1, 0], compose_on_host);
            [
                prefix(own + 1),
                prefix(own),
                prefix(members),
                [all.iter().map(|map| map[1] + 1).sum(), 1],
            ]
        });
        assert!(output.to_vec()? == Vec::from_iter(expected), "{group:?} of {blocks} x {threads}");
    }
    Ok(())
}
