//! Bulk and tensor copies, reductions, prefetches, and edits of tensor maps.
//!
//! Each kernel fills its tile from a buffer, has one thread run the form, and writes the tile back.
//! The tile and the tensor must end with the same bits on both sides, but for the payload of a NaN
//! that a sum of `f64` gives.

mod geometry;

use crate::harness::{Case, random, tensor_map};
use geometry::{Geometry, TENSOR_BYTES, TILE_BYTES, Wish};
use ptx_dsl_ir::{AtomicOp, MapField, Op, Rank, Scope, Space, Type};
use ptx_sim::{Class, TensorElement, TensorMap};
use rand::Rng;
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use std::sync::OnceLock;

/// Random maps for each form of a load or a store.
const ROUNDS: usize = 6;

pub fn cases(forms: &[Op]) -> Vec<Case> {
    let (mut cases, random) = (Vec::new(), &mut random(5));
    let hints: Vec<Op> = forms.iter().copied().filter(|&op| is_hint(op)).collect();
    for &op in forms {
        let kernels = match op {
            Op::BulkLoad { multicast: false, .. }
            | Op::BulkStore { .. }
            | Op::BulkReduce { .. }
            | Op::BulkPrefetch { .. } => {
                vec![bulk(op, random)]
            }
            Op::TensorLoad { rank, .. } => copies(op, rank, [false, false], random),
            Op::Im2colLoad { rank, .. } => copies(op, rank, [true, false], random),
            Op::TensorStore { rank, .. } => copies(op, rank, [false, true], random),
            Op::Im2colStore { rank, .. } => copies(op, rank, [true, true], random),
            Op::TensorReduce { rank, im2col, .. } => copies(op, rank, [im2col, true], random),
            Op::TensorPrefetch { rank, im2col, .. } => copies(op, rank, [im2col, false], random),
            Op::TensormapReplace { field, space, .. } => {
                let count = if field == MapField::Element { TensorElement::ALL.len() } else { 3 };
                (0..count).map(|round| edit(field, space, Scope::Gpu, round, random)).collect()
            }
            Op::TensormapPublish { scope } => {
                vec![edit(MapField::Extent, Space::Shared, scope, 0, random)]
            }
            Op::FenceTensormapRelease { scope } | Op::FenceTensormapAcquire { scope } => {
                vec![edit(MapField::Extent, Space::Global, scope, 0, random)]
            }
            _ if hints.first() == Some(&op) => vec![hinted(&hints, random)],
            _ => continue,
        };
        cases.extend(
            kernels.into_iter().enumerate().map(|(round, it)| it.case(format!("{op} #{round}"))),
        );
    }
    cases
}

struct Kernel {
    geometry: Geometry,
    /// What the host gives, if edits make `geometry`'s map of it.
    unedited: Option<TensorMap>,
    /// What the whole warp does first.
    preparation: String,
    /// What the first thread does.
    action: String,
    /// The bytes that it loads.
    expects: usize,
    /// Whether NaNs of 64 bits may differ.
    sums_f64: bool,
    /// Whether the first block of two loads for both.
    multicast: bool,
}

impl Kernel {
    fn new(geometry: Geometry, action: String, expects: usize) -> Self {
        Self {
            geometry,
            unedited: None,
            preparation: String::new(),
            action,
            expects,
            sums_f64: false,
            multicast: false,
        }
    }

    fn case(self, name: String) -> Case {
        let Self { geometry, unedited, preparation, action, expects, sums_f64, multicast } = self;
        let (blocks, directive, sync) = match multicast {
            true => (2, ".reqnctapercluster 2", "barrier.cluster.arrive; barrier.cluster.wait;"),
            false => (1, "", "bar.sync 0;"),
        };
        let each_word = |label, body| {
            format!(
                "mad.wide.u32 %at, %t, 16, %scratch; mov.u32 %slot, tile; mad.lo.u32 %slot, %t, 16, %slot;
                mov.u32 %n, 0; {label}: {body} add.u64 %at, %at, 512; add.u32 %slot, %slot, 512;
                add.u32 %n, %n, 512; setp.lt.u32 %p, %n, {TILE_BYTES}; @%p bra {label};"
            )
        };
        let fill = each_word(
            "fill",
            "ld.global.v2.u64 {%a, %b}, [%at]; st.shared.v2.u64 [%slot], {%a, %b};",
        );
        let show = each_word(
            "show",
            "ld.shared.v2.u64 {%a, %b}, [%slot]; st.global.v2.u64 [%at], {%a, %b};",
        );
        let text = format!(
            ".const .align 64 .b8 constant[128];
            .visible .entry copy(.param .u64 tensor, .param .u64 scratch, .param .u64 passed, .param .u64 maps, .param .align 64 .b8 map[128]) {directive} {{
            .shared .align 1024 .b8 tile[{TILE_BYTES}]; .shared .align 128 .b8 draft[128]; .shared .align 8 .b64 bar;
            .local .align 8 .b64 own;
            .reg .b64 %tensor, %scratch, %maps, %map, %policy, %at, %a, %b, %start;
            .reg .b32 %t, %block, %slot, %n; .reg .b16 %h<4>; .reg .pred %first, %p, %late;
            ld.param.u64 %tensor, [tensor]; ld.param.u64 %scratch, [scratch]; ld.param.u64 %maps, [maps];
            cvta.param.u64 %map, map; mov.u32 %t, %tid.x; setp.eq.u32 %first, %t, 0; mov.b16 %h3, 3;
            mov.u32 %block, %ctaid.x; mad.wide.u32 %scratch, %block, {TILE_BYTES}, %scratch;
            createpolicy.fractional.L2::evict_first.b64 %policy, 1.0;
            {fill}
            @%first mbarrier.init.shared.b64 [bar], 1;
            {preparation}
            fence.proxy.async; {sync}
            @!%first bra done;
            mbarrier.arrive.expect_tx.shared.b64 _, [bar], {expects};
            setp.ne.u32 %p, %block, 0; @%p bra wait;
            {action}
            cp.async.bulk.commit_group; cp.async.bulk.wait_group.read 0; cp.async.bulk.wait_group 0;
            wait: mov.u64 %start, %globaltimer;
            poll: mbarrier.try_wait.parity.shared.b64 %p, [bar], 0;
            mov.u64 %a, %globaltimer; sub.u64 %a, %a, %start; setp.gt.or.u64 %late, %a, 200000000, %p;
            @!%late bra poll;
            ld.param.u64 %a, [passed]; mad.wide.u32 %a, %block, 4, %a; @%p st.global.u32 [%a], 1;
            done: {sync}
            {show}
            }}"
        );
        let (given, is_edited) = (unedited.unwrap_or(geometry.map), unedited.is_some());
        let encode = move |side, at: &[u64]| {
            tensor_map::encode(side, &TensorMap { address: at[0] + given.address, ..given })
        };
        let data = numbers(geometry.map.element.bytes());
        let words = if is_edited { TENSOR_BYTES } else { geometry.tensor_bytes() } / 8;
        let is_nan = |bits| f64::from_bits(bits).is_nan();
        Case::new(name, text)
            .grid([blocks as u32, 1, 1])
            .allow(Class::TensorEdge)
            .allow(Class::SwizzleAlignment)
            .output_within(&data[..words], move |_, a, b| {
                a == b || (sums_f64 && is_nan(a) && is_nan(b))
            })
            .output(&data[TENSOR_BYTES / 8..].repeat(blocks))
            .output_within(&vec![0u32; blocks], |_, a, b| a == 1 && b == 1)
            .computed_input(encode)
            .computed(encode)
    }
}

/// Words for a tensor and a tile, of elements with this size: small, special and ordinary ones.
fn numbers(bytes: u64) -> &'static [u64] {
    static POOLS: [OnceLock<Vec<u64>>; 4] = [const { OnceLock::new() }; 4];
    POOLS[bytes.ilog2() as usize].get_or_init(|| {
        let (bits, random) = (8 * bytes as u32, &mut random(bytes));
        let mut element = || {
            let (any, sign) = (random.random::<u64>(), u64::from(random.random::<bool>()) << 63);
            let leading = match random.random_range(0..6) {
                0 => sign | (any % 4) << (64 - bits),
                1 => {
                    sign | [0x7c00, 0x7f80, 0x7ff0, 0x7fff, 0x0080, 0x0400, 0x0010]
                        [any as usize % 7]
                        << 48
                }
                2 | 3 => sign | 0x3f << 56 | any >> 8,
                _ => any,
            };
            leading >> (64 - bits)
        };
        let mut word = || (0..64).step_by(bits as usize).fold(0, |word, at| word | element() << at);
        (0..(TENSOR_BYTES + TILE_BYTES) / 8).map(|_| word()).collect()
    })
}

fn policy(mut op: Op) -> &'static str {
    if op.cache_hint_mut().is_some_and(|hint| *hint) { ", %policy" } else { "" }
}

fn bulk(op: Op, random: &mut SmallRng) -> Kernel {
    let ty = if let Op::BulkReduce { ty, .. } = op { ty } else { Type::U8 };
    let element = TensorElement::ALL.into_iter().find(|it| it.ty().bits() == ty.bits()).unwrap();
    let map = TensorMap::tiled(0, element, &[8192 / element.bytes()], &[], &[16]);
    let [global, shared, bytes] =
        [0..64, 0..64, 200..400].map(|chunks| 16 * random.random_range(chunks));
    let (global, shared) = (format!("[%tensor+{global}]"), format!("[tile+{shared}]"));
    let (operands, expects) = match op {
        Op::BulkLoad { .. } => (format!("{shared}, {global}, {bytes}, [bar]"), bytes),
        Op::BulkPrefetch { .. } => (format!("{global}, {bytes}"), 0),
        _ => (format!("{global}, {shared}, {bytes}"), 0),
    };
    let geometry = Geometry { map, coordinates: Vec::new(), offsets: Vec::new(), shift: 0 };
    let action = format!("{op} {operands}{};", policy(op));
    Kernel { sums_f64: ty == Type::F64, ..Kernel::new(geometry, action, expects) }
}

fn copies(op: Op, rank: Rank, [im2col, stores]: [bool; 2], random: &mut SmallRng) -> Vec<Kernel> {
    let mut elements = TensorElement::ALL.to_vec();
    let (count, mut sums) =
        (if matches!(op, Op::TensorPrefetch { .. }) { 1 } else { ROUNDS }, false);
    if let Op::TensorReduce { operation, hint, .. } = op {
        elements.retain(|it| Op::bulk_reduce(operation, it.ty(), false).form().illegal.is_none());
        sums = operation == AtomicOp::Add;
        if hint || rank != Rank::D2 {
            elements = vec![*elements.choose(random).unwrap()];
        }
    } else {
        elements = elements.choose_multiple(random, count).copied().collect();
    }
    let kernel = |element| {
        let geometry =
            Geometry::random(Wish { rank: rank.count().into(), element, im2col, stores }, random);
        Kernel { sums_f64: sums && element == TensorElement::F64, ..copy(op, geometry, "%map") }
    };
    elements.into_iter().map(kernel).collect()
}

fn copy(op: Op, geometry: Geometry, map: &str) -> Kernel {
    let Geometry { coordinates, offsets, shift, .. } = &geometry;
    let listed = |items: Vec<String>| format!("{{{}}}", items.join(", "));
    let map = format!("[{map}, {}]", listed(coordinates.iter().map(i64::to_string).collect()));
    let moves: String =
        offsets.iter().enumerate().map(|(at, n)| format!("mov.b16 %h{at}, {n};")).collect();
    let offsets = match offsets.len() {
        0 => String::new(),
        count => format!(", {}", listed((0..count).map(|at| format!("%h{at}")).collect())),
    };
    let (operands, expects) = match op {
        Op::TensorLoad { multicast, .. } | Op::Im2colLoad { multicast, .. } => {
            let mask = if multicast { ", %h3" } else { "" };
            (format!("[tile+{shift}], {map}, [bar]{offsets}{mask}"), geometry.box_bytes())
        }
        Op::TensorPrefetch { .. } => (format!("{map}{offsets}"), 0),
        _ => (format!("{map}, [tile+{shift}]"), 0),
    };
    let multicast = matches!(
        op,
        Op::TensorLoad { multicast: true, .. } | Op::Im2colLoad { multicast: true, .. }
    );
    Kernel {
        multicast,
        ..Kernel::new(geometry, format!("{moves} {op} {operands}{};", policy(op)), expects)
    }
}

/// Loads through a map that differs in one field until it is edited.
fn edit(
    field: MapField,
    space: Space,
    scope: Scope,
    round: usize,
    random: &mut SmallRng,
) -> Kernel {
    let rank = if field == MapField::Rank { 1 + round } else { [2, 5, 3][round % 3] };
    let element = TensorElement::ALL[if field == MapField::Element { round } else { 7 }];
    let mut geometry =
        Geometry::random(Wish { rank, element, im2col: false, stores: false }, random);
    if field == MapField::Element {
        (geometry.map.swizzle_bytes, geometry.map.fills_nan) = (0, false);
    }
    let (given, values) = undo(field, geometry.map);

    let is_shared = space == Space::Shared;
    let ty =
        if matches!(field, MapField::Address | MapField::Stride) { Type::B64 } else { Type::B32 };
    let (op, map) =
        (Op::TensormapReplace { field, space, ty }, if is_shared { "draft" } else { "%maps" });
    let edits: String =
        values.iter().map(|value| format!("@%first {op} [{map}], {value};")).collect();
    let preparation = match is_shared {
        true => format!(
            "mad.wide.u32 %at, %t, 4, %maps; mov.u32 %slot, draft; mad.lo.u32 %slot, %t, 4, %slot;
            ld.global.u32 %n, [%at]; st.shared.u32 [%slot], %n; bar.warp.sync -1;
            {edits} bar.warp.sync -1; {} [%maps], [draft], 128;",
            Op::TensormapPublish { scope }
        ),
        false => format!("{edits} {};", Op::FenceTensormapRelease { scope }),
    };
    let rank = Rank::new(rank).unwrap();
    let load = Op::TensorLoad { rank, space: Space::SharedCluster, multicast: false, hint: false };
    let kernel = copy(load, geometry, "%maps");
    let action = format!("{} [%maps], 128; {}", Op::FenceTensormapAcquire { scope }, kernel.action);
    Kernel { unedited: Some(given), preparation, action, ..kernel }
}

/// Another valid map, and the operands of the edits that turn it into this one.
fn undo(field: MapField, map: TensorMap) -> (TensorMap, Vec<String>) {
    let rank = usize::from(map.rank);
    let each =
        |values: &[u64]| values.iter().enumerate().map(|(at, n)| format!("{at}, {n}")).collect();
    let one = |value: usize| vec![value.to_string()];
    match field {
        MapField::Address => (TensorMap { address: 16, ..map }, vec!["%tensor".into()]),
        MapField::Rank => {
            let mut given = TensorMap { rank: map.rank + 1, ..map };
            (given.extents[rank], given.box_extents[rank], given.strides[rank - 1]) = (3, 2, 16);
            (given, one(rank - 1))
        }
        MapField::BoxExtent => (
            TensorMap { box_extents: [4, 1, 1, 1, 1], ..map },
            each(&map.box_extents.map(u64::from)[..rank]),
        ),
        MapField::Extent => (TensorMap { extents: [1; 5], ..map }, each(&map.extents[..rank])),
        MapField::Stride => (TensorMap { strides: [16; 4], ..map }, each(&map.strides[..rank - 1])),
        MapField::ElementStride => (
            TensorMap { element_strides: [1, 4, 4, 4, 4], ..map },
            each(&map.element_strides.map(u64::from)[..rank]),
        ),
        MapField::Element => {
            let number = TensorElement::ALL.iter().position(|&it| it == map.element).unwrap();
            (TensorMap { element: TensorElement::U64, ..map }, one(number))
        }
        MapField::Interleave => (map, one(0)),
        MapField::Swizzle => {
            let number = (map.swizzle_bytes / 16).checked_ilog2().unwrap_or(0) as usize;
            (TensorMap { swizzle_bytes: if number == 0 { 128 } else { 0 }, ..map }, one(number))
        }
        MapField::Fill => {
            (TensorMap { fills_nan: !map.fills_nan, ..map }, one(map.fills_nan.into()))
        }
    }
}

fn is_hint(op: Op) -> bool {
    op.creates_policy()
        || matches!(op, Op::Prefetch { .. } | Op::PrefetchUniform | Op::PrefetchTensormap { .. })
}

/// Each prefetch, and a load under each policy.
fn hinted(forms: &[Op], random: &mut SmallRng) -> Kernel {
    let kernel = bulk(Op::BulkPrefetch { hint: true }, random);
    let one = |(index, op): (usize, &Op)| {
        let operands = match *op {
            Op::Prefetch { space: Space::Local, .. } => "[own]",
            Op::PrefetchTensormap { space: Space::Const } => "[constant]",
            Op::PrefetchTensormap { space: Space::Param } => "[map]",
            Op::PrefetchTensormap { .. } => "[%map]",
            Op::PolicyOfFraction { .. } => "%policy, 0.5",
            Op::PolicyOfRange { .. } => "%policy, [%tensor], 4096, 8192",
            // CUDA's default access property.
            Op::PolicyOfProperty => "%policy, 0x10f0000000000000",
            _ => "[%tensor]",
        };
        let at = 8 * index;
        format!(
            "{op} {operands}; ld.global.L2::cache_hint.u64 %a, [%tensor+{at}], %policy; st.shared.u64 [tile+{at}], %a;"
        )
    };
    Kernel { action: forms.iter().enumerate().map(one).collect(), ..kernel }
}
