//! Runs a kernel on the simulator and on any GPU, and compares with the host.

use crate::compilers::Source;
use half::f16;
use ptx_runtime::{
    Class, Device, Error, Finding, ForeignArgument as Argument, ForeignPtx, Grid, Pod, Report,
    Severity, SimulatorOptions,
};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use std::fmt::Debug;
use std::sync::LazyLock;

pub type Outcome<T> = Result<Vec<T>, Error>;

const SEEDS: [u64; 2] = [0, 1];

static GPU: LazyLock<Option<Device>> = LazyLock::new(|| {
    Some(Device::cuda_or_simulator().unwrap()).filter(|device| !device.is_simulator())
});

/// A kernel and the shape of its launch: one block of 128 threads unless told otherwise.
#[derive(Clone, Copy)]
pub struct Kernel {
    pub source: Source,
    pub name: &'static str,
    pub blocks: [usize; 2],
    pub block: [u32; 3],
    pub cluster: Option<[u32; 3]>,
    pub shared_bytes: u32,
    pub is_cooperative: bool,
    /// The errors that it really has, though it gives the right results.
    pub faults: &'static [Class],
}

/// An argument that needs no device to be described.
pub enum Given {
    Buffer(Vec<u8>),
    /// This many zeroed elements, which are the result.
    Output(usize),
    Int(usize),
    Null,
}

pub fn buffer<T: Pod>(values: &[T]) -> Given {
    Given::Buffer(bytemuck::cast_slice(values).to_vec())
}

impl Kernel {
    pub const fn new(source: Source, name: &'static str) -> Self {
        let (blocks, block) = ([1, 1], [128, 1, 1]);
        Self {
            source,
            name,
            blocks,
            block,
            cluster: None,
            shared_bytes: 0,
            is_cooperative: false,
            faults: &[],
        }
    }

    pub const fn blocks(self, x: usize, y: usize) -> Self {
        Self { blocks: [x, y], ..self }
    }

    pub const fn threads(self, x: u32, y: u32) -> Self {
        Self { block: [x, y, 1], ..self }
    }

    pub const fn with_faults(self, faults: &'static [Class]) -> Self {
        Self { faults, ..self }
    }

    pub fn simulator(self) -> Device {
        Device::simulator(self.source.target)
    }

    /// Runs it to its end. A GPU gives no report.
    pub fn launch<'a>(
        self,
        device: &Device,
        arguments: impl IntoIterator<Item = Argument<'a>>,
    ) -> Result<Option<Report>, Error> {
        let text = self.source.ptx();
        let (mut shared_bytes, mut block, mut scratch) = (self.shared_bytes, self.block, None);
        if self.source.is_triton() {
            let header = &text.lines().next().unwrap()["//".len()..];
            let facts: serde_json::Value = serde_json::from_str(header).unwrap();
            let fact = |name: &str| facts[name].as_u64().unwrap();
            (shared_bytes, block) = (fact("shared") as u32, [fact("threads") as u32, 1, 1]);
            let bytes = fact("scratch") as usize * self.blocks[0] * self.blocks[1];
            scratch = Some(device.zeros::<u8>(bytes.max(1))?);
        }
        let mut arguments = Vec::from_iter(arguments);
        if let Some(scratch) = &mut scratch {
            arguments.extend([Argument::buffer_mut(scratch), Argument::value(0u64)]);
        }
        let ptx = ForeignPtx::new(&text).kernel(self.name).block(block);
        let ptx = self.cluster.map_or(ptx, |shape| ptx.cluster(shape));
        let ptx = if self.is_cooperative { ptx.cooperative() } else { ptx };
        let kernel = device.load_foreign(ptx.dynamic_shared_bytes(shared_bytes))?;
        // SAFETY: a GPU gets only launches that the simulator has found to stay in bounds.
        unsafe {
            kernel.launch_foreign(Grid::blocks_2d(self.blocks[0], self.blocks[1]), &arguments)
        }?;
        device.synchronize().map(|()| kernel.report())
    }

    /// The output of a launch, if it has one, and the report.
    pub fn launch_with<T: Pod>(
        self,
        device: &Device,
        given: &[Given],
    ) -> Result<(Vec<T>, Option<Report>), Error> {
        let upload = |given: &Given| match given {
            Given::Buffer(bytes) => device.upload(bytes),
            Given::Output(count) => device.zeros(count * size_of::<T>()),
            Given::Int(_) | Given::Null => device.zeros(1),
        };
        let mut buffers = given.iter().map(upload).collect::<Result<Vec<_>, _>>()?;
        let arguments = given.iter().zip(&mut buffers).map(|(given, buffer)| match *given {
            Given::Int(value) => Argument::value(value as i32),
            Given::Null => Argument::value(0u64),
            _ => Argument::buffer_mut(buffer),
        });
        let report = self.launch(device, arguments)?;
        let output = given.iter().position(|given| matches!(given, Given::Output(_)));
        let bytes = output.map_or(Ok(Vec::new()), |index| buffers[index].to_vec())?;
        Ok((bytemuck::pod_collect_to_vec(&bytes), report))
    }

    #[track_caller]
    pub fn gives<T: Pod + PartialEq + Debug>(self, given: &[Given], expected: &[T]) {
        self.computes(expected, |device| Ok(self.launch_with(device, given)?.0));
    }

    #[track_caller]
    pub fn computes<T: PartialEq + Debug>(
        self,
        expected: &[T],
        run: impl Fn(&Device) -> Outcome<T>,
    ) {
        self.compare(expected, run, T::eq);
    }

    /// The error is relative, and absolute for results below 1.
    #[track_caller]
    pub fn approximates<T: Pod + Into<f64>>(self, given: &[Given], expected: &[f64], error: f64) {
        let run = |device: &Device| {
            Ok(self.launch_with::<T>(device, given)?.0.into_iter().map(T::into).collect())
        };
        self.compare(expected, run, |a, b| (a - b).abs() <= error * b.abs().max(1.0));
    }

    #[track_caller]
    fn compare<T: Debug>(
        self,
        expected: &[T],
        run: impl Fn(&Device) -> Outcome<T>,
        agree: impl Fn(&T, &T) -> bool,
    ) {
        let name = format!("`{}` for {} {:?}", self.name, self.source.target, self.source.options);
        let check = |what: &str, outcome: Outcome<T>, wanted: &[T]| {
            let found = outcome.unwrap_or_else(|error| panic!("{name} on {what}:\n{error}"));
            assert_eq!(found.len(), wanted.len());
            if let Some(at) = (0..found.len()).find(|&at| !agree(&found[at], &wanted[at])) {
                panic!("{name} on {what}: result {at} is {:?}, not {:?}", found[at], wanted[at]);
            }
            found
        };
        let simulator = |seed, allowed: &[Class]| {
            let mut options = SimulatorOptions::default();
            options.seed = seed;
            let options = allowed.iter().fold(options, |all, &class| all.allow(class));
            Device::simulator_with(self.source.target, options)
        };
        let [simulated, _] =
            SEEDS.map(|seed| check("the simulator", run(&simulator(seed, self.faults)), expected));
        for fault in self.faults {
            let shows = |error: Error| error.findings().iter().any(|found| found.class == *fault);
            let is_found =
                SEEDS.into_iter().any(|seed| run(&simulator(seed, &[])).is_err_and(shows));
            assert!(is_found, "{name} has no `{fault}`");
        }
        if let Some(gpu) = GPU.as_ref().filter(|gpu| gpu.target().includes(self.source.target)) {
            check(gpu.name(), run(gpu), &simulated);
            println!("{name}: {} agrees", gpu.name());
        }
    }
}

/// The findings that failed a launch.
#[track_caller]
pub fn errors<T>(outcome: Result<T, Error>) -> Vec<Finding> {
    let error = outcome.err().expect("the launch should fail");
    assert!(!error.findings().is_empty(), "{error}");
    println!("{error}");
    error.findings().iter().filter(|it| it.severity() == Severity::Error).cloned().collect()
}

/// The same at every call.
pub fn random<T>(count: usize, mut make: impl FnMut(&mut SmallRng) -> T) -> Vec<T> {
    let rng = &mut SmallRng::seed_from_u64(count as u64);
    (0..count).map(|_| make(rng)).collect()
}

/// From 0 to 63.
pub fn items(count: usize) -> Vec<i32> {
    random(count, |rng| rng.random_range(0..64))
}

/// From -2 to 2.
pub fn reals(count: usize) -> Vec<f32> {
    random(count, |rng| rng.random_range(-2.0..2.0))
}

pub fn running_sums(items: &[i32]) -> Vec<i32> {
    let add = |sum: &mut i32, item: &i32| {
        *sum += item;
        Some(*sum)
    };
    items.iter().scan(0, add).collect()
}

pub fn sorted(items: &[i32]) -> Vec<i32> {
    let mut items = items.to_vec();
    items.sort_unstable();
    items
}

pub fn histogram(items: &[i32]) -> Vec<i32> {
    (0..64).map(|bin| items.iter().filter(|&&item| item == bin).count() as i32).collect()
}

/// A of m x k, B of n x k, and A times the transpose of B. They hold small whole numbers, so sums are
/// exact in any order.
pub fn product(m: usize, n: usize, k: usize) -> (Vec<f16>, Vec<f16>, Vec<f32>) {
    let mut a = random((m + n) * k, |rng| f16::from(rng.random_range(-4..5i8)));
    let b = a.split_off(m * k);
    let dot = |x: &[f16], y: &[f16]| x.iter().zip(y).map(|(x, y)| x.to_f32() * y.to_f32()).sum();
    let c = a.chunks(k).flat_map(|row| b.chunks(k).map(move |column| dot(row, column))).collect();
    (a, b, c)
}
