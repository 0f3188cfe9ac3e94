//! Each kind of argument.

use crate::Folder;

const NOTHING: &str = "k.ptx --kernel nothing --grid 1 --block 1";
const SCALE: &str = "k.ptx --kernel scale --grid 1 --block 32";
const FETCH: &str = "k.ptx --kernel fetch --grid 1 --shared 256";

/// A .npy file by NumPy's specification, and not by the crate that reads it.
pub fn npy(descr: &str, fortran: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    let header = format!("{{'descr': {descr}, 'fortran_order': {fortran}, 'shape': ({shape}), }}");
    [b"\x93NUMPY\x01\x00\x76\x00", format!("{header:117}\n").as_bytes(), data].concat()
}

fn contents<T: npyz::Deserialize>(folder: &Folder, buffer: &str) -> (Vec<u64>, Vec<T>) {
    folder.pass(&format!("{NOTHING} --buffer 'b={buffer},out=b.npy'"));
    folder.array("b.npy")
}

#[test]
fn buffers_start_as_they_are_told() {
    let folder = Folder::new();
    assert_eq!(contents(&folder, "buf:3"), (vec![3], vec![0u8; 3]));
    assert_eq!(contents(&folder, "buf:i16:2x2,fill=-7"), (vec![2, 2], vec![-7i16; 4]));
    assert_eq!(contents::<u8>(&folder, "buf:u8:4,sequence=1:-1").1, [1, 0, 255, 254]);
    assert_eq!(contents::<f32>(&folder, "buf:bf16:3,sequence=256:1").1, [256.0, 256.0, 258.0]);
    assert_eq!(contents::<u64>(&folder, "buf:u64:1,fill=0xffffffffffffffff").1, [u64::MAX]);
    assert_eq!(contents::<f32>(&folder, "buf:f32:0"), (vec![0], vec![]));
    let long = contents::<u32>(&folder, "buf:u32:200001,sequence=5").1;
    assert!(long.into_iter().eq(5..200_006));
}

#[test]
fn random_values_fill_their_range_and_follow_only_their_own_seed() {
    let folder = Folder::new();
    let whole = contents::<i8>(&folder, "buf:s8:1000,random=-2:2").1;
    assert_eq!(std::collections::BTreeSet::from_iter(whole), [-2, -1, 0, 1, 2].into());
    let mut reals = contents::<f32>(&folder, "buf:f32:1000,random=-1:3").1;
    reals.sort_by(f32::total_cmp);
    for (index, near) in [(0, -0.9), (500, 1.0), (999, 2.9)] {
        assert!((reals[index] - near).abs() <= if index == 500 { 0.2 } else { 0.1 });
    }
    let draw = |rest: &str| {
        let buffer = |name| format!("--buffer {name}=buf:u32:8,random=0:1000000,out={name}.npy");
        folder.pass(&format!("{NOTHING} {} {}{rest}", buffer("a"), buffer("b")));
        ["a.npy", "b.npy"].map(|name| folder.array::<u32>(name).1)
    };
    let [a, b] = draw("");
    assert_ne!(a, b);
    assert_eq!(draw(" --seed 9"), [a.clone(), b]);
    assert_eq!(draw(",seed=0")[1], a);
}

#[test]
fn arrays_come_from_numpy_and_go_back() {
    let folder = Folder::new();
    let doubles = [1.0f64, 2.5, -3.0, 4.0].map(f64::to_le_bytes).concat();
    folder.write("x.npy", npy("'<f8'", "False", "2, 2", &doubles));
    let rest = "--arg buf:f32:2x2,out=y.npy --arg f32:2 --arg s32:3";
    assert_eq!(folder.pass(&format!("{SCALE} --arg npy:x.npy,as=f32 {rest}")).err, "");
    assert_eq!(folder.array("y.npy"), (vec![2, 2], vec![2.0f32, 5.0, -6.0, 0.0]));
    assert_eq!(
        folder.pass(&format!("{SCALE} --arg npy:x.npy {rest}")).err,
        "note: `arg0` is given a buffer of f64, but its type is float const*\n"
    );

    folder.write("big.npy", npy("'>i2'", "True", "2,", &[0xff, 0xfe, 1, 0]));
    assert_eq!(contents::<i16>(&folder, "npy:big.npy").1, [-2, 256]);
    folder.write("pairs.npy", npy("[('a', '|u1'), ('b', '|b1')]", "False", "1,", &[7, 1]));
    assert_eq!(contents(&folder, "npy:pairs.npy"), (vec![1, 2], vec![7u8, 1]));
    folder.write("one.npy", npy("'|b1'", "False", "", &[1]));
    assert_eq!(contents(&folder, "npy:one.npy"), (vec![], vec![1u8]));

    let huge = "4294967296, 4294967296, 4294967296";
    for (file, options, words) in [
        (npy("'<f8'", "True", "2, 2", &doubles), "", "Fortran order"),
        (npy("'<f8'", "False", "5,", &doubles), "", "promises 40 bytes, and 32 follow"),
        (npy("'<f8'", "False", "4,", &doubles), ",as=s32", "s32 cannot hold 2.5"),
        (npy("'<c16'", "False", "2,", &doubles), ",as=f32", "cannot be turned into f32"),
        (npy("'|O'", "False", "1,", &doubles), "", "Python objects"),
        (npy("'<f8'", "False", huge, &doubles), "", "bad.npy: "),
        (b"1,2,3\n".to_vec(), "", "`numpy.save`"),
    ] {
        folder.write("bad.npy", file);
        folder.refuse(&format!("{NOTHING} --buffer b=npy:bad.npy{options}"), words);
    }
}

#[test]
fn structs_hold_pointers() {
    let folder = Folder::new();
    folder.write("job.bin", [3; 16]);
    for (job, sum) in [
        ("struct:[s8:-2, struct:[s16:0 ptr:v] ref:[ptr:v+4]]", 9),
        ("struct:[s8:1 struct:[s16:0 ptr:v] ref:[buf:s32:1,fill=50]]", 51),
        ("struct:[file:job.bin ref:[ptr:v+8],at=24 ptr:v,at=16]", 15),
    ] {
        let buffer = "v=buf:s32:3,sequence=10,out=v.npy";
        folder.pass(&format!("k.ptx --kernel add --grid 1 --arg '{job}' --buffer {buffer}"));
        assert_eq!(folder.array::<i32>("v.npy").1, [sum, 11, 12], "{job}");
    }
}

#[test]
fn a_tensor_map_is_written_outermost_first() {
    let folder = Folder::new();
    let fetched = |map: &str| {
        let buffer = "a=buf:u32:16x32,sequence=0";
        folder.pass(&format!("{FETCH} --buffer {buffer} --arg {map} --arg buf:u32:64,out=o.npy"));
        folder.array::<u32>("o.npy").1
    };
    let rows =
        |first: u32, pitch: u32| Vec::from_iter((0..64).map(|i| first + i / 16 * pitch + i % 16));
    assert_eq!(fetched("map:a,box=4x16"), rows(36, 32));
    assert_eq!(fetched("map:a,box=7x16,steps=2x1"), rows(36, 64));
    assert_eq!(fetched("map:a+16,shape=5x20,strides=40x1,box=4x16"), rows(48, 40));
    assert_eq!(fetched("map:a,type=u64,shape=16x16,box=4x8"), rows(40, 32));
}

#[test]
fn variables_are_set_and_saved() {
    let folder = Folder::new();
    for (weights, total) in
        [("buf:u32:2,sequence=20", 41), ("struct:[u32:1 u32:2]", 3), ("buf:8", 0)]
    {
        folder.pass(&format!(
            "k.ptx --kernel weigh --grid 1 --variable 'weights={weights}' --variable where=ptr:b \
             --variable total=buf:u32:1,out=total.npy --buffer b=buf:u32:1,fill=9,out=b.npy"
        ));
        assert_eq!(["total.npy", "b.npy"].map(|name| folder.array::<u32>(name).1), [[total]; 2]);
    }
}

#[test]
fn findings_use_the_names_and_types_of_buffers() {
    let folder = Folder::new();
    for (options, element) in [
        (format!("{SCALE} --arg x=buf:f32:9 --arg ptr:x+4 --arg f32:1 --arg s32:8"), "`x[1]`"),
        (format!("{SCALE} --arg buf:f32:9 --arg buf:f32:7 --arg f32:1 --arg s32:8"), "`arg1[7]`"),
        (
            "k.ptx --kernel add --grid 2 --arg 'struct:[zeros:16 buf:2 ref:[buf:4]]'".into(),
            "`job.1[0]`",
        ),
    ] {
        let run = folder.run(&options);
        assert!(run.code == 1 && run.out.contains(element), "{}{}", run.out, run.err);
    }
}

#[test]
fn a_bad_argument_says_what_was_expected() {
    let folder = Folder::new();
    let deep = format!("b={}", "struct:[".repeat(1000));
    for (buffer, words) in [
        ("buf:4", "it needs a name"),
        ("a=buf:4", "two buffers are called `a`"),
        ("b=u32:1", "takes `buf` or `npy`"),
        ("b=buf:f32", "buf:TYPE:SHAPE"),
        ("b=buf:f24:4", "the types are"),
        ("b=buf:f32:4x", "such as 1024 or 64x128"),
        ("b=buf:f32:99999999999x99999999999", "no room"),
        ("b=buf:4,fil=1", "no option `fil`; it takes"),
        ("b=buf:4,fill=1,fill=2", "given twice"),
        ("b=buf:4,fill=256", "from 0 to 255"),
        ("b=buf:4,fill=1,random=0:1", "only one of"),
        ("b=buf:4,seed=1", "goes with `random`"),
        ("b=buf:f32:4,random=1:0", "the lower first"),
        ("b=buf:4,out=absent/b.npy", "its folder does not exist"),
        ("b=buf:4,out=.", "cannot save"),
        ("b=npy:absent.npy", "absent.npy: "),
        ("b=ref:[u32:1", "never closed"),
        ("b=ref:[u32:1,u32:2]", "put a space between fields"),
        ("b=ref:[u32:1]]", "found `]`"),
        ("b=ref:[zeros:1000000 zeros:1000000]", "at most 1048576 bytes"),
        ("b=ref:[ptr:c]", "no buffer is called `c`"),
        ("b=ref:[ptr:a+4097]", "is outside it"),
        ("b=ref:[map:a]", "needs the box"),
        ("b=ref:[map:a,box=8]", "`box` has 1 numbers"),
        ("b=ref:[map:a,box=8x3]", "a multiple of 16 bytes"),
        ("b=ref:[map:a,box=8x16,swizzle=32]", "no wider than its swizzle"),
        ("b=ref:[map:a+16,box=8x8]", "needs `shape`"),
        (&deep, "nest more than 32 deep"),
    ] {
        let option = match buffer.strip_prefix("b=ref") {
            Some(rest) => format!("--variable 'where=ref{rest}'"),
            None => format!("--buffer '{buffer}'"),
        };
        folder.refuse(&format!("{NOTHING} --buffer a=buf:f32:32x32 {option}"), words);
    }
    folder.refuse(&format!("{NOTHING} --variable total=u64:1"), "the variable has 4");
    folder.refuse(&format!("{NOTHING} --variable absent=u64:1"), "`.global` `absent`");
}
