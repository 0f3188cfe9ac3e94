//! C's format strings, written out here so that output does not depend on the host's C library.

use crate::report::Fault;

/// The largest width or precision that is honoured.
const MAX_WIDTH: usize = 4096;

pub(super) trait Arguments {
    /// The bits of the next argument, which has `size` bytes.
    fn next(&mut self, size: usize) -> Result<u64, Fault>;
    /// The NUL-terminated string at an address.
    fn string(&self, address: u64) -> Result<String, Fault>;
}

pub(super) fn format(mut rest: &str, arguments: &mut impl Arguments) -> Result<String, Fault> {
    let mut output = String::new();
    while let Some((text, after)) = rest.split_once('%') {
        output += text;
        rest = after;
        output += &Conversion::parse(&mut rest, arguments)?.apply(arguments)?;
    }
    Ok(output + rest)
}

struct Conversion<'a> {
    flags: &'a str,
    is_left_aligned: bool,
    width: usize,
    precision: Option<usize>,
    length: &'a str,
    kind: char,
}

impl<'a> Conversion<'a> {
    /// Takes what follows a `%`, and an argument for each `*` in that.
    fn parse(rest: &mut &'a str, arguments: &mut impl Arguments) -> Result<Self, Fault> {
        const NUMBER: &str = "*0123456789";
        let mut take = |allowed: &str| {
            let end = rest.find(|character| !allowed.contains(character)).unwrap_or(rest.len());
            let (taken, after) = rest.split_at(end);
            *rest = after;
            taken
        };
        let mut number = |digits: &str| match digits {
            "*" => arguments.next(4).map(|bits| bits as i32),
            _ => Ok(digits.parse().unwrap_or(0)),
        };
        let (flags, width) = (take("-+ #0"), number(take(NUMBER))?);
        let precision = if take(".").is_empty() { -1 } else { number(take(NUMBER))? };
        let is_left_aligned = width < 0 || flags.contains('-');
        let width = (width.unsigned_abs() as usize).min(MAX_WIDTH);
        let precision = usize::try_from(precision).ok().map(|digits| digits.min(MAX_WIDTH));
        let length = take("hlzjt");
        let mut characters = rest.chars();
        let kind = characters.next().unwrap_or('%');
        *rest = characters.as_str();
        Ok(Self { flags, is_left_aligned, width, precision, length, kind })
    }

    fn apply(&self, arguments: &mut impl Arguments) -> Result<String, Fault> {
        let text = match self.kind {
            '%' => "%".to_owned(),
            'd' | 'i' | 'u' | 'o' | 'x' | 'X' => return self.integer(arguments),
            'f' | 'F' | 'e' | 'E' | 'g' | 'G' => {
                return Ok(self.float(f64::from_bits(arguments.next(8)?)));
            }
            'c' => char::from(arguments.next(4)? as u8).to_string(),
            'p' => format!("{:#x}", arguments.next(8)?),
            's' => match arguments.next(8)? {
                0 => "(null)".to_owned(),
                address => {
                    let most = self.precision.unwrap_or(usize::MAX);
                    arguments.string(address)?.chars().take(most).collect()
                }
            },
            other => return Err(Fault::Unmodelled(format!("`%{other}` in a format string"))),
        };
        Ok(self.pad("", &text, false))
    }

    fn integer(&self, arguments: &mut impl Arguments) -> Result<String, Fault> {
        let bits = match self.length {
            "hh" => 8,
            "h" => 16,
            "" => 32,
            _ => 64,
        };
        let raised = arguments.next(if bits == 64 { 8 } else { 4 })? << (64 - bits);
        let (unsigned, signed) = (raised >> (64 - bits), raised.cast_signed() >> (64 - bits));
        let radix = |prefix| if self.has('#') && unsigned != 0 { prefix } else { "" };
        let least = self.precision.unwrap_or(1);
        let (prefix, digits) = match self.kind {
            'u' => ("", format!("{unsigned:0least$}")),
            'o' => (radix("0"), format!("{unsigned:0least$o}")),
            'x' | 'X' => (radix("0x"), format!("{unsigned:0least$x}")),
            _ => (self.sign(signed < 0), format!("{:0least$}", signed.unsigned_abs())),
        };
        Ok(self.pad(prefix, &digits, self.precision.is_none()))
    }

    fn float(&self, value: f64) -> String {
        let (magnitude, precision) = (value.abs(), self.precision.unwrap_or(6));
        let digits = match self.kind.to_ascii_lowercase() {
            _ if value.is_nan() => "nan".to_owned(),
            _ if value.is_infinite() => "inf".to_owned(),
            'f' => format!("{magnitude:.precision$}"),
            'e' => {
                let (mantissa, exponent) = scientific(magnitude, precision);
                format!("{mantissa}e{exponent:+03}")
            }
            _ => self.shortest(magnitude, precision.max(1)),
        };
        self.pad(self.sign(value.is_sign_negative()), &digits, value.is_finite())
    }

    /// `%g`
    fn shortest(&self, magnitude: f64, significant: usize) -> String {
        let trim = |digits: String| match digits.contains('.') && !self.has('#') {
            true => digits.trim_end_matches('0').trim_end_matches('.').to_owned(),
            false => digits,
        };
        let (mantissa, exponent) = scientific(magnitude, significant - 1);
        match (significant - 1).checked_add_signed(-exponent).filter(|_| exponent >= -4) {
            Some(decimals) => trim(format!("{magnitude:.decimals$}")),
            None => format!("{}e{exponent:+03}", trim(mantissa)),
        }
    }

    fn sign(&self, is_negative: bool) -> &'static str {
        let shown = ["+", " "].into_iter().find(|sign| self.flags.contains(sign));
        if is_negative { "-" } else { shown.unwrap_or_default() }
    }

    fn pad(&self, prefix: &str, body: &str, allows_zeros: bool) -> String {
        let fill = self.width.saturating_sub(prefix.len() + body.chars().count());
        let padded = if self.is_left_aligned {
            [prefix, body, &" ".repeat(fill)].concat()
        } else if self.has('0') && allows_zeros {
            [prefix, &"0".repeat(fill), body].concat()
        } else {
            [&" ".repeat(fill), prefix, body].concat()
        };
        if self.kind.is_ascii_uppercase() { padded.to_ascii_uppercase() } else { padded }
    }

    fn has(&self, flag: char) -> bool {
        self.flags.contains(flag)
    }
}

fn scientific(magnitude: f64, decimals: usize) -> (String, isize) {
    let text = format!("{magnitude:.decimals$e}");
    let (mantissa, exponent) = text.split_once('e').unwrap_or((&text, "0"));
    (mantissa.to_owned(), exponent.parse().unwrap_or(0))
}

#[cfg(test)]
mod tests {
    use super::*;

    impl Arguments for std::slice::Iter<'_, u64> {
        fn next(&mut self, _: usize) -> Result<u64, Fault> {
            Ok(*Iterator::next(self).expect("the case gives enough arguments"))
        }

        fn string(&self, address: u64) -> Result<String, Fault> {
            Ok(format!("text{address}"))
        }
    }

    #[track_caller]
    fn check(pattern: &str, arguments: &[u64], expected: &str) {
        assert_eq!(format(pattern, &mut arguments.iter()).unwrap(), expected);
    }

    #[test]
    fn integers() {
        let minus_five = -5i64 as u64;
        check("%d %u %lld", &[minus_five; 3], "-5 4294967291 -5");
        check("[%5d|%-5d|%05d|%+d|%.3d]", &[7, 7, minus_five, 7, 7], "[    7|7    |-0005|+7|007]");
        check("[%*d|%*d|%.*d]", &[3, 7, minus_five, 7, 2, 7], "[  7|7    |07]");
        check("%#x %X %#o %hhu", &[255, 255, 8, 257], "0xff FF 010 1");
    }

    #[test]
    fn floats() {
        check(
            "%f %.2f %8.1e",
            &[1.5, -0.125, 12345.0].map(f64::to_bits),
            "1.500000 -0.12  1.2e+04",
        );
        let values = [0.0001, 0.00001, 100000.0, 1e6, 0.0].map(f64::to_bits);
        check("%g %g %g %g %g", &values, "0.0001 1e-05 100000 1e+06 0");
        check("%05f %F", &[f64::INFINITY, f64::NAN].map(f64::to_bits), "  inf NAN");
    }

    #[test]
    fn text() {
        check("%c%s|%.2s|%s 100%%", &[65, 1, 1, 0], "Atext1|te|(null) 100%");
    }

    #[test]
    fn unknown_conversions_are_refused() {
        assert!(matches!(format("%n", &mut [].iter()), Err(Fault::Unmodelled(_))));
    }
}
