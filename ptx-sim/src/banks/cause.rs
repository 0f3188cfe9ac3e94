//! Says in words why a request conflicts, and what to do about it.

use super::MemoryAccess;
use super::request::{Request, SharedRequest};
use super::rule::{self, LINE_BYTES, WORD_BYTES};
use crate::lanes::{self, Mask};
use crate::report::numbered;

/// A cause and a fix.
type Explanation = (String, String);

/// The group of lanes that takes the most wavefronts, and its lanes in each of those.
pub(super) fn worst_group(request: SharedRequest) -> (Mask, Vec<Mask>) {
    // The conflicts of a copy that fills some lanes with zeros may all be among those.
    let store = SharedRequest { kind: MemoryAccess::Store, source: None, ..request };
    let mut worst = (0, Vec::new());
    for request in std::iter::once(request).chain(request.source.map(|_| store)) {
        let mut all = Vec::new();
        rule::each_wavefront(request, |lanes| all.push(lanes));
        for group in rule::groups(request) {
            let own: Vec<_> =
                all.iter().map(|lanes| lanes & group).filter(|&own| own != 0).collect();
            if own.len() > worst.1.len() {
                worst = (group, own);
            }
        }
    }
    worst
}

pub(super) fn explain(request: SharedRequest, group: Mask, wavefronts: &[Mask]) -> Explanation {
    let shared = request.shared.only(group);
    let source = request.source.map(|source| source.only(group));
    match (source, crowded_bank(shared)) {
        (Some(source), _) if request.kind == MemoryAccess::UncachedCopy => uncached(source, shared),
        (_, Some(crowd)) => banks(shared, crowd),
        (Some(source), None) => (
            format!(
                "the global addresses of {} fall in the same banks of L1, which the copy passes through",
                name(source.lanes)
            ),
            format!("let {} read {LINE_BYTES} contiguous bytes", name(group)),
        ),
        (None, None) => (
            format!("{} are served in {} turns", name(group), wavefronts.len()),
            "give each lane a bank of its own".to_owned(),
        ),
    }
}

/// `crowd` need different words of one bank.
fn banks(request: Request, crowd: Mask) -> Explanation {
    let bank = rule::bank(request.only(crowd).first());
    let unit = request.size.max(WORD_BYTES);
    let banks =
        numbered("bank", &Vec::from_iter((bank as u32..).take((unit / WORD_BYTES) as usize)));
    let clash = format!("{} need different words of {banks}", name(crowd));
    let swizzle = format!("XOR the index of each {unit}-byte column with its row's");
    let Some(stride) = stride(request) else {
        let cause = format!("{clash}: their addresses differ by multiples of {LINE_BYTES} bytes");
        return (cause, format!("shift the rows against each other with padding, or {swizzle}"));
    };
    let fix = if stride <= 16 {
        format!(
            "let neighbouring lanes access neighbouring elements, or each access its {stride} bytes as one vector"
        )
    } else {
        // An odd number of units visits every bank before it repeats one.
        let padded = (stride.div_ceil(unit) | 1) * unit;
        format!("pad the stride from {stride} to {padded} bytes and index with that, or {swizzle}")
    };
    (format!("with a stride of {stride} bytes from lane to lane, {clash}"), fix)
}

fn uncached(source: Request, shared: Request) -> Explanation {
    let who = name(shared.lanes);
    let sides = [
        (source, "source", "global", "let each 8 lanes read one whole 128-byte line"),
        (
            shared,
            "destination",
            "shared",
            "let each 8 lanes fill one 128-byte line: swizzle within it, and do not pad the rows",
        ),
    ];
    for (request, side, space, gather) in sides {
        let lines = request.addresses.map(|address| address / LINE_BYTES);
        let lines = lanes::by_value(lines, request.lanes).count();
        if lines > 1 && stride(request) == Some(request.size) {
            let offset = request.first() % LINE_BYTES;
            return (
                format!(
                    "the {side} of {who} straddles a 128-byte line of {space} memory: it starts {offset} bytes into one"
                ),
                format!("start the {side}, and each of its rows, at a multiple of 128 bytes"),
            );
        } else if lines > 1 {
            let cause = format!(
                "the {side} of {who} is spread over {lines} 128-byte lines of {space} memory"
            );
            return (cause, gather.to_owned());
        }
    }
    (
        format!(
            "{who} copy parts of 32-byte sectors, or reorder them, in a way that one wavefront cannot"
        ),
        "copy whole sectors, in order or with an XOR swizzle".to_owned(),
    )
}

/// One lane for each word of the bank that has the most, if any has several.
fn crowded_bank(request: Request) -> Option<Mask> {
    let words = request.addresses.map(|address| address / WORD_BYTES);
    let firsts = lanes::by_value(words, request.lanes).map(|(_, lanes)| 1 << lanes::first(lanes));
    let banks = request.addresses.map(|address| rule::bank(address) as u64);
    let crowds = lanes::by_value(banks, firsts.sum()).map(|(_, lanes)| lanes);
    crowds.min_by_key(|lanes| lanes.count_zeros()).filter(|lanes| lanes.count_ones() > 1)
}

/// The distance from each lane's address to the next lane's, if that is constant.
fn stride(request: Request) -> Option<u64> {
    let first = lanes::first(request.lanes);
    let mut strides = lanes::each(request.lanes).skip(1).map(|lane| {
        let bytes = request.addresses[lane].wrapping_sub(request.first()).cast_signed();
        let steps = (lane - first) as i64;
        (bytes % steps == 0).then_some(bytes / steps)
    });
    let stride = strides.next()??;
    let is_constant = strides.all(|other| other == Some(stride));
    // A larger one is a stray address.
    u32::try_from(stride.unsigned_abs()).ok().filter(|_| is_constant).map(u64::from)
}

fn name(lanes: Mask) -> String {
    numbered("lane", &Vec::from_iter(lanes::each(lanes).map(|lane| lane as u32)))
}
