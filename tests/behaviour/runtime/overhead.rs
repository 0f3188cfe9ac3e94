use ptx_dsl::prelude::*;
use ptx_runtime::{Device, Error, Grid};
use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

thread_local!(static ALLOCATIONS: Cell<usize> = const { Cell::new(0) });

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: every call goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[kernel(block = 1)]
fn add_corner(step: u32, matrix: View<u32, 2>, sum: &mut [u32]) {
    sum[0] += step + matrix[[0, 0]];
}

#[test]
#[ignore = "needs a GPU"]
fn launches_on_a_gpu_allocate_nothing() -> Result<(), Error> {
    let device = Device::cuda(0)?;
    let kernel = device.load(add_corner())?;
    let (matrix, mut sum) = (device.upload(&[1; 4])?, device.zeros(1)?);
    let mut launch = || kernel.launch(Grid::blocks(1), (2, matrix.view([2, 2])?, &mut sum));
    // The first launch in a process looks up the driver's function.
    launch()?;
    let before = ALLOCATIONS.get();
    (1..1000).try_for_each(|_| launch())?;
    assert_eq!(ALLOCATIONS.get() - before, 0);
    assert_eq!(sum.to_vec()?, [3000]);
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn neither_do_launches_with_tensor_maps_or_of_graphs() -> Result<(), Error> {
    #[kernel(block = 1)]
    fn count(_from: &LoadMap<u32, 1>, _to: &StoreMap<u32, 1>, sum: &mut [u32]) {
        sum[0] += 1;
    }
    let device = Device::cuda(0)?;
    if !device.target().has_tma() {
        return Ok(());
    }
    let (kernel, tile) = (device.load(count())?, ptx_dsl::TileLayout::new([4]));
    let (x, mut y, mut sum) = (device.zeros(4)?, device.zeros(4)?, device.zeros(1)?);
    let mut launch = |stream: &ptx_runtime::Stream| {
        let (from, to) = (x.view([4])?.load_map(tile)?, y.view_mut([4])?.store_map(tile)?);
        kernel.launch_on(stream, Grid::blocks(1), (&from, &to, &mut sum))
    };
    let (graph, stream) = (device.capture(&mut launch)?, device.default_stream());
    let mut both = || launch(&stream).and_then(|()| graph.launch());
    both()?;
    let before = ALLOCATIONS.get();
    (1..1000).try_for_each(|_| both())?;
    assert_eq!(ALLOCATIONS.get() - before, 0);
    assert_eq!(sum.to_vec()?, [2000]);
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn nor_do_those_with_cudarc_memory_on_its_own_stream() {
    #[kernel(block = 1)]
    fn add(step: &[u32], sum: &mut [u32]) {
        sum[0] += step[0];
    }
    super::interop::alone(|| {
        let context = cudarc::driver::CudaContext::new(0)?;
        let (device, theirs) = (Device::from_cudarc(&context)?, context.new_stream()?);
        let (kernel, stream) = (device.load(add())?, device.stream_from_cudarc(&theirs)?);
        let (step, mut sum) = (theirs.clone_htod(&[3u32])?, theirs.alloc_zeros::<u32>(1)?);
        let mut launch = || kernel.launch_on(&stream, Grid::blocks(1), (&step, &mut sum));
        launch()?;
        let before = ALLOCATIONS.get();
        (1..1000).try_for_each(|_| launch())?;
        assert_eq!(ALLOCATIONS.get() - before, 0);
        assert_eq!(theirs.clone_dtoh(&sum)?, [3000]);
        Ok(())
    });
}
