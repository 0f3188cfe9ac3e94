//! What rustc says about each mistake and refusal. `TRYBUILD=overwrite` accepts new wording.

#[test]
#[ignore = "pins the wording of rustc 1.95"]
fn each_mistake_gets_its_message() {
    trybuild::TestCases::new().compile_fail("tests/ui/*.rs");
}
