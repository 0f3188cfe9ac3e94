//! NumPy's files.

use std::fs::File;
use std::io::{BufReader, BufWriter, Read, Seek, Write};
use std::path::Path;

use npyz::{DType, Endianness, NpyHeader, Order, TypeChar, WriteOptions, WriterBuilder};

use super::Result;
use super::number::Scalar;

fn words(error: impl ToString) -> String {
    error.to_string()
}

pub struct Reader {
    file: BufReader<File>,
    /// `None` for complex numbers, records and the like, whose bytes are then the last dimension.
    pub ty: Option<Scalar>,
    pub shape: Vec<u64>,
    is_big_endian: bool,
}

impl Reader {
    pub fn open(path: &Path) -> Result<Self> {
        let mut file = BufReader::new(File::open(path).map_err(words)?);
        let header = NpyHeader::from_reader(&mut file)
            .map_err(|error| format!("it is not what `numpy.save` writes: {error}"))?;
        let (dtype, mut shape) = (header.dtype(), header.shape().to_vec());
        let size = dtype.num_bytes().filter(|_| !dtype.uses_pickled_array());
        let size = size.ok_or("it holds Python objects, not numbers")?;
        if header.order() == Order::Fortran && shape.iter().filter(|&&len| len > 1).count() > 1 {
            return Err("it is in Fortran order; save `numpy.ascontiguousarray(a)` for rows, or \
                        `a.T` for columns"
                .to_owned());
        }
        let ty = scalar(&dtype, size);
        let is_big_endian = has_big_endian_part(&dtype);
        if is_big_endian && ty.is_none() {
            return Err("it is big-endian; save it as little-endian".to_owned());
        }
        let needed = shape.iter().copied().fold(size as u64, u64::saturating_mul);
        let length = file.get_ref().metadata().map_err(words)?.len();
        let present = length.saturating_sub(file.stream_position().map_err(words)?);
        if present < needed {
            return Err(format!(
                "it is cut short: its header promises {needed} bytes, and {present} follow"
            ));
        }
        shape.extend(ty.is_none().then_some(size as u64));
        Ok(Self { file, ty, shape, is_big_endian })
    }

    /// The next `count` elements, as elements of `wanted`.
    pub fn read(&mut self, count: usize, wanted: Scalar) -> Result<Vec<u8>> {
        let ty = self.ty.unwrap_or(Scalar::BYTE);
        let mut bytes = vec![0; count * ty.bytes()];
        self.file.read_exact(&mut bytes).map_err(words)?;
        if self.is_big_endian {
            bytes.chunks_mut(ty.bytes()).for_each(<[u8]>::reverse);
        }
        ty.convert_all(bytes, wanted)
    }
}

fn scalar(dtype: &DType, size: usize) -> Option<Scalar> {
    let DType::Plain(plain) = dtype else { return None };
    match (plain.type_char(), size) {
        (TypeChar::Bool | TypeChar::Uint, 1 | 2 | 4 | 8) => Some(Scalar::Unsigned(size)),
        (TypeChar::Int, 1 | 2 | 4 | 8) => Some(Scalar::Signed(size)),
        (TypeChar::Float, 2 | 4 | 8) => Some(Scalar::Float(size)),
        _ => None,
    }
}

fn has_big_endian_part(dtype: &DType) -> bool {
    match dtype {
        DType::Plain(plain) => plain.endianness() == Endianness::Big,
        DType::Array(_, element) => has_big_endian_part(element),
        DType::Record(fields) => fields.iter().any(|field| has_big_endian_part(&field.dtype)),
    }
}

pub struct Writer {
    file: BufWriter<File>,
    given: Scalar,
    stored: Scalar,
}

impl Writer {
    pub fn create(path: &Path, given: Scalar, shape: &[u64]) -> Result<Self> {
        let (letter, stored) = match given {
            Scalar::Unsigned(_) => ('u', given),
            Scalar::Signed(_) => ('i', given),
            Scalar::Float(_) => ('f', given),
            // NumPy has no such type, and an `f32` holds it exactly.
            Scalar::Bf16 => ('f', Scalar::Float(4)),
        };
        let order = if stored.bytes() == 1 { '|' } else { '<' };
        let dtype = format!("{order}{letter}{}", stored.bytes()).parse().map_err(words)?;
        let file = BufWriter::new(File::create(path).map_err(words)?);
        let header = WriteOptions::new_header_only().dtype(DType::Plain(dtype)).shape(shape);
        Ok(Self { file: header.writer(file).write_header_only().map_err(words)?, given, stored })
    }

    pub fn write(&mut self, elements: Vec<u8>) -> Result<()> {
        self.file.write_all(&self.given.convert_all(elements, self.stored)?).map_err(words)
    }

    pub fn finish(mut self) -> Result<()> {
        self.file.flush().map_err(words)
    }
}
