//! What the PTX says of the source, which is all that a finding can say of it.

use ptx_dsl::Kernel;
use ptx_dsl::prelude::*;
use ptx_dsl_ir::Module;

fn module<P>(kernel: Kernel<P>) -> Module {
    ptx_dsl_ir::parse(&kernel.compile(Target::Sm90a).unwrap().ptx).unwrap()
}

#[test]
fn parameters_name_their_buffers() {
    #[kernel(block = 1)]
    fn takes(
        _address: u64,
        _größe: &[f16],
        _maybe: Option<&mut [[f32; 4]]>,
        _view: View<f64, 2>,
        _load: &LoadMap<u8, 1>,
        _store: Option<&StoreMap<u32, 2>>,
    ) {
    }
    let module = module(takes());
    let parameters = &module.kernels().next().unwrap().parameters;
    let buffers = parameters.iter().filter_map(|parameter| parameter.buffer.as_ref());
    assert_eq!(
        buffers.map(|buffer| (&*buffer.name, buffer.element_bytes)).collect::<Vec<_>>(),
        [("_größe", 2), ("_maybe", 16), ("_view", 8), ("_load", 1), ("_store", 4)]
    );
}

#[test]
fn allocations_have_the_names_of_their_variables() {
    #[device]
    struct Queue {
        full: Mbarriers,
        slots: Tiles<f16, 1>,
    }
    #[device]
    fn ring() -> Queue {
        Queue { full: Mbarriers::new(2), slots: Tiles::new(2, host!(TileLayout::new([64]))) }
    }
    #[device]
    fn two() -> (Mbarrier, Mbarrier) {
        (Mbarrier::new(), Mbarrier::new())
    }
    #[device]
    fn next(t: usize) -> usize {
        let unrelated = t + 1;
        unrelated % 4
    }
    #[kernel(block = 4)]
    fn allocates(out: &mut [u16]) {
        Mbarrier::new().init(1);
        let t = thread_index();
        let _grid = shared::<[[f64; 4]; 4]>();
        let (_count, _bytes, at, _done) = (3, shared_slice::<u8>(5), next(t), Mbarrier::new());
        let (_left, _right) = two();
        let _ring = ring();
        let own = local::<[u16; 4]>();
        own[at] = 1;
        out[t] = own[t];
    }
    let module = module(allocates());
    let variables = module.variables.iter().chain(&module.kernels().next().unwrap().variables);
    let regions = variables.flat_map(|variable| &variable.regions);
    let mut regions: Vec<_> = regions.map(|r| (&*r.name, r.bytes, r.element_bytes)).collect();
    regions.sort_unstable();
    let expected = [
        ("_bytes", 5, 1),
        ("_done", 8, 8),
        ("_grid", 128, 8),
        ("_left", 8, 8),
        ("_right", 8, 8),
        ("_ring.full", 16, 8),
        ("_ring.slots", 256, 2),
        ("own", 8, 2),
        ("shared0", 8, 8),
    ];
    assert_eq!(regions, expected);
}

#[device]
fn exchange(words: &mut [u32; 64], t: usize) -> u32 {
    sync_threads();
    words[63 - t]
}

#[kernel(block = 64)]
fn everything(input: &[u32], output: &mut [u32], from: &LoadMap<u32, 1>, to: &StoreMap<u32, 1>) {
    let (t, words, full) = (thread_index(), shared::<[u32; 64]>(), Mbarrier::new());
    let mut tile = Tile::<u32, 1>::new(host!(TileLayout::new([64])));
    if t == 0 {
        full.init(1);
        full.arrive_expect_tx(512);
        tma::load(&mut tile, from, [0], full);
        bulk::load(&mut words[..], &input[..64], full);
    }
    sync_warp();
    full.wait_parity(0);
    let mut sum = input[t] + tile[[t]];
    for k in (t..input.len()).step_by(64) {
        sum += input[k];
    }
    words[t] += sum;
    let other = exchange(words, t);
    if other > 7 {
        tile[[t]] = other;
    } else {
        tile[[t]] = sum;
    }
    for word in output.iter_mut().take(t) {
        *word = other;
    }
    output.store_vector(4 * t, input.load_vector::<4>(4 * t));
    atomic(&mut output[0]).fetch_add(1, Ordering::Relaxed);
    cp_async::copy(&mut words[t..], &input[t..], cp_async::Size::Ca4);
    cp_async::commit_group();
    cp_async::wait_group(0);
    fence::memory(Ordering::SeqCst, Scope::Device);
    fence::proxy_async_shared();
    tma::store(to, [0], &tile);
    bulk::commit_group();
    bulk::wait_sources_read(0);
    let index = words[t] as usize;
    output[index] =
        words[1] * 2 + words[index] + input[..8].iter().sum::<u32>() + words[words[2] as usize];
}

/// Each access, copy, barrier, fence and wait, with the source text from its position on.
#[test]
fn instructions_keep_their_lines_and_columns() {
    let (module, source) = (module(everything()), include_str!("names.rs"));
    let mut listing: Vec<_> = (module.kernels().next().unwrap().instructions())
        .filter(|instruction| {
            let text = instruction.op.to_string();
            let starts = ["ld", "st", "cp", "bar", "mbarrier", "fence", "atom", "red"];
            starts.iter().any(|start| text.starts_with(start)) && !text.contains("param")
        })
        .map(|instruction| {
            let at = module.frames(instruction.position.unwrap()).next().unwrap();
            let line = source.lines().nth(at.line as usize - 1).unwrap();
            let text: String = line.chars().skip(at.column as usize - 1).take(40).collect();
            ((at.line, at.column), format!("{:<24.24} {text}", instruction.op.to_string()))
        })
        .collect();
    listing.sort();
    listing.dedup();
    let listing: Vec<_> = listing.into_iter().map(|(_, text)| text).collect();
    assert_eq!(listing, Vec::from_iter(POSITIONS.lines()));
}

/// Rustc puts an index at its bracket, an assignment at its sign and a method at its name.
const POSITIONS: &str = "\
barrier.sync.aligned     sync_threads();
ld.shared.u32            [63 - t]
mbarrier.init.shared.b64 init(1);
mbarrier.arrive.expect_t arrive_expect_tx(512);
cp.async.bulk.tensor.1d. tma::load(&mut tile, from, [0], full);
cp.async.bulk.shared::cl bulk::load(&mut words[..], &input[..64],
bar.warp.sync            sync_warp();
mbarrier.try_wait.parity wait_parity(0);
ld.global.u32            [t] + tile[[t]];
ld.shared.u32            [[t]];
ld.global.u32            [k];
ld.shared.u32            words[t] += sum;
st.shared.u32            words[t] += sum;
st.shared.u32            = other;
st.shared.u32            = sum;
st.global.u32            = other;
st.global.v4.u32         store_vector(4 * t, input.load_vector::<
ld.global.v4.u32         load_vector::<4>(4 * t));
red.relaxed.gpu.global.a fetch_add(1, Ordering::Relaxed);
cp.async.ca.shared.globa cp_async::copy(&mut words[t..], &input[t
cp.async.commit_group    cp_async::commit_group();
cp.async.wait_group      cp_async::wait_group(0);
fence.sc.gpu             fence::memory(Ordering::SeqCst, Scope::D
fence.proxy.async.shared fence::proxy_async_shared();
cp.async.bulk.tensor.1d. tma::store(to, [0], &tile);
cp.async.bulk.commit_gro bulk::commit_group();
cp.async.bulk.wait_group bulk::wait_sources_read(0);
ld.shared.u32            [t] as usize;
st.global.u32            =
ld.shared.u32            [1] * 2 + words[index] + input[..8].iter
ld.shared.u32            [index] + input[..8].iter().sum::<u32>()
ld.global.u32            sum::<u32>() + words[words[2] as usize];
ld.shared.u32            [words[2] as usize];
ld.shared.u32            [2] as usize];";
