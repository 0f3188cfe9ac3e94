//! CUTLASS's matrix products, at sizes that leave partial tiles and reuse every stage.

use crate::compilers::{Source, source};
use crate::harness::Given::{Int, Output};
use crate::harness::{Kernel, buffer, product};
use ptx_dsl::{Swizzle, TileLayout};
use ptx_runtime::{Class, ForeignArgument as Argument};

const HOPPER: Source = source!("cuda/cutlass_hopper.cu", Sm90a, "-DNDEBUG");

crate::tests! {
    fn ampere() {
        let kernel = Kernel::new(source!("cuda/cutlass_ampere.cu", Sm80, "-DNDEBUG"), "product");
        // It multiplies the rows of a partial tile that it has not loaded, and drops their results.
        for (m, n, faults) in [(128, 128, &[][..]), (100, 72, &[Class::UninitialisedRead])] {
            let (a, b, c) = product(m, n, 256);
            let given = [buffer(&a), buffer(&b), Output(m * n), Int(m), Int(n), Int(256)];
            kernel.blocks(2, 2).with_faults(faults).gives(&given, &c);
        }
    }

    fn hopper() {
        let (m, n, k) = (250, 120, 296);
        let (a, b, d) = product(m, n, k);
        let gemm = Kernel { cluster: Some([2, 1, 1]), ..Kernel::new(HOPPER, "device_kernel").blocks(2, 1) };
        gemm.computes(&d, |device| {
            let (mut parameters, mut facts) = (device.zeros::<u8>(4096)?, device.zeros::<u32>(6)?);
            let places = [Argument::buffer_mut(&mut parameters), Argument::buffer_mut(&mut facts)];
            let sizes = [m, n, k].map(|size| Argument::value(size as i32));
            Kernel::new(HOPPER, "prepare").threads(1, 1).launch(device, places.into_iter().chain(sizes))?;
            let [bytes, shared_bytes, threads, at_a, at_b, at_d] = facts.to_vec()?.try_into().unwrap();

            let (a, b, mut d) = (device.upload(&a)?, device.upload(&b)?, device.zeros::<f32>(m * n)?);
            let tile = |rows, columns| TileLayout::new([1, rows, columns]).swizzled(Swizzle::B128);
            let map_a = a.view([1, m, k])?.load_map(tile(64, 64))?;
            // Each block of a cluster loads half of B for both.
            let map_b = b.view([1, n, k])?.load_map(tile(32, 64))?;
            let map_d = d.view_mut([1, m, n])?.store_map(tile(64, 32))?;
            let parameters = Argument::bytes(&parameters.to_vec()?[..bytes as usize])
                .with_field_at(at_a as usize, Argument::map(&map_a))
                .with_field_at(at_b as usize, Argument::map(&map_b))
                .with_field_at(at_d as usize, Argument::map(&map_d));
            Kernel { shared_bytes, ..gemm.threads(threads, 1) }.launch(device, [parameters])?;
            d.to_vec()
        });
    }
}
