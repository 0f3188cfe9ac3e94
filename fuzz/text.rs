//! Looks for a text that breaks the property of the seeded tests.

#![no_main]

#[path = "../ptx-dsl-ir/tests/text/property.rs"]
mod property;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    property::is_refused_in_place_or_survives_printing(&String::from_utf8_lossy(bytes));
});
