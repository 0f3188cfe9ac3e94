//! Wraps a few lines of PTX in a kernel, and runs it.

use ptx_sim::{Launch, Options, Report, Simulator, Target};

/// The PTX line on which a body starts.
pub const FIRST_LINE: u32 = 14;

/// Runs a body that can use `%t`, the thread's index; `tile` and its address `%tile`; and `%data`,
/// which points at 4 MiB that start with `words`. Gives the report, and as many words afterwards.
#[track_caller]
pub fn run(
    options: Options,
    [blocks, threads]: [u32; 2],
    body: &str,
    words: &[i32],
) -> (Report, Vec<i32>) {
    let ptx = format!(
        ".version 8.0
        .target sm_90
        .address_size 64
        .file 1 \"app/src/main.rs\"
        .visible .entry test(.param .u64 data) {{
        .reg .b32 %t, %tile, %r<8>;
        .reg .b64 %data, %d<4>;
        .reg .pred %p;
        .shared .align 1024 .b8 tile[49152];
        ld.param.u64 %data, [data];
        mov.u32 %t, %tid.x;
        mov.u32 %tile, tile;
        mov.u32 %r4, 0; mov.u32 %r5, 0; mov.u32 %r6, 0; mov.u32 %r7, 0;
        {body}
        }}"
    );
    let simulator = Simulator::new(Target::Sm90, options);
    let module = simulator.load(&ptx).unwrap();
    let data = simulator.allocate(4 << 20).unwrap();
    simulator.write(data, bytemuck::cast_slice(words)).unwrap();
    let parameters = data.to_le_bytes();
    let launch = Launch::new([blocks, 1, 1], [threads, 1, 1], 0, &parameters);
    let report = simulator
        .launch(&module.entries()[0], launch)
        .unwrap_or_else(|failure| panic!("{failure}"));
    let mut words = words.to_vec();
    simulator.read(data, bytemuck::cast_slice_mut(&mut words)).unwrap();
    (report, words)
}

/// Options for a kernel whose addresses matter, but whose values do not.
pub fn careless() -> Options {
    use ptx_sim::Class::{Race, SameValueWrite, UninitialisedRead};
    Options::default().allow(Race).allow(SameValueWrite).allow(UninitialisedRead)
}
