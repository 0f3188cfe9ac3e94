//! Random nests of scopes, against a model of which declaration each name means.

use crate::HEADER;
use crate::property::round_trip;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use ptx_dsl_ir::*;

/// They collide with each other, with what the parser renames them to, and with PTX's own names.
const STEMS: [&str; 9] = ["%r", "r", "%r1", "%r0", "%r_", "%r0_", "%r1_", "%envreg", "g"];

#[derive(Clone, Debug)]
enum Step {
    Open,
    Close,
    One(&'static str, u32),
    Range(&'static str, u32),
    Use(Index),
}

fn step() -> impl Strategy<Value = Step> {
    prop_oneof![
        1 => Just(Step::Open),
        1 => Just(Step::Close),
        2 => (select(&STEMS), 0..13u32).prop_map(|(stem, number)| Step::One(stem, number)),
        2 => (select(&STEMS), 0..13u32).prop_map(|(stem, count)| Step::Range(stem, count)),
        4 => any::<Index>().prop_map(Step::Use),
    ]
}

/// The statements, and the register that each instruction writes.
fn program(steps: Vec<Step>) -> (String, Vec<Operand>) {
    let (mut text, mut written, mut declared) = (String::new(), Vec::new(), 0);
    // Outermost first, each with its depth.
    let (mut visible, mut depth) = (Vec::<(String, usize, Register)>::new(), 0);
    for step in steps {
        let (declaration, names): (String, Vec<String>) = match step {
            Step::One(stem, n) => (format!("{stem}{n}"), vec![format!("{stem}{n}")]),
            Step::Range(stem, count) => {
                (format!("{stem}<{count}>"), (0..count).map(|n| format!("{stem}{n}")).collect())
            }
            Step::Open => {
                (text, depth) = (text + "{\n", depth + 1);
                continue;
            }
            Step::Close if depth > 0 => {
                visible.retain(|known| known.1 < depth);
                (text, depth) = (text + "}\n", depth - 1);
                continue;
            }
            Step::Use(index) if !visible.is_empty() => {
                let name = &index.get(&visible).0;
                text += &format!("not.b32 {name}, 1;\n");
                written
                    .extend(visible.iter().rfind(|it| it.0 == *name).map(|it| Operand::from(it.2)));
                continue;
            }
            Step::Close | Step::Use(_) => continue,
        };
        if !visible.iter().any(|known| known.1 == depth && names.contains(&known.0)) {
            text += &format!(".reg .b32 {declaration};\n");
            for name in names {
                visible.push((name, depth, Register(declared)));
                declared += 1;
            }
        }
    }
    (text + &"}".repeat(depth), written)
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn names_keep_their_declarations_through_printing(steps in prop::collection::vec(step(), 0..60)) {
        let (statements, expected) = program(steps);
        let module = parse(&format!("{HEADER}.global .b8 g1, %r3; .entry k() {{\n{statements}}}"))?;
        verify(&module)?;
        let written = module.functions[0].instructions().map(|it| it.operands[0].clone());
        prop_assert_eq!(Vec::from_iter(written), expected);
        verify(&round_trip(&module))?;
    }
}
