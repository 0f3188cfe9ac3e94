//! Where in the user's source the build currently is.

use super::builder::with;
use crate::{Frame, Location};
use std::panic;

/// Calls nest at most this deep, which also stops recursion on a run-time value.
const MAX_DEPTH: usize = 64;

/// The package that a function was compiled in.
#[derive(Clone, Copy, Debug)]
pub struct Source {
    package: &'static str,
    /// The folder of its manifest.
    root: &'static str,
}

pub(crate) type Position = &'static panic::Location<'static>;

impl Source {
    /// From what Cargo says. Other build systems may say nothing.
    pub fn new(package: Option<&'static str>, root: Option<&'static str>) -> Self {
        Self { package: package.unwrap_or_default(), root: root.unwrap_or_default() }
    }

    /// The frame of a position. Rustc gives its path from the workspace's root, or in full.
    pub(crate) fn frame(self, position: Position) -> Frame {
        let parts = |path: &'static str| path.split(['/', '\\']).collect::<Vec<_>>();
        let (root, file) = (parts(self.root), parts(position.file()));
        let shared = (0..=root.len().min(file.len() - 1))
            .rev()
            .find(|&count| root[root.len() - count..] == file[..count])
            .unwrap_or(0);
        // A full path outside the package would differ between machines.
        let outside = shared == 0 && (file[0].is_empty() || file[0].ends_with(':'));
        let file = file[if outside { file.len() - 1 } else { shared }..].join("/").into();
        Frame { package: self.package, file, line: position.line(), column: position.column() }
    }
}

/// Whether the position is in this crate or in `core`'s calls of function values. Those lines mean
/// nothing to a kernel's author.
fn is_internal(position: Position) -> bool {
    const SOURCES: usize = file!().len() - "stage/frames.rs".len();
    let file = position.file();
    file.starts_with(&file!()[..SOURCES])
        || file.rsplit(['/', '\\']).take(4).eq(["function.rs", "ops", "src", "core"])
}

/// The functions being staged, outermost first, and the latest position seen in each.
pub(crate) struct Frames(Vec<(Source, Option<Position>)>);

impl Frames {
    pub fn new(source: Source, kernel: Position) -> Self {
        Self(vec![(source, Some(kernel))])
    }

    pub fn move_to(&mut self, position: Position) {
        if !is_internal(position)
            && let Some((_, latest)) = self.0.last_mut()
        {
            *latest = Some(position);
        }
    }

    pub fn depth(&self) -> usize {
        self.0.len()
    }

    /// The line and column in each function, outermost first, or zeros before it has any.
    pub fn lines(&self) -> Vec<(u32, u32)> {
        let numbers = |position: Position| (position.line(), position.column());
        self.0.iter().map(|(_, position)| position.map_or((0, 0), numbers)).collect()
    }

    pub fn in_library(&self) -> bool {
        self.0.last().is_some_and(|(source, _)| source.package == env!("CARGO_PKG_NAME"))
    }

    /// The first entry marks the kernel's name, for as long as its body has no position.
    fn known(&self) -> impl Iterator<Item = (Source, Position)> {
        let skipped = usize::from(self.0[1..].iter().any(|(_, position)| position.is_some()));
        self.0[skipped..].iter().rev().filter_map(|&(source, position)| Some((source, position?)))
    }

    /// Equal for equal locations, and cheap.
    pub fn key(&self) -> smallvec::SmallVec<[usize; 4]> {
        self.known().map(|(_, position)| std::ptr::from_ref(position).addr()).collect()
    }

    pub fn location(&self) -> Location {
        Location { frames: self.known().map(|(source, position)| source.frame(position)).collect() }
    }
}

pub(crate) fn enter(source: Source) {
    with(|builder| {
        if builder.frames.0.len() > MAX_DEPTH {
            builder.frames.0.truncate(3);
            builder.refuse(format!(
                "calls nest more than {MAX_DEPTH} deep: every call is inlined, so recursion must \
                 end on a comptime value; write a loop"
            ));
        }
        builder.frames.0.push((source, None));
    });
}

pub(crate) fn leave() {
    with(|builder| {
        builder.frames.0.pop();
        builder.leave_allocations_to_caller();
        builder.flow.return_to(builder.frames.depth());
    });
}

/// Runs the body of a `#[device]` function.
#[track_caller]
pub fn call<R>(source: Source, body: impl FnOnce() -> R) -> R {
    note_position();
    enter(source);
    let result = body();
    leave();
    result
}

/// Makes the caller's position the current one.
#[track_caller]
pub(crate) fn note_position() {
    with(|_| ());
}
