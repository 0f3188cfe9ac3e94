use super::{assert_close, normal, other_targets, refusal, seeds};
use crate::support::device;
use ptx_dsl::prelude::*;
use ptx_kernels::{Boundary, Neighbours, Stencil, StencilOptions, stencil};
use ptx_runtime::Device;

type At<'a, T> = &'a dyn Fn(isize, isize) -> T;

/// One step at a time.
fn reference<T: Copy>(
    options: StencilOptions<T>,
    update: impl Fn(At<T>) -> T,
    shape: [usize; 2],
    mut grid: Vec<T>,
) -> Vec<T> {
    let ([rows, columns], radius) = (shape.map(|side| side as isize), options.radius as isize);
    let is_inside = |r, c, by| r >= by && r < rows - by && c >= by && c < columns - by;
    for _ in 0..options.steps {
        let cell = |r: isize, c: isize| grid[(r * columns + c) as usize];
        let read = |r, c| match options.boundary {
            _ if is_inside(r, c, 0) => cell(r, c),
            Boundary::Constant(value) => value,
            Boundary::Wrap => cell(r.rem_euclid(rows), c.rem_euclid(columns)),
            _ => cell(r.clamp(0, rows - 1), c.clamp(0, columns - 1)),
        };
        let next = |(r, c)| match options.boundary {
            Boundary::Fixed if !is_inside(r, c, radius) => cell(r, c),
            _ => update(&|down, right| read(r + down, c + right)),
        };
        grid = (0..rows * columns).map(|i| next((i / columns, i % columns))).collect();
    }
    grid
}

/// Every weight differs, so that no mirrored or misplaced neighbour passes.
#[device]
fn drift(n: Neighbours<f32>) -> f32 {
    0.5 * n.at(0, 0) + 0.25 * n.at(-1, 0) + 0.1 * n.at(1, 0) + 0.2 * n.at(0, -1) - 0.05 * n.at(0, 1)
}

macro_rules! host_drift {
    () => {
        |at| 0.5 * at(0, 0) + 0.25 * at(-1, 0) + 0.1 * at(1, 0) + 0.2 * at(0, -1) - 0.05 * at(0, 1)
    };
}

fn check_drift(device: &Device, boundary: Boundary<f32>, steps: usize, shape: [usize; 2]) {
    let options = StencilOptions { radius: 1, boundary, steps };
    let input = normal(shape[0] * shape[1], 0);
    let x = device.upload(&input).unwrap();
    let mut y = device.upload(&vec![f32::NAN; input.len()]).unwrap();
    stencil(options, drift, x.view(shape).unwrap(), y.view_mut(shape).unwrap()).unwrap();
    let (actual, expected) = (y.to_vec().unwrap(), reference(options, host_drift!(), shape, input));
    let wrong = actual.iter().zip(&expected).position(|(a, b)| a.to_bits() != b.to_bits());
    assert_eq!(wrong, None, "{options:?} on {shape:?}");
}

#[test]
fn every_boundary_gives_the_bits_of_single_steps() {
    let device = device();
    let boundaries = [Boundary::Constant(1.5), Boundary::Fixed, Boundary::Clamp, Boundary::Wrap];
    for (boundary, steps) in boundaries.into_iter().zip([5, 8, 3, 4]) {
        for shape in [[50, 244], [49, 245], [0, 3], [3, 0], [1, 1], [2, 121], [35, 3]] {
            check_drift(&device, boundary, steps, shape);
        }
        // Too large for patches.
        if !device.is_simulator() {
            check_drift(&device, boundary, steps, [900, 1000]);
            check_drift(&device, boundary, steps, [901, 1001]);
        }
    }
}

#[test]
fn any_number_of_steps_is_taken() {
    let device = device();
    for steps in [0, 1, 9, 17] {
        check_drift(&device, Boundary::Fixed, steps, [20, 132]);
    }
}

#[test]
fn other_targets_and_orders_give_the_same() {
    for device in other_targets().iter().chain(&seeds()) {
        check_drift(device, Boundary::Clamp, 2, [44, 252]);
    }
}

#[test]
fn a_wide_update_sees_its_corners() {
    let (device, shape) = (device(), [45, 247]);
    let input: Vec<u32> = normal(shape[0] * shape[1], 1).into_iter().map(f32::to_bits).collect();
    let (x, mut y) = (device.upload(&input).unwrap(), device.zeros(input.len()).unwrap());
    let boundaries = [Boundary::Constant(7), Boundary::Fixed, Boundary::Clamp, Boundary::Wrap];
    for (radius, boundary) in [2, 3, 4, 3].into_iter().zip(boundaries) {
        let (options, r) = (StencilOptions { radius, boundary, steps: 2 }, radius as isize);
        let update = device_closure!(move |n: Neighbours<u32>| {
            let r = host!(r);
            (n.at(-r, -r) ^ (n.at(r, r) >> 1)).wrapping_add(n.at(r, -r)).wrapping_sub(n.at(-1, r))
        });
        let plan = Stencil::new(&device, options, update).unwrap();
        let (from, to) = (x.view(shape).unwrap(), y.view_mut(shape).unwrap());
        plan.run(&device.default_stream(), from, to, &mut device.scratch(0).unwrap()).unwrap();
        let update = |at: At<u32>| {
            (at(-r, -r) ^ (at(r, r) >> 1)).wrapping_add(at(r, -r)).wrapping_sub(at(-1, r))
        };
        assert!(
            y.to_vec().unwrap() == reference(options, update, shape, input.clone()),
            "{options:?}"
        );
    }
}

#[test]
fn infinities_spread_as_in_f64_and_a_view_keeps_to_itself() {
    let (device, shape, pitch) = (device(), [30, 140], 283);
    let mut input = normal(shape[0] * pitch + 1, 2);
    let place = |i: usize| 1 + i / shape[1] * pitch + i % shape[1] * 2;
    (input[place(123)], input[place(2000)]) = (f32::INFINITY, f32::NAN);
    let (x, mut y) = (device.upload(&input).unwrap(), device.upload(&input).unwrap());
    stencil(
        StencilOptions { radius: 1, boundary: Boundary::Wrap, steps: 3 },
        drift,
        x.slice(1..).unwrap().view_strided(shape, [pitch, 2]).unwrap(),
        y.slice_mut(1..).unwrap().view_strided_mut(shape, [pitch, 2]).unwrap(),
    )
    .unwrap();
    let mut expected: Vec<f64> = input.into_iter().map(f64::from).collect();
    let grid = (0..shape[0] * shape[1]).map(|i| expected[place(i)]).collect();
    let options = StencilOptions { radius: 1, boundary: Boundary::Wrap, steps: 3 };
    for (i, value) in reference(options, host_drift!(), shape, grid).into_iter().enumerate() {
        expected[place(i)] = value;
    }
    assert_close(&y.to_vec().unwrap(), &expected, 1e-6);
}

#[test]
fn a_plan_uses_the_callers_stream_and_workspace() {
    let (device, shape) = (device(), [44, 250]);
    let options = StencilOptions { radius: 1, boundary: Boundary::Wrap, steps: 8 };
    let update = device_closure!(|n: Neighbours<f64>| n.at(-1, 1) - 0.5 * n.at(1, 0));
    let (plan, stream) =
        (Stencil::new(&device, options, update).unwrap(), device.new_stream().unwrap());
    let input: Vec<f64> = normal(shape[0] * shape[1], 3).into_iter().map(f64::from).collect();
    let (x, mut y) = (device.upload(&input).unwrap(), device.zeros(input.len()).unwrap());
    let mut run = |output_shape, workspace_bytes| {
        let mut workspace = device.scratch(workspace_bytes).unwrap();
        plan.run(&stream, x.view(shape)?, y.view_mut(output_shape)?, &mut workspace)
    };
    let needed = plan.workspace_bytes(shape);
    assert!(refusal(run(shape, needed - 1)).contains("needs 88000"));
    assert!(refusal(run([250, 44], needed)).contains("its input's shape, [44, 250]"));
    run(shape, needed).unwrap();
    assert!(
        y.to_vec().unwrap() == reference(options, |at| at(-1, 1) - 0.5 * at(1, 0), shape, input)
    );
}

#[test]
fn a_wrong_radius_is_refused() {
    let plan = |radius| {
        Stencil::new(
            &device(),
            StencilOptions { radius, boundary: Boundary::<f32>::Wrap, steps: 1 },
            drift,
        )
    };
    assert!(refusal(plan(5)).contains("at most 4"));
    let words = plan(0).err().unwrap().to_string();
    assert!(words.contains("`at(-1, 0)` needs a radius of 1, but the stencil's is 0"), "{words}");
}

#[test]
fn small_elements_and_a_radius_of_zero_work() {
    let (device, shape) = (device(), [40, 256]);
    let input: Vec<u8> = normal(shape[0] * shape[1], 4).iter().map(|v| v.to_bits() as u8).collect();
    let (x, mut y) = (device.upload(&input).unwrap(), device.zeros(input.len()).unwrap());
    let options = StencilOptions { radius: 1, boundary: Boundary::Clamp, steps: 2 };
    let update = device_closure!(|n: Neighbours<u8>| n.at(1, -1).wrapping_sub(n.at(-1, 1)));
    stencil(options, update, x.view(shape).unwrap(), y.view_mut(shape).unwrap()).unwrap();
    let expected = reference(options, |at| at(1, -1).wrapping_sub(at(-1, 1)), shape, input.clone());
    assert!(y.to_vec().unwrap() == expected);

    let options = StencilOptions { radius: 0, ..options };
    let update = device_closure!(|n: Neighbours<u8>| n.at(0, 0) / 2);
    stencil(options, update, x.view(shape).unwrap(), y.view_mut(shape).unwrap()).unwrap();
    assert!(y.to_vec().unwrap().into_iter().eq(input.iter().map(|value| value / 4)));
}
