//! Finds and reads the source file that a frame names.

use std::fs::{self, File};
use std::io::Read;
use std::ops::Range;
use std::path::{Path, PathBuf};

use unicode_width::UnicodeWidthChar;

use super::SourceFrame;

const MAX_BYTES: u64 = 4 << 20;
/// How far below a workspace's root its packages are looked for, and in how many folders.
const MAX_DEPTH: usize = 3;
const MAX_FOLDERS: usize = 2000;

/// Where a search starts: the package that Cargo runs, and the working directory.
pub(super) fn starting_folders() -> Vec<PathBuf> {
    let package = std::env::var_os("CARGO_MANIFEST_DIR").map(PathBuf::from);
    package.into_iter().chain(std::env::current_dir().ok()).collect()
}

/// The text of a frame's file, with `\n` alone between its lines.
pub(super) fn read(frame: &SourceFrame, starts: &[PathBuf]) -> Option<String> {
    let text = match &frame.package {
        // Every package has a `src/lib.rs`, so only the right package will do.
        Some(package) => read_text(&find_package(package, starts)?.join(&frame.file)),
        None => starts.iter().find_map(|start| read_text(&start.join(&frame.file))),
    }?;
    Some(text.trim_start_matches('\u{feff}').replace("\r\n", "\n"))
}

fn read_text(path: &Path) -> Option<String> {
    // Opening a pipe would wait for ever.
    fs::metadata(path).ok().filter(|file| file.is_file() && file.len() <= MAX_BYTES)?;
    let mut bytes = Vec::new();
    File::open(path).ok()?.take(MAX_BYTES).read_to_end(&mut bytes).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

/// Looks in the packages and workspaces around the starts, and then inside those.
fn find_package(name: &str, starts: &[PathBuf]) -> Option<PathBuf> {
    let around = starts.iter().flat_map(|start| start.ancestors());
    let mut level: Vec<PathBuf> =
        around.filter(|folder| folder.join("Cargo.toml").is_file()).map(Path::to_owned).collect();
    for _ in 0..=MAX_DEPTH {
        if let Some(found) = level.iter().find(|folder| is_package(folder, name)) {
            return Some(found.clone());
        }
        level = level.iter().flat_map(|folder| subfolders(folder)).take(MAX_FOLDERS).collect();
    }
    None
}

fn subfolders(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten().filter(|entry| {
        let name = entry.file_name();
        let is_skipped = name == "target" || name.as_encoded_bytes().starts_with(b".");
        !is_skipped && entry.file_type().is_ok_and(|kind| kind.is_dir())
    });
    let mut folders: Vec<_> = entries.map(|entry| entry.path()).collect();
    folders.sort();
    folders
}

fn is_package(folder: &Path, name: &str) -> bool {
    let manifest = read_text(&folder.join("Cargo.toml")).unwrap_or_default();
    let lines = manifest.lines().map(|line| line.split('#').next().unwrap_or_default().trim());
    let table = lines.skip_while(|&line| line != "[package]").skip(1);
    table
        .take_while(|line| !line.starts_with('['))
        .filter_map(|line| line.split_once('='))
        .any(|(key, value)| key.trim() == "name" && value.trim().trim_matches(['"', '\'']) == name)
}

/// The bytes of `text` that a frame points at: what starts at its column, or the whole line if
/// nothing does. `None` if the line is blank or missing, as after an edit.
pub(super) fn span(text: &str, frame: &SourceFrame) -> Option<Range<usize>> {
    let mut lines = text.split_inclusive('\n');
    let start: usize = lines.by_ref().take(frame.line.checked_sub(1)? as usize).map(str::len).sum();
    let line = lines.next().map(str::trim_end).filter(|line| !line.is_empty())?;
    let mut column = 1;
    let at_column = line.char_indices().find(|&(_, character)| {
        let is_there = column == frame.column as usize;
        // Rustc counts the width on a screen, and nvcc counts characters.
        column += match character {
            _ if frame.package.is_none() => 1,
            '\t' => 4,
            _ => character.width().unwrap_or(1),
        };
        is_there && !character.is_whitespace()
    });
    Some(match at_column {
        Some((offset, _)) => {
            let (before, rest) = line.split_at(offset);
            start + offset - place_bytes(before, rest)..start + offset + expression_bytes(rest)
        }
        None => start + line.len() - line.trim_start().len()..start + line.len(),
    })
}

/// Rustc puts an index at its bracket and an assignment at its sign. This is the length of the place
/// that comes before either.
fn place_bytes(before: &str, rest: &str) -> usize {
    if !rest.starts_with(['[', '=']) || rest.starts_with("==") {
        return 0;
    }
    let place = if rest.starts_with('=') { before.trim_end() } else { before };
    before.len() - place.len() + run_bytes(place.chars().rev(), [")]", "(["])
}

/// The length of the path, call or index at the start of `text`, or else of the operator there.
fn expression_bytes(text: &str) -> usize {
    let is_operator = |character: char| "+-*/%&|^<>=!".contains(character);
    if text.starts_with(is_operator) {
        return text.len() - text.trim_start_matches(is_operator).len();
    }
    run_bytes(text.chars(), ["([", ")]"]).max(text.chars().next().map_or(0, char::len_utf8))
}

/// The length of the names, dots and bracketed groups that the characters start with.
fn run_bytes(characters: impl Iterator<Item = char>, [opening, closing]: [&str; 2]) -> usize {
    let mut depth = 0usize;
    let run = characters.take_while(|&character| {
        match character {
            _ if opening.contains(character) => depth += 1,
            _ if closing.contains(character) && depth > 0 => depth -= 1,
            _ => return depth > 0 || character.is_alphanumeric() || "_:.".contains(character),
        }
        true
    });
    run.map(char::len_utf8).sum()
}
