//! Tensor copies, and the instructions that edit and fence their maps.

use ptx_dsl_ir::{AtomicOp, MapField, Op, Rank, Scope};
use smallvec::SmallVec;

use super::{Executor, Step, unmodelled};
use crate::agents::{BoxCopy, Transfer};
use crate::lanes;
use crate::memory::{Direction, Place, Reduction, Space, check_alignment};
use crate::report::Fault;
use crate::stop::Origin;
use crate::tensor_map::MAP_BYTES;
use crate::{TensorElement, TensorMap};

const TILE_ALIGNMENT: u64 = 128;
const MAP_ALIGNMENT: u64 = 64;

/// Where a tensor instruction has its operands, as indices of sources.
struct Operands {
    rank: usize,
    /// The coordinates follow it.
    map: usize,
    /// A prefetch has none.
    tile: Option<usize>,
    /// Those of im2col.
    offsets: Option<std::ops::Range<usize>>,
    on_shared: Direction,
}

impl Operands {
    fn of(op: Op) -> Option<Self> {
        let load = |rank: Rank, map, tile, im2col: bool| {
            // A load has its tile and its mbarrier on the two sides of the map.
            let (rank, start) = (rank.count().into(), 2 * map + 1 + usize::from(rank.count()));
            let offsets = im2col.then(|| start..start + rank - 2);
            Self { rank, map, tile, offsets, on_shared: Direction::Write }
        };
        let store = |rank: Rank, im2col: bool| {
            let (rank, offsets) = (usize::from(rank.count()), im2col.then_some(0..0));
            Self { rank, map: 0, tile: Some(rank + 1), offsets, on_shared: Direction::Read }
        };
        Some(match op {
            Op::TensorLoad { rank, .. } => load(rank, 1, Some(0), false),
            Op::Im2colLoad { rank, .. } => load(rank, 1, Some(0), true),
            Op::TensorPrefetch { rank, im2col, .. } => load(rank, 0, None, im2col),
            Op::TensorStore { rank, .. } => store(rank, false),
            Op::Im2colStore { rank, .. } => store(rank, true),
            Op::TensorReduce { rank, im2col, .. } => store(rank, im2col),
            _ => return None,
        })
    }
}

impl Executor<'_, '_, '_> {
    /// What a load, a store or a reduction moves. A prefetch moves nothing.
    pub(super) fn tensor_transfer(&mut self, step: Step, op: Op) -> Result<Transfer, Fault> {
        let Operands { rank, map, tile, offsets, on_shared } =
            Operands::of(op).ok_or_else(|| unmodelled(op))?;
        let coordinates: SmallVec<[i32; 5]> =
            (1..=rank).map(|dimension| self.scalar(step, map + dimension) as i32).collect();
        let offsets: Option<SmallVec<[u16; 3]>> =
            offsets.map(|sources| sources.map(|index| self.scalar(step, index) as u16).collect());
        let tile = tile.map(|index| self.shared_place(step, index)).transpose()?;
        let copy = BoxCopy {
            map: self.use_map(step, map)?,
            coordinates: &coordinates,
            offsets: offsets.as_deref(),
            shared: tile.map_or(0, |tile| tile.address),
            on_shared,
            lane: lanes::first(step.origin.lanes) as u8,
        };
        copy.check()?;
        let Some(tile) = tile else { return Ok(Transfer::default()) };
        check_alignment(tile.access(copy.tile_bytes(), on_shared), TILE_ALIGNMENT)?;
        self.place.memory.check(tile, copy.tile_bytes(), on_shared)?;
        let mut transfer = copy.transfer();
        if let Op::TensorReduce { operation, .. } = op {
            transfer.reduction = Some(reduction(operation, copy.map.element)?);
        }
        self.check(|checker| copy.surprises().for_each(|fault| checker.report(step.origin, fault)));
        transfer.check(&self.place.memory, on_shared).map(|()| transfer)
    }

    /// `fence.proxy.tensormap::generic.acquire`, for the step's lanes that name each map.
    pub(super) fn acquire_maps(&mut self, step: Step) -> Result<(), Fault> {
        for (_, lanes) in lanes::by_value(*self.source(step, 0), step.origin.lanes) {
            let step = Step { origin: Origin { lanes, ..step.origin }, ..step };
            let place = self.place_of(step, 0, ptx_dsl_ir::Space::Generic)?;
            self.read_map(place, &[Space::Global, Space::Param], USABLE)?;
            self.check(|checker| checker.acquire_map(step.origin, place));
        }
        Ok(())
    }

    /// `tensormap.cp_fenceproxy`, which the lanes of `warp` have all reached.
    pub(super) fn publish_map(
        &mut self,
        step: Step,
        warp: Origin,
        scope: Scope,
    ) -> Result<(), Fault> {
        let to = Place::global(self.scalar(step, 0));
        let from = self.place_of(step, 1, ptx_dsl_ir::Space::Shared)?;
        let bytes = self.read_map(from, &[Space::Shared], EDITABLE)?;
        check_alignment(to.access(MAP_BYTES as u64, Direction::Write), MAP_ALIGNMENT)?;
        self.place.memory.write(to, &bytes)?;
        self.check(|checker| checker.publish_map(warp, [to, from], scope));
        Ok(())
    }

    fn use_map(&mut self, step: Step, source: usize) -> Result<TensorMap, Fault> {
        let place = self.place_of(step, source, ptx_dsl_ir::Space::Generic)?;
        let map =
            TensorMap::decode(self.read_map(place, &[Space::Global, Space::Param], USABLE)?)?;
        self.check(|checker| checker.use_map(step.origin, place));
        Ok(map)
    }

    pub(super) fn replace_field(
        &mut self,
        step: Step,
        field: MapField,
        space: ptx_dsl_ir::Space,
        ty: ptx_dsl_ir::Type,
    ) -> Result<(), Fault> {
        let place = self.place_of(step, 0, space)?;
        let value = self.scalar(step, step.instruction.sources.len() - 1) & ty.mask();
        let dimension = if field.dimensions() > 0 { self.scalar(step, 1) as usize } else { 0 };
        let old = self.read_map(place, &[Space::Global, Space::Shared], EDITABLE)?;
        self.place.memory.write(place, &TensorMap::replace(old, field, dimension, value)?)?;
        self.check(|checker| checker.edit_map(step.origin, place));
        Ok(())
    }

    fn read_map(
        &self,
        place: Place,
        spaces: &[Space],
        rule: &'static str,
    ) -> Result<[u8; MAP_BYTES], Fault> {
        let (access, mut bytes) = (place.access(MAP_BYTES as u64, Direction::Read), [0; MAP_BYTES]);
        if !spaces.contains(&place.space) {
            return Err(Fault::WrongSpace { access, rule });
        }
        check_alignment(access, MAP_ALIGNMENT)?;
        self.place.memory.read(place, &mut bytes).map(|()| bytes)
    }
}

const USABLE: &str = "a tensor map lives in parameter, constant or global memory";
const EDITABLE: &str = "a tensor map can be edited only in shared or global memory";

fn reduction(operation: AtomicOp, element: TensorElement) -> Result<Reduction, Fault> {
    match Op::bulk_reduce(operation, element.ty(), false) {
        op @ Op::BulkReduce { ty, .. } if op.form().illegal.is_none() => {
            let flushes = matches!(element, TensorElement::F32Ftz | TensorElement::Tf32Ftz);
            Ok(Reduction { operation, ty, flushes })
        }
        _ => Err(Fault::InvalidCopy(format!(
            "its tensor map has elements of type {element:?}, which cannot be reduced by `{operation}`"
        ))),
    }
}
