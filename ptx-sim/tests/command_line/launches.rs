//! Launch files, subsets of a grid, the command to start from, and the forms and limits of a file.

use serde_json::json;

use crate::arguments::npy;
use crate::{Folder, HEADER, KERNELS};

#[test]
fn a_launch_file_of_version_1_keeps_its_meaning() {
    let folder = Folder::new();
    std::fs::create_dir(folder.0.path().join("in")).unwrap();
    folder.write("in/launch.toml", include_str!("version-1.toml"));
    folder.write("in/bytes.bin", [1]);
    folder.write("in/in, put.npy", npy("'|i1'", "False", "2,", &[255, 2]));
    assert_eq!(
        folder.pass("--launch in/launch.toml").out,
        "0 errors, 0 warnings in 1 of 6 blocks\n"
    );

    let (shape, tile) = folder.array::<f32>("in/box.npy");
    assert_eq!((shape, tile[0], tile[7], tile[8]), (vec![8, 8], 16.0, 23.0, 28.0));
    // The swizzle swaps the halves of rows 4 to 7, and the last row is outside the tensor.
    assert!(tile[32] == 68.0 && tile[36] == 64.0 && tile[56].is_nan(), "{tile:?}");
    // SplitMix64 begins 0xe220a8397b1dcdaf, 0x6e789e6aa1b965f4 from seed 0.
    let real = |bits: u64| (bits >> 11) as f64 / 2f64.powi(52) - 1.0;
    let reals = [0xe220_a839_7b1d_cdaf, 0x6e78_9e6a_a1b9_65f4].map(real);
    assert_eq!(folder.array::<f64>("in/reals.npy").1, reals);
    assert_eq!(folder.array::<u8>("in/dice.npy").1, [1, 5, 4, 1]);
    assert_eq!(folder.array::<f32>("in/copy.npy").1, [-1.0, 2.0]);
    assert_eq!(folder.array::<u32>("in/weights.npy").1, [3, 3]);

    folder.refuse("--launch in/launch.toml --memory-limit 10", "no room");
}

#[test]
fn a_printed_launch_runs_as_its_command_does() {
    let folder = Folder::new();
    let command = "k.ptx --kernel 'scale<float>' --grid 2,1 --block 8,1,2 --seed 3 --allow overflow \
                   --arg x=buf:f32:8 --arg ptr:x --arg f32:1 --arg s32:8";
    folder.write("l.toml", folder.pass(&format!("{command} --print-launch")).out);
    let (direct, stored) = (folder.run(command), folder.run("--launch l.toml"));
    assert_eq!((stored.code, stored.out), (1, direct.out));
    folder.pass("--launch l.toml --grid 1 --block 8");
}

#[test]
fn a_bad_launch_file_says_where() {
    let folder = Folder::new();
    for (text, words) in [
        ("ptx = 'k.ptx'", "starts with `version = 1`"),
        ("version = 2\nnew = 1", "install a newer one"),
        ("version = 1", "give the PTX file"),
        ("version = 1\ngird = 1", "unknown field `gird`"),
        ("version = 1\ngrid = [1, 2, 3, 4]", "one to three whole numbers"),
        ("version = 1\ngrid = -1", "line 2, column 8"),
        ("version = 1\nargs = ['buf:4', 'u8:256']", "`u8:256`: expected a whole number"),
    ] {
        folder.write("l.toml", text);
        folder.refuse("--launch l.toml", words);
    }
}

#[test]
fn a_subset_runs_whole_clusters_of_any_grid() {
    let folder = Folder::new();
    let mark = "k.ptx --kernel mark --arg buf:16,out=m.npy";
    for (options, all, marked) in [
        ("--grid 4,4 --only-blocks 1-2,6,2,last", 16u64, &[1, 2, 6, 15][..]),
        ("--grid 4,65535 --only-blocks corners", 4 * 65535, &[0, 3, 12, 15]),
        ("--grid 4,4 --cluster 2,2 --only-blocks 6,7", 16, &[2, 3, 6, 7]),
        (
            "--grid 2147483647,65535,65535 --only-blocks 0-3",
            2147483647 * 65535 * 65535,
            &[0, 1, 2, 3],
        ),
    ] {
        let run = folder.pass(&format!("{mark} {options} --format json"));
        assert_eq!(run.json()["blocks"], json!({ "chosen": 4, "grid": all }));
        let marks = folder.array::<u8>("m.npy").1;
        assert_eq!(Vec::from_iter((0..16).filter(|&index| marks[index] == 1)), marked, "{options}");
    }
    folder
        .pass("k.ptx --kernel nothing --grid 2147483647,65535,65535 --block 1 --only-blocks last");
    folder.refuse(&format!("{mark} --grid 4 --only-blocks 2-4"), "the grid has 0 to 3");
    folder.refuse(&format!("{mark} --grid 2000000000 --only-blocks 0-last"), "at most 1048576");
    folder.refuse(&format!("{mark} --grid 4 --cluster 0 --only-blocks 0"), "1 to 8 blocks");
}

#[test]
fn missing_arguments_give_the_parameters_and_a_command_that_starts() {
    let folder = Folder::new();
    assert_eq!(
        folder.run("k.ptx --kernel _Z5scaleIfEvPKT_PS0_S0_i --grid 1").err,
        "error: `--block` is missing; expected 4 `--arg`, one for each parameter, but got 0
`scale<float>(float const*, float*, float, int)` takes:
  arg0: 8 bytes, float const*
  arg1: 8 bytes, float*
  arg2: 4 bytes, float
  arg3: 4 bytes, int
start from this, with your own sizes:
  ptx-check k.ptx --kernel scale --grid 1 --block 128 --arg buf:f32:65536 --arg buf:f32:65536 \
         --arg f32:1 --arg s32:1\n"
    );
    // Nothing tells what `add` points at, or the box that `fetch` expects, so those have findings.
    for (kernel, code) in [("scale", 0), ("mark", 0), ("nothing", 0), ("add", 1), ("fetch", 1)] {
        let refusal = folder.run(&format!("k.ptx --kernel {kernel}")).err;
        let run = folder.run(refusal.rsplit_once("  ptx-check ").unwrap().1);
        assert_eq!((run.code, run.err.as_str()), (code, ""), "{refusal}");
    }
}

#[test]
fn doubts_about_a_launch_are_notes() {
    let folder = Folder::new();
    let notes = |options: &str| {
        folder.run(&format!("k.ptx --grid 1 --format json {options}")).json()["notes"].clone()
    };
    assert_eq!(
        notes("--kernel scale --block 1 --arg buf:4 --arg buf:4 --arg s32:1 --arg u32:1"),
        json!(["`arg2` is given s32, but its type is float"])
    );
    assert_eq!(
        notes("--kernel fetch --arg zeros:128 --arg f64:0"),
        json!([
            "the kernel has dynamic shared memory, but `--shared` is missing",
            "`out` is given f64, but its type is .u64"
        ])
    );
}

#[test]
fn how_a_file_was_saved_does_not_matter() {
    let folder = Folder::new();
    let faulty = "k.ptx --kernel add --grid 2 --arg 'struct:[zeros:16 buf:2 ref:[buf:4]]'";
    let results =
        || ["", "--format json"].map(|format| folder.run(&format!("{faulty} {format}")).out);
    let expected = results();
    assert!(expected[0].contains("error[out-of-bounds]"));
    let windows = KERNELS.replace("\r\n", "\n").replace('\n', "\r\n");
    let marked = format!("\u{feff}{windows}");
    let powershell = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [windows.into_bytes(), marked.into(), format!("{KERNELS}\0").into(), powershell] {
        folder.write("k.ptx", bytes);
        assert_eq!(results(), expected);
    }
}

#[test]
fn calls_that_would_double_for_ever_are_not_inlined() {
    let folder = Folder::new();
    let twice = |depth| format!(".func f{}() {{ call f{depth}; call f{depth}; }}\n", depth + 1);
    let functions = String::from_iter((0..40).map(twice));
    folder
        .write("k.ptx", format!("{HEADER}.func f0() {{}}\n{functions}.entry k() {{ call f40; }}"));
    folder.refuse("k.ptx --grid 1 --block 1 --step-limit 1000", "no block finished");
}

#[test]
fn what_passes_a_limit_is_refused() {
    let folder = Folder::new();
    let huge = std::fs::File::create(folder.0.path().join("huge.ptx")).unwrap();
    huge.set_len(ptx_dsl_ir::MAX_TEXT_BYTES as u64 + 1).unwrap();
    folder.refuse("huge.ptx", "more than 512 MiB");
    folder.write("k.cubin", b"\x7fELF\x02\x01\xff");
    folder.refuse("k.cubin", "not a cubin");
    folder.write("k.cu", "__global__ void k() {}");
    folder.refuse("k.cu", "`nvcc -ptx -lineinfo`");
    let hoard = "k.ptx --kernel hoard --grid 8 --cluster 8 --block 1024 --memory-limit 1000";
    folder.refuse(hoard, "raise `--memory-limit`");
    folder.refuse(&format!("{hoard} --buffer b=buf:1001"), "no room for 1001 bytes");
}
