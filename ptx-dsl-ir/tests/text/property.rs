//! What holds for any text at all. The seeded tests and the fuzzer share it.

use ptx_dsl_ir::{Module, parse, verify, without_file_marks};

/// Prints `module`, and gives what the parser makes of that after checking that it prints the same.
#[track_caller]
pub fn round_trip(module: &Module) -> Module {
    let text = module.print(true);
    let parsed = parse(&text).unwrap();
    let printed = parsed.print(true);
    for (again, line) in printed.lines().zip(text.lines()) {
        assert_eq!(again, line);
    }
    assert_eq!(printed.len(), text.len());
    parsed
}

pub fn is_refused_in_place_or_survives_printing(text: &str) {
    let verified = |module| verify(&module).map(|()| module).map_err(|error| error.in_text(text));
    match parse(text).and_then(verified) {
        Ok(module) => assert_eq!(verify(&round_trip(&module)), Ok(())),
        Err(error) => {
            let line = without_file_marks(text).split('\n').nth(error.line as usize - 1).unwrap();
            assert!((1..=line.len() + 1).contains(&(error.column as usize)), "{error}");
        }
    }
}
