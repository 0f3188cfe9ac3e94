//! One expression, compiled both as plain Rust and as device code, and the kernel that runs many.

use super::wire::Kind;
use crate::support::device;
use ptx_dsl::prelude::*;
use ptx_dsl::{Val, lit};
use ptx_runtime::{Error, Grid};

pub type Inputs = [u64; 3];
pub type Outputs = [u64; 2];
pub type StagedFn = fn([Val<u64>; 3]) -> [Val<u64>; 2];

#[derive(Clone)]
pub struct Case {
    pub name: String,
    pub parameters: Vec<(&'static str, Kind)>,
    pub results: &'static [Kind],
    pub host: fn(Inputs) -> Outputs,
    pub staged: StagedFn,
}

/// Makes a case of each row for each type `T`. After `=>`, a row says how the host spells it.
macro_rules! cases {
    (<$T:ident $(: [$($bound:tt)*])?> in $types:tt $($rows:tt)*) => {{
        let mut all = Vec::new();
        cases!(@rows all $T [$($($bound)*)?] $types $($rows)*);
        all
    }};
    (@rows $all:ident $T:ident $bound:tt $types:tt
        $(|$($name:ident: $ty:ty),*| $body:expr $(=> $host:expr)?;)*) => {$(
        cases!(@row $all $T $bound $types ($($name: $ty),*) $body, [$($host,)? $body,]);
    )*};
    // Without a bound, the device code is compiled for each type.
    (@row $all:ident $T:ident [] [$($each:ident)*] $parameters:tt $body:expr, $host:tt) => {$({
        cases!(@staged [] $parameters $body);
        cases!(@case $all $T $each $parameters $body, $host, staged);
    })*};
    (@row $all:ident $T:ident [$($bound:tt)+] [$($each:ident)*] $parameters:tt $body:expr, $host:tt) => {{
        cases!(@staged [$T: $crate::numbers::wire::Wire + $($bound)+] $parameters $body);
        $(cases!(@case $all $T $each $parameters $body, $host, staged::<ptx_dsl::Val<$each>>);)*
    }};
    (@staged [$($T:ident: $($bound:tt)+)?] ($($name:ident: $ty:ty),*) $body:expr) => {
        #[ptx_dsl::device]
        fn body<$($T: $($bound)+)?>($($name: $ty),*) -> impl $crate::numbers::wire::Reply {
            $body
        }

        fn staged<$($T: $($bound)+)?>([$($name,)* ..]: [ptx_dsl::Val<u64>; 3]) -> [ptx_dsl::Val<u64>; 2] {
            use $crate::numbers::wire::{Reply, Wire};
            body::<$($T)?>($(Wire::from_word($name)),*).words()
        }
    };
    (@case $all:ident $T:ident $each:ident ($($name:ident: $ty:ty),*) $body:expr, [$host:expr, $($unused:tt)*], $staged:expr) => {{
        use $crate::numbers::wire::{Answer, Word};
        #[allow(dead_code)]
        type $T = $each;
        fn host($($name: $ty),*) -> impl Answer {
            $host
        }
        $all.push($crate::numbers::case::Case {
            name: format!("`{}` for {}", stringify!($body), stringify!($each)),
            parameters: vec![$((stringify!($name), <$ty as Word>::KIND)),*],
            results: $crate::numbers::case::kinds(|[$($name,)* ..]| host($(Word::from_word($name)),*)),
            host: |[$($name,)* ..]| host($(Word::from_word($name)),*).words(),
            staged: $staged,
        });
    }};
}

pub fn kinds<A: super::wire::Answer>(_: fn(Inputs) -> A) -> &'static [Kind] {
    A::KINDS
}

impl Case {
    pub fn show_inputs(&self, inputs: Inputs) -> String {
        let show =
            |(&(name, kind), word): (&(&str, Kind), u64)| format!("{name} = {}", (kind.show)(word));
        self.parameters.iter().zip(inputs).map(show).collect::<Vec<_>>().join(", ")
    }

    pub fn show_outputs(&self, outputs: Outputs) -> String {
        let show = |(kind, word): (&Kind, u64)| format!("{} ({word:#x})", (kind.show)(word));
        self.results.iter().zip(outputs).map(show).collect::<Vec<_>>().join(", ")
    }
}

/// A case with its inputs. Those parameters that are constants are the same in all of them.
#[derive(Clone)]
pub struct Trial<'a> {
    pub case: &'a Case,
    pub is_constant: [bool; 3],
    pub inputs: Vec<Inputs>,
}

impl Trial<'_> {
    pub fn describe(&self, target: Target, inputs: Inputs) -> String {
        let Case { name, parameters, .. } = self.case;
        let constants = parameters.iter().zip(self.is_constant).filter(|&(_, is)| is);
        let constants: String =
            constants.map(|((name, _), _)| format!(", constant {name}")).collect();
        format!("{name} on {target}{constants}: {}", self.case.show_inputs(inputs))
    }
}

type Variant = (StagedFn, [Option<u64>; 3]);

fn stage((staged, constants): Variant, words: [Val<u64>; 3]) -> (Val<u64>, Val<u64>) {
    staged([0, 1, 2].map(|index| constants[index].map_or(words[index], lit))).into()
}

/// Finds the variant by halving, so that a warp's time does not grow with their number.
#[device]
fn dispatch(#[comptime] variants: &[Variant], index: u64, words: [u64; 3]) -> (u64, u64) {
    #[comptime]
    let (low, high) = variants.split_at(variants.len() / 2);
    if host!(low.is_empty()) {
        stage(host!(high[0]), host!(words.0))
    } else if index < host!(low.len() as u64) {
        dispatch(low, index, words)
    } else {
        dispatch(high, index.wrapping_sub(host!(low.len() as u64)), words)
    }
}

#[derive(Clone)]
struct Build {
    variants: Vec<Variant>,
    contract: bool,
}

#[kernel(block = 64, contract = build.contract)]
fn evaluate(
    #[comptime] build: Build,
    indices: &[u64],
    inputs: &[[u64; 3]],
    outputs: &mut [[u64; 2]],
) {
    let i = global_index();
    if i < outputs.len() {
        let (first, second) = dispatch(host!(&build.variants[..]), indices[i], inputs[i]);
        outputs[i] = [first, second];
    }
}

fn build(trials: &[Trial], contract: bool) -> Build {
    let variant = |trial: &Trial| {
        let constants = [0, 1, 2].map(|at| trial.is_constant[at].then_some(trial.inputs[0][at]));
        (trial.case.staged, constants)
    };
    Build { variants: trials.iter().map(variant).collect(), contract }
}

pub fn ptx(target: Target, trials: &[Trial]) -> String {
    evaluate(build(trials, false)).ptx(target).unwrap()
}

/// The outputs of each trial, from one launch.
pub fn run(target: Target, contract: bool, trials: &[Trial]) -> Result<Vec<Vec<Outputs>>, Error> {
    let device = device();
    let kernel = device.load_for(target, evaluate(build(trials, contract)))?;
    let rows = (0..)
        .zip(trials)
        .flat_map(|(index, trial)| trial.inputs.iter().map(move |&row| (index, row)));
    let (indices, inputs): (Vec<u64>, Vec<Inputs>) = rows.unzip();
    let mut outputs = device.zeros::<Outputs>(inputs.len())?;
    let arguments = (&device.upload(&indices)?, &device.upload(&inputs)?, &mut outputs);
    kernel.launch(Grid::covering(inputs.len()), arguments)?;
    let mut outputs = outputs.to_vec()?.into_iter();
    Ok(trials.iter().map(|trial| outputs.by_ref().take(trial.inputs.len()).collect()).collect())
}
