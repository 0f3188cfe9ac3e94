//! Runs the PTX examples of docs/checker.md. Those in Rust are doctests.

use ptx_sim::{Class, TensorMap};

use crate::case::case;
use crate::check::Check;
use crate::program::{Program, map};

const PAGE: &str = include_str!("../../docs/checker.md");

/// A `diff` block without the lines that start with `other`.
fn form(block: &str, other: char) -> Program {
    let lines = block.lines().filter(|line| !line.starts_with(other));
    let body = Vec::from_iter(lines.map(|line| line.trim_start_matches(['+', '-']))).join("\n");
    if body.contains("wgmma") {
        return crate::matrix::warpgroup(&format!("FILL;\nmov.b64 %d0, %tile;\n{body}")).program();
    }
    let swizzled = |_, at| TensorMap { swizzle_bytes: 32, ..map(at, &[14, 8], &[16], &[8, 8]) };
    let threads = if body.contains("setmaxnreg") { 128 } else { 64 };
    case(&body).shape(1, threads).map(swizzled).replacing("map[128])", "map[128]) .maxnreg 64")
}

#[test]
fn every_class_has_a_broken_and_a_fixed_example() {
    for &class in Class::ALL {
        let section = PAGE.split("\n### ").find(|text| text.starts_with(&format!("`{class}`")));
        let section = section.unwrap_or_else(|| panic!("`{class}` has no section"));
        match section.split("```").find_map(|block| block.strip_prefix("diff")) {
            Some(block) => {
                form(block, '+').leads_with(class);
                form(block, '-').is_clean();
            }
            None => assert!(section.contains(&format!("check_example(\"{class}\"")), "{class}"),
        }
    }
}
