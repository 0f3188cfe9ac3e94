//! Loads and launches PTX that the DSL did not make.

use ptx_dsl::TileLayout;
use ptx_runtime::{
    Class, Device, Error, ForeignArgument as Arg, ForeignKernel, ForeignPtx, Grid, Target,
};

const PTX: &str = ".version 8.0
.target sm_90
.address_size 64
.const .align 4 .u32 bias = 1;
.global .align 4 .u32 runs;
.extern .shared .align 128 .b8 dynamic[];

// template <class T> void axpy(Job<T>), with struct Job { T a; const T *x; char unused; T *y; }
.visible .entry _Z4axpyIfEv3JobIT_E(.param .align 8 .b8 job[32]) {
    .reg .b32 %t; .reg .f32 %a, %x, %y; .reg .b64 %px, %py;
    ld.param.f32 %a, [job]; ld.param.u64 %px, [job+8]; ld.param.u64 %py, [job+24];
    mov.u32 %t, %tid.x;
    mad.wide.u32 %px, %t, 4, %px; mad.wide.u32 %py, %t, 4, %py;
    ld.f32 %x, [%px]; ld.f32 %y, [%py];
    fma.rn.f32 %y, %a, %x, %y;
    st.f32 [%py], %y;
}

.visible .entry ranks(.param .u64 out, .param .f32 unused) .reqntid 1 {
    .reg .b32 %block, %rank, %bias; .reg .b64 %out;
    ld.param.u64 %out, [out]; ld.const.u32 %bias, [bias];
    mov.u32 %block, %ctaid.x; mov.u32 %rank, %cluster_ctarank;
    add.u32 %rank, %rank, %bias;
    mad.wide.u32 %out, %block, 4, %out;
    st.u32 [%out], %rank;
    red.global.add.u32 [runs], 1;
}

// struct { int value; CUtensorMap map; }: stores four copies of the value at element 4.
.visible .entry fill(.param .align 64 .b8 job[192]) .reqntid 1 {
    .reg .b32 %value, %at; .reg .b64 %map;
    ld.param.u32 %value, [job];
    st.shared.v4.u32 [dynamic], {%value, %value, %value, %value};
    fence.proxy.async;
    mov.u64 %map, job; add.u64 %map, %map, 64; cvta.param.u64 %map, %map;
    mov.u32 %at, 4;
    cp.async.bulk.tensor.1d.global.shared::cta.bulk_group [%map, {%at}], [dynamic];
    cp.async.bulk.commit_group;
    cp.async.bulk.wait_group 0;
}
";

/// The GPU if it can run the text.
fn device() -> Device {
    let device = Device::cuda_or_simulator().unwrap();
    if device.target().has_clusters() { device } else { Device::simulator(Target::Sm90a) }
}

fn kernel(name: &str) -> ForeignPtx<'_> {
    ForeignPtx::new(PTX).kernel(name)
}

fn launch(kernel: &ForeignKernel, blocks: usize, arguments: &[Arg]) -> Result<(), Error> {
    // SAFETY: each test's kernel stays inside its arguments, or runs on the simulator.
    unsafe { kernel.launch_foreign(Grid::blocks(blocks), arguments) }
}

#[test]
fn a_struct_carries_pointers_by_field_or_by_offset() -> Result<(), Error> {
    let device = device();
    let marked = format!("\u{feff}{}\0", PTX.replace('\n', "\r\n"));
    let axpy = device.load_foreign(ForeignPtx::new(&marked).kernel("axpy").block([2, 1, 1]))?;
    let (x, mut y) = (device.upload(&[9.0f32, 1.0, 2.0])?, device.upload(&[10.0f32, 20.0])?);
    let x = x.slice(1..)?;
    let fields = [Arg::value(3.0f32), Arg::buffer(&x), Arg::value(0u8), Arg::buffer_mut(&mut y)];
    launch(&axpy, 1, &[Arg::structure(fields)])?;
    let job = Arg::value([100.0f32; 8])
        .with_field_at(8, Arg::buffer(&x))
        .with_field_at(24, Arg::buffer_mut(&mut y));
    launch(&axpy, 1, &[job])?;
    assert_eq!(y.to_vec()?, [113.0, 226.0]);
    Ok(())
}

#[test]
fn a_launch_gives_the_cluster_and_the_host_reaches_variables() -> Result<(), Error> {
    let device = device();
    let ranks = device.load_foreign(kernel("ranks").cluster([2, 1, 1]))?;
    ranks.write_variable("bias", &[10u32])?;
    let mut out = device.zeros::<u32>(4)?;
    launch(&ranks, 4, &[Arg::buffer_mut(&mut out), Arg::value(0f32)])?;
    assert_eq!(ranks.read_variable::<u32>("runs")?, [4]);
    assert_eq!(out.to_vec()?, [10, 11, 10, 11]);
    assert!(ranks.write_variable("bias", &[0u64]).unwrap_err().to_string().contains("has 4"));
    assert!(ranks.read_variable::<u8>("absent").unwrap_err().to_string().contains("`absent`"));
    Ok(())
}

#[test]
fn a_tensor_map_is_a_field() -> Result<(), Error> {
    let device = device();
    let fill = device.load_foreign(kernel("fill").dynamic_shared_bytes(100_000))?;
    let mut out = device.zeros::<i32>(8)?;
    let map = out.view_mut([8])?.store_map(TileLayout::new([4]))?;
    launch(&fill, 1, &[Arg::structure([Arg::value(7), Arg::map(&map)])])?;
    assert_eq!(out.to_vec()?, [0, 0, 0, 0, 7, 7, 7, 7]);
    Ok(())
}

#[test]
fn the_simulator_reports_a_race() -> Result<(), Error> {
    let device = Device::simulator(Target::Sm90a);
    let axpy = device.load_foreign(kernel("axpy<float>").block([1, 1, 1]))?;
    let (x, mut y) = (device.zeros::<f32>(1)?, device.zeros::<f32>(1)?);
    let fields = [Arg::value(1f32), Arg::buffer(&x), Arg::value(0u8), Arg::buffer_mut(&mut y)];
    launch(&axpy, 2, &[Arg::structure(fields)])?;
    assert_eq!(device.synchronize().unwrap_err().findings()[0].class, Class::Race);
    assert_eq!(axpy.report().unwrap().findings[0].class, Class::Race);
    Ok(())
}

#[test]
fn what_does_not_fit_is_refused() -> Result<(), Error> {
    let device = device();
    for (ptx, words) in [
        (ForeignPtx::new(".version 8.0\n.targe"), "line 2, column 1: expected `.target`"),
        (ForeignPtx::new(PTX), "\n  axpy<float>(Job<float>)"),
        (kernel("axpy"), "`ForeignPtx::block`"),
        (kernel("axpy").block([0, 1, 1]), "from 1 to"),
        (kernel("ranks").block([2, 1, 1]), "requires [1, 1, 1]"),
        (kernel("ranks").cluster([3, 3, 1]), "1 to 8 blocks"),
        (kernel("fill").dynamic_shared_bytes(u32::MAX), "dynamic shared memory"),
    ] {
        let message = device.load_foreign(ptx).unwrap_err().to_string();
        assert!(message.contains(words), "{message}");
    }
    let too_old = Device::simulator(Target::Sm80).load_foreign(kernel("ranks")).unwrap_err();
    assert!(too_old.to_string().contains("it is for sm_90"), "{too_old}");

    let ranks = device.load_foreign(kernel("ranks"))?;
    let elsewhere = Device::simulator(Target::Sm90a).zeros::<u32>(1)?;
    let (null, zero) = (|| Arg::value(0u64), || Arg::value(0f32));
    for (arguments, words) in [
        (vec![null()], "takes 2\n  out: .u64\n  unused: .f32"),
        (vec![null(), null()], "argument 1 (`unused`): it is an integer of 8 bytes"),
        (vec![null(), Arg::value(1)], "an integer, but the parameter is `.f32`"),
        (vec![Arg::value(1f64), zero()], "a float, but the parameter is `.u64`"),
        (vec![null().with_field_at(6, zero()), zero()], "at offset 6 does not fit"),
        (vec![Arg::buffer(&elsewhere), zero()], "another `Device`"),
    ] {
        let message = launch(&ranks, 1, &arguments).unwrap_err().to_string();
        assert!(message.contains(words), "{message}");
    }
    Ok(())
}
