//! A launch, as the command line and a launch file give it.
//!
//! The file is a stored format. Keys may be added, but those that exist keep their meaning; anything
//! else needs a new `version`. Unknown keys are refused, so that none is silently ignored.

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use ptx_sim::{Class, Options, Target};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::argument::Argument;
use crate::blocks::Blocks;
use crate::file;

const VERSION: u32 = 1;
const MAX_FILE_BYTES: usize = 1 << 20;

#[derive(clap::Args, Clone, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Plan {
    #[arg(skip)]
    version: u32,
    /// The PTX text
    #[arg(value_name = "FILE.ptx", required_unless_present = "launch")]
    pub ptx: Option<PathBuf>,
    /// The kernel to run, if the file has several: its name in the PTX or in C++
    #[arg(long, value_name = "NAME")]
    pub kernel: Option<String>,
    /// Blocks in the grid
    #[arg(long, value_name = "X[,Y,Z]")]
    pub grid: Option<Shape>,
    /// Threads in a block, unless the kernel says
    #[arg(long, value_name = "X[,Y,Z]")]
    pub block: Option<Shape>,
    /// Blocks in a cluster, unless the kernel says
    #[arg(long, value_name = "X[,Y,Z]")]
    pub cluster: Option<Shape>,
    /// Launch as cudaLaunchCooperativeKernel does, which a grid's sync() needs
    #[arg(long)]
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub cooperative: bool,
    /// Dynamic shared memory
    #[arg(long, value_name = "BYTES")]
    pub shared: Option<u32>,
    /// Run only these blocks and their clusters, such as 0-3,last or corners
    #[arg(long, value_name = "LIST")]
    pub only_blocks: Option<Written<Blocks>>,
    /// One for each parameter, in order; see below
    #[arg(long = "arg", value_name = "[NAME=]KIND:VALUE")]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub args: Vec<Written<Argument>>,
    /// A buffer that is no parameter, for `map:` and `ptr:` to name
    #[arg(long = "buffer", value_name = "NAME=KIND:VALUE")]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub buffers: Vec<Written<Argument>>,
    /// What a __constant__ or __device__ variable starts with
    #[arg(long = "variable", value_name = "NAME=KIND:VALUE")]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub variables: Vec<Written<Argument>>,
    /// The GPU whose limits apply, such as sm_90a [default: the file's .target]
    #[arg(long)]
    pub target: Option<Written<Target>>,
    /// Decides the order of blocks and warps [default: 0]
    #[arg(long)]
    seed: Option<u64>,
    /// Leave out a class of finding; may be repeated
    #[arg(long, value_name = "CLASS", value_delimiter = ',')]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    allow: Vec<Written<Allowable>>,
    /// How many warp instructions may run without a block finishing [default: 500 million]
    #[arg(long, value_name = "STEPS")]
    step_limit: Option<std::num::NonZeroU64>,
    /// What buffers may add up to, and running blocks and the checker's history each [default: 8 GiB]
    #[arg(long, value_name = "BYTES")]
    memory_limit: Option<u64>,
}

impl Plan {
    /// Reads a launch file, whose relative paths start from its folder.
    pub fn read(path: &Path) -> Result<Self, String> {
        let bytes = file::bytes(path, MAX_FILE_BYTES)?;
        let mut plan = file::about(path, || Self::parse(&file::text(&bytes)))?;
        let folder = path.parent().unwrap_or(Path::new(""));
        plan.ptx = plan.ptx.map(|ptx| folder.join(ptx));
        let lists = [&mut plan.args, &mut plan.buffers, &mut plan.variables];
        lists.into_iter().flatten().for_each(|argument| argument.value.anchor(folder));
        Ok(plan)
    }

    fn parse(text: &str) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Header {
            version: Option<u32>,
        }
        let words = |error: toml::de::Error| error.to_string().trim_end().to_owned();
        match toml::from_str::<Header>(text).map_err(words)?.version {
            Some(VERSION) => toml::from_str(text).map_err(words),
            Some(other) => Err(format!(
                "it has version {other}, and this ptx-check reads version {VERSION}; install a newer one"
            )),
            None => Err(format!("a launch file starts with `version = {VERSION}`")),
        }
    }

    pub fn to_file(&self) -> Result<String, String> {
        let plan = Self { version: VERSION, ..self.clone() };
        toml::to_string_pretty(&plan).map_err(|error| error.to_string())
    }

    /// This, with what it leaves out taken from `base`.
    pub fn over(self, base: Self) -> Self {
        fn either<T>(list: Vec<T>, base: Vec<T>) -> Vec<T> {
            if list.is_empty() { base } else { list }
        }
        Self {
            version: base.version,
            ptx: self.ptx.or(base.ptx),
            kernel: self.kernel.or(base.kernel),
            grid: self.grid.or(base.grid),
            block: self.block.or(base.block),
            cluster: self.cluster.or(base.cluster),
            cooperative: self.cooperative || base.cooperative,
            shared: self.shared.or(base.shared),
            only_blocks: self.only_blocks.or(base.only_blocks),
            args: either(self.args, base.args),
            buffers: either(self.buffers, base.buffers),
            variables: either(self.variables, base.variables),
            target: self.target.or(base.target),
            seed: self.seed.or(base.seed),
            allow: either(self.allow, base.allow),
            step_limit: self.step_limit.or(base.step_limit),
            memory_limit: self.memory_limit.or(base.memory_limit),
        }
    }

    pub fn options(&self) -> Options {
        let classes = self.allow.iter().map(|allowed| allowed.value.0);
        let mut options = classes.fold(Options::default(), Options::allow);
        options.seed = self.seed.unwrap_or(options.seed);
        options.step_limit = self.step_limit.map_or(options.step_limit, u64::from);
        options.memory_limit = self.memory_limit.unwrap_or(options.memory_limit);
        options
    }
}

/// A value and the text that it was read from, which is a string in a file.
#[derive(Clone)]
pub struct Written<T> {
    pub text: String,
    pub value: T,
}

impl<T: FromStr<Err: Display>> FromStr for Written<T> {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let value = text.parse().map_err(|error: T::Err| error.to_string())?;
        Ok(Self { text: text.to_owned(), value })
    }
}

impl<T> Serialize for Written<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.text)
    }
}

impl<'de, T: FromStr<Err: Display>> Deserialize<'de> for Written<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        text.parse().map_err(|problem| de::Error::custom(format!("`{text}`: {problem}")))
    }
}

#[derive(Clone, Copy)]
struct Allowable(Class);

impl FromStr for Allowable {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        match name.parse::<Class>() {
            Ok(class) if class.is_fatal() => {
                Err(format!("a kernel cannot go on after `{class}`, so it cannot be allowed"))
            }
            parsed => parsed.map(Self).map_err(|unknown| unknown.to_string()),
        }
    }
}

/// Extents along x, y and z.
#[derive(Clone, Copy, Deserialize, Serialize)]
#[serde(try_from = "Extents", into = "Extents")]
pub struct Shape(pub [u32; 3]);

#[derive(Deserialize, Serialize)]
#[serde(untagged, expecting = "expected one to three whole numbers, such as 256 or [32, 8]")]
enum Extents {
    One(u32),
    Several(Vec<u32>),
}

const NO_SHAPE: &str = "expected one to three whole numbers, such as 256 or 32,8";

impl Shape {
    /// Without the ones at the end.
    fn shortest(&self) -> &[u32] {
        &self.0[..=self.0.iter().rposition(|&extent| extent != 1).unwrap_or(0)]
    }
}

impl TryFrom<Extents> for Shape {
    type Error = &'static str;

    fn try_from(extents: Extents) -> Result<Self, Self::Error> {
        match extents {
            Extents::One(x) => Ok(Self([x, 1, 1])),
            Extents::Several(given) if (1..=3).contains(&given.len()) => {
                Ok(Self([0, 1, 2].map(|axis| given.get(axis).copied().unwrap_or(1))))
            }
            Extents::Several(_) => Err(NO_SHAPE),
        }
    }
}

impl From<Shape> for Extents {
    fn from(shape: Shape) -> Self {
        match *shape.shortest() {
            [x] => Self::One(x),
            ref several => Self::Several(several.to_vec()),
        }
    }
}

impl FromStr for Shape {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let extents = text.split(',').map(|extent| extent.trim().parse().or(Err(NO_SHAPE)));
        Extents::Several(extents.collect::<Result<_, _>>()?).try_into()
    }
}

impl Display for Shape {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&Vec::from_iter(self.shortest().iter().map(u32::to_string)).join(","))
    }
}
