//! The functions that round: their error against a correctly rounded `f64` library.

use super::case::{Case, Inputs, Trial, run};
use super::wire::Word;
use super::{is_full, report, targets};
use ptx_dsl::prelude::*;
use rand::prelude::*;
use std::f64::consts::FRAC_PI_2;

/// A float format.
#[derive(Clone, Copy)]
struct Width {
    epsilon: f64,
    least_normal: f64,
    greatest: f64,
    nearest: fn(f64) -> u64,
    /// The bound in ulp.
    bound: f64,
}

macro_rules! width {
    ($host:ident, $nearest:expr, $bound:literal) => {
        Width {
            epsilon: $host::EPSILON.into(),
            least_normal: $host::MIN_POSITIVE.into(),
            greatest: $host::MAX.into(),
            nearest: |x| $nearest(x).word(),
            bound: $bound,
        }
    };
}

impl Width {
    fn of(case: &Case) -> Self {
        match case.name.rsplit(' ').next() {
            Some("f16") => width!(f16, f16::from_f64, 0.501),
            Some("bf16") => width!(bf16, bf16::from_f64, 0.501),
            Some("f32") => width!(f32, |x| x as f32, 4.0),
            // The reference's own rounding takes the other half.
            _ => width!(f64, |x| x, 3.5),
        }
    }

    fn error(self, exact: f64, actual: f64) -> f64 {
        if exact.is_nan()
            || actual.is_nan()
            || exact.is_sign_negative() != actual.is_sign_negative()
        {
            return if exact.is_nan() && actual.is_nan() { 0.0 } else { f64::INFINITY };
        }
        let size = exact.abs().clamp(self.least_normal, self.greatest);
        let ulp = f64::from_bits(size.to_bits() >> 52 << 52) * self.epsilon;
        // Infinity counts as the next step after the greatest value.
        let split = |x: f64| {
            (x.abs().min(self.greatest), ((x.abs() - self.greatest) / ulp).clamp(0.0, 1.0))
        };
        let ((a, a_beyond), (b, b_beyond)) = (split(exact), split(actual));
        ((a - b) / ulp + a_beyond - b_beyond).abs()
    }

    /// An argument from one of the regions where some function changes its method or loses digits.
    fn sample(self, random: &mut SmallRng) -> f64 {
        let (least, most) =
            (pxfm::f_log2(self.least_normal * self.epsilon), pxfm::f_log2(self.greatest));
        let region = random.random_range(0..9);
        let mut between = |low: f64, high: f64| low + (high - low) * random.random::<f64>();
        let magnitude = match region {
            0 | 1 => pxfm::f_exp2(between(least, most)),
            2 => between(0.0, 1.0),
            3 => between(0.5, 2.5),
            4 => pxfm::f_exp2(between(-12.0, 7.0)),
            5 => 1.0 + between(-1.0, 1.0) * pxfm::f_exp2(between(pxfm::f_log2(self.epsilon), 0.0)),
            6 => between(0.0, -1.01 * least),
            7 => between(0.68, 0.71) * most,
            _ => pxfm::f_exp2(between(0.0, 34.0)).round() * FRAC_PI_2,
        };
        if random.random_bool(0.6) { magnitude } else { -magnitude }
    }

    /// A second argument, often one that brings a power or a quotient into range.
    fn partner(self, x: f64, random: &mut SmallRng) -> f64 {
        let reach = random.random_range(-1.2..1.1);
        match random.random_range(0..4) {
            0 => reach * pxfm::f_log2(self.greatest) / pxfm::f_log2(x.abs()),
            1 => (reach * pxfm::f_log2(self.greatest) / pxfm::f_log2(x.abs())).round(),
            2 => reach * x,
            _ => self.sample(random),
        }
    }
}

fn inputs(case: &Case, width: Width) -> Vec<Inputs> {
    let edges = |at: usize| case.parameters.get(at).map_or(vec![0], |(_, kind)| (kind.edges)());
    let (first, second) = (edges(0), edges(1));
    let mut all: Vec<Inputs> =
        first.iter().flat_map(|&x| second.iter().map(move |&y| [x, y, 0])).collect();
    // The `f64` and the `f32` that are nearest to a multiple of π/2.
    let hardest = [5.319_372_648_326_541e255, 7.729_178_919_452_904e28];
    all.extend(hardest.map(|x| [(width.nearest)(x), 0, 0]));
    let is_half = width.bound < 1.0;
    if is_half && is_full() && case.parameters.len() == 1 {
        return (0..=0xFFFF).map(|bits| [bits, 0, 0]).collect();
    }
    let count = if is_full() {
        50_000
    } else if is_half {
        300
    } else {
        3000
    };
    let mut random = SmallRng::seed_from_u64(0);
    all.extend((0..count).map(|_| {
        let x = (width.nearest)(width.sample(&mut random));
        let y = match case.parameters.get(1) {
            Some((name, _)) => {
                let y = width.partner((case.parameters[0].1.floats)(x)[0], &mut random);
                if *name == "n" {
                    (y as i32 ^ random.random_range(0..4)).word()
                } else {
                    (width.nearest)(y)
                }
            }
            None => 0,
        };
        [x, y, 0]
    }));
    all
}

/// The worst error of the trial, and the words for it.
fn worst(trial: &Trial, exact: &[f64], target: Target, contract: bool) -> (f64, String) {
    let (case, width) = (trial.case, Width::of(trial.case));
    let outputs = match run(target, contract, std::slice::from_ref(trial)) {
        Ok(mut outputs) => outputs.remove(0),
        Err(error) => return (f64::INFINITY, format!("{} on {target}: {error}", case.name)),
    };
    let actual = outputs.iter().map(|words| (case.results[0].floats)(words[0])[0]);
    let errors = exact.iter().zip(actual).map(|(&exact, actual)| width.error(exact, actual));
    let (at, error) = errors.enumerate().max_by(|a, b| a.1.total_cmp(&b.1)).unwrap();
    let (trial, kernel) =
        (trial.describe(target, trial.inputs[at]), case.show_outputs(outputs[at]));
    (
        error,
        format!(
            "{trial}: off by {error:.2} ulp: exactly {:?}, the kernel gives {kernel}",
            exact[at]
        ),
    )
}

/// Run with `--nocapture` to see each function's worst error.
#[track_caller]
fn assert_accurate(cases: &[Case]) {
    let (mut findings, targets) = (Vec::new(), targets());
    for case in cases {
        // The second result is the host's alone.
        let case = &Case { results: &case.results[..1], ..case.clone() };
        let (width, mut inputs) = (Width::of(case), inputs(case, Width::of(case)));
        let exact: Vec<f64> =
            inputs.iter().map(|&row| f64::from_bits((case.host)(row)[1])).collect();
        let trial = Trial { case, is_constant: [false; 3], inputs: inputs.clone() };
        // Contraction must not matter, so one of the targets has it.
        let mut results: Vec<_> = targets
            .iter()
            .map(|&target| worst(&trial, &exact, target, target != Target::Sm80))
            .collect();
        println!("{}", results[0].1);
        let constant =
            Trial { case, is_constant: [true; 3], inputs: inputs.split_off(inputs.len() - 1) };
        results.push(worst(&constant, &exact[inputs.len()..], targets[0], false));
        findings
            .extend(results.into_iter().filter(|worst| worst.0 > width.bound).map(|worst| worst.1));
    }
    report(&findings);
}

/// The host gives the argument, for its type, and then the exact result.
macro_rules! functions {
    ($(|$x:ident $(, $y:ident: $ty:ty)?| $body:expr => $exact:expr;)*) => {
        assert_accurate(&cases! {
            <T: [Float]> in [f16 bf16 f32 f64]
            $(|$x: T $(, $y: $ty)?| $body => ($x, {
                let $x = f64::from($x);
                $(let $y = f64::from($y);)?
                $exact
            });)*
        })
    };
}

#[test]
fn exponentials() {
    functions! {
        |x| x.exp() => pxfm::f_exp(x);
        |x| x.exp2() => pxfm::f_exp2(x);
        |x| x.exp_m1() => pxfm::f_expm1(x);
        |x| x.sinh() => pxfm::f_sinh(x);
        |x| x.cosh() => pxfm::f_cosh(x);
        |x| x.tanh() => pxfm::f_tanh(x);
        |x| x.erf() => pxfm::f_erf(x);
    }
}

#[test]
fn logarithms_and_roots() {
    functions! {
        |x| x.ln() => pxfm::f_log(x);
        |x| x.ln_1p() => pxfm::f_log1p(x);
        |x| x.log2() => pxfm::f_log2(x);
        |x| x.log10() => pxfm::f_log10(x);
        |x| x.cbrt() => pxfm::f_cbrt(x);
        |x| x.rsqrt() => pxfm::f_rsqrt(x);
        |x, y: T| x.hypot(y) => pxfm::f_hypot(x, y);
    }
}

#[test]
fn powers() {
    functions! {
        |x, y: T| x.powf(y) => pxfm::f_pow(x, y);
        |x, n: i32| x.powi(n) => pxfm::f_pow(x, n);
        |x| x.powi(3) => pxfm::f_pow(x, 3.0);
        |x| x.powi(4) => pxfm::f_pow(x, 4.0);
        |x| x.powi(-2) => pxfm::f_pow(x, -2.0);
    }
}

#[test]
fn trigonometry() {
    functions! {
        |x| x.sin() => pxfm::f_sin(x);
        |x| x.cos() => pxfm::f_cos(x);
        |x| x.sin_cos().0 => pxfm::f_sin(x);
        |x| x.sin_cos().1 => pxfm::f_cos(x);
        |x| x.tan() => pxfm::f_tan(x);
        |x| x.asin() => pxfm::f_asin(x);
        |x| x.acos() => pxfm::f_acos(x);
        |x| x.atan() => pxfm::f_atan(x);
        |y, x: T| y.atan2(x) => pxfm::f_atan2(y, x);
    }
}

#[test]
fn the_remainder_is_exact() {
    let mut findings = Vec::new();
    for case in &cases! { <T: [Float]> in [f32 f64] |x: T, y: T| x % y; } {
        let trial = Trial { case, is_constant: [false; 3], inputs: inputs(case, Width::of(case)) };
        let exact = |&row: &Inputs| (case.results[0].floats)((case.host)(row)[0])[0];
        let exact: Vec<f64> = trial.inputs.iter().map(exact).collect();
        let (error, words) = worst(&trial, &exact, Target::Sm80, true);
        findings.extend((error > 0.0).then_some(words));
    }
    report(&findings);
}

#[test]
fn fast_functions_are_close_and_never_folded() {
    let cases = cases! {
        <T> in [f32]
        |x: f32| fast::exp(x) => x.exp();
        |x: f32| fast::exp2(x) => x.exp2();
        |x: f32| fast::ln(x) => x.ln();
        |x: f32| fast::log2(x) => x.log2();
        |x: f32| fast::sin(x) => x.sin();
        |x: f32| fast::cos(x) => x.cos();
        |x: f32| fast::tanh(x) => x.tanh();
        |x: f32| fast::sqrt(x) => x.sqrt();
        |x: f32| fast::rsqrt(x) => x.sqrt().recip();
        |x: f32| fast::recip(x) => x.recip();
        |x: f32| fast::div(3.0, x) => 3.0 / x;
    };
    let mut findings = Vec::new();
    for case in &cases {
        let inputs: Vec<Inputs> = (1..60).map(|step| [(step as f32 / 10.0).word(), 0, 0]).collect();
        let trial = Trial { case, is_constant: [false; 3], inputs };
        let outputs = run(Target::Sm80, false, std::slice::from_ref(&trial)).unwrap().remove(0);
        let bound = if case.name.contains("tanh") { 5e-4 } else { 1.5e-6 };
        findings.extend(trial.inputs.iter().zip(outputs).find_map(|(&inputs, words)| {
            let [host, kernel] = [(case.host)(inputs), words].map(|words| f32::from_word(words[0]));
            let is_close = (host - kernel).abs() <= bound * host.abs().max(1.0);
            let trial = trial.describe(Target::Sm80, inputs);
            (!is_close).then(|| format!("{trial}: the host gives {host}, the kernel {kernel}"))
        }));
        let constant = Trial { case, is_constant: [true; 3], inputs: vec![[2f32.word(), 0, 0]] };
        if !super::case::ptx(Target::Sm80, &[constant]).contains(".approx") {
            findings.push(format!("{} was folded", case.name));
        }
    }
    report(&findings);
}
