//! Splits `C = A * B` along K, over as many ranks as there are GPUs.
//!
//! Each rank multiplies its columns of A by its rows of B, and NCCL adds up the partial products.

use cudarc::driver::{CudaContext, CudaSlice, CudaStream};
use cudarc::nccl::{self, Comm, ReduceOp, result::NcclError};
use half::bf16;
use ptx_runtime::Device;
use std::ops::Range;
use std::sync::Arc;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const M: usize = 256;
const N: usize = 384;
const K: usize = 1024;

// Small integers, so that each sum is exact in any order.
fn a(row: usize, k: usize) -> i8 {
    ((row * 31 + k * k) % 13) as i8 - 6
}

fn b(k: usize, column: usize) -> i8 {
    ((k * 17 + column * (k + column)) % 11) as i8 - 5
}

fn matrix(rows: Range<usize>, columns: Range<usize>, entry: fn(usize, usize) -> i8) -> Vec<bf16> {
    rows.flat_map(|row| columns.clone().map(move |column| entry(row, column).into())).collect()
}

/// Starts one rank's product, on memory that cudarc owns.
fn partial_product(
    device: &Device,
    stream: &Arc<CudaStream>,
    share: Range<usize>,
) -> Result<CudaSlice<f32>> {
    let left = stream.clone_htod(&matrix(0..M, share.clone(), a))?;
    let right = stream.clone_htod(&matrix(share.clone(), 0..N, b))?;
    let mut product = stream.alloc_zeros(M * N)?;
    device.borrow_cudarc(|lender| {
        ptx_kernels::matmul(
            lender.slice(&left)?.view([M, share.len()])?,
            lender.slice(&right)?.view([share.len(), N])?,
            lender.slice_mut(&mut product)?.view_mut([M, N])?,
        )
    })?;
    Ok(product)
}

/// cudarc's error for NCCL is not a `std::error::Error`.
fn describe(error: NcclError) -> String {
    format!("NCCL failed with {:?}", error.0)
}

fn main() -> Result<()> {
    // cudarc panics if a library is missing.
    Device::cuda(0)?;
    // SAFETY: it loads NCCL, which does nothing until it is called.
    if !unsafe { nccl::sys::is_culib_present() } {
        return Err("libnccl.so was not found: add its folder to LD_LIBRARY_PATH".into());
    }

    let ranks = usize::try_from(CudaContext::device_count()?)?;
    let (mut devices, mut streams, mut products) = (Vec::new(), Vec::new(), Vec::new());
    for rank in 0..ranks {
        let context = CudaContext::new(rank)?;
        let (device, stream) = (Device::from_cudarc(&context)?, context.new_stream()?);
        let share = rank * K / ranks..(rank + 1) * K / ranks;
        products.push(partial_product(&device, &stream, share)?);
        devices.push(device);
        streams.push(stream);
    }

    // Each loan has ended, so its stream waits for the product. One thread drives every rank, so
    // their calls must be in a group.
    let comms = Comm::from_devices(streams.clone()).map_err(describe)?;
    nccl::group_start().map_err(describe)?;
    for (comm, product) in comms.iter().zip(&mut products) {
        comm.all_reduce_in_place(product, &ReduceOp::Sum).map_err(describe)?;
    }
    nccl::group_end().map_err(describe)?;

    let entry = |at: usize| (0..K).map(|k| f32::from(a(at / N, k) * b(k, at % N))).sum();
    let expected: Vec<f32> = (0..M * N).map(entry).collect();
    for (rank, device) in devices.iter().enumerate() {
        let result = streams[rank].clone_dtoh(&products[rank])?;
        device.synchronize()?;
        assert!(result == expected, "rank {rank} has a wrong result");
        println!("Rank {rank} of {ranks}, on {}, has the host's result.", device.name());
    }
    Ok(())
}
