//! How each kind of kernel parameter is declared and read. See [`crate::abi`] for the layout.

use crate::abi::{MAX_LENGTH, ParameterInfo};
use crate::instruction::map_array::{MAP_BYTES, TiledMap};
use crate::instruction::tensor_map::Map;
use crate::memory::cells::{keep, read, stand_in};
use crate::memory::shape::Shape;
use crate::memory::view::Strided;
use crate::memory::{Place, Region};
use crate::ssa::{self, Class, ParameterId};
use crate::stage::builder::{Builder, refuse, with};
use crate::stage::raw::Raw;
use crate::value::compare::PartialEq;
use crate::value::{Plain, option};
use crate::{
    Array, Element, Im2colLoadMap, Im2colStoreMap, LoadMap, MapArray, Slice, StoreMap, Val, View,
    ViewMut, lit,
};
use ptx_dsl_ir::{Op, Space, Type};
use std::marker::PhantomData;

/// A host type that a kernel takes by value: a number, an array of them or a
/// `#[device] #[repr(C)]` struct.
pub trait ByValue: Copy {}

impl<T: Plain> ByValue for T {}

impl<T: ByValue, const N: usize> ByValue for [T; N] {}

/// The staged type of a parameter that is given at each launch.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a kernel's parameter",
    note = "a launch gives numbers, arrays, `#[device] #[repr(C)]` structs, slices, views, tensor maps and `Option`s of these; anything else can be `#[comptime]`"
)]
pub trait Parameter {
    /// What a host passes for it.
    fn kind() -> ParameterKind;

    /// Declares the PTX parameters, and reads them.
    fn declare(name: &str) -> Self;
}

/// A row of the table in [`crate::abi`].
#[allow(missing_docs)]
pub enum ParameterKind {
    Value(Shape),
    Bool,
    Slice { element: Shape, writes: bool },
    View { element: Shape, writes: bool, rank: usize, align: usize },
    Map(MapKind),
    MapArray { map: MapKind, edits: bool },
    Option(Box<ParameterKind>),
}

/// The type of a tensor map.
pub struct MapKind {
    pub(crate) element: Shape,
    pub(crate) rank: usize,
    pub(crate) stores: bool,
    pub(crate) is_im2col: bool,
}

/// One of the PTX parameters that a Rust parameter becomes.
#[derive(Clone, Debug)]
pub(crate) struct Slot {
    pub name: String,
    pub bytes: u32,
}

/// Declares the next parameter of the Rust function.
#[track_caller]
pub fn declare<P: Parameter>(name: &'static str) -> P {
    let first = with(|builder| {
        builder.parameters.push(ParameterInfo {
            name,
            tile: None,
            kind: P::kind,
            slots: Vec::new(),
        });
        builder.function.parameters.len()
    });
    let parameter = P::declare(name);
    with(|builder| {
        let slot = |it: &ssa::Parameter| Slot { name: it.name.clone(), bytes: it.bytes };
        let info = builder.parameters.last_mut().expect("it has been added");
        info.slots.extend(builder.function.parameters[first..].iter().map(slot));
    });
    parameter
}

impl Builder {
    /// Adds a PTX parameter, and gives its address.
    fn add_parameter(&mut self, name: &str, scalar: Option<Type>, bytes: u64, align: u32) -> Raw {
        let end = |end: u64, parameter: &ssa::Parameter| {
            end.next_multiple_of(parameter.align.into()) + u64::from(parameter.bytes)
        };
        let total =
            self.function.parameters.iter().fold(0, end).next_multiple_of(align.into()) + bytes;
        let limit = self.target.limits().parameter_bytes;
        if bytes == 0 || total > limit.into() {
            self.refuse(format!("`{name}` takes {bytes} bytes, but a parameter needs at least 1, and all together may have {limit}: pass a slice"));
        }
        self.function.parameters.push(ssa::Parameter {
            name: name.into(),
            scalar,
            bytes: bytes as u32,
            align,
            buffer: None,
        });
        let address =
            self.function.parameter_address(ParameterId(self.function.parameters.len() as u32 - 1));
        let ty = if self.function.class(address) == Class::B64 { Type::U64 } else { Type::U32 };
        self.wrap(ty, address)
    }

    /// Says what the latest parameter points at, for the simulator's findings.
    fn name_buffer(&mut self, name: &str, element: &Shape) {
        let buffer =
            ptx_dsl_ir::Buffer { name: name.into(), element_bytes: element.bytes() as u32 };
        self.function.parameters.last_mut().expect("it has been declared").buffer = Some(buffer);
    }
}

#[diagnostic::do_not_recommend]
impl<T: Element> Parameter for T {
    fn kind() -> ParameterKind {
        ParameterKind::Value(T::shape())
    }

    fn declare(name: &str) -> T {
        let shape = T::shape();
        let place = with(|builder| {
            let scalar = shape
                .as_scalar()
                .filter(|ty| ty.is_integer() || matches!(ty, Type::F32 | Type::F64));
            let address = builder.add_parameter(name, scalar, shape.bytes(), shape.align());
            Place::new(Space::Param, address, shape, 1, builder.memory.new_origin(true))
        });
        // SAFETY: it is a fresh cell.
        let value = read(unsafe { &*stand_in::<T>(place) });
        with(|builder| {
            builder.latest.take().into_iter().for_each(|latest| builder.function.name(latest, name))
        });
        value
    }
}

#[diagnostic::do_not_recommend]
impl Parameter for Val<bool> {
    fn kind() -> ParameterKind {
        ParameterKind::Bool
    }

    fn declare(name: &str) -> Self {
        Val::<u8>::declare(name).ne(&lit(0))
    }
}

fn length(name: &str) -> Val<usize> {
    let length = Val::<usize>::declare(name);
    with(|builder| builder.assume_range(length.raw(), 0, MAX_LENGTH - 1));
    length
}

/// The first element of a buffer.
fn buffer(name: &str, shape: Shape, align: u32, read_only: bool) -> Place {
    let generic = Val::<u64>::declare(&format!("{name}_address"));
    with(|builder| {
        builder.name_buffer(name, &shape);
        let address =
            builder.op(Op::Cvta { to: true, space: Space::Global }, Type::U64, &[generic.raw()]);
        let place =
            Place::new(Space::Global, address, shape, align, builder.memory.new_origin(read_only));
        let address = builder.value(address);
        builder.function.name(address, name);
        builder.function.assume_aligned(address, place.align);
        place
    })
}

fn slice<'a, T: Element>(name: &str, read_only: bool) -> &'a mut Slice<T> {
    let place = buffer(name, T::shape(), 1, read_only);
    let len = length(&format!("{name}_len")).raw();
    with(|builder| {
        let (start, element_bytes) = (builder.value(place.base), place.shape.bytes());
        let length = ParameterId(builder.function.parameters.len() as u32 - 1);
        builder.function.buffers.push(ssa::Buffer { start, length, element_bytes });
    });
    Slice::handle(Some(Region { place, len }))
}

#[diagnostic::do_not_recommend]
impl<T: Element> Parameter for &Slice<T> {
    fn kind() -> ParameterKind {
        ParameterKind::Slice { element: T::shape(), writes: false }
    }

    fn declare(name: &str) -> Self {
        slice(name, true)
    }
}

#[diagnostic::do_not_recommend]
impl<T: Element> Parameter for &mut Slice<T> {
    fn kind() -> ParameterKind {
        ParameterKind::Slice { element: T::shape(), writes: true }
    }

    fn declare(name: &str) -> Self {
        slice(name, false)
    }
}

fn view<'a, T: Element, const RANK: usize>(
    name: &str,
    align: usize,
    read_only: bool,
) -> (&'a mut Slice<T>, Strided<RANK>) {
    if RANK == 0 || !align.is_power_of_two() || align > 256 {
        refuse(format!(
            "view `{name}` needs at least one dimension, and an alignment that is a power of two up to 256"
        ));
    }
    let place = buffer(name, T::shape(), align as u32, read_only);
    let lengths = |what: &str| {
        Array(std::array::from_fn(|dimension| length(&format!("{name}_{what}{dimension}"))))
    };
    let layout = Strided { shape: lengths("extent"), strides: lengths("stride") };
    (Slice::handle(Some(Region { place, len: lit(usize::MAX).raw() })), layout)
}

#[diagnostic::do_not_recommend]
impl<T: Element, const RANK: usize, const ALIGN: usize> Parameter for View<'_, T, RANK, ALIGN> {
    fn kind() -> ParameterKind {
        ParameterKind::View { element: T::shape(), writes: false, rank: RANK, align: ALIGN }
    }

    fn declare(name: &str) -> Self {
        let (data, layout) = view(name, ALIGN, true);
        Self { data, layout }
    }
}

#[diagnostic::do_not_recommend]
impl<T: Element, const RANK: usize, const ALIGN: usize> Parameter for ViewMut<'_, T, RANK, ALIGN> {
    fn kind() -> ParameterKind {
        ParameterKind::View { element: T::shape(), writes: true, rank: RANK, align: ALIGN }
    }

    fn declare(name: &str) -> Self {
        let (data, layout) = view(name, ALIGN, false);
        Self { data, layout }
    }
}

fn tensor_map<T: Element>(name: &str, stores: bool) -> Map<T> {
    let element = T::shape();
    let (address, parameter) = with(|builder| {
        builder.memory.has_store_map |= stores;
        let address = builder.add_parameter(name, None, MAP_BYTES.into(), 64);
        builder.name_buffer(name, &element);
        let generic =
            builder.op(Op::Cvta { to: false, space: Space::Param }, Type::U64, &[address]);
        let value = builder.value(generic);
        builder.function.name(value, name);
        (generic, builder.parameters.len() - 1)
    });
    Map::new(Val::from_raw(address), parameter)
}

macro_rules! tensor_maps {
    ($($map:ident { stores: $stores:literal, is_im2col: $is_im2col:literal })*) => {$(
        #[diagnostic::do_not_recommend]
        impl<T: Element, const RANK: usize> Parameter for &$map<T, RANK> {
            fn kind() -> ParameterKind {
                let (element, stores, is_im2col) = (T::shape(), $stores, $is_im2col);
                ParameterKind::Map(MapKind { element, rank: RANK, stores, is_im2col })
            }

            fn declare(name: &str) -> Self {
                &keep(vec![$map(tensor_map(name, $stores))])[0]
            }
        }
    )*};
}
tensor_maps! {
    LoadMap { stores: false, is_im2col: false }
    StoreMap { stores: true, is_im2col: false }
    Im2colLoadMap { stores: false, is_im2col: true }
    Im2colStoreMap { stores: true, is_im2col: true }
}

fn map_array_kind<M: TiledMap>(edits: bool) -> ParameterKind {
    let element = M::Element::shape();
    let map = MapKind { element, rank: M::RANK, stores: M::STORES, is_im2col: false };
    ParameterKind::MapArray { map, edits }
}

#[diagnostic::do_not_recommend]
impl<M: TiledMap + 'static> Parameter for &mut MapArray<M> {
    fn kind() -> ParameterKind {
        map_array_kind::<M>(true)
    }

    fn declare(name: &str) -> Self {
        let map = Shape::array(Shape::scalar(Type::U8), MAP_BYTES as usize);
        let address = Val::from_raw(buffer(name, map, MAP_BYTES, false).base);
        let len = length(&format!("{name}_len"));
        let parameter = with(|builder| {
            builder.memory.has_store_map |= M::STORES;
            lit(builder.parameters.len() - 1)
        });
        &mut keep(vec![MapArray { address, len, parameter, map: PhantomData }])[0]
    }
}

#[diagnostic::do_not_recommend]
impl<M: TiledMap + 'static> Parameter for &MapArray<M> {
    fn kind() -> ParameterKind {
        map_array_kind::<M>(false)
    }

    fn declare(name: &str) -> Self {
        <&mut MapArray<M>>::declare(name)
    }
}

#[diagnostic::do_not_recommend]
impl<P: Parameter> Parameter for option::Option<P> {
    fn kind() -> ParameterKind {
        ParameterKind::Option(Box::new(P::kind()))
    }

    fn declare(name: &str) -> Self {
        Self { is_some: Val::<bool>::declare(&format!("{name}_is_some")), value: P::declare(name) }
    }
}
