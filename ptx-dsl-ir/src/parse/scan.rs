//! A cursor over PTX text. It always rests on the start of a token, or at the end.

use super::annotation::unescape;
use super::{MAX_TEXT_BYTES, ParseError, Result};

/// A `//` comment that the cursor has passed.
#[derive(Clone, Copy)]
pub(super) struct Comment<'a> {
    /// What follows the slashes.
    pub text: &'a str,
    pub offset: usize,
    /// A token stands before it on its line.
    pub trailing: bool,
}

pub(super) struct Scanner<'a> {
    text: &'a str,
    pub offset: usize,
    pub line: u32,
    /// The comments between the last token and the cursor.
    pub comments: Vec<Comment<'a>>,
    /// Where the last token ended.
    pub token_end: usize,
}

const fn continues_name(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'$'
}

pub(super) const fn starts_name(byte: u8) -> bool {
    byte.is_ascii_alphabetic() || matches!(byte, b'_' | b'$' | b'%')
}

impl<'a> Scanner<'a> {
    pub fn new(text: &'a str) -> Result<Self> {
        let mut scanner = Self { text, offset: 0, line: 1, comments: Vec::new(), token_end: 0 };
        if text.len() > MAX_TEXT_BYTES {
            let message = format!("the text has more than {} MiB", MAX_TEXT_BYTES >> 20);
            return Err(scanner.error_at(0, message));
        }
        if !text.is_ascii() {
            let offset = text.bytes().take_while(u8::is_ascii).count();
            return Err(scanner.error_at(offset, "PTX must be ASCII, even in comments"));
        }
        let first_line = text.split('\n').next().unwrap_or_default().trim_end();
        if let Some(offset) = first_line.find('\r') {
            let message = "this line ends in CR alone, as no line of PTX may; use LF or CRLF";
            return Err(scanner.error_at(offset, message));
        }
        scanner.advance(0);
        Ok(scanner)
    }

    /// The byte at the cursor; 0 at the end.
    pub fn peek(&self) -> u8 {
        self.byte(self.offset)
    }

    pub fn at_end(&self) -> bool {
        self.offset == self.text.len()
    }

    pub fn rest(&self) -> &'a str {
        &self.text[self.offset..]
    }

    fn byte(&self, offset: usize) -> u8 {
        self.text.as_bytes().get(offset).copied().unwrap_or(0)
    }

    /// Passes a token of `length` bytes, and the space and comments after it.
    pub fn advance(&mut self, length: usize) -> &'a str {
        let token = &self.text[self.offset..self.offset + length];
        self.offset += length;
        self.token_end = self.offset;
        self.comments.clear();
        let line = self.line;
        loop {
            match self.peek() {
                b' ' | b'\t' | b'\r' => self.offset += 1,
                b'\n' => (self.offset, self.line) = (self.offset + 1, self.line.saturating_add(1)),
                b'/' if self.pass_comment(length > 0 && line == self.line) => {}
                _ => return token,
            }
        }
    }

    fn pass_comment(&mut self, trailing: bool) -> bool {
        if let Some(rest) = self.rest().strip_prefix("//") {
            let whole = &rest[..rest.find('\n').unwrap_or(rest.len())];
            let text = whole.trim_end_matches('\r');
            self.comments.push(Comment { text, offset: self.offset, trailing });
            self.offset += 2 + whole.len();
            return true;
        }
        let block = self.rest().strip_prefix("/*").and_then(|rest| rest.split_once("*/"));
        let Some((inside, _)) = block else { return false };
        self.line = self.line.saturating_add(inside.matches('\n').count() as u32);
        self.offset += inside.len() + 4;
        true
    }

    pub fn eat(&mut self, byte: u8) -> bool {
        let found = self.peek() == byte;
        if found {
            self.advance(1);
        }
        found
    }

    pub fn expect(&mut self, byte: u8) -> Result<()> {
        if self.eat(byte) { Ok(()) } else { Err(self.expected(&format!("`{}`", byte as char))) }
    }

    /// The byte at the cursor and the letters and digits after it.
    fn peek_token(&self) -> &'a str {
        let rest = self.rest();
        let tail = rest.bytes().skip(1).take_while(|&byte| continues_name(byte)).count();
        &rest[..rest.len().min(1 + tail)]
    }

    /// The name, number or opcode at the cursor, with any `.` and `::` in it. May be empty.
    pub fn peek_word(&self) -> &'a str {
        let mut end = self.offset + usize::from(self.peek() == b'%');
        loop {
            match self.byte(end) {
                byte if continues_name(byte) || byte == b'.' => end += 1,
                b':' if self.byte(end + 1) == b':' => end += 2,
                _ => return &self.text[self.offset..end],
            }
        }
    }

    /// The directive at the cursor without its dot, or nothing.
    pub fn peek_directive(&self) -> &'a str {
        if self.peek() == b'.' { &self.peek_token()[1..] } else { "" }
    }

    /// Passes the directive at the cursor if `read` accepts it.
    pub fn directive<T>(&mut self, read: impl Fn(&str) -> Option<T>) -> Option<T> {
        let word = self.peek_directive();
        let value = read(word)?;
        self.advance(1 + word.len());
        Some(value)
    }

    pub fn eat_directive(&mut self, name: &str) -> bool {
        self.directive(|word| (word == name).then_some(())).is_some()
    }

    pub fn expect_directive(&mut self, name: &str) -> Result<()> {
        if self.eat_directive(name) { Ok(()) } else { Err(self.expected(&format!("`.{name}`"))) }
    }

    /// Passes the word at the cursor if `read` accepts it.
    pub fn word<T>(&mut self, what: &str, read: impl Fn(&'a str) -> Option<T>) -> Result<T> {
        let word = self.peek_word();
        let value = read(word).ok_or_else(|| self.expected(what))?;
        self.advance(word.len());
        Ok(value)
    }

    pub fn name(&mut self) -> Result<&'a str> {
        let name = self.peek_token();
        if is_identifier(name) {
            Ok(self.advance(name.len()))
        } else {
            Err(self.expected("a name"))
        }
    }

    /// What stands between double quotes.
    pub fn string(&mut self) -> Result<String> {
        if self.peek() != b'"' {
            return Err(self.expected("a string"));
        }
        let mut end = self.offset + 1;
        loop {
            match self.byte(end) {
                b'"' => break,
                b'\n' | 0 => return Err(self.error_at(self.offset, "this string is never closed")),
                b'\\' if matches!(self.byte(end + 1), b'"' | b'\\') => end += 2,
                _ => end += 1,
            }
        }
        let quoted = self.advance(end + 1 - self.offset);
        Ok(unescape(&quoted[1..quoted.len() - 1]))
    }

    /// Passes a word or one punctuation mark, on the way to `goal`.
    pub fn any_token(&mut self, goal: &str) -> Result<&'a str> {
        if !self.peek().is_ascii_graphic() || self.rest().starts_with("/*") {
            return Err(self.expected(goal));
        }
        Ok(self.advance(self.peek_word().len().max(1)))
    }

    /// Passes everything up to and including `close`.
    pub fn pass_through(&mut self, close: u8) -> Result<()> {
        let goal = format!("`{}`", close as char);
        while !self.eat(close) {
            self.any_token(&goal)?;
        }
        Ok(())
    }

    /// Reads items with commas between them, and then `close`.
    pub fn list(&mut self, close: u8, mut item: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        let mut more = !self.eat(close);
        while more {
            item(self)?;
            more = self.separator(close)?;
        }
        Ok(())
    }

    /// Passes a comma and gives true, or passes `close` and gives false.
    pub fn separator(&mut self, close: u8) -> Result<bool> {
        match self.peek() {
            b',' => Ok(self.eat(b',')),
            _ if self.eat(close) => Ok(false),
            _ => Err(self.expected(&format!("`,` or `{}`", close as char))),
        }
    }

    /// A second cursor at the same place.
    pub fn look_ahead(&self) -> Self {
        Self { comments: Vec::new(), ..*self }
    }

    #[cold]
    pub fn expected(&self, what: &str) -> ParseError {
        let found = match self.peek_word() {
            _ if self.at_end() => "the end of the text".to_owned(),
            _ if self.rest().starts_with("/*") => "a comment that is never closed".to_owned(),
            "" => format!("`{}`", self.rest()[..1].escape_debug()),
            word => format!("`{word:.60}`"),
        };
        self.error_at(self.offset, format!("expected {what}, found {found}"))
    }

    #[cold]
    pub fn error_at(&self, offset: usize, message: impl Into<String>) -> ParseError {
        let before = &self.text[..offset];
        let line = before.matches('\n').count() + 1;
        let column = offset - before.rfind('\n').map_or(0, |newline| newline + 1) + 1;
        ParseError { line: line as u32, column: column as u32, message: message.into() }
    }
}

/// Whether PTX takes this as the name of a register, label, variable or function.
pub(crate) fn is_identifier(name: &str) -> bool {
    match name.as_bytes() {
        [only] => only.is_ascii_alphabetic(),
        [first, rest @ ..] => starts_name(*first) && rest.iter().all(|&byte| continues_name(byte)),
        [] => false,
    }
}
