//! Decoding: one new query for each sequence, against keys and values that lie in pages.

mod attend;
mod join;
mod split;

use super::operands::{
    AttentionElement, Input, Output, check_counts, check_groups, check_head, check_operand,
    log2_scale,
};
use crate::check::{self, require};
use attend::attend_part;
use join::join_parts;
use ptx_dsl::{LoadMap, View, ViewMut};
use ptx_runtime::access::Writable;
use ptx_runtime::{Buffer, Device, Error, Grid, LoadedKernel, Slice, Stream};
use split::{KEYS, Split};

/// The keys and values of a batch of sequences, in pages of a multiple of 16 positions.
#[derive(Clone, Debug)]
pub struct PagedCache<'a, T: AttentionElement> {
    /// `[page, head, position, feature]`, in any order in memory that has the features last.
    pub keys: Input<'a, T, 4>,
    /// Of the same shape as the keys.
    pub values: Input<'a, T, 4>,
    /// Row `i` has the pages of sequence `i`, in order. Entries past its length are not read.
    pub page_table: Input<'a, u32, 2>,
    /// How many keys each sequence has.
    pub lengths: Slice<'a, u32>,
}

/// [`attention`](super::attention) of one query for each sequence and head, to all of the sequence's
/// keys. `q` and `out` are `[batch, head, feature]`. A sequence with no keys gets zeros.
///
/// # Errors
/// As for `attention`, and pages that are no multiple of 16 positions. A page or a length that is
/// out of range fails a check in the kernel, which the next synchronising call reports.
pub fn paged_attention<T: AttentionElement>(
    scale: Option<f32>,
    q: Input<'_, T, 3>,
    cache: PagedCache<'_, T>,
    out: Output<'_, T, 3>,
) -> Result<(), Error> {
    let (device, [batch, heads, head_size]) = (q.device().clone(), q.shape());
    let plan = PagedAttention::new(&device, head_size)?;
    let split = plan.split(&q, &cache, &out)?;
    let mut workspace = device.scratch(plan.bytes(split.stored_parts() * batch * heads))?;
    plan.run(&device.default_stream(), scale, q, cache, out, &mut workspace)
}

type Aligned<T, const RANK: usize> = View<'static, T, RANK, 16>;
type AlignedMut<T, const RANK: usize> = ViewMut<'static, T, RANK, 16>;
type AttendParameters<T> = (
    Split,
    f32,
    Aligned<T, 3>,
    Aligned<T, 4>,
    Aligned<T, 4>,
    Option<&'static LoadMap<T, 4>>,
    Option<&'static LoadMap<T, 4>>,
    View<'static, u32, 2>,
    &'static [u32],
    AlignedMut<f32, 3>,
    ViewMut<'static, f32, 2>,
    Option<AlignedMut<T, 3>>,
);
type JoinParameters<T> =
    (Split, &'static [u32], Aligned<f32, 3>, View<'static, f32, 2>, AlignedMut<T, 3>);

/// The plan of [`paged_attention`], for one size of head and all other sizes.
#[derive(Clone, Debug)]
pub struct PagedAttention<T: AttentionElement> {
    head: usize,
    pub(super) attend: LoadedKernel<AttendParameters<T>>,
    join: LoadedKernel<JoinParameters<T>>,
}

impl<T: AttentionElement> PagedAttention<T> {
    /// Compiles the kernels for heads of 64 or 128 features, unless the device has them already.
    pub fn new(device: &Device, head_size: usize) -> Result<Self, Error> {
        check_head(head_size)?;
        let attend = device.load_once(head_size, attend_part::<T>)?;
        let join = device.load_once(head_size, join_parts::<T>)?;
        Ok(Self { head: head_size, attend, join })
    }

    /// The workspace for up to `batch` sequences of `heads` query heads, of any lengths.
    pub fn workspace_bytes(&self, batch: usize, heads: usize) -> usize {
        self.bytes(Split::most_rows(batch, heads))
    }

    /// Each row has a mean and a logarithm.
    fn bytes(&self, rows: usize) -> usize {
        rows * (self.head + 1) * size_of::<f32>()
    }

    /// Checks the operands.
    fn split(
        &self,
        q: &Input<'_, T, 3>,
        cache: &PagedCache<'_, T>,
        out: &Output<'_, T, 3>,
    ) -> Result<Split, Error> {
        let ([batch, heads, _], [pages, key_heads, page_size, _]) = (q.shape(), cache.keys.shape());
        check_operand("q", q, [batch, heads, self.head])?;
        check_operand("keys", &cache.keys, [pages, key_heads, page_size, self.head])?;
        check_operand("values", &cache.values, cache.keys.shape())?;
        check_operand("out", out, q.shape())?;
        let most_pages = cache.page_table.shape()[1];
        check::shape("page_table", cache.page_table.shape(), [batch, most_pages])?;
        check::shape("lengths", [cache.lengths.len()], [batch])?;
        require(page_size > 0 && page_size.is_multiple_of(KEYS), || {
            format!("a page has a multiple of {KEYS} positions, not {page_size}")
        })?;
        check_groups(heads, key_heads)?;
        let capacity = most_pages.max(1).saturating_mul(page_size);
        check_counts(&[batch, heads], capacity)?;
        Ok(Split::new([batch, heads, key_heads, self.head], page_size, capacity))
    }

    /// Puts the operation on the stream. It never allocates, synchronises or compiles.
    ///
    /// # Errors
    /// As for [`paged_attention`], heads of another size than the plan's, and a workspace that is
    /// too small or does not start on a multiple of 16 bytes.
    pub fn run(
        &self,
        stream: &Stream,
        scale: Option<f32>,
        q: Input<'_, T, 3>,
        cache: PagedCache<'_, T>,
        out: Output<'_, T, 3>,
        workspace: &mut Buffer<u8, impl Writable>,
    ) -> Result<(), Error> {
        let (split, scale) = (self.split(&q, &cache, &out)?, log2_scale(scale, self.head)?);
        let PagedCache { keys, values, page_table, lengths } = cache;
        let ([batch, heads, head], parts) = (q.shape(), split.stored_parts());
        let rows = batch * heads;
        if rows == 0 {
            return Ok(());
        }
        let mut numbers = check::workspace::<f32>(workspace, self.bytes(parts * rows))?;
        let (mut means, mut logarithms) = numbers.split_at_mut(parts * rows * head)?;

        let (own_means, own_logarithms) =
            (means.view_mut([parts, rows, head])?, logarithms.view_mut([rows, parts])?);
        let (whole, joined) = if parts == 0 { (Some(out), None) } else { (None, Some(out)) };
        let is_mapped = attend::uses_tma(self.attend.device().target()) && keys.shape()[0] > 0;
        let tile = attend::layout(head).with_rank();
        let map = |all: &Input<'_, T, 4>| is_mapped.then(|| all.load_map(tile)).transpose();
        let (k_map, v_map) = (map(&keys)?, map(&values)?);
        let arguments = (
            split,
            scale,
            q,
            keys,
            values,
            k_map.as_ref(),
            v_map.as_ref(),
            page_table,
            &lengths,
            own_means,
            own_logarithms,
            whole,
        );
        self.attend.launch_on(stream, Grid::blocks(batch * split.blocks()), arguments)?;
        let Some(out) = joined else { return Ok(()) };
        let (means, logarithms) =
            (means.view([parts, rows, head])?, logarithms.view([rows, parts])?);
        let grid = Grid::covering(rows * head / 4 * split.joiners as usize).dependent();
        self.join.launch_on(stream, grid, (split, &lengths, means, logarithms, out))
    }
}
