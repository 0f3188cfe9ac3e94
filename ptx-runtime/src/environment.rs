//! The environment variables that set up the simulator of `Device::cuda_or_simulator`, and the JIT.

use crate::error::Result;
use crate::{Class, Error, SimulatorOptions};
use std::ffi::OsString;

type Setter = fn(SimulatorOptions, &str) -> Result<SimulatorOptions, String>;

const VARIABLES: [(&str, Setter); 3] = [
    ("PTX_SIM_SEED", |mut options, text| {
        options.seed = number(text)?;
        Ok(options)
    }),
    ("PTX_SIM_STEP_LIMIT", |mut options, text| {
        options.step_limit = number(text)?;
        Ok(options)
    }),
    ("PTX_SIM_ALLOW", |options, text| {
        text.split(',').map(str::trim).filter(|name| !name.is_empty()).try_fold(options, allow)
    }),
];

/// The default options, changed by each variable that `read` finds and that is not empty.
pub(crate) fn simulator_options(
    read: impl Fn(&str) -> Option<OsString>,
) -> Result<SimulatorOptions> {
    VARIABLES.into_iter().try_fold(SimulatorOptions::default(), |options, (name, set)| {
        let value = read(name).unwrap_or_default();
        match value.to_string_lossy().trim() {
            "" => Ok(options),
            text => set(options, text)
                .map_err(|reason| Error::Invalid(format!("{name} is {value:?}: {reason}"))),
        }
    })
}

/// Whether to make sure of hearing the JIT's warnings, and to print them.
pub(crate) fn wants_jit_warnings() -> Result<bool> {
    let value = std::env::var_os("PTX_JIT_WARNINGS").unwrap_or_default();
    match value.to_str() {
        Some("" | "on") => Ok(true),
        Some("off") => Ok(false),
        _ => Err(Error::Invalid(format!(
            "PTX_JIT_WARNINGS is {value:?}; set it to `on` or `off`, or leave it unset"
        ))),
    }
}

fn number(text: &str) -> Result<u64, String> {
    text.parse().map_err(|_| "set it to a whole number below 2^64, or leave it unset".into())
}

fn allow(options: SimulatorOptions, name: &str) -> Result<SimulatorOptions, String> {
    match name.parse::<Class>() {
        Ok(class) if class.is_fatal() => {
            Err(format!("`{class}` cannot be allowed, since a kernel cannot go on after it"))
        }
        Ok(class) => Ok(options.allow(class)),
        Err(unknown) => Err(unknown.to_string()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with(variable: &str, value: &str) -> Result<SimulatorOptions> {
        simulator_options(|name| (name == variable).then(|| value.into()))
    }

    #[test]
    fn each_variable_sets_its_option() -> Result<()> {
        let default = SimulatorOptions::default();
        assert_eq!(with("PTX_SIM_SEED", "")?, default);
        assert_eq!(with("PTX_SIM_SEED", "17")?.seed, 17);
        assert_eq!(with("PTX_SIM_STEP_LIMIT", "1000")?.step_limit, 1000);
        assert_eq!(
            with("PTX_SIM_ALLOW", "race, overflow,")?,
            default.allow(Class::Race).allow(Class::Overflow)
        );
        Ok(())
    }

    #[test]
    fn a_bad_value_is_named() {
        for (variable, value, reason) in [
            ("PTX_SIM_SEED", "-1", "set it to a whole number"),
            ("PTX_SIM_ALLOW", "race,rase", "there is no class `rase`; the classes are race, "),
            ("PTX_SIM_ALLOW", "deadlock", "`deadlock` cannot be allowed"),
        ] {
            let message = with(variable, value).unwrap_err().to_string();
            assert!(
                message.starts_with(&format!("{variable} is {value:?}: {reason}")),
                "{message}"
            );
        }
    }
}
