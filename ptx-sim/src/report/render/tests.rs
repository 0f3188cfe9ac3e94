use std::fs;

use tempfile::TempDir;

use super::*;
use crate::Class;

const KERNEL: &str = "\
fn swap(out: &mut [u32]) {
    tile[t] = 1;
    let other = 63 - t;
    out[t] = tile[other] + 1;
}
";

/// A workspace with two packages, which both have a `src/lib.rs`.
fn workspace(source: impl AsRef<[u8]>) -> TempDir {
    let root = TempDir::new().unwrap();
    fs::write(root.path().join("Cargo.toml"), "[workspace]\n").unwrap();
    for (name, text) in
        [("app", &b"wrong\nwrong\nwrong\nwrong\n"[..]), ("kernels", source.as_ref())]
    {
        let package = root.path().join("crates").join(name);
        fs::create_dir_all(package.join("src")).unwrap();
        let manifest = format!("[package]\r\nname = \"{name}\" # !\r\n[lib]\nname = \"kernels\"");
        fs::write(package.join("Cargo.toml"), manifest).unwrap();
        fs::write(package.join("src/lib.rs"), text).unwrap();
    }
    root
}

fn frame(line: u32, column: u32) -> SourceFrame {
    let package = Some("kernels".into());
    SourceFrame { file: "src/lib.rs".into(), package, line, column, is_caller: false }
}

fn location(label: &str, ptx_line: u32, instruction: &str, source: Vec<SourceFrame>) -> Location {
    let (kernel, instruction) = ("swap".into(), instruction.into());
    let site = Site { kernel, block: [0; 3], thread: [0; 3], ptx_line, instruction, source };
    Location { site, threads: vec![0], label: label.into() }
}

fn race(read: SourceFrame) -> Finding {
    Finding::new(Class::Race, "`tile[63]` is read too early", "add a barrier")
        .at(location("thread 0: reads it", 31, "ld.shared.u32\t%b, [%q];", vec![read]))
        .at(location("thread 63: writes it", 27, "st.shared.u32 [%p], 1;", vec![frame(2, 13)]))
        .note("nothing orders them")
}

fn shown(finding: &Finding, source: impl AsRef<[u8]>) -> String {
    render(finding, &[workspace(source).path().to_owned()])
}

#[test]
fn both_sides_are_shown_from_anywhere_in_the_workspace_with_any_line_ends() {
    let expected = "\
error[race]: `tile[63]` is read too early
 --> src/lib.rs:4:14
  |
2 |     tile[t] = 1;
  |     --------- thread 63: writes it
3 |     let other = 63 - t;
4 |     out[t] = tile[other] + 1;
  |              ^^^^^^^^^^^ thread 0: reads it
  |
  = note: in kernel `swap`
  = note: nothing orders them
  = help: add a barrier";
    for source in [KERNEL.to_owned(), format!("\u{feff}{}", KERNEL.replace('\n', "\r\n"))] {
        let root = workspace(source);
        for start in ["", "crates/app", "crates/kernels", "crates/app/src"] {
            assert_eq!(render(&race(frame(4, 18)), &[root.path().join(start)]), expected);
        }
    }
}

#[test]
fn without_the_source_the_ptx_is_shown() {
    let expected = "\
error[race]: `tile[63]` is read too early
  --> PTX:31:1
   |
31 | ld.shared.u32 %b, [%q];
   | ^^^^^^^^^^^^^^^^^^^^^^ thread 0: reads it, at src/lib.rs:4:14
   |
  ::: PTX:27:1
   |
27 | st.shared.u32 [%p], 1;
   | --------------------- thread 63: writes it, at src/lib.rs:2:13
   |
   = note: in kernel `swap`
   = note: nothing orders them
   = help: add a barrier";
    let finding = race(frame(4, 14));
    assert_eq!(render(&finding, &[]), expected);
    assert_eq!(shown(&finding, "too short\n"), expected);
    assert_eq!(shown(&finding, KERNEL.repeat(100_000)), expected);
    let folder = race(SourceFrame { file: "src".into(), ..frame(4, 14) });
    assert!(shown(&folder, KERNEL).contains("reads it, at src:4:14"));
}

#[test]
fn a_column_is_counted_as_its_compiler_does() {
    let (source, underline) = ("\n\tx\n\n\t字 = tile[é];\n", "  |          ^^^^^^^ thread 0");
    let from_rustc = shown(&race(frame(4, 10)), source);
    assert!(from_rustc.contains(underline), "{from_rustc}");
    let file = "crates/kernels/src/lib.rs".into();
    let from_nvcc = shown(&race(SourceFrame { file, package: None, ..frame(4, 6) }), source);
    assert!(from_nvcc.contains(underline), "{from_nvcc}");
}

#[test]
fn any_position_in_any_text_keeps_its_label() {
    let long = "字é\u{301}(".repeat(300);
    let source = [b"\xff)\x1b[2J\r\n\t]\xc2\x9b \n \n", long.as_bytes(), b"\n*"].concat();
    let root = workspace(source);
    for line in (0..8).chain([u32::MAX]) {
        for column in (0..12).chain([700, 701, 702, 1200, u32::MAX]) {
            let text = render(&race(frame(line, column)), &[root.path().to_owned()]);
            assert!(text.contains("thread 0: reads it") && text.contains('^'), "{text}");
            assert!(!text.contains(|c: char| c.is_control() && c != '\n'), "{text:?}");
        }
    }
}

#[test]
fn control_characters_in_names_stay_text() {
    let name = "a\x1b[2J\r\u{202e}b";
    let frames = vec![SourceFrame { file: name.into(), ..frame(1, 1) }; 2];
    let mut finding = Finding::new(Class::Race, format!("{name}\n"), name)
        .at(location(name, 1, name, frames))
        .note(name);
    finding.locations[0].site.kernel = name.into();
    let text = render(&finding, &[]);
    assert_eq!(text.matches(r"a\u{1b}[2J\r\u{202e}b").count(), 9, "{text}");
    assert!(text.lines().next().unwrap().ends_with(r"b\n"), "{text}");
}

#[test]
fn the_other_frames_are_noted() {
    let mut finding = race(frame(4, 14));
    finding.locations[0].site.source.extend([
        SourceFrame { file: "tiles/src/lib.rs".into(), ..frame(9, 1) },
        SourceFrame { is_caller: true, ..frame(20, 5) },
    ]);
    let note = "note: src/lib.rs:4:14 does this in tiles/src/lib.rs:9:1, and is called from \
                src/lib.rs:20:5";
    assert!(shown(&finding, KERNEL).contains(note));
}
