//! Buffers in global memory: what they start with, and where they are saved.

use std::path::{Path, PathBuf};

use ptx_sim::{Global, Simulator};
use rand_xoshiro::SplitMix64;
use rand_xoshiro::rand_core::{RngCore, SeedableRng};

use super::number::{Number, Scalar, count, extents, whole};
use super::syntax::Options;
use super::{Result, npy};
use crate::file::about;

/// How many elements pass through the host at a time.
const CHUNK: u64 = 1 << 16;

#[derive(Clone)]
pub struct BufferSpec {
    source: Source,
    out: Option<PathBuf>,
}

#[derive(Clone)]
enum Source {
    /// Without a type, it counts bytes.
    Filled(Option<Scalar>, Vec<u64>, Fill),
    /// With the type to convert to.
    Loaded(PathBuf, Option<Scalar>),
}

#[derive(Clone, Copy)]
enum Fill {
    Zeros,
    Constant(Number),
    Sequence { start: Number, step: Number },
    Random { low: Number, high: Number, seed: Option<u64> },
}

impl BufferSpec {
    /// What follows `buf:`.
    pub fn filled(text: &str, options: &mut Options) -> Result<Self> {
        let (ty, shape) = match text.split_once(':') {
            Some((ty, shape)) => (Some(ty.parse()?), extents(shape)?),
            None => (None, vec![count(text).map_err(|problem| format!("{problem}; {FORMS}"))?]),
        };
        let fill = Fill::new(ty.unwrap_or(Scalar::BYTE), options)?;
        Self::new(Source::Filled(ty, shape, fill), options)
    }

    /// What follows `npy:`.
    pub fn loaded(path: &str, options: &mut Options) -> Result<Self> {
        Self::new(Source::Loaded(path.into(), options.take("as", str::parse)?), options)
    }

    fn new(source: Source, options: &mut Options) -> Result<Self> {
        Ok(Self { source, out: options.take("out", |path| Ok(path.into()))? })
    }

    pub fn paths(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        let input = if let Source::Loaded(path, _) = &mut self.source { Some(path) } else { None };
        input.into_iter().chain(&mut self.out)
    }
}

const FORMS: &str = "a buffer is buf:BYTES or buf:TYPE:SHAPE, such as buf:f32:64x128";

impl Fill {
    fn new(ty: Scalar, options: &mut Options) -> Result<Self> {
        let sequence = |text: &str| {
            let (start, step) = text.split_once(':').unwrap_or((text, "1"));
            // An unsigned sequence may fall too.
            let any = || whole(step, i64::MIN.into()..=i64::MAX.into()).map(Number::Whole);
            let step = if ty.is_float() { Scalar::Float(8).parse(step)? } else { any()? };
            Ok(Self::Sequence { start: ty.parse(start)?, step })
        };
        let seed = options.take("seed", count)?;
        let random = |text: &str| {
            let (low, high) = text.split_once(':').ok_or("expected LOW:HIGH, such as -1:1")?;
            let (low, high) = (ty.parse(low)?, ty.parse(high)?);
            if !(low <= high && low.real().is_finite() && high.real().is_finite()) {
                return Err(format!("expected finite numbers, the lower first, found `{text}`"));
            }
            Ok(Self::Random { low, high, seed })
        };
        let constant = options.take("fill", |text| ty.parse(text).map(Self::Constant))?;
        let (sequence, random) =
            (options.take("sequence", sequence)?, options.take("random", random)?);
        let mut given = [constant, sequence, random].into_iter().flatten();
        match (given.next(), given.next()) {
            (_, Some(_)) => Err("give only one of `fill`, `sequence` and `random`".to_owned()),
            _ if seed.is_some() && random.is_none() => Err("`seed` goes with `random`".to_owned()),
            (fill, None) => Ok(fill.unwrap_or(Self::Zeros)),
        }
    }

    /// Launch files rely on these very values.
    fn element(self, index: u64, generator: &mut SplitMix64) -> Number {
        use Number::{Real, Whole};
        match self {
            Self::Zeros => Whole(0),
            Self::Constant(number) => number,
            Self::Sequence { start: Whole(start), step } => {
                Whole(start.wrapping_add(step.whole().wrapping_mul(index.into())))
            }
            Self::Sequence { start, step } => Real(start.real() + step.real() * index as f64),
            Self::Random { low: Whole(low), high, .. } => {
                let choices = (high.whole() - low + 1).unsigned_abs();
                Whole(low + ((u128::from(generator.next_u64()) * choices) >> 64).cast_signed())
            }
            Self::Random { low, high, .. } => {
                let share = (generator.next_u64() >> 11) as f64 / (1u64 << 53) as f64;
                Real(low.real() * (1.0 - share) + high.real() * share)
            }
        }
    }
}

/// A buffer that has its address.
pub struct Buffer {
    pub name: Option<String>,
    pub address: u64,
    pub bytes: u64,
    /// `None` if it is just bytes.
    pub ty: Option<Scalar>,
    pub shape: Vec<u64>,
    spec: BufferSpec,
    is_zeroed: bool,
}

impl Buffer {
    pub fn element(&self) -> Scalar {
        self.ty.unwrap_or(Scalar::BYTE)
    }

    /// The address and the element indices of each part.
    fn chunks(&self) -> impl Iterator<Item = (u64, std::ops::Range<u64>)> {
        let size = self.element().bytes() as u64;
        let len = self.bytes / size;
        let part = move |first| (self.address + first * size, first..len.min(first + CHUNK));
        (0..len).step_by(CHUNK as usize).map(part)
    }

    fn fill(&self, buffers: &Buffers, default_seed: u64) -> Result<()> {
        let ty = self.element();
        match self.spec.source {
            Source::Filled(.., Fill::Zeros) if self.is_zeroed => Ok(()),
            Source::Filled(.., fill) => {
                let seed = if let Fill::Random { seed, .. } = fill { seed } else { None };
                let mut generator = SplitMix64::seed_from_u64(seed.unwrap_or(default_seed));
                self.chunks().try_for_each(|(address, indices)| {
                    let mut bytes = Vec::new();
                    indices.for_each(|at| ty.append(fill.element(at, &mut generator), &mut bytes));
                    buffers.write(address, &bytes)
                })
            }
            Source::Loaded(ref path, _) => about(path, || {
                let mut file = npy::Reader::open(path)?;
                self.chunks().try_for_each(|(address, indices)| {
                    buffers.write(address, &file.read(indices.count(), ty)?)
                })
            }),
        }
    }

    fn save(&self, simulator: &Simulator, path: &Path) -> Result<()> {
        let mut file = npy::Writer::create(path, self.element(), &self.shape)?;
        for (address, indices) in self.chunks() {
            let mut bytes = vec![0; indices.count() * self.element().bytes()];
            simulator.read(address, &mut bytes).map_err(|error| error.to_string())?;
            file.write(bytes)?;
        }
        file.finish()
    }
}

/// The address of a variable that is to hold `bytes`.
pub fn start_of(variable: Global, bytes: u64) -> Result<u64> {
    let too_many = || format!("it is given {bytes} bytes, but the variable has {}", variable.bytes);
    (bytes <= variable.bytes).then_some(variable.address).ok_or_else(too_many)
}

/// All the buffers of a launch, in the order of their making.
pub struct Buffers<'a> {
    pub(super) simulator: &'a Simulator,
    pub(super) all: Vec<Buffer>,
}

impl Buffers<'_> {
    /// It is not filled yet, so that a launch which does not fit is refused at once.
    pub(super) fn add(
        &mut self,
        name: Option<&str>,
        spec: &BufferSpec,
        within: Option<Global>,
    ) -> Result<&Buffer> {
        if let Some(name) = name.filter(|name| self.named(name).is_ok()) {
            return Err(format!("two buffers are called `{name}`"));
        }
        if let Some(out) = &spec.out {
            let folder = out.parent().filter(|folder| !folder.as_os_str().is_empty());
            if folder.is_some_and(|folder| !folder.is_dir()) {
                return Err(format!("cannot save {}: its folder does not exist", out.display()));
            }
            if self.all.iter().any(|other| other.spec.out.as_ref() == Some(out)) {
                return Err(format!("two buffers would be saved as {}", out.display()));
            }
        }
        let (ty, shape) = match &spec.source {
            Source::Filled(ty, shape, _) => (*ty, shape.clone()),
            Source::Loaded(path, converted) => about(path, || {
                let file = npy::Reader::open(path)?;
                match (file.ty, converted) {
                    (None, Some(ty)) => Err(format!("its elements cannot be turned into {ty}")),
                    _ => Ok((converted.or(file.ty), file.shape)),
                }
            })?,
        };
        let size = ty.unwrap_or(Scalar::BYTE).bytes() as u64;
        let bytes = shape.iter().copied().fold(size, u64::saturating_mul);
        let address = within.map_or_else(|| self.allocate(bytes), |it| start_of(it, bytes))?;
        let (name, spec) = (name.map(str::to_owned), spec.clone());
        let is_zeroed = within.is_none();
        self.all.push(Buffer { name, address, bytes, ty, shape, spec, is_zeroed });
        Ok(&self.all[self.all.len() - 1])
    }

    pub(super) fn allocate(&self, bytes: u64) -> Result<u64> {
        self.simulator.allocate(bytes).map_err(|_| {
            let limit = self.simulator.options().memory_limit;
            format!(
                "there is no room for {bytes} bytes; buffers may add up to {limit}, unless \
                 `--memory-limit` says more"
            )
        })
    }

    pub(super) fn write(&self, address: u64, bytes: &[u8]) -> Result<()> {
        self.simulator.write(address, bytes).map_err(|error| error.to_string())
    }

    pub(super) fn named(&self, name: &str) -> Result<&Buffer> {
        self.all.iter().find(|buffer| buffer.name.as_deref() == Some(name)).ok_or_else(|| {
            format!(
                "no buffer is called `{name}`; name an argument, as in `--arg {name}=buf:256`, or \
                 make one with `--buffer`"
            )
        })
    }

    pub(super) fn fill(&self) -> Result<()> {
        (0..).zip(&self.all).try_for_each(|(index, buffer)| buffer.fill(self, index))
    }

    /// Writes those that have `out`.
    pub fn save(&self) -> Result<()> {
        self.all.iter().try_for_each(|buffer| match &buffer.spec.out {
            Some(path) => about(path, || buffer.save(self.simulator, path)),
            None => Ok(()),
        })
    }
}
