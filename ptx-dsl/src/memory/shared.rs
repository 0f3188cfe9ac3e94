//! Allocation of shared and local memory.

use super::cells::stand_in;
use super::shape::Shape;
use super::{Place, Region};
use crate::ssa::Symbol;
use crate::stage::builder::{Builder, refuse, with};
use crate::stage::carry::{Referent, is_variable};
use crate::{Comptime, Element, Slice, Val, lit};
use ptx_dsl_ir::{Space, Type};

/// The most local memory that a thread can have.
const MAX_LOCAL_BYTES: u64 = 512 * 1024;

impl Builder {
    /// Room in shared memory for `count` values, of which the place is the first.
    pub fn allocate_shared(&mut self, shape: Shape, count: usize, least_align: u32) -> Place {
        let (bytes, limit) =
            (shape.bytes().saturating_mul(count as u64), self.target.limits().shared_per_block);
        let refuse = |builder: &Self, total: u64| -> ! {
            let target = builder.target;
            builder.refuse(format!(
                "these {bytes} bytes bring shared memory to {total} bytes, but a block on {target} \
                 has at most {limit}: use smaller tiles or fewer stages"
            ))
        };
        if bytes > limit.into() {
            refuse(self, bytes.saturating_add(self.function.shared_bytes().into()));
        }
        // Whole 128-byte lines suit TMA, and keep 16-byte copies free of bank conflicts.
        let natural = match bytes {
            128.. => 128,
            16.. => 16,
            _ => 1,
        };
        let align = least_align.max(natural).max(shape.align());
        let (id, address) =
            self.function.allocate_shared(bytes as u32, align, innermost_bytes(&shape));
        if self.function.shared_bytes() > limit {
            refuse(self, self.function.shared_bytes().into());
        }
        let (address, origin) = (self.wrap(Type::U32, address), self.memory.new_origin(false));
        self.await_name(Symbol::Shared(id));
        Place::new(Space::Shared, address, shape, align, origin)
    }
}

/// Findings count the elements of nested arrays in one flat row.
fn innermost_bytes(shape: &Shape) -> u32 {
    shape.element().map_or(shape.bytes() as u32, innermost_bytes)
}

/// A `T` in shared memory, which all threads of the block see. It starts uninitialised.
///
/// Each call that is written, or unrolled, is one allocation; the compiler places and aligns it.
/// Every thread gets a `&mut` to the same memory, so order their accesses with barriers.
/// PTX: `.shared`.
#[track_caller]
pub fn shared<'a, T: Element>() -> &'a mut T {
    let place = with(|builder| builder.allocate_shared(T::shape(), 1, 1));
    // SAFETY: it is a fresh cell, which lives for ever.
    unsafe { &mut *stand_in(place) }
}

/// Like [`shared`], for `len` elements. PTX: `.shared`.
#[track_caller]
pub fn shared_slice<'a, T: Element>(len: impl Comptime<usize>) -> &'a mut Slice<T> {
    let len = len.into_host();
    let place = with(|builder| builder.allocate_shared(T::shape(), len, 1));
    Slice::handle(Some(Region { place, len: lit(len).raw() }))
}

/// A `T` in this thread's local memory, uninitialised. For a large array that is indexed by
/// run-time values, this is faster than one in registers. PTX: `.local`.
#[track_caller]
pub fn local<'a, T: Element>() -> &'a mut T {
    let place = with(|builder| {
        let shape = T::shape();
        if shape.bytes() > MAX_LOCAL_BYTES {
            builder.refuse(format!(
                "a thread has at most {MAX_LOCAL_BYTES} bytes of local memory, not {}",
                shape.bytes()
            ));
        }
        let align = shape.align().max(16);
        let (id, address) =
            builder.function.allocate_local(shape.bytes() as u32, align, innermost_bytes(&shape));
        let ty = if builder.function.class(address) == crate::ssa::Class::B64 {
            Type::U64
        } else {
            Type::U32
        };
        let (address, origin) = (builder.wrap(ty, address), builder.memory.new_origin(false));
        builder.await_name(Symbol::Local(id));
        Place::new(Space::Local, address, shape, align, origin)
    });
    // SAFETY: it is a fresh cell, which lives for ever.
    unsafe { &mut *stand_in(place) }
}

/// The staged `mem::size_of`: the size of a `T` in memory.
pub fn size_of<T: Element>() -> Val<usize> {
    lit(T::shape().bytes() as usize)
}

/// The staged `mem::align_of`.
pub fn align_of<T: Element>() -> Val<usize> {
    lit(T::shape().align() as usize)
}

/// Confirms what the macros concluded from a function's name.
#[track_caller]
pub fn in_memory<T: Referent + ?Sized>(allocation: &mut T) -> &mut T {
    if is_variable::<T>(allocation) && size_of_val(allocation) > 0 {
        refuse("a function named `shared` or `shared_slice` must give GPU memory: rename this one");
    }
    allocation
}
