//! Tensor maps in global memory, which a kernel chooses among and may edit.

use super::region_in;
use super::tensor_map::{Map, require};
use crate::memory::Region;
use crate::memory::index::Bounds;
use crate::stage::builder::{refuse, with};
use crate::stage::raw::Raw;
use crate::value::compare::{PartialEq, PartialOrd};
use crate::{
    Comptime, Element, Int, LoadMap, Number, Slice, StoreMap, Val, device, lane_index, lit,
    sync_warp,
};
use ptx_dsl_ir::{MapField, Op, Scope, Space, Type};
use std::marker::PhantomData;

pub(crate) const MAP_BYTES: u32 = 128;

/// [`LoadMap`] or [`StoreMap`].
pub trait TiledMap: Sized {
    /// The type of its elements.
    type Element: Element;
    /// The number of its dimensions.
    const RANK: usize;
    /// Whether copies write its tensor.
    const STORES: bool;

    #[doc(hidden)]
    fn of(map: Map<Self::Element>) -> Self;
}

macro_rules! tiled_maps {
    ($($map:ident $stores:literal)*) => {$(
        impl<T: Element, const RANK: usize> TiledMap for $map<T, RANK> {
            type Element = T;
            const RANK: usize = RANK;
            const STORES: bool = $stores;

            fn of(map: Map<T>) -> Self {
                Self(map)
            }
        }
    )*};
}
tiled_maps!(LoadMap false StoreMap true);

/// A kernel's parameter `&MapArray<LoadMap<T, RANK>>` or `&MapArray<StoreMap<T, RANK>>`: any number
/// of tensor maps for one layout of tile. With `&mut`, the kernel may edit them.
#[device]
pub struct MapArray<M> {
    /// In the global space.
    pub(crate) address: u64,
    pub(crate) len: usize,
    #[comptime]
    pub(crate) parameter: usize,
    pub(crate) map: PhantomData<M>,
}

impl<M: TiledMap> MapArray<M> {
    /// The number of maps, which is at least 1.
    pub fn len(&self) -> Val<usize> {
        self.len
    }

    #[track_caller]
    fn locate(&self, index: Val<usize>) -> Val<u64> {
        Bounds::check(index, self.len);
        self.address.wrapping_add(index.cast::<Val<u64>>().wrapping_mul(lit(MAP_BYTES.into())))
    }

    /// The map at an index, as the host or the last released edit left it. Keep it for as many
    /// copies as you can: each call is a fence. PTX: `fence.proxy.tensormap::generic.acquire.sys`.
    #[track_caller]
    pub fn acquire(&self, index: Val<usize>) -> M {
        let global = self.locate(index).raw();
        let address = with(|builder| {
            let address =
                builder.op(Op::Cvta { to: false, space: Space::Global }, Type::U64, &[global]);
            let fence = Op::FenceTensormapAcquire { scope: Scope::Sys };
            builder.effect(fence, &[address, Raw::u32(MAP_BYTES)]);
            address
        });
        M::of(Map::new(Val::from_raw(address), self.parameter.constant()))
    }

    /// The map at an index, for one thread to edit in place (sm_90a). Before a copy uses it, that
    /// thread runs [`fence::release_tensor_maps`](crate::fence::release_tensor_maps), and then each
    /// block that copies [acquires](Self::acquire) it again.
    #[track_caller]
    pub fn edit(&mut self, index: Val<usize>) -> MapEditor<M> {
        self.editor(self.locate(index), Space::Global)
    }

    /// Copies the map at an index to shared memory, where edits are cheaper. One whole warp of the
    /// block calls this, one of its threads edits the draft, and the warp [publishes](Self::publish) it.
    /// PTX: `ld.global` and `st.shared` of a word in each lane, and `bar.warp.sync`.
    #[track_caller]
    pub fn draft(&self, index: Val<usize>) -> MapEditor<M> {
        let (global, offset) = (self.locate(index), lane_index().wrapping_mul(lit(4)));
        let shared =
            with(|builder| builder.allocate_shared(Val::<u32>::shape(), 32, MAP_BYTES).base);
        let shared = Val::<u32>::from_raw(shared);
        let (from, to) = (global.wrapping_add(offset.cast()), shared.wrapping_add(offset.cast()));
        with(|builder| {
            let word = builder.op(Op::ld(Space::Global, Type::U32), Type::U32, &[from.raw()]);
            builder.effect(Op::st(Space::Shared, Type::U32), &[to.raw(), word]);
        });
        sync_warp();
        self.editor(shared.cast(), Space::Shared)
    }

    /// Copies a [draft](Self::draft) of this array over the map at an index, and releases it. A
    /// whole warp calls this. PTX: `tensormap.cp_fenceproxy`.
    ///
    /// # Safety
    /// As for [`MapEditor`]: no copy may be using that map, and nothing else may be writing it.
    #[track_caller]
    pub unsafe fn publish(&mut self, index: Val<usize>, draft: &MapEditor<M>) {
        if draft.space != Space::Shared || draft.parameter.constant() != self.parameter.constant() {
            refuse("`publish` takes what `draft` of the same array gave");
        }
        let args = [self.locate(index).raw(), draft.operand(), Raw::u32(MAP_BYTES)];
        sync_warp();
        with(|builder| builder.effect(Op::TensormapPublish { scope: Scope::Gpu }, &args));
    }

    fn editor(&self, address: Val<u64>, space: Space) -> MapEditor<M> {
        MapEditor { address, space, parameter: self.parameter, map: PhantomData }
    }
}

/// A tensor map that is being edited (sm_90a). Its element type and its tile stay as they are.
/// Dimensions count from the outermost. PTX: `tensormap.replace`.
///
/// # Safety
/// The edits last, into later launches too. Whenever a copy uses the map, all of its tensor must
/// lie in memory that this launch was given: as `&mut`, or through a store map, if it stores. No
/// copy may use a map in global memory, and nothing else may write it, while it is edited.
#[device]
pub struct MapEditor<M> {
    address: u64,
    #[comptime]
    space: Space,
    #[comptime]
    parameter: usize,
    map: PhantomData<M>,
}

impl<M: TiledMap> MapEditor<M> {
    /// Makes the tensor start where the slice does. Fails the launch unless that is on 16 bytes.
    /// PTX: `tensormap.replace.tile.global_address`.
    ///
    /// # Safety
    /// See [`MapEditor`].
    #[track_caller]
    pub unsafe fn set_start(&self, data: &Slice<M::Element>) {
        let Region { place, .. } = region_in(Space::Global, data, "the tensor of a map");
        let address = with(|builder| builder.address(&place, 0));
        // SAFETY: the caller's promise.
        unsafe { self.set_address(Val::from_raw(address)) };
    }

    /// Like [`set_start`](Self::set_start), from a device address.
    /// PTX: `tensormap.replace.tile.global_address`.
    ///
    /// # Safety
    /// See [`MapEditor`].
    #[track_caller]
    pub unsafe fn set_address(&self, address: Val<u64>) {
        let past = address & lit(15);
        let template = "the tensor of a map must start on 16 bytes, but is {} bytes past that";
        require(past.eq(&lit(0)), template, &[past]);
        self.replace(MapField::Address, None, address.raw());
    }

    /// Sets the number of elements in a dimension. Fails the launch unless it is in 1..2³², and a
    /// row of a store map is a multiple of 16 bytes. PTX: `tensormap.replace.tile.global_dim`.
    ///
    /// # Safety
    /// See [`MapEditor`].
    #[track_caller]
    pub unsafe fn set_extent(&self, dimension: impl Comptime<usize>, extent: Val<usize>) {
        let ordinal = Self::ordinal(dimension.into_host(), M::RANK, "extent");
        let fits = extent.wrapping_sub(lit(1)).lt(&lit(u32::MAX as usize));
        require(fits, "an extent of a tensor map must be in 1..2^32, but it is {}", &[extent]);
        if M::STORES && ordinal == 0 {
            Self::bytes_of(extent, "a row of a store map");
        }
        self.replace(MapField::Extent, Some(ordinal), extent.cast::<Val<u32>>().raw());
    }

    /// Sets the distance in elements between neighbours in any dimension but the last. Fails the
    /// launch unless that is a multiple of 16 bytes, and below 2⁴⁰ bytes.
    /// PTX: `tensormap.replace.tile.global_stride`.
    ///
    /// # Safety
    /// See [`MapEditor`].
    #[track_caller]
    pub unsafe fn set_stride(&self, dimension: impl Comptime<usize>, stride: Val<usize>) {
        let ordinal = Self::ordinal(dimension.into_host(), M::RANK.saturating_sub(1), "stride");
        let bytes = Self::bytes_of(stride, "a stride of a tensor map");
        self.replace(MapField::Stride, Some(ordinal), bytes.raw());
    }

    /// The hardware's number for one of the first `count` dimensions.
    #[track_caller]
    fn ordinal(dimension: usize, count: usize, what: &str) -> u32 {
        if dimension >= count {
            refuse(format!("a map of {} dimensions has no {what} {dimension} to set", M::RANK));
        }
        (count - 1 - dimension) as u32
    }

    #[track_caller]
    fn bytes_of(elements: Val<usize>, what: &str) -> Val<usize> {
        let size = M::Element::shape().bytes() as usize;
        let bytes = elements.wrapping_mul(lit(size));
        let fits = elements.lt(&lit((1 << 40) / size)) & (bytes & lit(15)).eq(&lit(0));
        let template = format!(
            "{what} must be a multiple of 16 bytes and below 2^40, but it is {{}} elements of {size} bytes"
        );
        require(fits, &template, &[elements]);
        bytes
    }

    #[track_caller]
    fn replace(&self, field: MapField, ordinal: Option<u32>, value: Raw) {
        let ty = if value.ty.bits() == 64 { Type::B64 } else { Type::B32 };
        let args = [&[self.operand()], ordinal.map(Raw::u32).as_slice(), &[value]].concat();
        with(|builder| {
            builder.effect(Op::TensormapReplace { field, space: self.space, ty }, &args)
        });
    }

    fn operand(&self) -> Raw {
        match self.space {
            Space::Shared => self.address.cast::<Val<u32>>().raw(),
            _ => self.address.raw(),
        }
    }
}
