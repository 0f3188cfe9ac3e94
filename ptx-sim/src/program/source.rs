//! What reports need of a module's text: its lines and its source positions.

use ptx_ir::PositionId;

use crate::SourceFrame;

pub(crate) struct Source {
    text: String,
    /// A module with only the files and positions.
    positions: ptx_ir::Module,
    line_starts: Vec<usize>,
}

impl Source {
    pub fn new(text: &str, module: &ptx_ir::Module) -> Self {
        let mut positions = ptx_ir::Module::new(module.target);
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
        let frame = |position: &ptx_ir::Position| SourceFrame {
            file: self.positions.files.get(position.file.index()).cloned().unwrap_or_default(),
            line: position.line,
            column: position.column,
        };
        let mut frames: Vec<_> = self.positions.frames(position).map(frame).collect();
        // The user's files are those that share their first folder with the kernel's own.
        let root = |frame: &SourceFrame| frame.file.split('/').next().map(str::to_owned);
        let kernel = frames.last().and_then(root);
        if let Some(user) = frames.iter().position(|frame| root(frame) == kernel) {
            frames[..=user].rotate_right(1);
        }
        frames
    }
}
