//! A function of the elements at each index of one to four inputs.

use super::item::MapElement;
use super::layout::{MAP_THREADS, MapLayout, map_run};
use crate::access::{load, load_shifted, store};
use crate::check;
use ptx_dsl::Staged;
use ptx_dsl::prelude::*;
use ptx_runtime::access::Writable;
use ptx_runtime::{Buffer, Device, Error, Grid, LoadedKernel, Stream};

/// Copies `x` to `y`, which has the same length.
pub fn copy<T: MapElement, A>(
    x: &Buffer<T, A>,
    y: &mut Buffer<T, impl Writable>,
) -> Result<(), Error> {
    map(std::convert::identity::<Staged<T>>, x, y)
}

/// Sets each element of `y` to what `function` makes of the inputs' elements at that index.
///
/// `function` is a `device_closure!` that captures nothing, and is compiled once for each device.
/// For one that captures, make a [`Map`].
pub fn map<I: MapInputs, U: MapElement>(
    function: impl MapFunction<I::MapElements, U>,
    inputs: I,
    y: &mut Buffer<U, impl Writable>,
) -> Result<(), Error> {
    check::captures_nothing(&function);
    let kernel = y.device().load_once((), move |()| function.kernel())?;
    Map { kernel }.run(&y.device().default_stream(), inputs, y)
}

/// The plan of [`map`], for any length. `I` is the tuple of the inputs' types, and `U` the output's.
#[derive(Clone)]
pub struct Map<I: MapElements, U: MapElement> {
    kernel: LoadedKernel<I::Parameters<U>>,
}

impl<I: MapElements, U: MapElement> Map<I, U> {
    /// Compiles `function`, a `device_closure!`.
    pub fn new(device: &Device, function: impl MapFunction<I, U>) -> Result<Self, Error> {
        Ok(Self { kernel: device.load(function.kernel())? })
    }

    /// Does what [`map`] does, on `stream`.
    pub fn run(
        &self,
        stream: &Stream,
        inputs: impl MapInputs<MapElements = I>,
        y: &mut Buffer<U, impl Writable>,
    ) -> Result<(), Error> {
        inputs.launch(self, stream, y)
    }
}

impl<T: MapElement> Map<(T,), T> {
    /// The plan of [`copy`].
    pub fn copy(device: &Device) -> Result<Self, Error> {
        Self::new(device, std::convert::identity::<Staged<T>>)
    }
}

/// A tuple of one to four [`MapElement`] types.
pub trait MapElements {
    #[doc(hidden)]
    type Parameters<U: MapElement>: 'static;
}

/// A `device_closure!` with a parameter for each type of `I`, which gives a `U`.
#[diagnostic::on_unimplemented(
    message = "this is not a function from `{I}` to `{U}` in device code",
    note = "write `device_closure!(|a: f32, b: f32| ..)`, with a parameter for each input"
)]
pub trait MapFunction<I: MapElements, U: MapElement>: 'static {
    #[doc(hidden)]
    fn kernel(self) -> Kernel<I::Parameters<U>>;
}

/// A reference to a buffer or a slice of one, or a tuple of up to four such references.
pub trait MapInputs {
    /// The tuple of their elements' types.
    type MapElements: MapElements;

    #[doc(hidden)]
    fn launch<U: MapElement>(
        self,
        plan: &Map<Self::MapElements, U>,
        stream: &Stream,
        y: &mut Buffer<U, impl Writable>,
    ) -> Result<(), Error>;
}

impl<T: MapElement, A> MapInputs for &Buffer<T, A> {
    type MapElements = (T,);

    fn launch<U: MapElement>(
        self,
        plan: &Map<(T,), U>,
        stream: &Stream,
        y: &mut Buffer<U, impl Writable>,
    ) -> Result<(), Error> {
        (self,).launch(plan, stream, y)
    }
}

macro_rules! arity {
    ($kernel:ident: $($x:ident $T:ident $Access:ident),*) => {
        #[kernel(block = MAP_THREADS)]
        #[allow(clippy::too_many_arguments)]
        fn $kernel<$($T: Element,)* U: Element>(
            #[comptime] function: impl Fn($($T),*) -> U,
            #[comptime] run: usize,
            head: usize,
            runs: usize,
            is_shifted: bool,
            $($x: &[$T],)*
            y: &mut [U],
        ) {
            let thread = global_index();
            if thread < runs {
                let start = head + thread * run;
                let ($($x,)*) = if is_shifted {
                    ($(load_shifted($x, start, run),)*)
                } else {
                    ($(load($x, start, run),)*)
                };
                store(y, start, Registers::from_fn(run, |k| function($($x[k]),*)));
            } else if thread >= runs.next_multiple_of(32) {
                // In a warp of their own, the single elements do not wait for the runs.
                let single = thread - runs.next_multiple_of(32);
                let index = if single < head { single } else { single + runs * run };
                if index < y.len() {
                    y[index] = function($($x[index]),*);
                }
            }
        }

        impl<$($T: MapElement),*> MapElements for ($($T,)*) {
            type Parameters<U: MapElement> = (usize, usize, bool, $(&'static [$T],)* &'static mut [U]);
        }

        impl<$($T: MapElement,)* U: MapElement, F> MapFunction<($($T,)*), U> for F
        where
            F: Fn($(Staged<$T>),*) -> Staged<U> + Clone + Send + Sync + 'static,
        {
            fn kernel(self) -> Kernel<<($($T,)*) as MapElements>::Parameters<U>> {
                $kernel::<$($T,)* U>(self, map_run([$(size_of::<$T>(),)* size_of::<U>()]))
            }
        }

        impl<$($T: MapElement, $Access),*> MapInputs for ($(&Buffer<$T, $Access>,)*) {
            type MapElements = ($($T,)*);

            fn launch<U: MapElement>(
                self,
                plan: &Map<Self::MapElements, U>,
                stream: &Stream,
                y: &mut Buffer<U, impl Writable>,
            ) -> Result<(), Error> {
                let ($($x,)*) = self;
                $(check::same_len($x.len(), y.len())?;)*
                let MapLayout { head, runs, is_shifted, threads } =
                    MapLayout::new(y.len(), &[$(check::start($x)),*], check::start(y));
                let arguments = (head, runs, is_shifted, $($x,)* y);
                plan.kernel.launch_on(stream, Grid::covering(threads).allow_empty(), arguments)
            }
        }
    };
}
arity!(map_1: a A AccessA);
arity!(map_2: a A AccessA, b B AccessB);
arity!(map_3: a A AccessA, b B AccessB, c C AccessC);
arity!(map_4: a A AccessA, b B AccessB, c C AccessC, d D AccessD);
