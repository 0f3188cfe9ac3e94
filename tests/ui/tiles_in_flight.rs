use ptx_dsl::prelude::*;

#[device]
fn read_too_early(a: &Tile<bf16, 2>, b: &Tile<bf16, 2>) -> WarpgroupTile<bf16> {
    let sums = InFlight::<f32>::product(a, b);
    sums.elements()
}

#[device]
fn add_after_the_end(a: &Tile<bf16, 2>, b: &Tile<bf16, 2>) -> WarpgroupTile<f32> {
    let mut sums = InFlight::product(a, b);
    let finished = sums.finish();
    sums.add_product(a, b);
    finished
}

#[device]
fn copy_in_flight(a: &Tile<bf16, 2>, b: &Tile<bf16, 2>) -> [InFlight<f32>; 2] {
    let sums = InFlight::product(a, b);
    [sums, sums]
}

fn main() {}
