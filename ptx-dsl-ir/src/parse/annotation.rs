//! What comments carry. The printer's documentation gives their syntax.

use super::Result;
use super::scan::{Comment, Scanner};
use crate::{Buffer, Instruction, Region, Type};

/// Undoes the printer's `\u{hex}`, and nvcc's `\\`, `\"` and bytes of UTF-8 in octal. Any other
/// backslash stands for itself.
pub(super) fn unescape(mut text: &str) -> String {
    let mut plain = Vec::with_capacity(text.len());
    while let Some((before, after)) = text.split_once('\\') {
        plain.extend(before.bytes());
        let byte = after.get(..3).and_then(|digits| u8::from_str_radix(digits, 8).ok());
        text = if let Some(byte) = byte.filter(|byte| !byte.is_ascii()) {
            plain.push(byte);
            &after[3..]
        } else {
            let (character, rest) = escape(after).unwrap_or(('\\', after));
            plain.extend(character.encode_utf8(&mut [0; 4]).bytes());
            rest
        };
    }
    plain.extend(text.bytes());
    String::from_utf8(plain).unwrap_or_else(|it| String::from_utf8_lossy(it.as_bytes()).into())
}

fn escape(text: &str) -> Option<(char, &str)> {
    if let Some(character @ ('\\' | '"')) = text.chars().next() {
        return Some((character, &text[1..]));
    }
    let text = text.strip_prefix("u{")?;
    let (digits, rest) = text.split_at(text.bytes().take_while(u8::is_ascii_hexdigit).count());
    Some((char::from_u32(u32::from_str_radix(digits, 16).ok()?)?, rest.strip_prefix('}')?))
}

fn free_text(text: &str) -> String {
    unescape(text.strip_prefix(' ').unwrap_or(text))
}

/// A quoted name and `N` numbers.
fn named_numbers<const N: usize>(fields: &str) -> Option<(String, [u32; N])> {
    let (name, numbers) = fields.trim_start().strip_prefix('"')?.split_once('"')?;
    let numbers = numbers.split_whitespace().map(|number| number.parse().ok());
    Some((unescape(name), numbers.collect::<Option<Vec<u32>>>()?.try_into().ok()?))
}

impl<'a> Comment<'a> {
    /// What follows `//@ keyword`.
    fn fields(self, keyword: &str) -> Option<&'a str> {
        let fields = self.text.strip_prefix("@ ")?.strip_prefix(keyword)?;
        (fields.is_empty() || fields.starts_with(' ')).then_some(fields)
    }
}

impl Scanner<'_> {
    /// Takes the comments before the cursor.
    pub fn free_comments(&mut self) -> impl Iterator<Item = String> {
        self.comments.drain(..).map(|comment| free_text(comment.text))
    }

    /// Takes the comment after an instruction's semicolon.
    pub fn annotate(&mut self, instruction: &mut Instruction) -> Result<()> {
        if !self.comments.first().is_some_and(|comment| comment.trailing) {
            return Ok(());
        }
        let comment = self.comments.remove(0);
        let mut free = Some(comment.text);
        if let Some(fields) = comment.fields("fits") {
            let (ty, rest) = fields.split_once("//").unzip();
            let ty = Type::from_name(ty.unwrap_or(fields).trim());
            let malformed = || self.error_at(comment.offset, "expected `//@ fits TYPE`");
            (instruction.must_fit, free) = (Some(ty.ok_or_else(malformed)?), rest);
        }
        instruction.comment = free.map(|text| free_text(text).into());
        Ok(())
    }

    /// The buffer named just before the cursor, after a parameter.
    pub fn buffer(&self) -> Result<Option<Buffer>> {
        let mut comments = self.comments.iter();
        let found = comments.find_map(|comment| Some((comment.offset, comment.fields("buffer")?)));
        let Some((offset, fields)) = found else { return Ok(None) };
        let (name, [element_bytes]) = named_numbers(fields)
            .ok_or_else(|| self.error_at(offset, "expected `//@ buffer \"NAME\" ELEMENT_BYTES`"))?;
        Ok(Some(Buffer { name, element_bytes }))
    }

    /// Takes the package named just before the cursor, after a file.
    pub fn package(&mut self) -> Result<Option<String>> {
        let Some(&comment) = self.comments.first() else { return Ok(None) };
        let Some(fields) = comment.fields("package") else { return Ok(None) };
        let (name, []) = named_numbers(fields)
            .ok_or_else(|| self.error_at(comment.offset, "expected `//@ package \"NAME\"`"))?;
        self.comments.remove(0);
        Ok(Some(name))
    }

    /// Takes the regions named just before the cursor, after a variable.
    pub fn regions(&mut self) -> Result<Vec<Region>> {
        let mut regions = Vec::new();
        for comment in &self.comments {
            let Some(fields) = comment.fields("region") else { continue };
            let (name, [offset, bytes, element_bytes]) =
                named_numbers(fields).ok_or_else(|| {
                    let message = "expected `//@ region \"NAME\" OFFSET BYTES ELEMENT_BYTES`";
                    self.error_at(comment.offset, message)
                })?;
            regions.push(Region { name, offset, bytes, element_bytes });
        }
        self.comments.retain(|comment| comment.fields("region").is_none());
        Ok(regions)
    }
}
