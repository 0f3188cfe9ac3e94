//! Numbers.

use super::Result;
use super::scan::Scanner;
use crate::Type;

/// A constant as it is written, before the type that it is used at is known.
#[derive(Clone, Copy)]
pub(super) struct Literal {
    value: Value,
    offset: usize,
}

#[derive(Clone, Copy)]
enum Value {
    Integer(u64),
    Single(u32),
    Double(u64),
}

impl Literal {
    pub fn integer(bits: u64, offset: usize) -> Self {
        Self { value: Value::Integer(bits), offset }
    }

    /// The type that keeps all of its bits.
    pub fn natural_type(self) -> Type {
        if let Value::Single(_) = self.value { Type::B32 } else { Type::B64 }
    }
}

fn integer(word: &str) -> Option<u64> {
    let word = word.strip_suffix('U').unwrap_or(word);
    match word.as_bytes() {
        [b'0', b'x' | b'X', ..] => u64::from_str_radix(&word[2..], 16).ok(),
        [b'0', b'b' | b'B', ..] => u64::from_str_radix(&word[2..], 2).ok(),
        [b'0', ..] => u64::from_str_radix(word, 8).ok(),
        _ => word.parse().ok(),
    }
}

fn value(word: &str) -> Option<Value> {
    match word.as_bytes() {
        [b'0', b'f' | b'F', digits @ ..] if digits.len() == 8 => {
            u32::from_str_radix(&word[2..], 16).ok().map(Value::Single)
        }
        [b'0', b'd' | b'D', digits @ ..] if digits.len() == 16 => {
            u64::from_str_radix(&word[2..], 16).ok().map(Value::Double)
        }
        _ => integer(word).map(Value::Integer).or_else(|| {
            let decimal = word.contains(['.', 'e', 'E']).then(|| word.parse::<f64>().ok())??;
            Some(Value::Double(decimal.to_bits()))
        }),
    }
}

impl Scanner<'_> {
    /// A whole number without a sign.
    pub fn count<T: TryFrom<u64>>(&mut self) -> Result<T> {
        let read = |word| T::try_from(integer(word)?).ok();
        self.word(if size_of::<T>() < 8 { "a 32-bit whole number" } else { "a whole number" }, read)
    }

    /// The `+4` or `+-4` after a name; 0 if there is none.
    pub fn displacement(&mut self) -> Result<i64> {
        if self.peek() == b'-' {
            return Err(self.error_at(self.offset, "write a negative offset as `+-4`"));
        }
        if self.eat(b'+') { self.signed() } else { Ok(0) }
    }

    pub fn literal(&mut self) -> Result<Literal> {
        let offset = self.offset;
        if matches!(self.peek(), b'(' | b'~' | b'!') {
            return Ok(Literal::integer(self.signed()? as u64, offset));
        }
        let negative = self.eat(b'-');
        let (rest, word) = (self.rest(), self.peek_word());
        let mut length = word.len();
        if word.ends_with(['e', 'E'])
            && !word.contains(['x', 'X', 'f', 'F', 'd', 'D'])
            && let Some(exponent) = rest[length..].strip_prefix(['+', '-'])
        {
            length += 1 + exponent.bytes().take_while(u8::is_ascii_digit).count();
        }
        let value = value(&rest[..length]).ok_or_else(|| self.expected("a number"))?;
        self.advance(length);
        let value = match value {
            Value::Integer(bits) => {
                let first = if negative { bits.wrapping_neg() } else { bits };
                Value::Integer(self.operations(first as i64)? as u64)
            }
            _ if !negative => value,
            Value::Single(_) => return Err(self.error_at(offset, "a `0f` constant takes no sign")),
            Value::Double(bits) => Value::Double(bits ^ (1 << 63)),
        };
        Ok(Literal { value, offset })
    }

    /// The bits of `literal` at type `ty`.
    pub fn bits(&self, literal: Literal, ty: Type) -> Result<u64> {
        let wanted = match (literal.value, ty) {
            (Value::Integer(_), Type::F32 | Type::F64) => "a float, such as `1.0`",
            (Value::Integer(bits), Type::Pred) => return Ok((bits != 0).into()),
            (Value::Integer(bits), _) => return Ok(bits & ty.mask()),
            (Value::Single(bits), Type::F32 | Type::B32) => return Ok(bits.into()),
            (Value::Double(bits), Type::F64 | Type::B64) => return Ok(bits),
            (Value::Single(bits), Type::F64) => {
                return Ok(f64::from(f32::from_bits(bits)).to_bits());
            }
            (Value::Double(bits), Type::F32) => {
                return Ok((f64::from_bits(bits) as f32).to_bits().into());
            }
            _ => "an integer",
        };
        Err(self.error_at(literal.offset, format!("a constant of type `.{ty}` must be {wanted}")))
    }
}
