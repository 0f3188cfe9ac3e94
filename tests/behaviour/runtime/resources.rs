use crate::support::{device, printed_by};
use ptx_dsl::prelude::*;
use ptx_runtime::{Error, JitWarningKind};

/// Keeps 64 values alive across a barrier.
#[kernel(block = 128, max_registers = registers)]
fn hoard(#[comptime] registers: usize, #[comptime] shared_words: usize, data: &mut [[u32; 64]]) {
    let (scratch, t) = (shared_slice::<u32>(shared_words), thread_index());
    let values = data[t];
    scratch[t] = values[0];
    sync_threads();
    data[127 - t] = values;
    data[127 - t][0] = scratch[127 - t];
}

/// Asks for more registers without saying how many it starts with, and then calls a function.
#[kernel(block = 128)]
fn greedy(data: &mut [u32]) {
    // SAFETY: the whole warpgroup runs it.
    unsafe { ptx!("setmaxnreg.inc.sync.aligned.u32 232;") };
    println!("{}", data[0]);
}

/// The call of `println!` costs it the overlap of its products.
#[kernel(block = 128)]
fn chatty(#[comptime] prints: bool, mut out: ViewMut<f32, 2, 16>) {
    let factor = Tile::<bf16, 2>::new(host!(TileLayout::new([64, 64]).swizzled(Swizzle::B128)));
    let sums = InFlight::<f32>::product(&factor, factor.transposed()).finish();
    sums.store_global(&mut out, [0, 0]);
    if prints {
        println!("{}", thread_index());
    }
}

#[test]
fn serialised_products_are_reported_with_their_cause() -> Result<(), Error> {
    let device = device();
    for prints in [true, true, false].into_iter().filter(|_| device.target().has_wgmma()) {
        let warnings = device.load(chatty(prints))?.warnings();
        let messages: Vec<_> = warnings.iter().map(|warning| &warning.message).collect();
        let expected = "kernel `chatty` runs one `wgmma` at a time, because it calls a function";
        assert_eq!(
            messages,
            Vec::from_iter((prints && !device.is_simulator()).then_some(expected))
        );
    }
    Ok(())
}

#[test]
fn a_kernel_reports_its_resources() -> Result<(), Error> {
    let device = device();
    let limits = device.target().limits();
    let kernel = device.load(hoard(128, limits.shared_per_sm as usize / 4 * 2 / 7))?;
    let resources = kernel.resources();
    assert_eq!(resources.shared_bytes, limits.shared_per_sm / 4 * 2 / 7 * 4);
    assert_eq!(resources.blocks_per_sm, 3);
    assert_eq!(resources.occupancy, 384.0 / f64::from(limits.threads_per_sm));
    assert_eq!(kernel.warnings(), []);
    if device.is_simulator() {
        assert_eq!((resources.registers, resources.local_bytes), (None, None));
        assert!(resources.to_string().contains("at most 3 blocks per SM"), "{resources}");
    } else {
        assert!(matches!(resources.registers, Some(64..=128)), "{resources}");
        assert_eq!(resources.local_bytes, Some(0));
    }
    Ok(())
}

#[test]
fn a_spill_is_reported_at_every_load_and_printed_once() {
    let printed = printed_by(|| {
        let device = device();
        for _ in 0..3 {
            let kernel = device.load(hoard(24, 128)).unwrap();
            let kinds: Vec<_> = kernel.warnings().iter().map(|warning| warning.kind).collect();
            let on_gpu = !device.is_simulator();
            assert_eq!(kinds, Vec::from_iter(on_gpu.then_some(JitWarningKind::Spills)));
            assert_eq!(kernel.resources().local_bytes > Some(0), on_gpu);
        }
    });
    let Some(printed) = printed else { return };
    let count = printed.matches("warning: kernel `hoard` runs out of registers").count();
    assert_eq!(count, usize::from(!device().is_simulator()), "{printed}");
}

#[test]
fn the_drivers_cache_does_not_hide_an_ignored_setmaxnreg() -> Result<(), Error> {
    let device = device();
    for _ in 0..if device.target().has_wgmma() { 2 } else { 0 } {
        let warnings = device.load(greedy())?.warnings();
        let is_told =
            warnings.iter().any(|warning| warning.kind == JitWarningKind::SetmaxnregIgnored);
        assert_eq!(is_told, !device.is_simulator(), "{warnings:?}");
    }
    Ok(())
}
