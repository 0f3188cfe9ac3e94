//! Turns sources into PTX, once for each text and set of options.
//!
//! `PTX_COMPILERS` is the folder into which pip has put `requirements.txt`. `PTX_CORPUS` is where the
//! PTX is kept; a machine that is given that folder needs no compilers.

use ptx_runtime::Target;
use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex, OnceLock};

#[derive(Clone, Copy, Hash)]
pub struct Source {
    /// From this folder.
    pub file: &'static str,
    pub text: &'static str,
    pub target: Target,
    /// More options for nvcc or NVRTC, or the name of a Triton kernel.
    pub options: &'static [&'static str],
}

macro_rules! source {
    ($file:literal, $target:ident $(, $option:expr)*) => {
        $crate::compilers::Source {
            file: $file,
            text: include_str!($file),
            target: ptx_runtime::Target::$target,
            options: &[$($option),*],
        }
    };
}
pub(crate) use source;

fn folder(variable: &str, default: &str) -> PathBuf {
    let default = || Path::new(env!("CARGO_TARGET_TMPDIR")).join(default);
    std::env::var_os(variable).map_or_else(default, PathBuf::from)
}

impl Source {
    pub fn is_triton(self) -> bool {
        self.file.ends_with(".py")
    }

    /// The number of the only line that has `marker`.
    pub fn line_of(self, marker: &str) -> u32 {
        let mut found = (1..).zip(self.text.lines()).filter(|(_, line)| line.contains(marker));
        match (found.next(), found.next()) {
            (Some((number, _)), None) => number,
            _ => panic!("one line of {} should have `{marker}`", self.file),
        }
    }

    pub fn ptx(self) -> String {
        static MADE: Mutex<BTreeMap<u64, Arc<OnceLock<String>>>> = Mutex::new(BTreeMap::new());
        let mut hasher = DefaultHasher::new();
        let tools = [
            include_str!("requirements.txt"),
            include_str!("triton/compile.py"),
            include_str!("cuda/nvrtc.py"),
        ];
        (self, tools, NVCC_OPTIONS).hash(&mut hasher);
        let key = hasher.finish();
        let slot = Arc::clone(MADE.lock().unwrap().entry(key).or_default());
        slot.get_or_init(|| self.read_or_compile(key)).clone()
    }

    fn read_or_compile(self, key: u64) -> String {
        let name = format!("{}-{key:016x}.ptx", self.file.replace(['/', '.'], "_"));
        let corpus = folder("PTX_CORPUS", "foreign");
        let path = corpus.join(name);
        if !path.exists() {
            std::fs::create_dir_all(&corpus).unwrap();
            let scratch = tempfile::tempdir_in(&corpus).unwrap();
            let output = scratch.path().join("output.ptx");
            let result = self.command(scratch.path(), &output).output();
            let result = result.expect("the compilers should be installed; see docs/testing.md");
            assert!(result.status.success(), "{}", String::from_utf8_lossy(&result.stderr));
            std::fs::rename(output, &path).unwrap();
        }
        std::fs::read_to_string(path).unwrap()
    }

    fn command(self, scratch: &Path, output: &Path) -> Command {
        let tools = folder("PTX_COMPILERS", "../tools/compilers");
        let here = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/foreign");
        let mut command;
        if self.is_triton() {
            let (major, minor) = self.target.compute_capability();
            command = Command::new("python3");
            command.env("PYTHONPATH", tools).env("TRITON_CACHE_DIR", scratch);
            command.arg("-B").args([here.join("triton/compile.py"), here.join(self.file)]);
            command.arg(format!("{major}{minor}")).arg(output);
        } else if self.target == Target::Sm70 {
            command = Command::new("python3");
            command.args([&here.join("cuda/nvrtc.py"), &tools, &here.join(self.file), output]);
            command.arg("-arch=compute_70");
        } else {
            command = Command::new(tools.join("nvidia/cu13/bin/nvcc"));
            command.args(NVCC_OPTIONS).arg(format!("-arch={}", self.target));
            command.arg("-I").arg(tools.join("cutlass_library/source/include"));
            command.arg(here.join(self.file)).arg("-o").arg(output);
        }
        command.args(self.options);
        command
    }
}

const NVCC_OPTIONS: [&str; 4] = ["-ptx", "-lineinfo", "-std=c++17", "--expt-relaxed-constexpr"];
