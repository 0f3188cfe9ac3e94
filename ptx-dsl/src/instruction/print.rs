//! `print!` and `println!`, through the driver's `vprintf`.

use crate::memory::Place;
use crate::memory::shape::Shape;
use crate::ssa::Symbol;
use crate::stage::builder::{Builder, Piece, with};
use crate::stage::raw::Raw;
use ptx_dsl_ir::{Op, Space, Type};

/// The most arguments that `vprintf` takes.
const MAX_ARGUMENTS: usize = 32;

/// Prints from each thread that gets here.
#[track_caller]
pub fn print(pieces: &[Piece]) {
    with(|builder| {
        let (mut format, mut arguments) = (String::new(), Vec::new());
        for piece in pieces {
            let (value, specification) = match piece {
                Piece::Text(text) if text.contains('\0') => {
                    builder.refuse("a kernel cannot print a NUL character")
                }
                Piece::Text(text) => {
                    format += &text.replace('%', "%%");
                    continue;
                }
                Piece::Value(value) => (*value, ""),
                Piece::Formatted(value, specification) => (*value, specification.as_str()),
            };
            let Some(conversion) = conversion(value.ty, specification) else {
                builder.refuse(format!(
                    "a kernel cannot print this value with `:{specification}`: it knows `<`, `>`, `+`, \
                     `0`, a width, a precision for floats, and `x` or `X` for integers"
                ));
            };
            format += &conversion;
            arguments.push(builder.widen_for_printing(value, specification.ends_with(['x', 'X'])));
        }
        if arguments.len() > MAX_ARGUMENTS {
            builder.refuse(format!("a kernel prints at most {MAX_ARGUMENTS} values at once"));
        }
        let operands = [builder.c_string(&format), builder.argument_block(&arguments)];
        builder.call(Symbol::Print, &operands, &[Type::S32]);
    });
}

/// C's conversion for Rust's specification, for a value that was widened to 64 bits.
fn conversion(ty: Type, specification: &str) -> Option<String> {
    let mut rest = specification.strip_suffix('?').unwrap_or(specification);
    let mut take = |letter: char| rest.strip_prefix(letter).map(|after| rest = after).is_some();
    // Rust puts text on the left, and numbers on the right.
    let left = take('<') | (!take('>') && ty == Type::Pred);
    let (plus, zeros) = (take('+'), take('0'));
    let (size, radix) = rest.split_at(rest.find(['x', 'X']).unwrap_or(rest.len()));
    let (width, precision) =
        size.split_once('.').map_or((size, None), |(width, digits)| (width, Some(digits)));
    let is_number = |digits: &str| digits.parse::<u8>().is_ok() && !digits.starts_with('+');
    let kind = match (ty, precision, radix) {
        _ if !(width.is_empty() || is_number(width)) || (left && zeros) => return None,
        (Type::Pred, None, "") if !plus && !zeros => "s".into(),
        (_, Some(digits), "") if ty.is_float() && is_number(digits) => format!(".{digits}f"),
        (Type::F64, None, "") => ".17g".into(),
        (_, None, "") if ty.is_float() => ".9g".into(),
        (_, None, "") if ty.is_signed() => "lld".into(),
        (_, None, "") if ty.is_unsigned() && !plus => "llu".into(),
        (_, None, "x" | "X") if ty.is_integer() && !plus => format!("ll{radix}"),
        _ => return None,
    };
    let flags: String = [(left, '-'), (plus, '+'), (zeros, '0')]
        .iter()
        .filter(|flag| flag.0)
        .map(|flag| flag.1)
        .collect();
    Some(format!("%{flags}{width}{kind}"))
}

impl Builder {
    /// The generic address of the text.
    fn c_string(&mut self, text: &str) -> Raw {
        let address = self.function.constant_data([text.as_bytes(), &[0]].concat(), 1);
        let address = self.wrap(Type::U64, address);
        self.op(Op::Cvta { to: false, space: Space::Global }, Type::U64, &[address])
    }

    fn widen_for_printing(&mut self, value: Raw, as_bits: bool) -> Raw {
        match value.ty {
            Type::Pred => {
                let (yes, no) = (self.c_string("true"), self.c_string("false"));
                self.select(value, yes, no)
            }
            ty if ty.is_float() => self.cast(value, Type::F64),
            ty => {
                let own = self.cast(
                    value,
                    Type::integer(ty.bits(), ty.is_signed() && !as_bits).unwrap_or(ty),
                );
                self.cast(own, Type::U64)
            }
        }
    }

    /// The generic address of local memory that holds the values.
    fn argument_block(&mut self, values: &[Raw]) -> Raw {
        if values.is_empty() {
            return Raw::constant(Type::U64, 0);
        }
        let shape = Shape::record(
            &values.iter().map(|value| Shape::scalar(value.ty)).collect::<Vec<_>>(),
            1,
        );
        let (_, address) = self.function.allocate_local(shape.bytes() as u32, 8, 1);
        let (address, origin) = (self.wrap(Type::U64, address), self.memory.new_origin(false));
        self.store(&Place::new(Space::Local, address, shape, 8, origin), 0, values);
        self.op(Op::Cvta { to: false, space: Space::Local }, Type::U64, &[address])
    }
}
