//! The CUDA side: compiled by the `nvcc` on the path, and launched through the driver.

use super::{CASES, Case};
use crate::Result;
use cudarc::driver::result::{self as driver, device, module};
use cudarc::driver::sys::{CUdevice_attribute, CUfunction, CUmodule};
use ptx_runtime::{Buffer, Device};
use std::collections::BTreeMap;
use std::ffi::CString;
use std::process::Command;
use std::sync::OnceLock;
use std::{fs, thread};

/// The bits of a kernel argument. The driver reads as many of the low bytes as the parameter has.
pub type Argument = u64;

pub fn int(value: usize) -> Argument {
    value as u64
}

pub fn pointer<T: bytemuck::Pod>(buffer: &Buffer<T>) -> Argument {
    buffer.address()
}

/// The case's code for GPU 0. The first call compiles every case, in parallel.
pub fn cubin(case: &Case) -> Result<&'static [u8]> {
    static CUBINS: OnceLock<BTreeMap<&str, std::result::Result<Vec<u8>, String>>> = OnceLock::new();
    let architecture = &architecture()?;
    let cubins = CUBINS.get_or_init(|| {
        let build = |case| compile(case, "--cubin", architecture).map_err(|e| e.to_string());
        thread::scope(|scope| {
            let jobs: Vec<_> = CASES.iter().map(|case| scope.spawn(move || build(case))).collect();
            let cubins = jobs.into_iter().map(|job| job.join().expect("compiling does not panic"));
            CASES.iter().map(|case| case.name).zip(cubins).collect()
        })
    });
    Ok(cubins[case.name].as_deref().map_err(String::as_str)?)
}

fn architecture() -> Result<String> {
    let gpu = device::get(0)?;
    // SAFETY: the driver has just returned this device.
    let get = |attribute| unsafe { device::get_attribute(gpu, attribute) };
    let major = get(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
    let minor = get(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
    Ok(format!("sm_{major}{minor}"))
}

/// `phase` is `--cubin` or `--ptx`.
pub fn compile(case: &Case, phase: &str, architecture: &str) -> Result<Vec<u8>> {
    let folder = tempfile::tempdir()?;
    let source = format!("{}.cu", case.name);
    fs::write(folder.path().join(&source), case.cuda)?;
    let run = Command::new("nvcc")
        .args(["-O3", phase, "-arch", architecture, "-o", "output", &source])
        .current_dir(folder.path())
        .output()
        .map_err(|error| format!("cannot run nvcc ({error}); put it on the path"))?;
    if !run.status.success() {
        return Err(format!("nvcc failed:\n{}", String::from_utf8_lossy(&run.stderr)).into());
    }
    Ok(fs::read(folder.path().join("output"))?)
}

pub struct Kernel<'a> {
    device: &'a Device,
    module: CUmodule,
    function: CUfunction,
}

impl<'a> Kernel<'a> {
    pub fn load(device: &'a Device, cubin: &[u8], name: &str) -> Result<Self> {
        let name = CString::new(name)?;
        // SAFETY: nvcc made the image, and the runtime has made its context current.
        let module = unsafe { module::load_data(cubin.as_ptr().cast()) }?;
        // SAFETY: the module is loaded.
        let function = unsafe { module::get_function(module, name) }?;
        Ok(Self { device, module, function })
    }

    /// Puts a launch on the device's default stream.
    ///
    /// # Safety
    /// The arguments are what the kernel takes, and the memory that they name outlives `self`.
    pub unsafe fn launch(
        &self,
        blocks: [usize; 2],
        block: [u32; 3],
        arguments: &[Argument],
    ) -> Result<()> {
        let grid = (blocks[0].try_into()?, blocks[1].try_into()?, 1);
        let stream = self.device.default_stream().as_raw().cast();
        let address = |argument: &Argument| std::ptr::from_ref(argument).cast_mut().cast();
        let mut pointers: Vec<_> = arguments.iter().map(address).collect();
        // SAFETY: the caller vouches for the arguments, which the driver only reads.
        unsafe {
            driver::launch_kernel(self.function, grid, block.into(), 0, stream, &mut pointers)
        }?;
        Ok(())
    }
}

impl Drop for Kernel<'_> {
    fn drop(&mut self) {
        let _ = self.device.synchronize();
        // SAFETY: this value owns the module, and its launches have ended.
        let _ = unsafe { module::unload(self.module) };
    }
}
