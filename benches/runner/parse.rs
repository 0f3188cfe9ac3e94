//! `parse/MEGABYTES`: reading a large PTX file. It needs no GPU.

use crate::row::{Measurement, parse_sizes};
use crate::timing::{alternate_for, once};
use crate::{Family, Result, parity};
use ptx_dsl_ir::{Function, Module, Target};

pub const FAMILY: Family = Family {
    name: "parse",
    description: "The time to parse that many MB of PTX and free the result, by the wall clock, on \
                  one core. The text repeats the `parity` kernels under new names. `verified` is \
                  the same with the verifier. These rows need no GPU.",
    listed: || ["1", "10", "100"].map(String::from).into(),
    measure,
};

const ROUNDS: usize = 5;

fn measure(segments: &[&str]) -> Result<Measurement> {
    let [megabytes] = segments else { return Err("the id is parse/MEGABYTES".into()) };
    let (text, kernels) = text(parse_sizes::<1>(megabytes)?[0].saturating_mul(1_000_000))?;
    let parse = || match ptx_dsl_ir::parse(&text)? {
        module if module.kernels().count() == kernels => Result::Ok(module),
        _ => Err("the parser lost a kernel".into()),
    };
    let verified = || Ok(ptx_dsl_ir::verify(&parse()?)?);
    let ours = once(|| parse().map(drop));
    let medians = alternate_for(ROUNDS, ours, vec![("verified", once(verified))])?;
    Ok(Measurement { device: "host".into(), medians, error: 0.0, resources: None })
}

/// At least `bytes` of PTX, and the number of its kernels.
fn text(bytes: usize) -> Result<(String, usize)> {
    if bytes >= ptx_dsl_ir::MAX_TEXT_BYTES {
        return Err("the parser refuses a text of that size".into());
    }
    let parsed = |name| Ok(ptx_dsl_ir::parse(&parity::ptx(name, Target::Sm90a)?)?);
    let modules: Vec<Module> = parity::names().map(parsed).collect::<Result<_>>()?;
    let mut header = Module::new(Target::Sm90a);
    header.version = modules.iter().map(|module| module.version).fold(header.version, Ord::max);
    let (mut text, mut kernels) = (header.print(false), 0);
    let header_bytes = text.len();
    for mut module in modules.iter().cycle().cloned() {
        if text.len() >= bytes {
            break;
        }
        let functions = module.functions.iter_mut().map(|Function { name, .. }| name);
        let names = functions.chain(module.variables.iter_mut().map(|it| &mut it.name));
        names.for_each(|name| *name += &format!("_{kernels}"));
        (module.version, module.comments) = (header.version, Vec::new());
        text += &module.print(false)[header_bytes..];
        kernels += 1;
    }
    Ok((text, kernels))
}
