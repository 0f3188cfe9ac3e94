//! The shapes that operations on tiles accept. These run on the host, while the kernel is built.

use crate::{Comptime, Role, refuse};

/// More elements than a thread has registers for, even if they are packed.
const MOST_PER_THREAD: usize = 1024;

pub(super) fn rows(rows: usize, warps: usize) {
    let (role, multiple) = (Role::current(), if warps == 1 { 8 } else { 64 });
    match warps {
        1 => {}
        4 => _ = role.per_warpgroup(),
        _ => refuse(format!("a register tile belongs to 1 warp or to 4, not to {warps}")),
    }
    if !(1..=MOST_PER_THREAD * multiple).contains(&rows) || !rows.is_multiple_of(multiple) {
        refuse(format!("this register tile needs a multiple of {multiple} rows, not {rows}"));
    }
}

pub(super) fn columns(columns: usize, run: usize) {
    let multiple = 4 * run;
    if !(1..=4 * MOST_PER_THREAD).contains(&columns) || !columns.is_multiple_of(multiple) {
        refuse(format!(
            "a register tile of this type needs a multiple of {multiple} columns, not {columns}"
        ));
    }
}

/// Gives how many elements each thread holds.
pub(super) fn shape(shape: impl Comptime<[usize; 2]>, warps: usize, run: usize) -> usize {
    let shape = shape.into_host();
    rows(shape[0], warps);
    columns(shape[1], run);
    let per_thread = shape[0] * shape[1] / (32 * warps);
    if per_thread > MOST_PER_THREAD {
        refuse(format!(
            "each thread would hold {per_thread} elements of tile {shape:?}: take a `part` of it"
        ));
    }
    per_thread
}

pub(super) fn same<const N: usize>(
    what: &str,
    a: impl Comptime<[usize; N]>,
    b: impl Comptime<[usize; N]>,
) {
    let (a, b) = (a.into_host(), b.into_host());
    if a != b {
        refuse(format!("{what} must be equal, but they are {a:?} and {b:?}"));
    }
}

pub(super) fn part(whole: impl Comptime<[usize; 2]>, shape: [usize; 2], index: [usize; 2]) {
    let whole = whole.into_host();
    if !(0..2).all(|at| whole[at].is_multiple_of(shape[at]) && index[at] < whole[at] / shape[at]) {
        refuse(format!("tile {whole:?} has no part {index:?} of shape {shape:?}"));
    }
}

/// Checks `sums += a * b`, where one instruction takes `depth` of K.
pub(super) fn product<S: Comptime<[usize; 2]>>(sums: S, a: S, b: S, depth: usize) {
    let (sums, a, b) = (sums.into_host(), a.into_host(), b.into_host());
    if a[1] != b[0] || sums != [a[0], b[1]] {
        let hint =
            if a[1] == b[1] && sums == [a[0], b[0]] { ": pass `b.transposed()`" } else { "" };
        refuse(format!("a product of {a:?} and {b:?} cannot be added to {sums:?}{hint}"));
    } else if !a[1].is_multiple_of(depth) {
        refuse(format!(
            "a product of these types needs a K that is a multiple of {depth}, not {}",
            a[1]
        ));
    }
}

/// The greatest divisor of `number` that is at most `limit`, or 1.
pub(super) fn divisor(number: usize, limit: usize) -> usize {
    (1..=limit.min(number)).rev().find(|&divisor| number.is_multiple_of(divisor)).unwrap_or(1)
}

/// The greatest power of two that divides `number` and `limit`.
pub(super) fn even_share(number: usize, limit: usize) -> usize {
    1 << (number | limit).trailing_zeros()
}

pub(super) fn bands(shape: impl Comptime<[usize; 2]>) {
    let [rows, _] = shape.into_host();
    if !rows.is_multiple_of(16) {
        refuse(format!("a product of these types needs a multiple of 16 rows, not {rows}"));
    }
}
