//! What the checker found, as data.

use std::fmt;

use super::{Class, Severity, Site};

/// One cause of trouble, however many threads ran into it.
///
/// It displays as a compiler's message does, with the source lines.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Finding {
    /// Its kind.
    pub class: Class,
    /// What is wrong, in one sentence.
    pub message: String,
    /// The instructions involved, with the one at which it shows first. Never empty.
    pub locations: Vec<Location>,
    /// The memory involved, if any.
    pub element: Option<Element>,
    /// Why it is wrong.
    pub notes: Vec<String>,
    /// How to put it right.
    pub help: String,
}

/// An instruction's part in a finding.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Location {
    /// The instruction, and the first of the threads.
    pub site: Site,
    /// The threads' linear indices in the block, ascending.
    pub threads: Vec<u32>,
    /// Who does what here, such as "thread 32 writes it".
    pub label: String,
}

/// A place in memory, as the source program knows it. It displays as `tile[32]` or, for C++,
/// whose PTX has no types, as `tile+128` in bytes.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Element {
    /// The state space, as PTX spells it.
    pub space: &'static str,
    /// The name of the array or of the parameter that points at it, else its address.
    pub buffer: String,
    /// Elements from the start of that; negative before it.
    pub index: i64,
    /// The size of an element: 1 where the PTX does not say.
    pub element_bytes: u32,
    pub(crate) is_offset: bool,
}

impl Finding {
    /// Whether it fails the launch.
    pub fn severity(&self) -> Severity {
        self.class.severity()
    }

    pub(crate) fn new(class: Class, message: impl Into<String>, help: impl Into<String>) -> Self {
        let (message, help) = (message.into(), help.into());
        Self { class, message, locations: Vec::new(), element: None, notes: Vec::new(), help }
    }

    pub(crate) fn at(mut self, location: Location) -> Self {
        self.locations.push(location);
        self
    }

    pub(crate) fn about(self, element: Element) -> Self {
        Self { element: Some(element), ..self }
    }

    pub(crate) fn note(mut self, note: impl Into<String>) -> Self {
        self.notes.push(note.into());
        self
    }
}

impl fmt::Display for Element {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { buffer, index, .. } = self;
        if self.is_offset { write!(f, "{buffer}{index:+}") } else { write!(f, "{buffer}[{index}]") }
    }
}

/// Names ascending numbers as `thread 3` or `threads 0-31, 64`.
pub(crate) fn numbered(noun: &str, numbers: &[u32]) -> String {
    let run = |run: &[u32]| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    };
    let runs: Vec<_> = numbers.chunk_by(|a, b| a + 1 == *b).map(run).collect();
    format!("{noun}{} {}", if numbers.len() == 1 { "" } else { "s" }, runs.join(", "))
}
