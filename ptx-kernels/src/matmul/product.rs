//! The operands of a product, and what is refused among them.

use super::dots_kernel::Widen;
use super::pack;
use super::tiling::{Form, MOST, Problem};
use crate::check::require;
use half::{bf16, f16};
use ptx_dsl::{E4m3, E5m2, Float, Stage, TileElement};
use ptx_runtime::access::Shared;
use ptx_runtime::{Error, Pod, Slice, Strided};

/// An element of a factor: `bf16`, `f16`, or from sm_89 on `E4m3` or `E5m2`.
pub trait MatmulInput: Pod + Stage<Staged: Widen> {}

impl MatmulInput for bf16 {}
impl MatmulInput for f16 {}
impl MatmulInput for E4m3 {}
impl MatmulInput for E5m2 {}

/// An element of a result: `bf16`, `f16` or `f32`.
pub trait MatmulOutput: Pod + Stage<Staged: Float + TileElement> {}

impl MatmulOutput for bf16 {}
impl MatmulOutput for f16 {}
impl MatmulOutput for f32 {}

pub type Batch<'a, T> = Strided<T, 3, Shared<'a>>;

/// The factors of a product, and whatever else its epilogue reads. `U` is the type of the result.
#[derive(Clone)]
pub struct Product<'a, T: Pod, U: Pod> {
    pub(super) a: Batch<'a, T>,
    /// Like `second`, as `[N, K]`.
    pub(super) b: Batch<'a, T>,
    pub(super) second: Option<Batch<'a, T>>,
    pub(super) scales: Option<[Slice<'a, f32>; 2]>,
    pub(super) bias: Option<Slice<'a, U>>,
    pub(super) residual: Option<Batch<'a, U>>,
    pub(super) group_sizes: Option<Slice<'a, u32>>,
}

impl<'a, T: MatmulInput, U: MatmulOutput> Product<'a, T, U> {
    /// Factors of shapes `[M, K]` and `[K, N]`, or batches of them. A batch of one serves every matrix
    /// of the other.
    pub fn new<const A: usize, const B: usize>(
        a: Strided<T, A, Shared<'a>>,
        b: Strided<T, B, Shared<'a>>,
    ) -> Self {
        let (a, b) = (a.with_rank(), b.transposed().with_rank());
        Self { a, b, second: None, scales: None, bias: None, residual: None, group_sizes: None }
    }

    /// The first `sizes[0]` rows of `a` are multiplied by the first matrix of `b`, and so on. Rows past
    /// the last group are left as they are, and a group ends early where `a` does.
    pub fn grouped(a: Strided<T, 2, Shared<'a>>, b: Batch<'a, T>, sizes: Slice<'a, u32>) -> Self {
        Self { group_sizes: Some(sizes), ..Self::new(a, b) }
    }

    /// Also multiplies `a` by a second factor of the first's shape, for [`Entry::second`](super::Entry).
    #[must_use]
    pub fn paired_with<const RANK: usize>(self, b: Strided<T, RANK, Shared<'a>>) -> Self {
        Self { second: Some(b.transposed().with_rank()), ..self }
    }

    /// Multiplies each sum by a scale for its row and one for its column. Either may be a single value.
    /// With groups, the columns' may also be `[groups, N]`.
    #[must_use]
    pub fn scaled(self, rows: Slice<'a, f32>, columns: Slice<'a, f32>) -> Self {
        Self { scales: Some([rows, columns]), ..self }
    }

    /// A value for each column, for [`Entry::bias`](super::Entry). With groups, it may also be `[groups, N]`.
    #[must_use]
    pub fn with_bias(self, bias: Slice<'a, U>) -> Self {
        Self { bias: Some(bias), ..self }
    }

    /// A matrix of the result's shape with contiguous rows, for [`Entry::residual`](super::Entry).
    #[must_use]
    pub fn with_residual<const RANK: usize>(self, residual: Strided<U, RANK, Shared<'a>>) -> Self {
        Self { residual: Some(residual.with_rank()), ..self }
    }

    /// The workspace that [`Matmul::run`](super::Matmul::run) needs for these operands: none, unless a
    /// factor has to be copied to aligned rows first. It starts on a multiple of 16 bytes.
    pub fn workspace_bytes(&self) -> usize {
        self.problem().copied_bytes
    }

    pub(super) fn form(&self) -> Form {
        // Tensor cores turn only 16-bit elements, and a group may start at any row of `a`.
        let is_transposed = |factor: &Batch<'_, T>| {
            let [_, down, across] = factor.strides();
            size_of::<T>() == 2 && down == 1 && across != 1 && !factor.shape().contains(&0)
        };
        Form {
            input_bytes: size_of::<T>(),
            output_bytes: size_of::<U>(),
            a_is_transposed: self.group_sizes.is_none() && is_transposed(&self.a),
            b_is_transposed: is_transposed(&self.b),
            is_paired: self.second.is_some(),
            is_scaled: self.scales.is_some(),
            is_grouped: self.group_sizes.is_some(),
        }
    }

    pub(super) fn problem(&self) -> Problem {
        let ([left, rows, depth], [right, columns, _]) = (self.a.shape(), self.b.shape());
        let matrices = if right == 1 && self.group_sizes.is_none() { left } else { right };
        let Form { a_is_transposed, b_is_transposed, .. } = self.form();
        let (mut copied_bytes, mut row_alignment) = (0usize, 4);
        let rights = std::iter::once(&self.b).chain(&self.second).map(|b| (b, b_is_transposed));
        for (factor, is_transposed) in rights.chain([(&self.a, a_is_transposed)]) {
            let stored = pack::as_stored(factor, is_transposed);
            let bytes = pack::len(&stored).saturating_mul(size_of::<T>());
            copied_bytes = copied_bytes.saturating_add(bytes);
            while bytes > 0 && row_alignment > 1 && !stored.has_aligned_rows(row_alignment) {
                row_alignment /= 2;
            }
        }
        let b = pack::as_stored(&self.b, b_is_transposed);
        let splits_sectors = !b.has_aligned_rows(32) && pack::len(&b) == 0;
        Problem {
            shape: [rows, columns, depth],
            matrices,
            copied_bytes,
            row_alignment,
            splits_sectors,
            has_addends: self.bias.is_some() || self.residual.is_some(),
        }
    }

    /// The matrices, rows and columns of the result.
    pub(super) fn shape(&self, Problem { shape, matrices, .. }: Problem) -> [usize; 3] {
        [if self.group_sizes.is_some() { 1 } else { matrices }, shape[0], shape[1]]
    }

    /// Gives the problem, if the operands agree with each other and with a result of this shape.
    pub(super) fn check_shapes<const RANK: usize>(
        &self,
        c: [usize; RANK],
    ) -> Result<Problem, Error> {
        let ([left, _, depth], b @ [right, _, b_depth]) = (self.a.shape(), self.b.shape());
        let problem @ Problem { shape: shape @ [rows, columns, _], matrices, .. } = self.problem();
        require(depth == b_depth, || {
            format!(
                "`a` is {rows} x {depth}, so `b` needs {depth} rows, but it is {b_depth} x {columns}; \
                 if it is stored as [N, K], pass `b.transposed()`"
            )
        })?;
        require(left == right || left == 1 || right == 1, || {
            format!("`a` is a batch of {left} and `b` of {right}, but they must be equal or one")
        })?;
        require(self.second.as_ref().is_none_or(|second| second.shape() == b), || {
            "the two right factors of a pair must have one shape".into()
        })?;
        let tiles = rows.div_ceil(64).saturating_mul(columns.div_ceil(32)).saturating_mul(matrices);
        require(shape.iter().all(|&side| side <= MOST) && tiles <= MOST, || {
            format!("{matrices} products of {shape:?} are too large; split them")
        })?;

        let groups = self.group_sizes.as_ref().map(Slice::len);
        require(groups.is_none_or(|groups| groups == right), || {
            format!("there are {} group sizes, but `b` has {right} matrices", groups.unwrap_or(0))
        })?;
        let result = self.shape(problem);
        let given = std::iter::repeat_n(1, 3usize.saturating_sub(RANK)).chain(c);
        require(given.eq(result), || {
            format!("`c` has shape {c:?}, but the product has {result:?}")
        })?;
        if let Some(shape) = self.residual.as_ref().map(Strided::shape) {
            require(shape == result, || {
                format!("the residual has shape {shape:?}, but the product has {result:?}")
            })?;
        }
        let one_of = |name: &str, len: usize, lengths: &[usize]| {
            require(lengths.contains(&len), || {
                format!(
                    "there are {len} {name}, but a result of {result:?} takes one of {lengths:?}"
                )
            })
        };
        let per_group = columns * groups.unwrap_or(1);
        if let Some([down, across]) = &self.scales {
            one_of("scales of rows", down.len(), &[1, rows])?;
            one_of("scales of columns", across.len(), &[1, columns, per_group])?;
        }
        if let Some(bias) = &self.bias {
            one_of("biases", bias.len(), &[columns, per_group])?;
        }
        Ok(problem)
    }
}
