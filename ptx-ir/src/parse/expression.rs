//! Constant expressions on integers, as inline assembly has them: `[%r+4*8]`, `(1 << 4) | 3`.

use super::Result;
use super::scan::Scanner;

const MAX_DEPTH: u32 = 64;

type Operation = fn(i64, i64) -> Option<i64>;

/// Each with its precedence, as in C.
const OPERATORS: &[(&str, u8, Operation)] = &[
    ("|", 1, |a, b| Some(a | b)),
    ("^", 2, |a, b| Some(a ^ b)),
    ("&", 3, |a, b| Some(a & b)),
    ("<<", 4, |a, b| a.checked_shl(b.try_into().ok()?)),
    (">>", 4, |a, b| a.checked_shr(b.try_into().ok()?)),
    ("+", 5, |a, b| Some(a.wrapping_add(b))),
    ("-", 5, |a, b| Some(a.wrapping_sub(b))),
    ("*", 6, |a, b| Some(a.wrapping_mul(b))),
    ("/", 6, i64::checked_div),
];

impl Scanner<'_> {
    /// An expression, whose value wraps to 64 bits.
    pub fn signed(&mut self) -> Result<i64> {
        let first = self.term(0)?;
        self.operations(first)
    }

    /// The rest of an expression that starts with this value.
    #[inline]
    pub fn operations(&mut self, first: i64) -> Result<i64> {
        match self.peek() {
            b',' | b';' | b']' | b'}' => Ok(first),
            _ => self.tighter_than(0, first, 0),
        }
    }

    fn tighter_than(&mut self, floor: u8, mut left: i64, depth: u32) -> Result<i64> {
        while let Some(&(sign, precedence, operation)) =
            OPERATORS.iter().find(|row| row.1 > floor && self.rest().starts_with(row.0))
        {
            let offset = self.offset;
            self.advance(sign.len());
            let right = self.term(depth)?;
            let right = self.tighter_than(precedence, right, depth)?;
            left = operation(left, right)
                .ok_or_else(|| self.error_at(offset, format!("`{sign}` cannot take {right}")))?;
        }
        Ok(left)
    }

    fn term(&mut self, depth: u32) -> Result<i64> {
        if depth == MAX_DEPTH {
            let message = format!("an expression nests more than {MAX_DEPTH} deep");
            Err(self.error_at(self.offset, message))
        } else if self.eat(b'-') {
            self.term(depth + 1).map(i64::wrapping_neg)
        } else if self.eat(b'~') {
            self.term(depth + 1).map(|value| !value)
        } else if self.eat(b'(') {
            let first = self.term(depth + 1)?;
            let value = self.tighter_than(0, first, depth + 1)?;
            self.expect(b')').map(|()| value)
        } else {
            self.count().map(u64::cast_signed)
        }
    }
}
