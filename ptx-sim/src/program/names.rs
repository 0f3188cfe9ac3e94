//! What a C++ programmer calls the things that nvcc gives mangled names.

/// A variable without its function and namespaces, or `param_2` for a kernel's third parameter.
/// `None` if the name is not mangled.
pub(crate) fn cpp_variable(name: &str) -> Option<String> {
    let parameter = name.rfind("param_").filter(|_| name.starts_with("_Z")).map(|at| &name[at..]);
    let demangled = ptx_dsl_ir::demangle(name);
    let last = demangled.as_deref().and_then(|whole| whole.rsplit("::").next());
    last.or(parameter).map(str::to_owned)
}

/// A kernel as its source has it, but for template arguments that would fill the screen.
pub(crate) fn kernel(name: &str) -> String {
    const MAX_BYTES: usize = 80;
    let Some(whole) = ptx_dsl_ir::demangle(name) else { return name.to_owned() };
    match whole.split_once('<') {
        Some((template, _)) if whole.len() > MAX_BYTES => format!("{template}<...>"),
        _ => whole,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_variable_has_the_name_that_the_source_gives_it() {
        for (name, known) in [
            ("_ZZ9sum_twicePKiPiE7storage", Some("storage")),
            ("_ZZ4scanILi4EEvPiE4tile_0", Some("tile")),
            ("_ZN3lib10param_listE", Some("param_list")),
            ("_Z9sum_twicePKiPi_param_1", Some("param_1")),
            ("softmax_param_1", None),
        ] {
            assert_eq!(cpp_variable(name).as_deref(), known, "{name}");
        }
    }
}
