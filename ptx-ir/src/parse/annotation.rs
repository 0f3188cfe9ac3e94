//! What comments carry.

use super::Result;
use super::scan::Scanner;
use crate::Instruction;

impl Scanner<'_> {
    /// Takes the comments before the cursor.
    pub fn free_comments(&mut self) -> impl Iterator<Item = String> {
        self.comments.drain(..).map(|comment| comment.text.to_owned())
    }

    /// Takes the comment that follows the last token on its line.
    fn trailing_comment(&mut self) -> Option<super::scan::Comment<'_>> {
        self.comments.first()?.trailing.then(|| self.comments.remove(0))
    }

    /// Takes the comment after an instruction's semicolon.
    pub fn annotate(&mut self, instruction: &mut Instruction) -> Result<()> {
        instruction.comment = self.trailing_comment().map(|comment| comment.text.into());
        Ok(())
    }
}
