//! Finds what the verifier objects to in the text. Modules keep no columns, so this reads it again.

use super::scan::Scanner;
use super::{ParseError, without_file_marks};
use crate::VerifyError;

impl VerifyError {
    /// The same objection with a line and a column in `text`, which the module was parsed from.
    pub fn in_text(&self, text: &str) -> ParseError {
        let message = Self { line: 0, ..self.clone() }.to_string();
        let scanner = match Scanner::new(without_file_marks(text)) {
            Ok(scanner) => scanner,
            Err(error) => return error,
        };
        scanner.error_at(self.offset(scanner.look_ahead()), message)
    }

    fn offset(&self, mut scanner: Scanner<'_>) -> usize {
        if let Some(opcode) = &self.opcode {
            while scanner.line < self.line && pass_token(&mut scanner) {}
            let line_start = scanner.offset;
            // The opcode may have been respelled, as `bar` is.
            let root: String = opcode.chars().take_while(|&c| c != '.').take(3).collect();
            let mut after_semicolons = 0;
            while scanner.line == self.line {
                if after_semicolons >= self.earlier_on_line
                    && scanner.peek_word().starts_with(&root)
                {
                    return scanner.offset;
                }
                after_semicolons += usize::from(scanner.peek() == b';');
                if !pass_token(&mut scanner) {
                    break;
                }
            }
            return line_start;
        }
        // An objection to a declaration names it first, in backquotes.
        let subject = self.message.split('`').nth(1);
        let mut offset = scanner.offset;
        for name in [self.function.as_deref(), subject].into_iter().flatten() {
            while scanner.peek_word() != name && pass_token(&mut scanner) {}
            offset = if scanner.at_end() { offset } else { scanner.offset };
        }
        offset
    }
}

/// Gives false at the end.
fn pass_token(scanner: &mut Scanner<'_>) -> bool {
    if scanner.peek() == b'"' { scanner.string().is_ok() } else { scanner.any_token("").is_ok() }
}
