use super::assert_refused;
use super::streams::{ONE, delay, slow_increment};
use crate::support::device;
use ptx_kernels::{Reduce, operator};
use ptx_runtime::Error;

#[test]
fn a_graph_runs_only_when_launched_and_keeps_what_it_uses() -> Result<(), Error> {
    let device = device();
    let mut total = device.upload(&[10])?;
    let graph = device.capture(|stream| {
        let (kernel, mut spare) = (device.load(slow_increment())?, device.scratch(1)?);
        spare.zero_on(stream)?;
        kernel.launch_on(stream, ONE, (delay(&device), &total, &mut spare))?;
        total.copy_from_on(stream, &spare)
    })?;
    assert_eq!(total.to_vec()?, [10]);
    graph.launch()?;
    graph.launch_on(&device.new_stream()?)?;
    assert_eq!(total.to_vec()?, [12]);
    total.copy_from_host(&[20])?;
    graph.launch_on(&device.new_stream()?)?;
    drop(graph);
    assert_eq!(total.to_vec()?, [21]);
    device.capture(|_| Ok::<(), Error>(()))?.launch()
}

#[test]
fn a_graph_of_many_buffers_needs_no_more_stack() -> Result<(), Error> {
    let device = device();
    let mut buffers: Vec<_> = (0..4000).map(|_| device.upload(&[1u8])).collect::<Result<_, _>>()?;
    let graph =
        device.capture(|stream| buffers.iter_mut().try_for_each(|it| it.zero_on(stream)))?;
    let small = std::thread::Builder::new().stack_size(256 << 10);
    small.spawn(move || graph.launch()).unwrap().join().unwrap()?;
    assert_eq!([buffers[0].to_vec()?, buffers[3999].to_vec()?], [[0], [0]]);
    Ok(())
}

#[test]
fn a_plan_with_a_dependent_launch_can_be_captured() -> Result<(), Error> {
    let device = device();
    let plan = Reduce::<u32>::new(&device, operator::add(), 40_000..=40_000)?;
    let (mut x, mut y) = (device.zeros(40_000)?, device.zeros(1)?);
    let mut workspace = device.scratch(plan.workspace_bytes())?;
    let graph = device.capture(|stream| plan.run(stream, &x, &mut y, &mut workspace))?;
    for value in [2, 3] {
        x.copy_from_host(&vec![value; 40_000])?;
        graph.launch()?;
        assert_eq!(y.to_vec()?, [40_000 * value]);
    }
    Ok(())
}

#[test]
fn each_launch_of_a_graph_reports_its_failed_check() -> Result<(), Error> {
    let device = device();
    let (kernel, empty, mut y) =
        (device.load(slow_increment())?, device.zeros(0)?, device.zeros(1)?);
    let graph = device.capture(|stream| kernel.launch_on(stream, ONE, (0, &empty, &mut y)))?;
    drop(kernel);
    for _ in 0..2 {
        device.synchronize()?;
        graph.launch()?;
        assert!(y.to_vec().unwrap_err().to_string().contains("index out of bounds"));
    }
    Ok(())
}

#[test]
fn what_cannot_be_captured_is_refused_and_spoils_nothing() -> Result<(), Error> {
    let device = device();
    let (mut x, mut host, mut escaped) = (device.upload(&[5u32])?, device.pinned(1)?, None);
    let (event, other) =
        (device.default_stream().record_event()?, device.capture(|_| Ok::<(), Error>(()))?);
    let graph = device.capture(|stream| {
        for result in [
            stream.synchronize(),
            stream.record_event().map(drop),
            stream.wait_for(&event),
            other.launch_on(stream),
            x.to_vec_on(stream).map(drop),
            x.copy_from_host_on(stream, &[6]),
            x.copy_to_pinned_on(stream, &mut host, 0),
        ] {
            assert_refused(result, &["cannot be part of a graph's capture"]);
        }
        device.synchronize()?;
        escaped = Some(stream.clone());
        x.zero_on(stream)
    })?;
    assert_refused(x.zero_on(&escaped.unwrap()), &["capture has ended"]);
    assert_refused(
        device.capture(|stream| x.zero_on(stream).and(stream.synchronize())),
        &["capture"],
    );
    assert_eq!(x.to_vec()?, [5]);
    graph.launch()?;
    assert_eq!(x.to_vec()?, [0]);
    Ok(())
}
