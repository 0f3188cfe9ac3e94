//! Runs the `ptx-check` binary.

mod arguments;
mod launches;

use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

const HEADER: &str = ".version 8.0\n.target sm_80\n.address_size 64\n";

/// Thread `t` stores to byte `t * stride` of dynamic shared memory, on line 11.
const STRIDED: &str = ".extern .shared .align 128 .b8 tile[];
.entry strided(.param .u64 out, .param .u32 stride) {
    .reg .b32 %t, %at, %stride; .reg .b64 %out;
    mov.u32 %t, %tid.x; mov.u32 %at, tile;
    ld.param.u32 %stride, [stride];
    ld.param.u64 %out, [out];
    mad.lo.u32 %at, %t, %stride, %at;
    st.shared.u32 [%at], %t;
    red.global.add.u32 [%out], 1;
}";
const ONE_WARP: &str = "--grid 1 --block 32 --shared 4096";
const ENDLESS: &str = ".entry endless() {
    .reg .b32 %n; mov.u32 %n, 0;
    again: add.u32 %n, %n, 1; bra again;
}";

struct Run {
    code: i32,
    out: String,
    err: String,
}

impl Run {
    fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap_or_else(|error| panic!("{error}: {}", self.out))
    }
}

fn check_into(stdout: Stdio, kernels: &str, options: &str) -> Run {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("k.ptx"), format!("{HEADER}{kernels}")).unwrap();
    run_in(folder.path(), stdout, options)
}

/// `options` are split at spaces, except between single quotes.
fn run_in(folder: &Path, stdout: Stdio, options: &str) -> Run {
    let mut command = Command::new(env!("CARGO_BIN_EXE_ptx-check"));
    command.current_dir(folder).stdout(stdout);
    for (index, part) in options.split('\'').enumerate() {
        if index % 2 == 1 {
            command.arg(part);
        } else {
            command.args(part.split_whitespace());
        }
    }
    let output = command.output().unwrap();
    let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    Run { code: output.status.code().unwrap(), out, err }
}

/// A folder in which `k.ptx` is `kernels.ptx`, and that outlives a run.
struct Folder(tempfile::TempDir);

const KERNELS: &str = include_str!("kernels.ptx");

impl Folder {
    fn new() -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        folder.write("k.ptx", KERNELS);
        folder
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        std::fs::write(self.0.path().join(name), bytes).unwrap();
    }

    fn run(&self, options: &str) -> Run {
        run_in(self.0.path(), Stdio::piped(), options)
    }

    #[track_caller]
    fn pass(&self, options: &str) -> Run {
        let run = self.run(options);
        assert_eq!(run.code, 0, "{options}\n{}{}", run.out, run.err);
        run
    }

    #[track_caller]
    fn refuse(&self, options: &str, words: &str) {
        let Run { code, out, err } = self.run(options);
        assert!(code == 2 && err.contains(words), "{options}: {code} {out}{err}");
    }

    /// The shape and the elements of a .npy file.
    fn array<T: npyz::Deserialize>(&self, name: &str) -> (Vec<u64>, Vec<T>) {
        let file = npyz::NpyFile::new(std::fs::File::open(self.0.path().join(name)).unwrap());
        file.and_then(|file| Ok((file.shape().to_vec(), file.into_vec()?))).unwrap()
    }
}

fn check(kernels: &str, options: &str) -> Run {
    check_into(Stdio::piped(), kernels, options)
}

fn strided(stride: u32, options: &str) -> Run {
    check(STRIDED, &format!("k.ptx --shared 4096 --arg buf:4 --arg u32:{stride} {options}"))
}

#[test]
fn a_clean_kernel_gives_0() {
    let Run { code, out, err } = strided(4, "--grid 2,2 --block 64");
    assert_eq!((code, out.as_str(), err.as_str()), (0, "0 errors, 0 warnings\n", ""));
    assert_eq!(
        strided(4, "--grid 2,2 --block 64 --kernel strided --format json").json(),
        json!({ "findings": [], "banks": [{ "line": 11, "executions": 8, "wavefronts": 8, "ideal": 8 }] })
    );
}

#[test]
fn a_cluster_must_divide_the_grid_and_suit_the_target() {
    let run = |options| strided(4, &format!("--block 32 --cluster 2 {options}"));
    assert_eq!(run("--grid 4 --target sm_90").code, 0);
    assert!(run("--grid 3 --target sm_90").err.contains("not a multiple of its cluster"));
    assert!(run("--grid 4").err.contains("on sm_80"));
}

#[test]
fn a_warning_gives_0_and_can_be_allowed() {
    let run = strided(128, "--grid 3 --block 32 --format json");
    let (finding, banks) = (&run.json()["findings"][0], &run.json()["banks"][0]);
    assert_eq!(run.code, 0);
    assert_eq!([&finding["class"], &finding["severity"]], ["bank-conflict", "warning"]);
    assert_eq!(
        [&finding["locations"][0]["line"], &banks["wavefronts"], &banks["ideal"]],
        [11, 96, 3]
    );

    let run = strided(128, "--grid 1 --block 32 --banks --allow bank-conflict");
    assert!(
        run.out.contains("stride of 128 bytes") && run.out.ends_with("0 warnings\n"),
        "{}",
        run.out
    );
}

#[test]
fn an_error_gives_1() {
    let racing = |options: &str| strided(0, &format!("--grid 1 --block 64 {options}"));
    let run = racing("--seed 3 --format json");
    let finding = &run.json()["findings"][0];
    assert_eq!((run.code, run.json().get("error")), (1, None));
    assert_eq!([&finding["class"], &finding["severity"]], ["race", "error"]);
    assert!(racing("").out.contains("error[race]"));
    assert_eq!([racing("--allow overflow,race").code, racing("--no-checks").code], [0, 0]);

    let run = strided(4096, "--grid 1 --block 32 --no-checks");
    assert!(run.code == 1 && run.out.contains("error[out-of-bounds]"), "{}", run.out);
}

#[test]
fn what_cannot_run_gives_2_and_says_why_in_either_format() {
    let two = format!("{STRIDED}\n{ENDLESS}");
    let arguments = |rest: &str| format!("k.ptx {ONE_WARP} {rest}");
    let unmodelled = ".entry k() { .reg .b32 %r; mov.u32 %r, 1; pmevent 1; }";
    for (kernels, options, words) in [
        (STRIDED, "k.ptx --grid 1".to_owned(), "--block"),
        (STRIDED, "k.ptx --grid 1,1,1,1 --block 1".to_owned(), "one to three whole numbers"),
        (STRIDED, format!("absent.ptx {ONE_WARP}"), "absent.ptx: "),
        (ENDLESS, "k.ptx --grid 0 --block 1".to_owned(), "extents must be from 1"),
        (STRIDED, arguments("--arg buf:4"), "  stride: 4 bytes"),
        (
            STRIDED,
            arguments("--arg buf:4 --arg u64:4"),
            "`u64:4` has 8 bytes, but `stride` takes 4",
        ),
        (STRIDED, arguments("--arg buf:0xffffffffffffffff --arg u32:4"), "no room"),
        (STRIDED, arguments("--arg u8:256"), "from 0 to 255"),
        (STRIDED, arguments("--arg f16:1e9"), "too large"),
        (STRIDED, arguments("--arg int:1"), "the kinds are"),
        (STRIDED, arguments("--allow races"), "the classes are"),
        (STRIDED, arguments("--allow deadlock"), "cannot be allowed"),
        (STRIDED, arguments("--target sm_75"), "does not run on sm_75"),
        (STRIDED, arguments("--kernel other"), "the PTX has:\n  strided"),
        (&two, arguments(""), "name one of:\n  strided\n  endless"),
        ("", arguments(""), "no `.entry`"),
        (".entry k( {", arguments(""), "cannot load the PTX"),
        (".entry k() {\n  ret; add.u32 1, 1, 1; }", arguments(""), "line 5, column 8: `add.u32`"),
        (unmodelled, arguments(""), "pmevent"),
        (ENDLESS, arguments("--step-limit 1000"), "raise `--step-limit`"),
    ] {
        let Run { code, out, err } = check(kernels, &options);
        assert!(code == 2 && out.is_empty() && err.contains(words), "{options}: {code} {out}{err}");
        let run = check(kernels, &format!("{options} --format json"));
        assert_eq!((run.code, &run.json()["findings"]), (2, &json!([])));
        assert!(run.json()["error"].as_str().unwrap().contains(words), "{}", run.out);
    }
}

#[test]
fn scalars_arrive_with_their_bits() {
    for (argument, bits, expected) in [
        ("u8:255", 8, 0xff),
        ("s8:-128", 8, 0x80),
        ("u16:0x1234", 16, 0x1234),
        ("i16:-2", 16, 0xfffe),
        ("f16:1.5", 16, 0x3e00),
        ("bf16:-2", 16, 0xc000),
        ("s32:-1", 32, 0xffff_ffff),
        ("f32:inf", 32, 0x7f80_0000),
        ("u64:18446744073709551615", 64, u64::MAX),
        ("i64:-9223372036854775808", 64, 1 << 63),
        ("f64:0.1", 64, 0.1f64.to_bits()),
    ] {
        let kernel = format!(
            ".entry same(.param .u8 before, .param .u{bits} value) {{
                .reg .b64 %value; .reg .pred %differs;
                ld.param.u{bits} %value, [value];
                setp.ne.u64 %differs, %value, {expected:#x};
                @%differs trap;
            }}"
        );
        let code = |argument: &str| {
            check(&kernel, &format!("k.ptx {ONE_WARP} --arg u8:1 --arg {argument}")).code
        };
        assert_eq!([code(argument), code(&format!("u{bits}:0"))], [0, 1], "{argument}");
    }
}

#[test]
fn a_closed_pipe_keeps_the_verdict() {
    for (stride, code) in [(4, 0), (4096, 1)] {
        let (_, writer) = std::io::pipe().unwrap();
        let options = format!("k.ptx {ONE_WARP} --arg buf:4 --arg u32:{stride}");
        let run = check_into(writer.into(), STRIDED, &options);
        assert_eq!((run.code, run.err.as_str()), (code, ""));
    }
}

#[test]
fn help_is_no_error() {
    let run = check("", "--help");
    assert!(run.code == 0 && run.out.contains("--step-limit"), "{}", run.out);
}
