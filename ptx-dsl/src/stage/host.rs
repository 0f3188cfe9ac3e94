//! Host types and values, and their staged counterparts.

use super::carry::Carry;
use crate::memory::cells;
use crate::value::option;
use crate::{Array, Scalar, Slice, Val, lit};

/// A host type that device code can name. `#[device]` implements it. It has nothing to do with the
/// [`Stages`](crate::Stages) of a pipeline.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a type of device code",
    note = "put `#[device]` on its definition, or mark the parameter `#[comptime]` to use it on the host"
)]
pub trait Stage {
    /// What stands for it in device code.
    type Staged;
}

/// What stands for `T` in device code: `Val<f32>` for `f32`.
pub type Staged<T> = <T as Stage>::Staged;

#[diagnostic::do_not_recommend]
impl<T: Scalar> Stage for Val<T> {
    type Staged = Self;
}

#[diagnostic::do_not_recommend]
impl<T: Stage, const N: usize> Stage for [T; N] {
    type Staged = Array<T::Staged, N>;
}

#[diagnostic::do_not_recommend]
impl<T: Stage> Stage for Option<T> {
    type Staged = option::Option<T::Staged>;
}

macro_rules! tuples {
    ($(($($name:ident $index:tt)*))*) => {$(
        #[diagnostic::do_not_recommend]
impl<$($name: Stage),*> Stage for ($($name,)*) {
            type Staged = ($($name::Staged,)*);
        }

        #[allow(clippy::unused_unit)]
        impl<$($name: Enter),*> Enter for ($($name,)*) {
            type Entered = ($($name::Entered,)*);

            fn enter(&self) -> Self::Entered {
                ($(self.$index.enter(),)*)
            }
        }
    )*};
}
crate::value::for_tuples!(tuples);

/// A host value that becomes a constant when device code uses it.
pub trait Enter {
    /// The constant's type.
    type Entered;

    /// The constant.
    fn enter(&self) -> Self::Entered;
}

impl<T: Scalar> Enter for T {
    type Entered = Val<T>;

    fn enter(&self) -> Val<T> {
        lit(*self)
    }
}

impl<T: Enter, const N: usize> Enter for [T; N] {
    type Entered = Array<T::Entered, N>;

    fn enter(&self) -> Self::Entered {
        Array(self.each_ref().map(T::enter))
    }
}

impl<T: Enter<Entered: Carry + 'static>> Enter for [T] {
    type Entered = &'static Slice<T::Entered>;

    fn enter(&self) -> Self::Entered {
        Slice::of(cells::keep(self.iter().map(T::enter).collect()))
    }
}

impl<T: Enter<Entered: Carry + 'static>> Enter for Vec<T> {
    type Entered = &'static Slice<T::Entered>;

    fn enter(&self) -> Self::Entered {
        self[..].enter()
    }
}

impl<T: Enter<Entered: Carry>> Enter for Option<T> {
    type Entered = option::Option<T::Entered>;

    fn enter(&self) -> Self::Entered {
        self.as_ref().map_or_else(option::Option::none, |value| option::Option::some(value.enter()))
    }
}

/// A field of a host struct, on its way into the struct's twin.
pub trait ToStaged<S> {
    /// The twin's field.
    fn to_staged(&self) -> S;
}

impl<T: Scalar> ToStaged<Val<T>> for T {
    fn to_staged(&self) -> Val<T> {
        lit(*self)
    }
}

impl<T: ToStaged<S>, S, const N: usize> ToStaged<Array<S, N>> for [T; N] {
    fn to_staged(&self) -> Array<S, N> {
        Array(self.each_ref().map(T::to_staged))
    }
}

impl<T: ToStaged<S>, S: Carry> ToStaged<option::Option<S>> for Option<T> {
    fn to_staged(&self) -> option::Option<S> {
        self.as_ref()
            .map_or_else(option::Option::none, |value| option::Option::some(value.to_staged()))
    }
}

/// A host value on its way into device code. Method lookup tries the traits below in turn.
pub struct Host<'a, T: ?Sized>(pub &'a T);

impl<T: Enter + ?Sized> Host<'_, T> {
    /// The value as a constant.
    pub fn __enter(&self) -> T::Entered {
        self.0.enter()
    }
}

/// For a reference to a value that has a staged form, as a host iterator gives.
pub trait EnterReferent {
    /// The constant's type.
    type Entered;

    /// The referent as a constant.
    fn __enter(&self) -> Self::Entered;
}

impl<T: Enter + ?Sized> EnterReferent for Host<'_, &T> {
    type Entered = T::Entered;

    fn __enter(&self) -> T::Entered {
        self.0.enter()
    }
}

/// For a type that has no staged form.
pub trait EnterUnchanged<T> {
    /// A copy of the value.
    fn __enter(&self) -> T
    where
        T: Clone;
}

impl<T> EnterUnchanged<T> for &Host<'_, T> {
    fn __enter(&self) -> T
    where
        T: Clone,
    {
        self.0.clone()
    }
}

/// An argument for a `#[comptime]` parameter of type `T`: a `T`, or a staged constant.
#[diagnostic::on_unimplemented(message = "expected a comptime `{T}`, found `{Self}`")]
pub trait Comptime<T> {
    /// The host value. The build fails if it is not known until the kernel runs.
    fn into_host(self) -> T;
}

impl<T> Comptime<T> for T {
    fn into_host(self) -> T {
        self
    }
}

impl<T: Scalar> Comptime<T> for Val<T> {
    #[track_caller]
    fn into_host(self) -> T {
        self.constant()
    }
}

impl<T, S: Comptime<T>, const N: usize> Comptime<[T; N]> for Array<S, N> {
    #[track_caller]
    fn into_host(self) -> [T; N] {
        super::frames::note_position();
        self.0.map(S::into_host)
    }
}

impl<T, S: Comptime<T> + Copy> Comptime<Vec<T>> for &Slice<S> {
    #[track_caller]
    fn into_host(self) -> Vec<T> {
        self.variables("a comptime argument").iter().copied().map(S::into_host).collect()
    }
}

impl<T, S: Comptime<T>> Comptime<Option<T>> for option::Option<S> {
    #[track_caller]
    fn into_host(self) -> Option<T> {
        self.is_some.constant().then(|| self.value.into_host())
    }
}

/// What a kernel's comptime argument must be, since the kernel keeps it and may be built anywhere.
pub trait Shareable: Clone + Send + Sync + 'static {}

impl<T: Clone + Send + Sync + 'static> Shareable for T {}

/// The result of a call with arguments. Method lookup tries the three kinds in turn.
///
/// Calling a plain `fn(f32) -> f32` is a type error in its argument. Passing its result off as a
/// `Val` keeps that the only error.
pub struct Returned<T>(pub Option<T>);

impl<T: Carry> Returned<T> {
    /// A value of device code.
    pub fn __returned(mut self) -> T {
        ReturnedOther::__returned(&mut self)
    }
}

/// For a host scalar.
pub trait ReturnedScalar<T> {
    /// Refuses the build.
    fn __returned(self) -> Val<T>;
}

impl<T: Scalar> ReturnedScalar<T> for Returned<T> {
    #[track_caller]
    fn __returned(self) -> Val<T> {
        super::builder::refuse(
            "this is a plain function, which runs once on the host: mark it `#[device]`, or call it in `host!(..)`",
        )
    }
}

/// For anything else, such as a closure or an iterator.
pub trait ReturnedOther<T> {
    /// The value.
    fn __returned(&mut self) -> T;
}

impl<T> ReturnedOther<T> for Returned<T> {
    fn __returned(&mut self) -> T {
        self.0.take().expect("it is taken once")
    }
}
