//! Attention to an empty sequence, which no tensor map can describe.

use ptx_dsl::prelude::*;

/// Each thread writes the results of one query.
#[kernel(block = 128)]
pub fn attend_nothing<T: Float>(
    mut out: ViewMut<T, 4, 16>,
    mut log_sum_exp: Option<ViewMut<f32, 3>>,
) {
    let ([batch, heads, queries, _], row) = (out.shape(), global_index());
    if row < batch * heads * queries {
        let query = [row / queries / heads, row / queries % heads, row % queries];
        out.row_mut(query).fill(T::ZERO);
        if let Some(logarithms) = &mut log_sum_exp {
            logarithms[query] = f32::NEG_INFINITY;
        }
    }
}
