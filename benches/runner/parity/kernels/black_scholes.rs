//! `N`: the prices of `N` call options, which take a logarithm, an exponential and two `erf` each.

use crate::Result;
use crate::parity::{Contest, Job, Outcome, Sizes, int, parse, pointer};
use ptx_dsl::prelude::*;
use std::f32::consts::FRAC_1_SQRT_2;

pub const SIZES: Sizes = Sizes { tiny: "1000", small: "1000000", large: "40000000" };

const THREADS: usize = 256;
const RATE: f32 = 0.02;
const VOLATILITY: f32 = 0.3;

#[device]
fn normal_cdf(x: f32) -> f32 {
    0.5 + 0.5 * (x * FRAC_1_SQRT_2).erf()
}

#[kernel(block = THREADS, contract = true)]
pub fn black_scholes(prices: &[f32], strikes: &[f32], years: &[f32], out: &mut [f32]) {
    let i = global_index();
    if i < out.len() {
        let (price, strike, time) = (prices[i], strikes[i], years[i]);
        let spread = VOLATILITY * time.sqrt();
        let d = ((price / strike).ln() + (RATE + 0.5 * VOLATILITY * VOLATILITY) * time) / spread;
        out[i] = price * normal_cdf(d) - strike * (-RATE * time).exp() * normal_cdf(d - spread);
    }
}

pub fn run(contest: &Contest, size: &str) -> Result<Outcome> {
    let [n] = parse(size)?;
    let (host_prices, prices) = contest.uniform(n, 5.0..=30.0f32, 0)?;
    let (host_strikes, strikes) = contest.uniform(n, 1.0..=100.0f32, 1)?;
    let (host_years, years) = contest.uniform(n, 0.25..=10.0f32, 2)?;
    let cdf = |x: f64| 0.5 + 0.5 * pxfm::f_erf(x / 2f64.sqrt());
    let call = |i: usize| {
        let [price, strike, time, rate, volatility] =
            [host_prices[i], host_strikes[i], host_years[i], RATE, VOLATILITY].map(f64::from);
        let spread = volatility * time.sqrt();
        let d = ((price / strike).ln() + rate * time) / spread + spread / 2.0;
        price * cdf(d) - strike * (-rate * time).exp() * cdf(d - spread)
    };
    contest.run(Job {
        kernel: black_scholes(),
        blocks: [n.div_ceil(THREADS), 1],
        launch: &|kernel, grid, out| kernel.launch(grid, (&prices, &strikes, &years, out)),
        cuda_inputs: &[int(n), pointer(&prices), pointer(&strikes), pointer(&years)],
        output_len: n,
        poison: f32::NAN,
        reference: &call,
        samples: 1 << 16,
        tolerance: 1e-4,
    })
}
