//! A kernel's arguments: how they are written, and the bytes that they become.

use std::str::FromStr;

use half::{bf16, f16};
use ptx_sim::{Entry, Simulator};

const KINDS: &str =
    "buf, u8, u16, u32, u64, s8, s16, s32, s64 (or i8 to i64), f16, bf16, f32 and f64";

#[derive(Clone)]
pub struct Argument {
    /// As the user wrote it.
    text: String,
    value: Value,
}

#[derive(Clone)]
enum Value {
    /// The address of this many zeroed bytes of global memory.
    Buffer(u64),
    Bytes(Vec<u8>),
}

impl FromStr for Argument {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let Some((kind, value)) = text.split_once(':') else {
            return Err("expected KIND:VALUE, such as buf:65536 or u32:7".to_owned());
        };
        let value = match kind {
            "buf" => Value::Buffer(whole(value, 0, u64::MAX.into())? as u64),
            "u8" => unsigned(value, 8)?,
            "u16" => unsigned(value, 16)?,
            "u32" => unsigned(value, 32)?,
            "u64" => unsigned(value, 64)?,
            "s8" | "i8" => signed(value, 8)?,
            "s16" | "i16" => signed(value, 16)?,
            "s32" | "i32" => signed(value, 32)?,
            "s64" | "i64" => signed(value, 64)?,
            "f16" => float(value, f16::to_le_bytes)?,
            "bf16" => float(value, bf16::to_le_bytes)?,
            "f32" => float(value, f32::to_le_bytes)?,
            "f64" => float(value, f64::to_le_bytes)?,
            _ => return Err(format!("there is no kind `{kind}`; the kinds are {KINDS}")),
        };
        Ok(Self { text: text.to_owned(), value })
    }
}

impl Value {
    fn size(&self) -> usize {
        match self {
            Self::Buffer(_) => size_of::<u64>(),
            Self::Bytes(bytes) => bytes.len(),
        }
    }

    fn bytes(&self, simulator: &Simulator) -> Result<Vec<u8>, ptx_sim::Error> {
        Ok(match self {
            Self::Buffer(bytes) => simulator.allocate(*bytes)?.to_le_bytes().to_vec(),
            Self::Bytes(bytes) => bytes.clone(),
        })
    }
}

/// Allocates the buffers, and lays the arguments out as the kernel's parameters.
pub fn pack(
    arguments: &[Argument],
    entry: &Entry,
    simulator: &Simulator,
) -> Result<Vec<u8>, String> {
    if let Some(problem) = mismatch(arguments, entry) {
        return Err(format!("{problem}\n{}", signature(entry)));
    }
    let mut packed = vec![0; entry.parameter_bytes()];
    for (Argument { text, value }, parameter) in arguments.iter().zip(entry.parameters()) {
        let bytes = value.bytes(simulator).map_err(|error| match error {
            ptx_sim::Error::OutOfMemory { limit, .. } => {
                format!(
                    "there is no room for `{text}`; buffers may add up to at most {limit} bytes"
                )
            }
            other => other.to_string(),
        })?;
        packed[parameter.offset..][..parameter.bytes].copy_from_slice(&bytes);
    }
    Ok(packed)
}

fn mismatch(arguments: &[Argument], entry: &Entry) -> Option<String> {
    let (given, needed) = (arguments.len(), entry.parameters().len());
    if given != needed {
        return Some(format!("expected {needed} `--arg`, one for each parameter, but got {given}"));
    }
    arguments.iter().zip(entry.parameters()).find_map(|(Argument { text, value }, parameter)| {
        let (size, name, bytes) = (value.size(), &parameter.name, parameter.bytes);
        (size != bytes).then(|| format!("`{text}` has {size} bytes, but `{name}` takes {bytes}"))
    })
}

fn signature(entry: &Entry) -> String {
    let line = |parameter: &ptx_sim::Parameter| {
        let example = match parameter.bytes {
            1 => "such as u8:1",
            2 => "such as u16:7 or f16:0.5",
            4 => "such as u32:7 or f32:0.5",
            8 => "such as buf:65536 or u64:7",
            _ => "which no kind of `--arg` has",
        };
        format!("\n  {}: {} bytes, {example}", parameter.name, parameter.bytes)
    };
    match entry.parameters() {
        [] => format!("`{}` has no parameters", entry.name()),
        all => format!("`{}` takes:{}", entry.name(), String::from_iter(all.iter().map(line))),
    }
}

fn unsigned(text: &str, bits: usize) -> Result<Value, String> {
    Ok(Value::Bytes(whole(text, 0, (1 << bits) - 1)?.to_le_bytes()[..bits / 8].to_vec()))
}

fn signed(text: &str, bits: usize) -> Result<Value, String> {
    let limit = 1 << (bits - 1);
    Ok(Value::Bytes(whole(text, -limit, limit - 1)?.to_le_bytes()[..bits / 8].to_vec()))
}

/// Decimal, or hexadecimal after `0x`.
fn whole(text: &str, least: i128, most: i128) -> Result<i128, String> {
    let parsed = match text.strip_prefix("0x") {
        Some(digits) => i128::from_str_radix(digits, 16),
        None => text.parse(),
    };
    let number = parsed.ok().filter(|number| (least..=most).contains(number));
    number.ok_or_else(|| format!("expected a whole number from {least} to {most}"))
}

fn float<T, const N: usize>(text: &str, to_bytes: fn(T) -> [u8; N]) -> Result<Value, String>
where
    T: FromStr + Copy + Into<f64>,
{
    let number: T = text.parse().or(Err("expected a number, such as 0.5, -1e3, inf or nan"))?;
    if number.into().is_infinite() && !text.to_ascii_lowercase().contains("inf") {
        return Err("it is too large for that type".to_owned());
    }
    Ok(Value::Bytes(to_bytes(number).to_vec()))
}
