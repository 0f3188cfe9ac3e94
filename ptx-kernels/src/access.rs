//! Runs of elements in 16-byte accesses, wherever they start.

use ptx_dsl::prelude::*;

/// The widest access that a thread can make.
pub const VECTOR_BYTES: usize = 16;

/// The elements in one access.
#[device]
pub fn width<T: Element>() -> usize {
    VECTOR_BYTES / size_of::<T>()
}

#[device]
fn join<T: Element>(front: Registers<T>, back: Registers<T>) -> Registers<T> {
    let split = front.len();
    Registers::from_fn(split + back.len(), |k| if k < split { front[k] } else { back[k - split] })
}

/// `part(0)`, `part(1)` and so on, end to end.
#[device]
fn concat<T: Element>(
    #[comptime] count: usize,
    part: &impl Fn(usize) -> Registers<T>,
) -> Registers<T> {
    if count == 1 { part(0) } else { join(concat(count - 1, part), part(count - 1)) }
}

/// The values that came from, or go to, one access to `width` elements.
#[device]
pub fn part_of<T: Element>(
    values: Registers<T>,
    index: usize,
    #[comptime] width: usize,
) -> Registers<T> {
    Registers::from_fn(width, |k| values[index * width + k])
}

#[device]
fn load_array<T: Element, const N: usize>(x: &[T], start: usize) -> Registers<T> {
    let values = x.load_vector::<N>(start);
    Registers::from_fn(N, |k| values[k])
}

/// `len` elements, in whole accesses, that start on a boundary.
#[device]
pub fn load<T: Element>(x: &[T], start: usize, #[comptime] len: usize) -> Registers<T> {
    load_at(x[start..][..len].aligned(), 0, len)
}

/// With a constant `start` in an aligned slice of constant length, this has no checks.
#[device]
fn load_at<T: Element>(x: &[T], start: usize, #[comptime] len: usize) -> Registers<T> {
    let width = width::<T>();
    concat(len / width, &|part: usize| match width {
        2 => load_array::<T, 2>(x, start + part * width),
        4 => load_array::<T, 4>(x, start + part * width),
        8 => load_array::<T, 8>(x, start + part * width),
        _ => load_array::<T, 16>(x, start + part * width),
    })
}

/// Like [`load`], for writing.
#[device]
pub fn store<T: Element>(y: &mut [T], start: usize, values: Registers<T>) {
    let (width, y) = (width::<T>(), y[start..][..values.len()].aligned_mut());
    #[unroll]
    for round in 0..values.len() / width {
        let (at, part) = (round * width, part_of(values, round, width));
        match width {
            2 => y.store_vector::<2>(at, std::array::from_fn(|k| part[k])),
            4 => y.store_vector::<4>(at, std::array::from_fn(|k| part[k])),
            8 => y.store_vector::<8>(at, std::array::from_fn(|k| part[k])),
            _ => y.store_vector::<16>(at, std::array::from_fn(|k| part[k])),
        }
    }
}

/// How many elements `x[start]` is past a boundary.
#[device]
pub fn shift_at<T: Element>(x: &[T], start: usize) -> usize {
    global_address(&x[start]) as usize % VECTOR_BYTES / size_of::<T>()
}

/// Like [`load`] for any start, with one more access, which the next thread's finds in the cache.
/// `x` must have one access's worth of elements before and after.
#[device]
pub fn load_shifted<T: Element>(x: &[T], start: usize, #[comptime] len: usize) -> Registers<T> {
    let shift = shift_at(x, start);
    drop_front(load(x, start - shift, len + width::<T>()), shift, width::<T>() / 2, len)
}

/// `len` values from `count` on, at one select for each bit of `count` from `bit` down.
#[device]
fn drop_front<T: Element>(
    values: Registers<T>,
    count: usize,
    #[comptime] bit: usize,
    #[comptime] len: usize,
) -> Registers<T> {
    if bit == 0 {
        values
    } else {
        let pick = |k: usize| if count & bit == 0 { values[k] } else { values[k + bit] };
        drop_front(Registers::from_fn(len + bit - 1, pick), count, bit / 2, len)
    }
}

/// One access's worth of elements at each of `start`, `start + stride` and so on, as `W`s.
///
/// `start` may have wrapped below zero. What lies outside `x` reads as `padding`. No branch comes
/// between the loads, so that they are all in flight together.
#[device]
pub fn load_padded<T: Number, W: Number>(
    x: &[T],
    start: usize,
    #[comptime] stride: usize,
    #[comptime] rounds: usize,
    padding: W,
) -> Registers<W> {
    let width = width::<T>();
    let span = (rounds - 1) * stride + width;
    let is_inside = start < x.len() && start + span <= x.len();
    let shift = if is_inside { shift_at(x, start) } else { 0 };
    if is_inside && shift == 0 {
        let x = x[start..][..span].aligned();
        cast(concat(rounds, &|round: usize| load_at(x, round * stride, width)))
    } else if is_inside && start >= width && start + span + width <= x.len() {
        let x = x[start - shift..][..span + width].aligned();
        cast(concat(rounds, &|round: usize| {
            drop_front(load_at(x, round * stride, 2 * width), shift, width / 2, width)
        }))
    } else if (start as isize) < x.len() as isize {
        let index = |k: usize| start.wrapping_add(k / width * stride + k % width);
        let values = Registers::from_fn(rounds * width, |k| {
            let index = index(k);
            if index < x.len() { x[index] } else { T::ZERO }
        });
        Registers::from_fn(rounds * width, |k| {
            let (index, value) = (index(k), values[k].cast::<W>());
            if index < x.len() { value } else { padding }
        })
    } else {
        Registers::from_fn(rounds * width, |_| padding)
    }
}

#[device]
pub fn cast<T: Number, W: Number>(values: Registers<T>) -> Registers<W> {
    Registers::from_fn(values.len(), |k| values[k].cast::<W>())
}

/// Stores those of one access's worth of values that fall inside `y`. `start` may have wrapped below zero.
#[device]
pub fn store_clipped<T: Element>(y: &mut [T], start: usize, values: Registers<T>) {
    if start < y.len() && start + values.len() <= y.len() {
        store(y, start, values);
    } else {
        #[unroll]
        for k in 0..values.len() {
            let index = start.wrapping_add(k);
            if index < y.len() {
                y[index] = values[k];
            }
        }
    }
}
