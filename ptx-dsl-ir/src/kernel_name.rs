//! The names that C++ compilers give kernels, and the names that people know them by.

use cpp_demangle::{DemangleOptions, Symbol};
use std::fmt;

/// A mangled name can refer to its own parts, so a short one may stand for gigabytes.
const MAX_DEMANGLED_BYTES: usize = 1 << 20;
/// How many kernels an error lists.
const MAX_LISTED: usize = 40;

/// A mangled C++ name as the source has it, with its parameters: `scale<float>(float*, int)`.
/// `None` for any other name.
pub fn demangle(name: &str) -> Option<String> {
    demangle_with(name, DemangleOptions::new())
}

fn demangle_with(name: &str, options: DemangleOptions) -> Option<String> {
    struct Bounded(String);
    impl fmt::Write for Bounded {
        fn write_str(&mut self, part: &str) -> fmt::Result {
            self.0.push_str(part);
            if self.0.len() > MAX_DEMANGLED_BYTES { Err(fmt::Error) } else { Ok(()) }
        }
    }
    let symbol = name.starts_with("_Z").then(|| Symbol::new(name).ok())??;
    let mut text = Bounded(String::new());
    symbol.structured_demangle(&mut text, &options.no_return_type().recursion_limit(256)).ok()?;
    Some(text.0)
}

/// The index of the one kernel among `names` that `wanted` means, or of the only kernel.
///
/// `wanted` is a name in the PTX or a [demangled](demangle) one, in which spaces do not count. It may
/// leave out the parameters, the template arguments and outer namespaces.
///
/// # Errors
/// If it means none or several. The message lists the kernels to choose from.
pub fn choose_kernel(names: &[&str], wanted: Option<&str>) -> Result<usize, String> {
    let all = || listed(names.iter().copied());
    let wanted = match (wanted, names) {
        (_, []) => return Err("the PTX has no `.entry`".to_owned()),
        (None, [_]) => return Ok(0),
        (None, _) => return Err(format!("the PTX has several kernels; name one of:{}", all())),
        (Some(wanted), _) => wanted,
    };
    if let Some(index) = names.iter().position(|name| *name == wanted) {
        return Ok(index);
    }
    let short = without_spaces(wanted);
    let spellings: Vec<_> = names.iter().map(|name| spellings(name)).collect();
    let select = |fits: &dyn Fn(&String) -> bool| -> Vec<usize> {
        (0..names.len()).filter(|&index| spellings[index].iter().any(fits)).collect()
    };
    let mut found = select(&|spelling| *spelling == short);
    if found.is_empty() {
        let tail = format!("::{short}");
        found = select(&|spelling| spelling.ends_with(&tail));
    }
    match found[..] {
        [only] => Ok(only),
        [] => Err(format!("there is no kernel `{wanted}`; the PTX has:{}", all())),
        _ => {
            let several = listed(found.iter().map(|&index| names[index]));
            Err(format!("`{wanted}` fits several kernels; name one of:{several}"))
        }
    }
}

/// The whole name, that without parameters, and that without template arguments too.
fn spellings(name: &str) -> Vec<String> {
    let forms = [demangle(name), demangle_with(name, DemangleOptions::new().no_params())];
    let mut spellings: Vec<_> = forms.iter().flatten().map(|form| without_spaces(form)).collect();
    let plain = spellings.last().and_then(|form| Some(form.split_once('<')?.0.to_owned()));
    spellings.extend(plain);
    spellings
}

fn without_spaces(name: &str) -> String {
    name.split_whitespace().collect()
}

fn listed<'a>(names: impl ExactSizeIterator<Item = &'a str>) -> String {
    let more = names.len().saturating_sub(MAX_LISTED);
    let line = |name| format!("\n  {}", demangle(name).as_deref().unwrap_or(name));
    let rest = (more > 0).then(|| format!("\n  and {more} more"));
    names.take(MAX_LISTED).map(line).chain(rest).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const NAMES: [&str; 5] =
        ["_Z5scaleIfEvPT_i", "_Z5scaleIdEvPT_i", "_ZN3lib3addEPf", "_Z3addPi", "plain"];

    #[test]
    fn a_name_may_be_as_short_as_tells_it_apart() {
        for (wanted, index) in [
            ("_Z5scaleIdEvPT_i", 1),
            ("scale<float>(float *,int)", 0),
            ("scale<double>", 1),
            ("lib::add", 2),
            ("add(float*)", 2),
            ("add", 3),
            ("plain", 4),
        ] {
            assert_eq!(choose_kernel(&NAMES, Some(wanted)), Ok(index), "{wanted}");
        }
        assert_eq!(choose_kernel(&NAMES[1..], Some("scale")), Ok(0));
    }

    #[test]
    fn a_refusal_lists_the_choices() {
        assert_eq!(
            choose_kernel(&NAMES, Some("scale")).unwrap_err(),
            "`scale` fits several kernels; name one of:\n  scale<float>(float*, int)\n  \
             scale<double>(double*, int)"
        );
        for wanted in [None, Some("cale"), Some("")] {
            assert!(choose_kernel(&NAMES, wanted).unwrap_err().contains("\n  lib::add(float*)"));
        }
    }
}
