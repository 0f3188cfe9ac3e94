//! Strided views of any rank.

use super::Region;
use super::cells::{assign, read};
use super::vector::vector_alignment;
use crate::stage::builder::{refuse, with};
use crate::value::compare::PartialOrd;
use crate::value::option::Option as Maybe;
use crate::{Array, Element, Int, Number, Slice, Val, device, lit};
use ptx_dsl_ir::Type;
use std::ops::{Index, IndexMut};

/// A strided array of `RANK` dimensions, outermost first, indexed as `view[[row, column]]`.
///
/// With `ALIGN` above 1, the innermost dimension is contiguous and each of its rows starts on
/// `ALIGN` bytes. The launch checks that.
#[device]
#[derive(Clone, Copy)]
pub struct View<'a, T, const RANK: usize, const ALIGN: usize = 1> {
    pub(crate) data: &'a [T],
    pub(crate) layout: Strided<RANK>,
}

/// A [`View`] that the kernel may write. Declare the parameter `mut`.
#[device]
pub struct ViewMut<'a, T, const RANK: usize, const ALIGN: usize = 1> {
    pub(crate) data: &'a mut [T],
    pub(crate) layout: Strided<RANK>,
}

/// Extents, and strides in elements.
#[device]
#[derive(Clone, Copy)]
pub struct Strided<const RANK: usize> {
    pub(crate) shape: [usize; RANK],
    pub(crate) strides: [usize; RANK],
}

type Indices<const RANK: usize> = Array<Val<usize>, RANK>;

impl<const RANK: usize> Strided<RANK> {
    #[track_caller]
    fn contains(&self, indices: &[Val<usize>]) -> Val<bool> {
        crate::stage::frames::note_position();
        indices
            .iter()
            .zip(&self.shape.0)
            .fold(lit(true), |all, (index, extent)| all & index.lt(extent))
    }

    #[track_caller]
    fn check(&self, indices: &[Val<usize>]) {
        for (dimension, (index, extent)) in indices.iter().zip(&self.shape.0).enumerate() {
            let template = format!(
                "index out of bounds: dimension {dimension} has extent {{}} but the index is {{}}"
            );
            index.lt(extent).ensure(&template, &[extent.raw(), index.raw()]);
        }
    }

    fn offset(&self, indices: &[Val<usize>], contiguous: bool) -> Val<usize> {
        let term = |(dimension, &index): (usize, &Val<usize>)| {
            if contiguous && dimension == RANK - 1 {
                index
            } else {
                index.wrapping_mul(self.strides.0[dimension])
            }
        };
        indices.iter().enumerate().map(term).fold(lit(0), Int::wrapping_add)
    }

    /// Whether a box is within the view and as aligned, and its data and layout.
    #[track_caller]
    fn window<T: Element, const ALIGN: usize>(
        &self,
        data: &Slice<T>,
        origin: Indices<RANK>,
        shape: Indices<RANK>,
    ) -> (Val<bool>, *mut Slice<T>, Self) {
        crate::stage::frames::note_position();
        let mut is_some = self.contains(&origin.0);
        for ((start, len), extent) in origin.0.into_iter().zip(shape.0).zip(self.shape.0) {
            is_some &= len.le(&extent.wrapping_sub(start));
        }
        let bytes = origin.0[RANK - 1].wrapping_mul(lit(T::shape().bytes() as usize));
        is_some &= (bytes % lit(ALIGN.max(1))).le(&lit(0));
        let offset = self.offset(&origin.0, ALIGN > 1);
        let rest = data.len().wrapping_sub(offset);
        (is_some, Slice::part(data.into(), offset, rest), Self { shape, ..*self })
    }

    /// The data and layout of the last two dimensions.
    #[track_caller]
    fn matrix<T: Element, const OUTER: usize>(
        &self,
        data: &Slice<T>,
        outer: Indices<OUTER>,
    ) -> (*mut Slice<T>, Strided<2>) {
        const { assert!(OUTER + 2 == RANK, "`matrix` takes an index for all but two dimensions") };
        crate::stage::frames::note_position();
        self.check(&outer.0);
        let offset = self.offset(&outer.0, false);
        let last = |all: Indices<RANK>| Array([all.0[OUTER], all.0[OUTER + 1]]);
        let layout = Strided { shape: last(self.shape), strides: last(self.strides) };
        (Slice::part(data.into(), offset, data.len().wrapping_sub(offset)), layout)
    }

    /// Whether the elements follow each other in row-major order, and all of them.
    fn dense<T: Element>(&self, data: &Slice<T>) -> (Val<bool>, *mut Slice<T>) {
        let (mut is_dense, mut len) = (lit(true), lit(1usize));
        for (extent, stride) in self.shape.0.into_iter().zip(self.strides.0).rev() {
            is_dense &= extent.le(&lit(1)) | (stride.le(&len) & stride.ge(&len));
            len = len.wrapping_mul(extent);
        }
        let is_empty = self.shape.0.iter().fold(lit(false), |any, extent| any | extent.le(&lit(0)));
        (is_dense | is_empty, Slice::part(data.into(), lit(0), len))
    }

    /// Whether the rows are contiguous, and each starts on `TO` bytes.
    fn has_aligned_rows<T: Element, const ALIGN: usize, const TO: usize>(
        &self,
        data: &Slice<T>,
    ) -> Val<bool> {
        const { assert!(TO.is_power_of_two(), "a view's alignment is a power of two") };
        if TO <= ALIGN {
            return lit(true);
        }
        let Region { place, .. } = data.region().expect("a view is in memory");
        let start = with(|builder| {
            let address = builder.address(&place, 0);
            builder.cast(address, Type::U64)
        });
        let is_multiple = |bytes: Val<usize>| (bytes % lit(TO)).le(&lit(0));
        let mut is_aligned = is_multiple(Val::from_raw(start));
        // Even for one row, since a copy of no bytes from the next needs an aligned address too.
        for stride in &self.strides.0[..RANK - 1] {
            is_aligned &= is_multiple(stride.wrapping_mul(lit(T::shape().bytes() as usize)));
        }
        if ALIGN == 1 {
            let (extent, stride) = (self.shape.0[RANK - 1], self.strides.0[RANK - 1]);
            is_aligned &= extent.le(&lit(1)) | (stride.le(&lit(1)) & stride.ge(&lit(1)));
        }
        is_aligned
    }

    /// The row of this element, if rows are aligned well enough for vectors of `N`.
    #[track_caller]
    fn vector_row<'a, T: Element, const N: usize, const ALIGN: usize>(
        &self,
        data: &Slice<T>,
        indices: Indices<RANK>,
    ) -> Option<&'a mut Slice<T>> {
        crate::stage::frames::note_position();
        if ALIGN == 1 || ALIGN < vector_alignment::<T, N>() as usize {
            return None;
        }
        let outer = &indices.0[..RANK - 1];
        self.check(outer);
        Some(self.row::<T, ALIGN>(data, outer))
    }

    #[track_caller]
    fn row<'a, T, const ALIGN: usize>(
        &self,
        data: &Slice<T>,
        outer: &[Val<usize>],
    ) -> &'a mut Slice<T> {
        let offset = self.offset(outer, true);
        let whole = data.region().expect("a view is in memory");
        let place =
            with(|builder| builder.aligned_element(&whole.place, offset.raw(), ALIGN as u32));
        Slice::handle(Some(Region { place, len: self.shape.0[RANK - 1].raw() }))
    }
}

macro_rules! reading {
    ($($view:ident)*) => {$(
        impl<T: Element, const RANK: usize, const ALIGN: usize> $view<'_, T, RANK, ALIGN> {
            /// The extent of each dimension, outermost first.
            pub fn shape(&self) -> Indices<RANK> {
                self.layout.shape
            }

            /// The element, if the indices are within the view.
            #[track_caller]
            pub fn get(&self, indices: Indices<RANK>) -> Maybe<&T> {
                Maybe { is_some: self.layout.contains(&indices.0), value: self.data.element(self.layout.offset(&indices.0, ALIGN > 1)) }
            }

            /// The innermost dimension at these outer indices. The view needs an `ALIGN` above 1.
            #[track_caller]
            pub fn row<const OUTER: usize>(&self, outer: Indices<OUTER>) -> &Slice<T> {
                const { assert_rows(OUTER, RANK, ALIGN) };
                self.layout.check(&outer.0);
                self.layout.row::<T, ALIGN>(self.data, &outer.0)
            }

            /// `N` elements of the innermost dimension, from these indices on. If `ALIGN` suits a
            /// vector of them, this is [`Slice::load_vector`]; otherwise it loads them one by one.
            /// PTX: `ld.v2` or `ld.v4` in the first case.
            #[track_caller]
            pub fn load_vector<const N: usize>(&self, indices: Indices<RANK>) -> Array<T, N> {
                match self.layout.vector_row::<T, N, ALIGN>(self.data, indices) {
                    Some(row) => row.load_vector(indices.0[RANK - 1]),
                    None => Array(std::array::from_fn(|k| read(&self[along_row(indices, k)]))),
                }
            }

            /// The rest of the innermost dimension from this element on, which is empty if the
            /// element is outside the view. The view needs an `ALIGN` above 1.
            #[track_caller]
            pub fn row_from(&self, indices: Indices<RANK>) -> &Slice<T> {
                const { assert_rows(RANK - 1, RANK, ALIGN) };
                let (row, start) = (self.layout.row::<T, ALIGN>(self.data, &indices.0[..RANK - 1]), indices.0[RANK - 1]);
                let len = self.layout.contains(&indices.0).select(row.len().wrapping_sub(start), lit(0));
                // SAFETY: it is a handle, for elements of the view or for none.
                unsafe { &*Slice::part(row.into(), start, len) }
            }
        }

        impl<T: Element, const RANK: usize, const ALIGN: usize> Index<Indices<RANK>> for $view<'_, T, RANK, ALIGN> {
            type Output = T;

            #[track_caller]
            fn index(&self, indices: Indices<RANK>) -> &T {
                self.layout.check(&indices.0);
                self.data.element(self.layout.offset(&indices.0, ALIGN > 1))
            }
        }
    )*};
}
reading!(View ViewMut);

impl<'a, T: Element, const RANK: usize, const ALIGN: usize> View<'a, T, RANK, ALIGN> {
    /// The box of this shape from `origin` on, if all of it is within the view and its rows are as
    /// aligned. One test then stands for the checks of every constant index into it.
    #[track_caller]
    pub fn window(&self, origin: Indices<RANK>, shape: Indices<RANK>) -> Maybe<Self> {
        let (is_some, data, layout) = self.layout.window::<T, ALIGN>(self.data, origin, shape);
        // SAFETY: it is a handle, which is followed only if the box is within the view.
        Maybe { is_some, value: Self { data: unsafe { &*data }, layout } }
    }

    /// The same view with an `ALIGN` of `TO`, if its rows are contiguous and start on that many bytes.
    /// One test then stands for the check of alignment in every vector access.
    pub fn aligned_rows<const TO: usize>(&self) -> Maybe<View<'a, T, RANK, TO>> {
        let is_some = self.layout.has_aligned_rows::<T, ALIGN, TO>(self.data);
        Maybe { is_some, value: View { data: self.data, layout: self.layout } }
    }

    /// All its elements as one slice, if they follow each other in row-major order.
    pub fn dense(&self) -> Maybe<&'a Slice<T>> {
        let (is_some, data) = self.layout.dense(self.data);
        // SAFETY: it is a handle, which is followed only if it has just the view's elements.
        Maybe { is_some, value: unsafe { &*data } }
    }

    /// The last two dimensions at these outer indices, such as one matrix of a batch.
    #[track_caller]
    pub fn matrix<const OUTER: usize>(&self, outer: Indices<OUTER>) -> View<'a, T, 2, ALIGN> {
        let (data, layout) = self.layout.matrix(self.data, outer);
        // SAFETY: it is a handle, and the indices were just checked.
        View { data: unsafe { &*data }, layout }
    }
}

impl<T: Element> Slice<T> {
    /// Its first elements as a row-major matrix. Fails the launch if there are too few, or if a row
    /// does not start on `ALIGN` bytes.
    #[track_caller]
    pub fn view<const ALIGN: usize>(&self, shape: Indices<2>) -> View<'_, T, 2, ALIGN> {
        View { layout: self.row_major::<ALIGN>(shape), data: self }
    }

    /// Like [`view`](Self::view), for writing.
    #[track_caller]
    pub fn view_mut<const ALIGN: usize>(&mut self, shape: Indices<2>) -> ViewMut<'_, T, 2, ALIGN> {
        ViewMut { layout: self.row_major::<ALIGN>(shape), data: self }
    }

    #[track_caller]
    fn row_major<const ALIGN: usize>(
        &self,
        shape @ Array([rows, columns]): Indices<2>,
    ) -> Strided<2> {
        const { assert!(ALIGN.is_power_of_two(), "a view's alignment is a power of two") };
        crate::stage::frames::note_position();
        let Some(Region { mut place, len }) = self.region() else {
            refuse("only a slice of memory has a view, and this one is in registers");
        };
        let fits = rows.saturating_mul(columns).le(&self.len());
        let template = "a view of {} x {} does not fit a slice of {} elements";
        fits.ensure(template, &[rows.raw(), columns.raw(), len]);
        let pitch = columns.wrapping_mul(lit(T::shape().bytes() as usize));
        let template = format!("rows of {{}} bytes cannot all start on a multiple of {ALIGN}");
        (pitch % lit(ALIGN)).le(&lit(0)).ensure(&template, &[pitch.raw()]);
        with(|builder| builder.check_alignment(&mut place, ALIGN as u32, None, "a view"));
        Strided { shape, strides: Array([columns, lit(1)]) }
    }
}

impl<T: Element, const ALIGN: usize> View<'_, T, 2, ALIGN> {
    /// `len` elements of the row that is `below` rows further down, if they start in the view. The
    /// column and the view's width are multiples of `len`. Calls that differ only in that small constant
    /// share all their 64-bit arithmetic but a sum.
    #[track_caller]
    pub(crate) fn chunk_below(
        &self,
        Array([row, column]): Indices<2>,
        below: Val<usize>,
        len: Val<usize>,
    ) -> Maybe<&Slice<T>> {
        let Strided { shape: Array([rows, columns]), strides: Array([stride, _]) } = self.layout;
        let down = rows.saturating_sub(row).min(lit(u16::MAX.into())).cast::<Val<u32>>();
        let is_some = below.cast::<Val<u32>>().lt(&down) & column.lt(&columns);
        let first =
            self.layout.row::<T, ALIGN>(self.data, &[row]).region().expect("it is in memory");
        let distance = below.wrapping_mul(stride).raw();
        let place = with(|builder| {
            let first = builder.element(&first.place, column.raw());
            builder.aligned_element(&first, distance, first.align.min(ALIGN as u32))
        });
        Maybe { is_some, value: Slice::handle(Some(Region { place, len: len.raw() })) }
    }
}

fn along_row<const RANK: usize>(mut indices: Indices<RANK>, distance: usize) -> Indices<RANK> {
    indices.0[RANK - 1] = indices.0[RANK - 1].wrapping_add(lit(distance));
    indices
}

const fn assert_rows(outer: usize, rank: usize, align: usize) {
    assert!(outer + 1 == rank, "`row` takes an index for every dimension but the last");
    assert!(
        align > 1,
        "`row` needs contiguous rows: declare an alignment, as in `View<f32, 2, 4>`"
    );
}

impl<T: Element, const RANK: usize, const ALIGN: usize> ViewMut<'_, T, RANK, ALIGN> {
    /// Like [`View::window`], for writing.
    #[track_caller]
    pub fn window_mut(
        &mut self,
        origin: Indices<RANK>,
        shape: Indices<RANK>,
    ) -> Maybe<ViewMut<'_, T, RANK, ALIGN>> {
        let (is_some, data, layout) = self.layout.window::<T, ALIGN>(self.data, origin, shape);
        // SAFETY: it is a handle, which is followed only if the box is within the view.
        Maybe { is_some, value: ViewMut { data: unsafe { &mut *data }, layout } }
    }

    /// Like [`View::aligned_rows`], for writing.
    pub fn aligned_rows_mut<const TO: usize>(&mut self) -> Maybe<ViewMut<'_, T, RANK, TO>> {
        let is_some = self.layout.has_aligned_rows::<T, ALIGN, TO>(self.data);
        Maybe { is_some, value: ViewMut { data: self.data, layout: self.layout } }
    }

    /// Like [`View::dense`].
    pub fn dense(&self) -> Maybe<&Slice<T>> {
        View::<T, RANK, ALIGN> { data: self.data, layout: self.layout }.dense()
    }

    /// Like [`View::dense`], for writing.
    pub fn dense_mut(&mut self) -> Maybe<&mut Slice<T>> {
        let (is_some, data) = self.layout.dense(self.data);
        // SAFETY: it is a handle, which is followed only if it has just the view's elements.
        Maybe { is_some, value: unsafe { &mut *data } }
    }

    /// Like [`View::matrix`], for writing.
    #[track_caller]
    pub fn matrix_mut<const OUTER: usize>(
        &mut self,
        outer: Indices<OUTER>,
    ) -> ViewMut<'_, T, 2, ALIGN> {
        let (data, layout) = self.layout.matrix(self.data, outer);
        // SAFETY: it is a handle, and the indices were just checked.
        ViewMut { data: unsafe { &mut *data }, layout }
    }

    /// Like [`row`](Self::row), for writing.
    #[track_caller]
    pub fn row_mut<const OUTER: usize>(&mut self, outer: Indices<OUTER>) -> &mut Slice<T> {
        const { assert_rows(OUTER, RANK, ALIGN) };
        self.layout.check(&outer.0);
        self.layout.row::<T, ALIGN>(self.data, &outer.0)
    }

    /// Like [`load_vector`](Self::load_vector), for writing.
    /// PTX: `st.v2` or `st.v4`, if `ALIGN` suits.
    #[track_caller]
    pub fn store_vector<const N: usize>(&mut self, indices: Indices<RANK>, values: Array<T, N>) {
        if let Some(row) = self.layout.vector_row::<T, N, ALIGN>(self.data, indices) {
            return row.store_vector(indices.0[RANK - 1], values);
        }
        for (k, value) in values.0.into_iter().enumerate() {
            assign(&mut self[along_row(indices, k)], value);
        }
    }
}

impl<T: Element, const RANK: usize, const ALIGN: usize> IndexMut<Indices<RANK>>
    for ViewMut<'_, T, RANK, ALIGN>
{
    #[track_caller]
    fn index_mut(&mut self, indices: Indices<RANK>) -> &mut T {
        self.layout.check(&indices.0);
        // SAFETY: the indices were just checked, and the launch checked the strides.
        unsafe { self.data.get_unchecked_mut(self.layout.offset(&indices.0, ALIGN > 1)) }
    }
}
