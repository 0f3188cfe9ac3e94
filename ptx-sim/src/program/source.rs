//! What reports need of a module's text: its lines and its source positions.

use ptx_dsl_ir::PositionId;

use crate::SourceFrame;

pub(crate) struct Source {
    text: String,
    /// A module with only the files and positions.
    positions: ptx_dsl_ir::Module,
    line_starts: Vec<usize>,
}

impl Source {
    pub fn new(text: &str, module: &ptx_dsl_ir::Module) -> Self {
        let mut positions = ptx_dsl_ir::Module::new(module.target);
        positions.files.clone_from(&module.files);
        positions.positions.clone_from(&module.positions);
        let later_lines = text.match_indices('\n').map(|(offset, _)| offset + 1);
        let line_starts = std::iter::once(0).chain(later_lines).collect();
        Self { text: text.to_owned(), positions, line_starts }
    }

    /// The text of a line, counted from 1.
    pub fn line(&self, number: u32) -> &str {
        let start = self.line_starts.get((number as usize).wrapping_sub(1));
        start.and_then(|&start| self.text[start..].lines().next()).unwrap_or_default().trim()
    }

    /// The user's frame, then the others from the innermost out.
    pub fn frames(&self, position: PositionId) -> Vec<SourceFrame> {
        let frame = |position: &ptx_dsl_ir::Position| {
            let ptx_dsl_ir::File { path, package } =
                self.positions.files[position.file.index()].clone();
            let (line, column) = (position.line, position.column);
            SourceFrame { file: path, package, line, column, is_caller: false }
        };
        let mut frames: Vec<_> = self.positions.frames(position).map(frame).collect();
        let kernel = frames.last().map(home);
        if let Some(user) = frames.iter().position(|frame| Some(home(frame)) == kernel) {
            frames[user + 1..].iter_mut().for_each(|frame| frame.is_caller = true);
            frames[..=user].rotate_right(1);
        }
        frames
    }
}

/// What the user's files share with the kernel's: their package, or where none is named, their
/// folder.
fn home(frame: &SourceFrame) -> &str {
    let folder = || frame.file.rsplit_once(['/', '\\']).map_or("", |(folder, _)| folder);
    frame.package.as_deref().unwrap_or_else(folder)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The files of the frames, when each file calls the next.
    fn order(files: &[(&str, Option<&str>)]) -> Vec<(String, bool)> {
        let mut module = ptx_dsl_ir::Module::new(ptx_dsl_ir::Target::Sm80);
        let innermost = files.iter().fold(None, |inlined_at, &(path, package)| {
            let file = module.add_file(path, package);
            Some(module.add_position(ptx_dsl_ir::Position { file, line: 1, column: 1, inlined_at }))
        });
        let frames = Source::new("", &module).frames(innermost.unwrap());
        frames.into_iter().map(|frame| (frame.file, frame.is_caller)).collect()
    }

    #[test]
    fn the_users_frame_is_the_innermost_in_the_kernels_package_or_folder() {
        let (own, other) = (Some("own"), Some("tests"));
        for files in [
            [("tests/a.rs", own), ("src/lib.rs", own), ("tests/src/lib.rs", other)],
            [("examples/a.rs", own), ("src/lib.rs", own), ("tests/src/lib.rs", other)],
            [("src/lib.rs", own), ("src/a/b.rs", own), ("tests/src/lib.rs", other)],
            [("/my/a.cu", None), ("/my/a.cuh", None), ("/cuda/include/barrier", None)],
            [(r"C:\my\a.cu", None), (r"C:\my\a.cuh", None), (r"C:\cuda\barrier", None)],
        ] {
            let [kernel, helper, library] = files.map(|(path, _)| path.to_owned());
            assert_eq!(order(&files), [(helper, false), (library, false), (kernel, true)]);
        }
    }
}
