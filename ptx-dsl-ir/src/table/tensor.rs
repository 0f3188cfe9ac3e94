//! Bulk reductions, im2col copies, and tensor maps that kernels edit.

use super::*;

macro_rules! tensor_rows { ([$next:ident $($rest:ident)*] $($rows:tt)*) => { $next! { [$($rest)*] $($rows)*
    /// Like `BulkStore`, with each element updated atomically. Sums of 16-bit floats need `noftz`.
    BulkReduce "cp.reduce.async.bulk.global.shared::cta.bulk_group" {
        hint: bool = "L2::cache_hint", operation: AtomicOp, noftz: bool, ty: Type,
    } => bulk_store(form([address(Global), address(Shared), src(U32)]), hint)
        .reads(Global)
        .types(ty, bulk_reduction_types(operation))
        .only(
            noftz == (is_half(ty) && operation == AtomicOp::Add),
            "sums of 16-bit floats need `.noftz`, and other reductions refuse it",
        );
    /// Like `TensorStore` or `Im2colStore`, with each element updated atomically in the map's type.
    TensorReduce "cp.reduce.async.bulk.tensor" {
        rank: Rank => "global.shared::cta", operation: AtomicOp,
        im2col: bool = "im2col_no_offs" => "bulk_group", hint: bool = "L2::cache_hint",
    } => of_images(bulk_store(form([tensor(rank), address(Shared)]), hint), rank, im2col)
        .reads(Global)
        .only(!bulk_reduction_types(operation).is_empty(), "only `atom` exchanges");
    /// `[shared], [map, {coordinates}], [barrier], {offsets}{, mask}{, policy}` loads a column of
    /// pixels, with `space` as for `BulkLoad`.
    Im2colLoad "cp.async.bulk.tensor" {
        rank: Rank, space: Space = "shared::cta" => "global.im2col.mbarrier::complete_tx::bytes",
        multicast: bool = "multicast::cluster", hint: bool = "L2::cache_hint",
    } => {
        let form = form([address(space), tensor(rank), address(space), filter_offsets(rank)]);
        of_images(bulk_load(form, space, multicast, hint), rank, true)
    };
    /// `[map, {coordinates}], [shared]{, policy}` stores a column of pixels.
    Im2colStore "cp.async.bulk.tensor" {
        rank: Rank => "global.shared::cta.im2col_no_offs.bulk_group", hint: bool = "L2::cache_hint",
    } => of_images(bulk_store(form([tensor(rank), address(Shared)]), hint), rank, true);

    /// `[map]{, dimension}, value` changes one field of a tiled tensor map. Dimensions count from
    /// the innermost, and strides from the one after it.
    TensormapReplace "tensormap.replace.tile" { field: MapField, space: Space = "shared::cta" => "b1024", ty: Type } =>
        form([address(space)])
            .operand_if(field.dimensions() > 0, src(U32).literal_in(0, field.dimensions().saturating_sub(1)))
            .operand_if(true, replacement(field))
            .types(ty, &[replacement(field).ty])
            .spaces(space, &[Generic, Global, Shared])
            .needs(ptx(8, 3).on(Target::Sm90a, "make each tensor map on the host"))
            .updates(space);
    /// `[global], [shared], 128`: a whole warp copies a tensor map, and releases it to later copies.
    TensormapPublish "tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release" {
        scope: Scope => "sync.aligned",
    } => barrier([address(Global), address(Shared), MAP_SIZE])
        .reads(Shared)
        .writes(Global)
        .needs(MAP_FENCES);
    /// Releases earlier writes of tensor maps to the tensormap proxy.
    FenceTensormapRelease "fence.proxy.tensormap::generic.release" { scope: Scope } =>
        fence().needs(MAP_FENCES);
    /// `[map], 128` lets later tensor copies see what was released.
    FenceTensormapAcquire "fence.proxy.tensormap::generic.acquire" { scope: Scope } =>
        form([address(Generic), MAP_SIZE]).synchronises().needs(MAP_FENCES);
}}}
pub(super) use tensor_rows;

pub(super) const MAP_FENCES: Requirement =
    ptx(8, 3).on(Sm90, "pass each tensor map as a parameter");
pub(super) const MAP_SIZE: Slot = src(U32).literal_in(128, 128);

impl Op {
    /// The bulk reduction of numbers of type `ty`. It is legal if a tensor map of them has one too.
    pub fn bulk_reduce(operation: AtomicOp, ty: Type, hint: bool) -> Self {
        let ty = match (operation, ty) {
            (AtomicOp::And | AtomicOp::Or | AtomicOp::Xor, U32 | S32) => B32,
            (AtomicOp::And | AtomicOp::Or | AtomicOp::Xor, U64) => B64,
            _ => ty,
        };
        Self::BulkReduce { hint, operation, noftz: is_half(ty) && operation == AtomicOp::Add, ty }
    }
}

pub(super) fn bulk_reduction_types(operation: AtomicOp) -> &'static [Type] {
    match operation {
        AtomicOp::Add => &[U32, S32, U64, F16, Bf16, F32, F64],
        AtomicOp::Min | AtomicOp::Max => &[U32, S32, U64, S64, F16, Bf16],
        AtomicOp::Inc | AtomicOp::Dec => &[U32],
        AtomicOp::And | AtomicOp::Or | AtomicOp::Xor => &[B32, B64],
        AtomicOp::Exch | AtomicOp::Cas => &[],
    }
}

pub(super) fn of_images(form: Form, rank: Rank, im2col: bool) -> Form {
    form.only(!im2col || rank >= Rank::D3, "im2col needs 3 to 5 dimensions")
}

/// One for each dimension but those of the channels and the images.
pub(super) fn filter_offsets(rank: Rank) -> Slot {
    src(U16).shaped(Shape::Vector(rank.count().saturating_sub(2)))
}

pub(super) fn replacement(field: MapField) -> Slot {
    match field {
        MapField::Address | MapField::Stride => src(B64),
        MapField::Rank | MapField::BoxExtent | MapField::Extent | MapField::ElementStride => {
            src(B32)
        }
        MapField::Element => src(B32).literal_in(0, 12),
        MapField::Interleave => src(B32).literal_in(0, 2),
        MapField::Swizzle => src(B32).literal_in(0, 3),
        MapField::Fill => src(B32).literal_in(0, 1),
    }
}
