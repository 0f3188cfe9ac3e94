//! Reads `[NAME=]KIND:VALUE[,OPTION=VALUE]...`, where a value may be a list of the same in brackets.
//!
//! Launch files store this syntax, so what it accepts must keep its meaning.

use std::str::FromStr;

use super::buffer::BufferSpec;
use super::map::MapSpec;
use super::number::{Scalar, TYPES, count, whole};
use super::{Argument, Place, Result, Value};

const MAX_DEPTH: usize = 32;
/// The most that an argument, or a struct in global memory, may come to.
pub const MAX_BYTES: usize = 1 << 20;

impl FromStr for Argument {
    type Err = String;

    fn from_str(text: &str) -> Result<Self> {
        let mut reader = Reader { rest: text.trim(), depth: 0 };
        let argument = reader.argument()?;
        match reader.rest {
            "" => Ok(argument),
            rest => Err(format!("expected the end of the argument, found `{rest}`")),
        }
    }
}

/// The options of one argument that nobody has taken yet.
pub struct Options<'a> {
    given: Vec<(&'a str, &'a str)>,
    known: Vec<&'static str>,
}

impl<'a> Options<'a> {
    pub fn take<T>(
        &mut self,
        key: &'static str,
        read: impl FnOnce(&'a str) -> Result<T>,
    ) -> Result<Option<T>> {
        self.known.push(key);
        let index = self.given.iter().position(|option| option.0 == key);
        let value = index.map(|index| read(self.given.remove(index).1));
        value.transpose().map_err(|problem| format!("`{key}`: {problem}"))
    }

    fn finish(self, kind: &str) -> Result<()> {
        let Some((key, _)) = self.given.first() else { return Ok(()) };
        Err(match self.known.join(", ") {
            _ if self.known.contains(key) => format!("`{key}` is given twice"),
            known if known.is_empty() => format!("`{kind}` takes no options, but has `{key}`"),
            known => format!("`{kind}` has no option `{key}`; it takes {known}"),
        })
    }
}

struct Reader<'a> {
    rest: &'a str,
    depth: usize,
}

impl<'a> Reader<'a> {
    fn argument(&mut self) -> Result<Argument> {
        let name = self.word_before('=').map(str::to_owned);
        let kind = self.word_before(':').ok_or_else(|| {
            format!("expected KIND:VALUE, such as buf:65536 or u32:7, found `{}`", self.rest)
        })?;
        let is_list = matches!(kind, "struct" | "ref");
        let (fields, text) = if is_list { (self.list()?, "") } else { (Vec::new(), self.text()?) };
        let mut options = self.options()?;
        let value = match kind {
            "struct" => Value::Struct(fields),
            "ref" => Value::Reference(fields),
            "buf" => Value::Buffer(BufferSpec::filled(text, &mut options)?),
            "npy" => Value::Buffer(BufferSpec::loaded(text, &mut options)?),
            "ptr" => Value::Pointer(place(text)?),
            "map" => Value::Map(place(text)?, MapSpec::new(&mut options)?),
            "zeros" => Value::Bytes(vec![0; size(text)?]),
            "file" => Value::File(text.into()),
            _ => {
                let ty: Scalar = kind.parse().map_err(|_| {
                    format!(
                        "there is no kind `{kind}`; the kinds are buf, npy, ptr, map, struct, ref, \
                         zeros, file, {TYPES}"
                    )
                })?;
                Value::Number(ty, ty.encode(ty.parse(text)?))
            }
        };
        let at = if self.depth > 0 { options.take("at", size)? } else { None };
        options.finish(kind)?;
        Ok(Argument { name, value, at })
    }

    /// Passes a word and `mark`, if that is what comes next.
    fn word_before(&mut self, mark: char) -> Option<&'a str> {
        let after = self.rest.trim_start_matches(|c: char| c.is_alphanumeric() || "_$".contains(c));
        let word =
            Some(&self.rest[..self.rest.len() - after.len()]).filter(|word| !word.is_empty())?;
        self.rest = after.strip_prefix(mark)?;
        Some(word)
    }

    fn text(&mut self) -> Result<&'a str> {
        let text;
        if let Some(quoted) = self.rest.strip_prefix('"') {
            (text, self.rest) = quoted.split_once('"').ok_or("a `\"` is never closed")?;
        } else {
            let ends = |c: char| c == ',' || (self.depth > 0 && (c == ']' || c.is_whitespace()));
            (text, self.rest) = self.rest.split_at(self.rest.find(ends).unwrap_or(self.rest.len()));
        }
        Ok(text)
    }

    fn options(&mut self) -> Result<Options<'a>> {
        let mut given = Vec::new();
        while let Some(rest) = self.rest.strip_prefix(',') {
            self.rest = rest;
            if self.depth > 0 && rest.starts_with(char::is_whitespace) {
                break;
            }
            let key = self.word_before('=').ok_or_else(|| {
                let hint = if self.depth > 0 { "; put a space between fields" } else { "" };
                format!("expected OPTION=VALUE after the comma, found `{rest}`{hint}")
            })?;
            given.push((key, self.text()?));
        }
        Ok(Options { given, known: Vec::new() })
    }

    fn list(&mut self) -> Result<Vec<Argument>> {
        const EXPECTED: &str = "expected fields in brackets, and quotes around the whole argument, \
                                as in 'struct:[u32:7 buf:256]'";
        self.rest = self.rest.strip_prefix('[').ok_or(EXPECTED)?;
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err(format!("structs nest more than {MAX_DEPTH} deep"));
        }
        let mut fields = Vec::new();
        loop {
            self.rest = self.rest.trim_start();
            if let Some(rest) = self.rest.strip_prefix(']') {
                (self.rest, self.depth) = (rest, self.depth - 1);
                return Ok(fields);
            }
            if self.rest.is_empty() {
                return Err(format!("a `[` is never closed; {EXPECTED}"));
            }
            fields.push(self.argument()?);
        }
    }
}

fn size(text: &str) -> Result<usize> {
    whole(text, 0..=MAX_BYTES as i128).map(|bytes| bytes as usize)
}

fn place(text: &str) -> Result<Place> {
    let (buffer, offset) = text.split_once('+').unwrap_or((text, "0"));
    Ok(Place { buffer: buffer.to_owned(), offset: count(offset)? })
}
