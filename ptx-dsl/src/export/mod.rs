//! PTX with its launch requirements, for hosts in other languages.
//!
//! This is a stored format, which docs/export.md defines. A key may be added; any other change
//! needs a new [`VERSION`]. So each word is spelled here, and none comes from a `Debug`.

mod json;

use crate::abi::{
    CheckSite, Compiled, FAILURE_CLAIM_SYMBOL, FAILURE_RECORD_SYMBOL, FailureRecord, MessagePart,
    ParameterInfo, TileInfo,
};
use crate::memory::shape::{Kind, Shape};
use crate::parameter::{MapKind, ParameterKind};
use json::{Fields, Json, fields};

const VERSION: u32 = 1;

/// Starts each line of the requirements, and no other.
const PREFIX: &str = "//|";

pub(crate) fn text(compiled: &Compiled) -> String {
    let lines = Json::from(requirements(compiled)).lines();
    let header = String::from_iter(lines.iter().map(|line| format!("{PREFIX} {line}\n")));
    format!("{header}\n{}", compiled.ptx)
}

fn requirements(compiled: &Compiled) -> Fields {
    let failure = fields! {
        "record_symbol": FAILURE_RECORD_SYMBOL,
        "record_bytes": size_of::<FailureRecord>(),
        "claim_symbol": FAILURE_CLAIM_SYMBOL,
        "traps": compiled.failure_traps,
        "checks": Json::array(compiled.checks.iter().map(check)),
    };
    fields! {
        "format": "ptx-dsl",
        "version": VERSION,
        "entry": &*compiled.entry,
        "target": &*compiled.target.to_string(),
        "ptx_version": &*compiled.version.to_string(),
        "block": Json::array(compiled.block),
        "cluster": Json::array(compiled.cluster),
        "static_shared_bytes": compiled.static_shared_bytes,
        "dynamic_shared_bytes": compiled.dynamic_shared_bytes,
        "waits_for_prerequisite": compiled.waits_for_prerequisite,
        "is_cooperative": compiled.is_cooperative,
        "parameters": Json::array(compiled.parameters.iter().map(parameter)),
        "failure": (!compiled.checks.is_empty()).then_some(failure),
    }
}

fn parameter(info: &ParameterInfo) -> Fields {
    let slots = info.slots.iter().map(|slot| fields! { "name": &*slot.name, "bytes": slot.bytes });
    let mut all = fields! { "name": info.name };
    all.extend(kind(&(info.kind)(), info.tile.as_ref()));
    all.extend(fields! { "slots": Json::array(slots) });
    all
}

fn kind(parameter: &ParameterKind, tile: Option<&TileInfo>) -> Fields {
    let map = |name: &str, map: &MapKind| {
        let tile = tile.map(|tile| {
            fields! {
                "shape": Json::array(tile.shape.iter().copied()),
                "box": Json::array(tile.box_shape(map.element.bytes() as usize)),
                "swizzle_bytes": tile.swizzle.row_bytes().unwrap_or(0),
            }
        });
        fields! {
            "kind": name,
            "element": layout(&map.element),
            "writes": map.stores,
            "rank": map.rank,
            "mode": if map.is_im2col { "im2col" } else { "tiled" },
            "tile": tile,
        }
    };
    match parameter {
        ParameterKind::Value(shape) => fields! { "kind": "value", "element": layout(shape) },
        ParameterKind::Bool => fields! { "kind": "bool" },
        ParameterKind::Slice { element, writes } => {
            fields! { "kind": "slice", "element": layout(element), "writes": *writes }
        }
        ParameterKind::View { element, writes, rank, align } => fields! {
            "kind": "view",
            "element": layout(element),
            "writes": *writes,
            "rank": *rank,
            "row_align": *align,
        },
        ParameterKind::Map(inner) => map("tensor_map", inner),
        ParameterKind::MapArray { map: inner, edits } => {
            let mut all = map("tensor_map_array", inner);
            all.extend(fields! { "edits": *edits });
            all
        }
        ParameterKind::Option(some) => fields! { "kind": "option", "some": kind(some, tile) },
    }
}

fn layout(shape: &Shape) -> Fields {
    let (name, parts) = match shape.kind() {
        Kind::Scalar(ty) => (shape.fp8_name().map_or_else(|| ty.to_string(), Into::into), vec![]),
        Kind::Array(element) => ("array".into(), fields! { "element": layout(element) }),
        Kind::Record(parts) => {
            let field = |(offset, part): &(u64, Shape)| {
                fields! { "offset": *offset, "element": layout(part) }
            };
            ("struct".into(), fields! { "fields": Json::array(parts.iter().map(field)) })
        }
    };
    let mut all = fields! { "type": &*name, "bytes": shape.bytes(), "align": shape.align() };
    all.extend(parts);
    all
}

fn check(site: &CheckSite) -> Fields {
    let value = |index: usize, ty: &str| Json::from(fields! { "value": index, "type": ty });
    let part = |part: &MessagePart| match *part {
        MessagePart::Text(ref text) => Json::from(&**text),
        MessagePart::Unsigned(index) => value(index, "u64"),
        MessagePart::Signed(index) => value(index, "s64"),
        MessagePart::Bool(index) => value(index, "bool"),
        MessagePart::F32(index) => value(index, "f32"),
        MessagePart::F64(index) => value(index, "f64"),
    };
    let parts = site.message.iter().filter(|&part| *part != MessagePart::Text(String::new()));
    fields! {
        "location": &*site.location.to_string(),
        "message": Json::array(parts.map(part)),
    }
}
