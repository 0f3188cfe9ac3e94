use super::devices;
use ptx_dsl::prelude::*;
use ptx_runtime::Grid;

/// Reverses `words` within the role, through its barrier.
#[device]
fn reversed(role: Role, words: &mut [u32], value: u32) -> u32 {
    let first = thread_index() - role.thread_index();
    role.sync();
    words[thread_index()] = value;
    role.sync();
    words[first + role.threads() - 1 - role.thread_index()]
}

#[kernel(block = 512)]
fn three_roles(output: &mut [u32]) {
    let words = shared_slice::<u32>(512);
    let (few, many) = (Role::warpgroups(1).registers(40), Role::warpgroups(3).registers(152));
    few.run(|| {
        let own = Role::current();
        output[thread_index()] = reversed(own, words, own.thread_index() as u32);
    });
    many.run(|| {
        let place =
            many.warpgroup_index() * 1000 + many.warp_index() * 10 + many.elect_one() as usize;
        let far = reversed(many, words, place as u32);
        many.sync();
        output[thread_index()] = reversed(many.per_warpgroup(), words, far);
    });
    sync_threads();
    output[512 + thread_index()] = output[511 - thread_index()];
}

#[test]
fn roles_have_their_own_indices_barriers_and_registers() {
    for target in [Target::Sm80, Target::Sm90a] {
        for device in devices(target) {
            let mut output = device.zeros::<u32>(1024).unwrap();
            let kernel = device.load_for(target, three_roles()).unwrap();
            kernel.launch(Grid::blocks(1), (&mut output,)).unwrap();
            let output = output.to_vec().unwrap();
            assert!(output[..128].iter().copied().eq((0..128).rev()));
            assert!(output[512..].iter().eq(output[..512].iter().rev()));
            for (thread, &place) in (0..).zip(&output[128..512]) {
                let from = (2 - thread / 128) * 128 + thread % 128;
                assert_eq!(place / 10, from / 128 * 100 + from / 32);
            }
            let elected = output[128..512].iter().filter(|&place| place % 10 == 1);
            assert_eq!(Vec::from_iter(elected), [&1]);
        }
    }
}

#[test]
fn runs_follow_each_other_whatever_lies_between() {
    #[kernel(block = 96)]
    fn digits(#[comptime] logs: bool, seed: u32, output: &mut [u32]) {
        let (first, second, third) = (Role::warps(1), Role::warps(1), Role::warps(1));
        let mut append = |digit: u32| output[thread_index()] = output[thread_index()] * 10 + digit;
        first.run(|| append(1));
        let two = seed + 1;
        second.run(|| append(two));
        if logs {
            append(9);
        }
        third.run(|| append(two + 1));
        second.and(third).run(|| third.run(|| append(4)));
        first.run(|| append(5));
        append(two * 3);
    }
    for (logs, expected) in [(false, [156, 26, 346]), (true, [1956, 296, 9346])] {
        let device = &devices(Target::Sm80)[0];
        let mut output = device.zeros::<u32>(96).unwrap();
        device.load(digits(logs)).unwrap().launch(Grid::blocks(1), (1, &mut output)).unwrap();
        assert_eq!(output.to_vec().unwrap(), expected.map(|number| [number; 32]).concat());
    }
}

#[test]
fn a_role_writes_through_a_view_in_a_loop() {
    #[device]
    fn number(view: &mut ViewMut<u32, 2, 4>, column: usize) {
        for row in 0..view.shape()[0] {
            if row != 1 {
                view.row_mut([row])[column] = (row * 32 + column) as u32;
            }
        }
    }

    #[kernel(block = 64)]
    fn rounds(count: u32, mut view: ViewMut<u32, 2, 4>) {
        let (_, writer) = (Role::warps(1), Role::warps(1));
        for _ in 0..count {
            writer.run(|| number(&mut view, writer.thread_index()));
        }
    }
    let device = &devices(Target::Sm80)[0];
    let mut output = device.zeros::<u32>(96).unwrap();
    let arguments = (2, output.view_mut([3, 32]).unwrap());
    device.load(rounds()).unwrap().launch(Grid::blocks(1), arguments).unwrap();
    let expected = (0..96).map(|index| if index / 32 == 1 { 0 } else { index });
    assert_eq!(output.to_vec().unwrap(), Vec::from_iter(expected));
}

#[test]
fn a_kernel_that_moves_registers_says_how_many_it_starts_with() {
    #[kernel(block = 256, blocks_per_sm = 2)]
    fn by_hand() {
        if warpgroup_index() == 0 {
            registers::decrease_to(24);
        } else {
            registers::increase_to(2 * registers::at_launch() - 24);
        }
    }
    let (by_hand, by_roles) = (by_hand().ptx(Target::Sm90a), three_roles().ptx(Target::Sm90a));
    for (ptx, fewer, more) in [(by_hand.unwrap(), 24, 232), (by_roles.unwrap(), 40, 152)] {
        assert!(ptx.contains(".maxnreg 128"), "{ptx}");
        assert!(ptx.contains(&format!("setmaxnreg.dec.sync.aligned.u32 {fewer};")), "{ptx}");
        assert!(ptx.contains(&format!("setmaxnreg.inc.sync.aligned.u32 {more};")), "{ptx}");
    }
    assert!(!three_roles().ptx(Target::Sm90).unwrap().contains("maxnreg"));
}
