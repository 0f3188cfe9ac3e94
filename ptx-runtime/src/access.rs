//! Markers that say what a handle to device memory may do. They are inferred and seldom written.

use std::marker::PhantomData;

/// Of a buffer that is not borrowed from another.
#[derive(Debug)]
pub enum Owned {}

/// Of a part of a buffer that is borrowed for reading.
#[derive(Debug)]
pub struct Shared<'a>(PhantomData<&'a ()>);

/// Of a part of a buffer that is borrowed for reading and writing.
#[derive(Debug)]
pub struct Exclusive<'a>(PhantomData<&'a mut ()>);

/// Of a tensor map that kernels load through.
#[derive(Debug)]
pub enum Loads {}

/// Of a tensor map that kernels store through.
#[derive(Debug)]
pub enum Stores {}

/// Of a tensor map that kernels load columns of pixels through.
#[derive(Debug)]
pub enum Im2colLoads {}

/// Of a tensor map that kernels store columns of pixels through.
#[derive(Debug)]
pub enum Im2colStores {}

/// [`Owned`] or [`Exclusive`].
#[diagnostic::on_unimplemented(
    message = "this part of a buffer is borrowed for reading only",
    note = "borrow it with `slice_mut`, `view_mut` or `view_strided_mut`"
)]
pub trait Writable: sealed::Sealed {}

impl Writable for Owned {}
impl Writable for Exclusive<'_> {}

mod sealed {
    pub trait Sealed {}
    impl Sealed for super::Owned {}
    impl Sealed for super::Exclusive<'_> {}
}
