use super::devices;
use ptx_dsl::prelude::*;
use ptx_runtime::Grid;

#[test]
fn one_half_arrives_and_the_other_waits() {
    #[kernel(block = 128)]
    fn hand_over(output: &mut [u32]) {
        let words = shared::<[u32; 64]>();
        let (written, read) = (NamedBarrier::new(128), NamedBarrier::new(128));
        let thread = thread_index() % 64;
        for round in 0..3 {
            if uniform_warp_index() < 2 {
                words[thread] = (round * 64 + thread) as u32;
                written.arrive();
                read.sync();
            } else {
                written.sync();
                output[round * 64 + 63 - thread] = words[63 - thread];
                read.arrive();
            }
        }
    }
    for device in devices(Target::Sm80) {
        let mut output = device.zeros(192).unwrap();
        device.load(hand_over()).unwrap().launch(Grid::blocks(1), (&mut output,)).unwrap();
        assert_eq!(output.to_vec().unwrap(), Vec::from_iter(0..192));
    }
}

#[test]
fn each_barrier_of_an_array_reduces_over_its_own_threads() {
    #[kernel(block = 192)]
    fn votes(output: &mut [u32]) {
        let barrier = NamedBarriers::new(3, 64)[uniform_warp_index() / 2];
        let holds = thread_index() < 100;
        let (count, any) = (barrier.sync_count(holds) as u32, barrier.sync_any(holds) as u32);
        output[thread_index()] = count * 100 + any * 10 + barrier.sync_all(holds) as u32;
    }
    for device in devices(Target::Sm80) {
        let mut output = device.zeros(192).unwrap();
        device.load(votes()).unwrap().launch(Grid::blocks(1), (&mut output,)).unwrap();
        assert_eq!(output.to_vec().unwrap(), [[6411; 64], [3610; 64], [0; 64]].concat());
    }
}

#[test]
fn uniform_indices_can_be_asked_for_under_any_branch() {
    #[kernel(block = (20, 14))]
    fn indices(output: &mut [u32]) {
        if thread_rank() % 3 == 1 {
            output[thread_rank()] = (warpgroup_index() * 100 + uniform_warp_index()) as u32;
        }
    }
    let expected = |rank: u32| if rank % 3 == 1 { rank / 128 * 100 + rank / 32 } else { 0 };
    for device in devices(Target::Sm80) {
        let mut output = device.zeros(280).unwrap();
        device.load(indices()).unwrap().launch(Grid::blocks(1), (&mut output,)).unwrap();
        assert_eq!(output.to_vec().unwrap(), Vec::from_iter((0..280).map(expected)));
    }
}
