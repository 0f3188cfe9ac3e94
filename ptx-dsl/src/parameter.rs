//! The types of kernel parameters.

use std::marker::PhantomData;

/// A tensor map for TMA loads.
pub struct LoadMap<T, const RANK: usize>(PhantomData<T>);
/// A tensor map for TMA stores.
pub struct StoreMap<T, const RANK: usize>(PhantomData<T>);
/// A strided view. With `ALIGN` above 1, rows are contiguous and each starts on `ALIGN` bytes.
pub struct View<'a, T, const RANK: usize, const ALIGN: usize = 1>(PhantomData<&'a T>);
/// A strided view that the kernel may write.
pub struct ViewMut<'a, T, const RANK: usize, const ALIGN: usize = 1>(PhantomData<&'a mut T>);
