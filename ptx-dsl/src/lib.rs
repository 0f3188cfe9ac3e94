//! NVIDIA kernels in stable Rust, lowered to PTX.
//!
//! ```
//! use ptx_dsl::prelude::*;
//!
//! #[kernel(block = 256)]
//! fn saxpy(a: f32, x: &[f32], y: &mut [f32]) {
//!     let i = global_index();
//!     if i < y.len() {
//!         y[i] = a * x[i] + y[i];
//!     }
//! }
//!
//! let ptx = saxpy().ptx(Target::Sm80)?;
//! assert!(ptx.contains("ld.global.nc.f32"));
//! # Ok::<(), ptx_dsl::BuildError>(())
//! ```
//!
//! [`kernel`] and [`device`] rewrite a function so that running it builds its PTX. In the signatures
//! here, [`Val<f32>`](Val) is what device code calls `f32`, [`Slice<T>`](Slice) is `[T]`,
//! [`Array<T, N>`](Array) is `[T; N]`, [`Maybe<T>`](staged::Option) is `Option<T>`, and
//! [`Staged<T>`](Staged) is `T`. An [`impl Comptime<T>`](Comptime) is a `T` that is known when the
//! kernel is built. A function that stands for particular instructions names them after "PTX:".
//!
//! The crate `ptx-runtime` launches kernels.

// The macros' expansions name this crate, and parts of it are written in device code.
extern crate self as ptx_dsl;

#[doc(hidden)]
#[path = "private.rs"]
pub mod __private;
pub mod abi;
mod collective;
mod error;
mod export;
mod instruction;
mod kernel;
mod layout;
mod location;
mod lower;
mod memory;
mod opt;
mod parameter;
mod pipeline;
mod ssa;
mod stage;
mod tiles;
mod value;

#[doc(no_inline)]
pub use cluster::RemoteMbarrier;
pub use collective::block;
pub use error::BuildError;
pub use instruction::atomic::{Atomic, Scope, atomic};
pub use instruction::atomic_vector::atomic_vector;
pub use instruction::barrier::{NamedBarrier, NamedBarriers};
pub use instruction::inline::{global_address, shared_address};
pub use instruction::map_array::{MapArray, MapEditor, TiledMap};
pub use instruction::mbarrier::{Mbarrier, Mbarriers, Token};
pub use instruction::packed;
pub use instruction::reduction::Reduction;
pub use instruction::registers;
pub use instruction::tensor_map::{Im2colLoadMap, Im2colStoreMap, LoadMap, StoreMap};
pub use instruction::thread::*;
pub use instruction::{bulk, cp_async, fence, tma, warp};
pub use instruction::{cluster, launch};
pub use instruction::{mma, wgmma};
pub use kernel::Kernel;
pub use layout::{Swizzle, TileLayout};
pub use location::{Frame, Location};
pub use memory::hint::{CacheHint, Evict, PrefetchSize, prefetch_l1, prefetch_l2};
pub use memory::shape::Element;
pub use memory::shared::{local, shared, shared_slice};
pub use memory::slice::Slice;
pub use memory::stages::{Loan, Stages};
pub use memory::tile::{Tile, Tiles};
pub use memory::view::{View, ViewMut};
pub use parameter::ByValue;
pub use pipeline::*;
pub use ptx_dsl_ir::Target;
pub use ptx_dsl_macros::{device, device_closure, kernel};
pub use stage::builder::refuse;
pub use stage::carry::Carry;
pub use stage::host::{Comptime, Stage, Staged};
pub use tiles::{
    InFlight, LeftFactor, PerColumn, PerRow, RegisterTile, RightFactor, TileVector, TransposedTile,
    WarpTile, WarpgroupTile,
};
pub use value::array::Array;
pub use value::fast;
pub use value::float::Float;
pub use value::fp8::{E4m3, E5m2};
pub use value::int::Int;
pub use value::number::Number;
pub use value::packed::{Bf16x2, F16x2};
pub use value::registers::Registers;
pub use value::scalar::{Scalar, Val, lit};
pub use value::tile_element::{Factor, Sum, Tf32, Tf32Staged, TileElement};

/// What `Option`, ranges and iterators stand for in device code, with their methods.
pub mod staged {
    pub use crate::value::compare::{PartialEq, PartialOrd};
    pub use crate::value::consume::Consume;
    pub use crate::value::filtered::Filtered;
    pub use crate::value::option::Option;
    pub use crate::value::range::{Range, RangeInclusive};
    pub use crate::value::sequence::{IntoSequence, Sequence};
}

/// Everything that a kernel usually needs.
pub mod prelude {
    #[doc(no_inline)]
    pub use crate::{
        Bf16x2, CacheHint, Carry, Consumer, E4m3, E5m2, Element, Evict, F16x2, Factor, Feed, Fill,
        Float, Im2colLoadMap, Im2colStoreMap, InFlight, Int, Kernel, LoadMap, Loan, MapArray,
        Mbarrier, Mbarriers, NamedBarrier, NamedBarriers, Number, PerColumn, PerRow, PrefetchRing,
        PrefetchSize, Producer, Reduction, RegisterTile, Registers, RemoteMbarrier, Ring, Role,
        Scope, Stages, StoreMap, Swizzle, Target, Tf32, Tile, TileElement, TileLayout,
        TileSchedule, Tiles, Token, TransposedTile, View, ViewMut, WarpTile, WarpgroupTile,
    };
    // Functions and macros.
    #[doc(no_inline)]
    pub use crate::{
        atomic, atomic_vector, block_count, block_count_y, block_count_z, block_index,
        block_index_y, block_index_z, block_size, block_size_y, block_size_z, device,
        device_closure, elect_one, global_address, global_index, global_index_y, global_index_z,
        global_size, global_size_y, global_size_z, kernel, lane_index, local, prefetch_l1,
        prefetch_l2, shared, shared_address, shared_slice, sync_threads, sync_threads_all,
        sync_threads_any, sync_threads_count, sync_warp, target, thread_index, thread_index_y,
        thread_index_z, thread_rank, uniform_warp_index, warp_index, warpgroup_index,
    };
    // Modules.
    #[doc(no_inline)]
    pub use crate::{
        block, bulk, cluster, cp_async, fast, fence, launch, mma, packed, registers, tma, warp,
        wgmma,
    };
    #[doc(no_inline)]
    pub use half::{bf16, f16};
    #[doc(no_inline)]
    pub use std::sync::atomic::Ordering;
}
