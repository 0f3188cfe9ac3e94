use ptx_dsl::prelude::*;

#[device]
fn one_warp_has_no_wgmma(sums: WarpTile<f32>) -> InFlight<f32> {
    sums.in_flight()
}

#[device]
fn other_warps(sums: &mut WarpgroupTile<f32>, a: WarpTile<bf16>, b: &Tile<bf16, 2>) {
    sums.add_product(a, b);
}

#[device]
fn singles_are_not_rounded_silently(a: &Tile<bf16, 2>, b: &Tile<f32, 2>) -> InFlight<f32> {
    InFlight::product(a, b)
}

#[device]
fn rows_for_columns(tile: WarpTile<f32>) -> WarpTile<f32> {
    tile.zip_columns(tile.reduce_rows(|a, b| a + b), |x, sum: f32| x / sum)
}

fn main() {}
