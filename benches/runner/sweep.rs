//! `sweep/ID`: rows of random sizes, which show what tuning for the listed sizes left behind.

use crate::{Family, report, row::Row};
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

pub const FAMILY: Family = Family {
    name: "sweep",
    description: "Thirty random sizes for each operation, with inputs from 1 KiB to 1 GiB that are \
                  spread evenly in their logarithm. Types vary, and half the sides are multiples \
                  of 8. Operations on rows include the widths 50,257 and 151,936. Speed is against \
                  the faster of PyTorch's eager and compiled forms. For `gemm` it is against cuBLAS, \
                  with sides from 1 to 16,384. `PTX_SEED` draws other sizes.",
    listed,
    measure: crate::measure,
};

/// Change it after tuning a kernel to the sizes that it draws.
const SEED: u64 = 6;
const SIZES: usize = 30;
const VOCABULARIES: [usize; 2] = [50_257, 151_936];

/// Gives the end of an id from the row's number and its bytes.
type Draw = fn(&mut SmallRng, usize, f64) -> String;

const OPERATIONS: &[(&str, Draw)] = &[
    ("softmax", rows),
    ("log_softmax", rows),
    ("rmsnorm", rows),
    ("layernorm", rows),
    ("residual_rmsnorm", rows),
    ("cross_entropy", rows),
    ("map/copy", stream),
    ("map/add", stream),
    ("sum", stream),
    ("minimum", stream),
    ("maximum", stream),
    ("scan", stream),
    ("transpose", matrix),
    ("stencil", grid),
    ("gemm", product),
];

fn listed() -> Vec<String> {
    let seed = std::env::var("PTX_SEED").ok().and_then(|seed| seed.parse().ok()).unwrap_or(SEED);
    let mut random = SmallRng::seed_from_u64(seed);
    let mut ids = Vec::new();
    for (name, draw) in OPERATIONS {
        for index in 0..SIZES {
            let power = 10.0 + 20.0 * (index as f64 + random.random::<f64>()) / SIZES as f64;
            ids.push(format!("{name}/{}", draw(&mut random, index, power.exp2())));
        }
    }
    ids
}

/// A type, and how many of it make these bytes.
fn elements(random: &mut SmallRng, bytes: f64) -> (&'static str, f64) {
    let types = [("f32", 4.0), ("f16", 2.0), ("bf16", 2.0)];
    let (name, size) = types.choose(random).expect("there are types");
    (name, bytes / size)
}

/// From 1 to `most`, evenly in its logarithm.
fn side(random: &mut SmallRng, most: f64) -> usize {
    most.powf(random.random()) as usize
}

fn shape(random: &mut SmallRng, len: f64, width: usize) -> String {
    let multiple = if random.random() { 8 } else { 1 };
    let round = |side: usize| if side > multiple { side - side % multiple } else { side.max(1) };
    format!("{}x{}", round(len as usize / width), round(width))
}

fn rows(random: &mut SmallRng, index: usize, bytes: f64) -> String {
    let (name, len) = elements(random, bytes);
    if index > SIZES / 2 && index % 4 == 1 {
        let width = VOCABULARIES[index / 4 % 2];
        return format!("{name}/{}x{width}", (len as usize).div_ceil(width));
    }
    let width = side(random, len.min(262_144.0));
    format!("{name}/{}", shape(random, len, width))
}

fn stream(random: &mut SmallRng, _: usize, bytes: f64) -> String {
    let (name, len) = elements(random, bytes);
    let offset = if random.random_ratio(1, 4) { "+1" } else { "" };
    format!("{name}/{}{offset}", len as usize)
}

fn matrix(random: &mut SmallRng, _: usize, bytes: f64) -> String {
    let (name, len) = elements(random, bytes);
    let width = side(random, len);
    format!("{name}/{}", shape(random, len, width))
}

/// One side is at most 16 times the other.
fn grid(random: &mut SmallRng, _: usize, bytes: f64) -> String {
    let len = bytes / 4.0;
    let width = (len.sqrt() * random.random_range(-2.0..2.0f64).exp2()) as usize;
    format!("f32/{}x{}", shape(random, len, width), random.random_range(1..=12))
}

/// Sides of up to 16,384, whatever the bytes. Half the products have only multiples of 8.
fn product(random: &mut SmallRng, index: usize, _: f64) -> String {
    let multiple = if index.is_multiple_of(2) { 8 } else { 1 };
    let [m, n, k] = [(); 3].map(|()| side(random, 16_385.0).next_multiple_of(multiple));
    format!("bf16/{m}x{n}x{k}")
}

/// One line for each operation, since all rows would fill many pages.
pub fn print_summary(rows: &[&Row]) {
    println!("| Operation | Device | Sizes | Geomean speed | Least speed | At |");
    println!("|---|---|--:|--:|--:|---|");
    for (name, _) in OPERATIONS {
        let prefix = format!("{}/{name}/", FAMILY.name);
        let speeds: Vec<_> = (rows.iter())
            .filter_map(|row| Some((row.speed()?, row.id.strip_prefix(&prefix)?, &row.device)))
            .collect();
        let least = speeds.iter().min_by(|a, b| a.0.total_cmp(&b.0));
        let mean = report::geomean(speeds.iter().map(|&(speed, ..)| speed));
        if let Some(((least, size, device), mean)) = least.zip(mean) {
            let count = speeds.len();
            println!("| `{name}` | {device} | {count} | {mean:.2} | {least:.2} | `{size}` |");
        }
    }
}
