use super::{assert_close, normal, other_targets, refusal, seeds};
use crate::support::{device, in_child_process};
use half::{bf16, f16};
use ptx_kernels::{Attention, AttentionElement, AttentionOptions, attention};
use ptx_kernels::{PagedAttention, PagedCache, paged_attention};
use ptx_runtime::{Device, Error, Target};
use rayon::prelude::*;

trait Half: AttentionElement + Into<f64> {
    /// Weights and results are each rounded once.
    const TOLERANCE: f64;

    fn of(value: f32) -> Self;
}

impl Half for bf16 {
    const TOLERANCE: f64 = 1.0 / 128.0;

    fn of(value: f32) -> Self {
        Self::from_f32(value)
    }
}

impl Half for f16 {
    const TOLERANCE: f64 = 1.0 / 1024.0;

    fn of(value: f32) -> Self {
        Self::from_f32(value)
    }
}

fn random<T: Half>(len: usize, seed: u64) -> Vec<T> {
    normal(len, seed).into_iter().map(T::of).collect()
}

fn widened<T: Half>(values: &[T]) -> Vec<f64> {
    values.iter().map(|&value| value.into()).collect()
}

/// One query's result and the logarithm of its sum, given its pairs of a key and a value. Without
/// optimisation, `while` loops are several times as fast as iterators.
fn reference<'a>(
    query: &[f64],
    pairs: impl Iterator<Item = [&'a [f64]; 2]>,
    scale: Option<f32>,
) -> (Vec<f64>, f64) {
    let head = query.len();
    let scale = scale.map_or((head as f64).sqrt().recip(), f64::from);
    let dot = |key: &[f64]| {
        let (mut sum, mut at) = (0.0, 0);
        while at < head {
            (sum, at) = (sum + query[at] * key[at], at + 1);
        }
        sum
    };
    let scored: Vec<_> = pairs.map(|[key, value]| (dot(key) * scale, value)).collect();
    let peak = scored.iter().fold(f64::NEG_INFINITY, |peak, pair| peak.max(pair.0));
    let logarithm = peak + scored.iter().map(|pair| (pair.0 - peak).exp()).sum::<f64>().ln();
    let mut mean = vec![0.0; head];
    for (score, value) in scored {
        let (weight, sums, mut at) = ((score - logarithm).exp(), mean.as_mut_slice(), 0);
        while at < head {
            sums[at] += weight * value[at];
            at += 1;
        }
    }
    (mean, logarithm)
}

#[derive(Clone, Copy)]
struct Case {
    batch: usize,
    /// Of queries, and of keys.
    heads: [usize; 2],
    lengths: [usize; 2],
    head: usize,
    options: AttentionOptions,
    /// Added to every feature of the key at a position. The queries' features are then about 1.
    drift: Option<fn(usize) -> f32>,
}

fn case(heads: [usize; 2], lengths: [usize; 2], head: usize, causal: bool) -> Case {
    let options = AttentionOptions { causal, scale: None };
    Case { batch: 1, heads, lengths, head, options, drift: None }
}

impl Case {
    /// In memory it is `[batch, position, head, feature]`, with a gap after each head.
    fn layout(&self, side: usize) -> ([usize; 4], [usize; 4], usize) {
        let (heads, length, pitch) = (self.heads[side], self.lengths[side], self.head + 8);
        let strides = [length * heads * pitch, pitch, heads * pitch, 1];
        ([self.batch, heads, length, self.head], strides, self.batch * strides[0])
    }

    /// Gives the output's bits. Its gaps must stay as they were.
    #[track_caller]
    fn check<T: Half>(&self, device: &Device) -> Vec<u8> {
        let [(shape, strides, len), (key_shape, key_strides, key_len)] =
            [0, 1].map(|side| self.layout(side));
        let (mut q, mut k, v) = (random::<T>(len, 1), random::<T>(key_len, 2), random(key_len, 3));
        if let Some(drift) = self.drift {
            q = q.iter().map(|&x| T::of(1.0 + x.into() as f32 / 8.0)).collect();
            for (at, x) in k.iter_mut().enumerate() {
                *x = T::of((*x).into() as f32 + drift(at / key_strides[2] % key_shape[2]));
            }
        }
        let ([batch, heads, queries, head], keys) = (shape, key_shape[2]);
        let [exact_q, exact_k, exact_v] = [&q, &k, &v].map(|values| widened(values));
        let rows = (0..batch * heads * queries).into_par_iter().map(|row| {
            let [b, h, i] = [row / queries / heads, row / queries % heads, row % queries];
            let at = b * strides[0] + h * strides[1] + i * strides[2];
            let first = b * key_strides[0] + h / (heads / key_shape[1]) * key_strides[1];
            let seen = (0..keys).filter(|j| !self.options.causal || j + queries <= i + keys);
            let starts = seen.map(|j| first + j * key_strides[2]);
            let pairs = starts.map(|start| [&exact_k[start..], &exact_v[start..]]);
            (at, reference(&exact_q[at..][..head], pairs, self.options.scale))
        });
        let (mut expected, mut logarithms) = (vec![f64::NAN; len], Vec::new());
        for (at, (mean, logarithm)) in rows.collect::<Vec<_>>() {
            expected[at..][..head].copy_from_slice(&mean);
            logarithms.push(logarithm);
        }

        let [q, k, v] = [q, k, v].map(|values| device.upload(&values).unwrap());
        let mut out = device.upload(&vec![T::of(f32::NAN); len]).unwrap();
        let mut sums = device.upload(&vec![f32::NAN; logarithms.len()]).unwrap();
        attention(
            self.options,
            q.view_strided(shape, strides).unwrap(),
            k.view_strided(key_shape, key_strides).unwrap(),
            v.view_strided(key_shape, key_strides).unwrap(),
            out.view_strided_mut(shape, strides).unwrap(),
            Some(sums.view_mut([batch, heads, queries]).unwrap()),
        )
        .unwrap();
        let out = out.to_vec().unwrap();
        assert_close(&out, &expected, T::TOLERANCE);
        assert_close(&sums.to_vec().unwrap(), &logarithms, 2e-5);
        bytemuck::cast_slice(&out).to_vec()
    }
}

#[test]
fn any_lengths_agree_with_the_reference() {
    let device = device();
    for causal in [false, true] {
        // With more queries than keys, the first causal ones see none.
        for lengths in
            [[0, 5], [5, 0], [1, 1], [1, 257], [128, 128], [203, 203], [70, 300], [330, 61]]
        {
            case([1, 1], lengths, 128, causal).check::<bf16>(&device);
            case([1, 1], lengths, 64, causal).check::<f16>(&device);
        }
    }
    case([1, 1], [150, 1030], 64, true).check::<f16>(&device);
    if !device.is_simulator() {
        case([4, 2], [1300, 1300], 64, true).check::<bf16>(&device);
        case([4, 2], [1100, 1500], 128, true).check::<f16>(&device);
        case([4, 2], [1500, 1100], 64, false).check::<bf16>(&device);
        // Each block takes several tiles, of which some see no key.
        Case { batch: 9, ..case([8, 2], [520, 270], 128, true) }.check::<bf16>(&device);
        case([1, 1], [200, 16_400], 128, true).check::<f16>(&device);
    }
}

#[test]
fn blocks_take_many_tiles_of_grouped_heads() {
    let device = device();
    for (causal, head) in [(false, 128), (true, 64)] {
        Case { batch: 23, ..case([6, 2], [3, 5], head, causal) }.check::<bf16>(&device);
    }
    Case { batch: 2, ..case([2, 1], [200, 150], 128, true) }.check::<bf16>(&device);
}

#[test]
fn scores_may_rise_fall_or_lie_far_from_zero() {
    let drifts: [fn(usize) -> f32; 5] = [
        |key| key as f32 / 30.0,
        |key| key as f32 / -30.0,
        |key| -20.0 - key as f32 / 100.0,
        |key| if key == 200 { 30.0 } else { 0.0 },
        // Just within the headroom of a base, so that weights are far above 1.
        |key| if key / 128 == 1 { 0.6 } else { 0.0 },
    ];
    for device in [device(), Device::simulator(Target::Sm80)] {
        for drift in drifts {
            Case { drift: Some(drift), ..case([1, 1], [20, 400], 64, true) }.check::<f16>(&device);
        }
        let options = AttentionOptions { causal: true, scale: Some(2.0) };
        Case { options, ..case([1, 1], [150, 140], 64, true) }.check::<f16>(&device);
    }
}

#[test]
fn other_targets_and_orders_give_the_same() {
    let (ragged, pages) = (case([2, 1], [140, 170], 128, true), Paged::new([4, 2], 128, &[300, 9]));
    for device in other_targets() {
        ragged.check::<bf16>(&device);
        pages.check::<bf16>(&device);
    }
    let results =
        seeds().map(|device| (ragged.check::<bf16>(&device), pages.check::<bf16>(&device)));
    assert!(results.iter().all(|result| *result == results[0]));
    Case { batch: 23, ..case([6, 3], [3, 5], 128, false) }
        .check::<bf16>(&Device::simulator(Target::Sm86));
}

#[test]
fn a_plan_takes_one_cache_for_all_sequences() -> Result<(), Error> {
    let device = device();
    let (plan, stream) = (Attention::new(&device, 64)?, device.new_stream()?);
    let (q, k) = (random::<f16>(3 * 64, 1), random::<f16>(150 * 64, 2));
    let (queries, keys) = (widened(&q), widened(&k));
    let mean = |query| reference(query, keys.chunks(64).map(|key| [key; 2]), None).0;
    let expected = Vec::from_iter(queries.chunks(64).flat_map(mean));

    let (q, k, mut out) = (device.upload(&q)?, device.upload(&k)?, device.zeros(3 * 64)?);
    let (shape, k) = ([3, 1, 1, 64], k.view_strided([3, 1, 150, 64], [0, 0, 64, 1])?);
    let options = AttentionOptions::default();
    plan.run(&stream, options, q.view(shape)?, k.clone(), k, out.view_mut(shape)?, None)?;
    assert_close(&out.to_vec()?, &expected, f16::TOLERANCE);
    Ok(())
}

#[test]
fn operands_that_do_not_match_are_refused() {
    let device = device();
    let (x, mut y) = (device.zeros::<f16>(1 << 14).unwrap(), device.zeros::<f16>(1 << 14).unwrap());
    let mut sums = device.zeros::<f32>(64).unwrap();
    let dense =
        |[_, heads, length, head]: [usize; 4]| [heads * length * head, length * head, head, 1];
    let mut run =
        |scale, [q, k, v, out]: [[usize; 4]; 4], offset: usize, logarithms: [usize; 3]| {
            let x = x.slice(offset..)?;
            let [q, k, v] = [q, k, v].map(|shape| x.view_strided(shape, dense(shape)).unwrap());
            let out = y.view_strided_mut(out, dense(out))?;
            let sums = sums.view_strided_mut(logarithms, [32, 8, 1])?;
            attention(AttentionOptions { causal: false, scale }, q, k, v, out, Some(sums))
        };
    let (q, k, rows) = ([2, 4, 3, 64], [2, 2, 5, 64], [2, 4, 3]);
    run(None, [q, k, k, q], 0, rows).unwrap();
    for (shapes, words) in [
        ([[2, 4, 3, 32]; 4], "64 or 128 features, not 32"),
        ([q, [1, 2, 5, 64], k, q], "`k` has shape [1, 2, 5, 64]"),
        ([q, k, [2, 2, 6, 64], q], "`v` has shape [2, 2, 6, 64]"),
        ([q, k, k, k], "`out` has shape [2, 2, 5, 64]"),
        ([q, [2, 3, 5, 64], [2, 3, 5, 64], q], "4 query heads cannot share 3"),
    ] {
        let refusal = refusal(run(None, shapes, 0, rows));
        assert!(refusal.contains(words), "{refusal}");
    }
    assert!(refusal(run(None, [q, k, k, q], 4, rows)).contains("start on 16 bytes"));
    assert!(refusal(run(None, [q, k, k, q], 0, [2, 4, 4])).contains("`log_sum_exp` has shape"));
    for scale in [0.0, -1.0, f32::NAN, f32::INFINITY] {
        assert!(refusal(run(Some(scale), [q, k, k, q], 0, rows)).contains("positive and finite"));
    }
}

/// Sequences whose pages are scattered over a cache that is otherwise NaN.
#[derive(Clone)]
struct Paged {
    heads: [usize; 2],
    head: usize,
    page_size: usize,
    lengths: Vec<u32>,
}

impl Paged {
    fn new(heads: [usize; 2], head: usize, lengths: &[u32]) -> Self {
        Self { heads, head, page_size: 16, lengths: lengths.to_vec() }
    }

    #[track_caller]
    fn check<T: Half>(&self, device: &Device) -> Vec<u8> {
        let Self { heads: [heads, key_heads], head, page_size, ref lengths } = *self;
        let (batch, longest) = (lengths.len(), lengths.iter().max().map_or(0, |&most| most));
        let per_row = (longest as usize).div_ceil(page_size) + 1;
        let (pages, position) = (batch * per_row, key_heads * head);
        let (shape, strides) =
            ([pages, key_heads, page_size, head], [page_size * position, head, position, 1]);
        let q = random::<T>(batch * heads * head, 1);
        let [mut k, mut v] = [(); 2].map(|()| vec![T::of(f32::NAN); pages * strides[0]]);
        let (mut table, mut expected) = (vec![u32::MAX; pages], Vec::new());
        let queries = widened(&q);
        for (sequence, &length) in lengths.iter().enumerate() {
            let mut exact = Vec::new();
            for key in 0..length as usize {
                let entry = sequence * per_row + key / page_size;
                table[entry] = (entry * 10_007 % pages) as u32;
                let start = table[entry] as usize * strides[0] + key % page_size * position;
                k[start..][..position].copy_from_slice(&random(position, start as u64));
                v[start..][..position].copy_from_slice(&random(position, start as u64 + 1));
                exact.push([&k, &v].map(|x| widened(&x[start..][..position])));
            }
            for own in 0..heads {
                let offset = own / (heads / key_heads) * head;
                let pairs = exact.iter().map(|[key, value]| [&key[offset..], &value[offset..]]);
                expected.extend(reference(&queries[expected.len()..][..head], pairs, None).0);
            }
        }

        let [q, k, v] = [q, k, v].map(|values| device.upload(&values).unwrap());
        let (table, lengths) = (device.upload(&table).unwrap(), device.upload(lengths).unwrap());
        let cache = PagedCache {
            keys: k.view_strided(shape, strides).unwrap(),
            values: v.view_strided(shape, strides).unwrap(),
            page_table: table.view([batch, per_row]).unwrap(),
            lengths: lengths.slice(..).unwrap(),
        };
        let mut out = device.upload(&vec![T::of(f32::NAN); q.len()]).unwrap();
        let plan = PagedAttention::new(device, head).unwrap();
        let mut workspace = device.upload(&vec![0xff; plan.workspace_bytes(batch, heads)]).unwrap();
        let (stream, shape) = (device.new_stream().unwrap(), [batch, heads, head]);
        let (q, output) = (q.view(shape).unwrap(), out.view_mut(shape).unwrap());
        plan.run(&stream, None, q, cache, output, &mut workspace).unwrap();
        let out = out.to_vec().unwrap();
        assert_close(&out, &expected, T::TOLERANCE);
        bytemuck::cast_slice(&out).to_vec()
    }
}

#[test]
fn pages_of_ragged_sequences_agree_with_the_reference() {
    let device = device();
    Paged::new([8, 2], 128, &[1, 0, 16, 17, 700, 256]).check::<bf16>(&device);
    Paged::new([2, 2], 128, &[]).check::<bf16>(&device);
    // Sequences of one part, the last with more pages than its warps look up at once.
    Paged::new([3, 1], 128, &[0, 70, 200]).check::<f16>(&device);
    Paged::new([1, 1], 64, &[[0, 3].repeat(65), vec![2200]].concat()).check::<bf16>(&device);
    // As long as this, the whole batch would be too much for a hint to the cache.
    Paged::new([1, 1], 128, &[vec![0; 255], vec![2100]].concat()).check::<bf16>(&device);
    // More query heads than a warp takes, and more parts than one lane joins.
    Paged { page_size: 48, ..Paged::new([38, 2], 64, &[333, 47]) }.check::<f16>(&device);
    Paged { page_size: 256, ..Paged::new([1, 1], 64, &[17_000]) }.check::<f16>(&device);
}

/// One sequence, with a table of two pages, in a cache of four.
fn decode(page_size: usize, table: [u32; 2], lengths: &[u32]) -> Result<(), Error> {
    let device = device();
    let (q, mut out) = (device.zeros::<f16>(64)?, device.zeros(64)?);
    let (x, shape) = (device.zeros::<f16>(4 * page_size * 64)?, [4, 1, page_size, 64]);
    let (table, lengths) = (device.upload(&table)?, device.upload(lengths)?);
    let (keys, values, page_table) = (x.view(shape)?, x.view(shape)?, table.view([1, 2])?);
    let cache = PagedCache { keys, values, page_table, lengths: lengths.slice(..)? };
    paged_attention(None, q.view([1, 1, 64])?, cache, out.view_mut([1, 1, 64])?)?;
    device.synchronize()
}

#[test]
fn a_cache_without_pages_gives_zeros() -> Result<(), Error> {
    let device = device();
    let (q, mut out) = (device.upload(&[f16::ONE; 64])?, device.upload(&[f16::NAN; 64])?);
    let (none, lengths) = (q.slice(..0)?, device.upload(&[0])?);
    let (keys, table) = (none.view([0, 1, 16, 64])?, lengths.slice(..0)?);
    let (page_table, lengths) = (table.view([1, 0])?, lengths.slice(..)?);
    let cache = PagedCache { keys: keys.clone(), values: keys, page_table, lengths };
    paged_attention(None, q.view([1, 1, 64])?, cache, out.view_mut([1, 1, 64])?)?;
    assert_eq!(out.to_vec()?, [f16::ZERO; 64]);
    Ok(())
}

#[test]
fn a_cache_may_repeat_one_row() -> Result<(), Error> {
    let device = device();
    let (row, mut out) = (device.upload(&[f16::ONE; 128])?, device.zeros(128)?);
    let (table, lengths) = (device.upload(&[2, 0, 1])?, device.upload(&[40])?);
    let keys = row.view_strided([3, 2, 16, 64], [0, 0, 0, 1])?;
    let (page_table, lengths) = (table.view([1, 3])?, lengths.slice(..)?);
    let cache = PagedCache { keys: keys.clone(), values: keys, page_table, lengths };
    paged_attention(None, row.view([1, 2, 64])?, cache, out.view_mut([1, 2, 64])?)?;
    assert_eq!(out.to_vec()?, [f16::ONE; 128]);
    Ok(())
}

#[test]
fn a_large_batch_needs_no_larger_workspace() -> Result<(), Error> {
    let plan = PagedAttention::<f16>::new(&device(), 64)?;
    assert_eq!(plan.workspace_bytes(usize::MAX, 64), plan.workspace_bytes(16, 64));
    assert!(plan.workspace_bytes(16, 64) < 2 << 20);
    Ok(())
}

#[test]
fn a_cache_that_does_not_match_is_refused() {
    decode(16, [3, 0], &[32]).unwrap();
    assert!(refusal(decode(24, [3, 0], &[32])).contains("a multiple of 16 positions, not 24"));
    assert!(refusal(decode(16, [3, 0], &[32, 1])).contains("`lengths` has shape [2]"));
}

#[test]
fn a_length_beyond_the_page_table_is_reported() {
    in_child_process(|| {
        let error = decode(16, [3, 0], &[33]).unwrap_err().to_string();
        assert!(error.contains("has 33 keys, but its row of the page table holds 32"), "{error}");
    });
}

#[test]
fn a_page_outside_the_cache_is_reported() {
    in_child_process(|| {
        let error = decode(16, [3, 4], &[17]).unwrap_err().to_string();
        assert!(error.contains("has extent 4 but the index is 4"), "{error}");
    });
}

#[test]
fn a_whole_page_outside_the_cache_is_reported() {
    in_child_process(|| {
        let error = decode(16, [3, 4], &[32]).unwrap_err().to_string();
        assert!(error.contains("has extent 4 but the index is 4"), "{error}");
    });
}
