//! Constant expressions on integers, as inline assembly has them: `[%r+4*8]`, `(1 << 4) | 3`.

use super::Result;
use super::scan::Scanner;

const MAX_DEPTH: u32 = 64;

type Operation = fn(i64, i64) -> Option<i64>;

/// Each with its precedence, as in C. One that starts with another comes before it.
const OPERATORS: &[(&str, u8, Operation)] = &[
    ("||", 1, |a, b| Some((a != 0 || b != 0).into())),
    ("&&", 2, |a, b| Some((a != 0 && b != 0).into())),
    ("|", 3, |a, b| Some(a | b)),
    ("^", 4, |a, b| Some(a ^ b)),
    ("&", 5, |a, b| Some(a & b)),
    ("==", 6, |a, b| Some((a == b).into())),
    ("!=", 6, |a, b| Some((a != b).into())),
    ("<<", 8, |a, b| a.checked_shl(b.try_into().ok()?)),
    (">>", 8, |a, b| a.checked_shr(b.try_into().ok()?)),
    ("<=", 7, |a, b| Some((a <= b).into())),
    (">=", 7, |a, b| Some((a >= b).into())),
    ("<", 7, |a, b| Some((a < b).into())),
    (">", 7, |a, b| Some((a > b).into())),
    ("+", 9, |a, b| Some(a.wrapping_add(b))),
    ("-", 9, |a, b| Some(a.wrapping_sub(b))),
    ("*", 10, |a, b| Some(a.wrapping_mul(b))),
    ("/", 10, i64::checked_div),
    // PTX takes the remainder without signs.
    ("% ", 10, |a, b| (a as u64).checked_rem(b as u64).map(u64::cast_signed)),
];

impl Scanner<'_> {
    /// An expression, whose value wraps to 64 bits.
    pub fn signed(&mut self) -> Result<i64> {
        self.expression(0)
    }

    /// The rest of an expression that starts with this value.
    #[inline]
    pub fn operations(&mut self, first: i64) -> Result<i64> {
        match self.peek() {
            b',' | b';' | b']' | b'}' => Ok(first),
            _ => self.choice(first, 0),
        }
    }

    fn expression(&mut self, depth: u32) -> Result<i64> {
        let first = self.term(depth)?;
        self.choice(first, depth)
    }

    /// Operations, and then any `? a : b`.
    fn choice(&mut self, first: i64, depth: u32) -> Result<i64> {
        let condition = self.tighter_than(0, first, depth)?;
        if !self.eat(b'?') {
            return Ok(condition);
        }
        let chosen = self.expression(depth + 1)?;
        self.expect(b':')?;
        self.expression(depth + 1).map(|other| if condition != 0 { chosen } else { other })
    }

    fn tighter_than(&mut self, floor: u8, mut left: i64, depth: u32) -> Result<i64> {
        while let Some(&(sign, precedence, operation)) =
            OPERATORS.iter().find(|row| self.rest().starts_with(row.0))
            && precedence > floor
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
        } else if self.eat(b'!') {
            self.term(depth + 1).map(|value| (value == 0).into())
        } else if self.eat(b'(') {
            let value = self.expression(depth + 1)?;
            self.expect(b')').map(|()| value)
        } else {
            self.count().map(u64::cast_signed)
        }
    }
}
