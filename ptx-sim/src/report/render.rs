//! Findings as text for people, in the manner of a compiler's messages.

use std::fmt;
use std::path::PathBuf;

use annotate_snippets::{Annotation, AnnotationKind, Group, Level, Renderer, Snippet};

use super::{Finding, Location, Severity, Site, SourceFrame, source_file};

/// Lines are cut to fit this, which no terminal decides, so the text is the same everywhere.
const COLUMNS: usize = 400;

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&render(self, &source_file::starting_folders()))
    }
}

fn render(finding: &Finding, starts: &[PathBuf]) -> String {
    let level = match finding.severity() {
        Severity::Error => Level::ERROR,
        Severity::Warning => Level::WARNING,
    };
    let title = level.primary_title(printable(&finding.message)).id(finding.class.name());
    let sites = || finding.locations.iter().map(|location| &location.site);
    let kernels = sites().map(|site| {
        format!("in kernel `{}`", printable(&crate::program::names::kernel(&site.kernel)))
    });
    let mut notes = Vec::new();
    let own_notes = finding.notes.iter().map(|note| printable_lines(note));
    for note in sites().filter_map(call_chain).chain(kernels).chain(own_notes) {
        if !notes.contains(&note) {
            notes.push(note);
        }
    }
    let help = Some(&finding.help).filter(|help| !help.is_empty());
    let group = Group::with_title(title)
        .elements(excerpts(&finding.locations, starts).into_iter().map(Excerpt::into_snippet))
        .elements(notes.into_iter().map(|note| Level::NOTE.message(note)))
        .elements(help.map(|help| Level::HELP.message(printable_lines(help))));
    Renderer::plain().term_width(COLUMNS).render(&[group])
}

/// A source file or one line of PTX, with the labels that point into it.
struct Excerpt {
    path: String,
    text: String,
    first_line: usize,
    labels: Vec<Annotation<'static>>,
}

impl Excerpt {
    fn of_source(location: &Location, kind: AnnotationKind, starts: &[PathBuf]) -> Option<Self> {
        let frame = location.site.source.first()?;
        let keep = |c: char| if is_unprintable(c) && !matches!(c, '\n' | '\t') { '?' } else { c };
        let text: String = source_file::read(frame, starts)?.chars().map(keep).collect();
        let label = kind.span(source_file::span(&text, frame)?).label(printable(&location.label));
        Some(Self { path: printable(&frame.file), text, first_line: 1, labels: vec![label] })
    }

    fn of_ptx(Location { site, label, .. }: &Location, kind: AnnotationKind) -> Self {
        let text = printable(&site.instruction.replace('\t', " "));
        let position = site.source.first().map(|frame| format!(", at {frame}"));
        let label = printable(label) + &position.unwrap_or_default();
        let labels = vec![kind.span(0..text.find(';').unwrap_or(text.len())).label(label)];
        Self { path: "PTX".into(), text, first_line: site.ptx_line as usize, labels }
    }

    fn into_snippet(self) -> Snippet<'static, Annotation<'static>> {
        let snippet = Snippet::source(self.text).path(self.path).line_start(self.first_line);
        snippet.annotations(self.labels)
    }
}

/// The locations in one file share an excerpt.
fn excerpts(locations: &[Location], starts: &[PathBuf]) -> Vec<Excerpt> {
    let mut excerpts: Vec<Excerpt> = Vec::new();
    for (index, location) in locations.iter().enumerate() {
        let kind = if index == 0 { AnnotationKind::Primary } else { AnnotationKind::Context };
        let new = Excerpt::of_source(location, kind, starts)
            .unwrap_or_else(|| Excerpt::of_ptx(location, kind));
        let is_same = |known: &&mut Excerpt| {
            (&known.path, known.first_line, &known.text) == (&new.path, new.first_line, &new.text)
        };
        match excerpts.iter_mut().find(is_same) {
            Some(known) => known.labels.extend(new.labels),
            None => excerpts.push(new),
        }
    }
    excerpts
}

/// The frames other than the user's, if there are any.
fn call_chain(site: &Site) -> Option<String> {
    let (user, others) = site.source.split_first()?;
    let (callees, callers) = others.split_at(others.partition_point(|frame| !frame.is_caller));
    let clause = |verb: &str, frames: Vec<&SourceFrame>, link: &str| {
        let frames: Vec<_> = frames.into_iter().map(as_included).collect();
        (!frames.is_empty()).then(|| format!("{verb} {}", frames.join(link)))
    };
    let clauses = [
        clause("does this in", callees.iter().rev().collect(), ", in "),
        clause("is called from", callers.iter().collect(), ", from "),
    ];
    let clauses: Vec<_> = clauses.into_iter().flatten().collect();
    (!clauses.is_empty()).then(|| format!("{user} {}", clauses.join(", and ")))
}

/// A frame in a C++ library, without the folders before those that `#include` names.
fn as_included(frame: &SourceFrame) -> String {
    let whole = frame.to_string();
    let included = whole.rsplit_once("/include/").filter(|_| frame.package.is_none());
    included.map_or(&*whole, |(_, path)| path).to_owned()
}

/// Whether a terminal would act on it, or reorder the text around it.
fn is_unprintable(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// The text on one line, with Rust's escapes for what cannot be shown.
pub(crate) fn printable(text: &str) -> String {
    let show =
        |c: char| if is_unprintable(c) { c.escape_default().collect() } else { c.to_string() };
    text.chars().map(show).collect()
}

fn printable_lines(text: &str) -> String {
    text.split('\n').map(printable).collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests;
