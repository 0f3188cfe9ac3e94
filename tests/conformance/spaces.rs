//! Generic addresses. Their values are open, so they are judged by what they reach.

use crate::harness::Case;
use crate::script::{self, Script};
use ptx_dsl_ir::{Op, Space};

const CONSTANTS: &str = ".const .align 4 .b32 constants[4] = {11, 22, 33, 44};";

/// Puts in `%wide` the address, within `space`, of a word that both sides agree on.
fn word_in(space: Space) -> &'static str {
    match space {
        Space::Generic | Space::Global => "mov.u64 %wide, %in;",
        Space::Shared | Space::SharedCluster => {
            "st.shared.b32 [%slot], %a0; cvt.u64.u32 %wide, %slot;"
        }
        Space::Local => ".local .align 4 .b32 own; st.local.b32 [own], %a0; mov.u64 %wide, own;",
        Space::Const => {
            "and.b32 %x, %a0, 3; mov.u64 %wide, constants; mad.wide.u32 %wide, %x, 4, %wide;"
        }
        Space::Param => "mov.u64 %wide, input;",
    }
}

fn generic_word_in(space: Space) -> String {
    format!("{} {} %wide, %wide;", word_in(space), Op::Cvta { to: false, space })
}

fn script(op: Op) -> Option<Script> {
    let text = match op {
        Op::Cvta { to, space } => {
            let (back, from) = if to {
                (format!("{op} %wide, %wide;"), space)
            } else {
                (String::new(), Space::Generic)
            };
            // The parameter holds an address too.
            let hide = if space == Space::Param {
                "ld.param.b32 %x, [input]; setp.eq.u32 %p, %r0, %x; selp.b32 %r0, 1, 0, %p;"
            } else {
                ""
            };
            format!(
                "{} {back} {} %r0, [%wide]; {hide}",
                generic_word_in(space),
                Op::ld(from, ptx_dsl_ir::Type::B32)
            )
        }
        Op::Isspacep { .. } => {
            let ask = |space| {
                let note = "selp.b32 %y, 1, 0, %p; mad.lo.u32 %r0, %r0, 16, %y;";
                // Through memory, so that the hardware answers and not the assembler.
                let launder =
                    "st.volatile.global.b64 [%out], %wide; ld.volatile.global.b64 %wide, [%out];";
                format!("{{ {} {launder} {op} %p, %wide; {note} }}", generic_word_in(space))
            };
            [Space::Global, Space::Shared, Space::Local, Space::Const, Space::Param]
                .map(ask)
                .concat()
        }
        _ => return None,
    };
    Some(Script::new(op, text))
}

pub fn cases(forms: &[Op]) -> Vec<Case> {
    script::cases(forms.iter().copied().filter_map(script), CONSTANTS, 1)
}
