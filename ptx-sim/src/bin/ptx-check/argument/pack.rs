//! Turns arguments into bytes, in two passes: any of them may name a buffer that another makes.

use std::collections::HashMap;

use ptx_dsl_ir::Parameter;
use ptx_sim::{Global, Simulator};

use super::buffer::{Buffer, Buffers, start_of};
use super::syntax::MAX_BYTES;
use super::{Argument, Place, Result, Typed, Value};
use crate::file;

const ADDRESS_BYTES: usize = 8;
/// What a `CUtensorMap` needs, unless its parameter asks for more.
const MAP_ALIGNMENT: usize = 64;

pub struct Packer<'a> {
    buffers: Buffers<'a>,
    /// The index of the buffer that an argument made.
    made: HashMap<*const Argument, usize>,
    /// Those that are still to be set.
    variables: Vec<(Global, &'a Argument)>,
}

impl<'a> Packer<'a> {
    pub fn new(simulator: &'a Simulator) -> Self {
        let buffers = Buffers { simulator, all: Vec::new() };
        Self { buffers, made: HashMap::new(), variables: Vec::new() }
    }

    /// Makes the buffers of an argument. Findings call one by `label` if it has no name, unless it
    /// is a parameter's plain bytes, which the parameter names as well.
    pub fn allocate(&mut self, argument: &'a Argument, label: &str) -> Result<()> {
        match &argument.value {
            Value::Buffer(spec) => {
                self.made.insert(argument, self.buffers.all.len());
                let simulator = self.buffers.simulator;
                let buffer = self.buffers.add(argument.name(), spec, None)?;
                if argument.name.is_some() || buffer.ty.is_some() || label.contains('.') {
                    let size = buffer.element().bytes() as u32;
                    simulator.name_allocation(
                        buffer.address,
                        argument.name().unwrap_or(label),
                        size,
                    );
                }
                Ok(())
            }
            Value::Struct(fields) | Value::Reference(fields) => (0..)
                .zip(fields)
                .try_for_each(|(index, field)| self.allocate(field, &format!("{label}.{index}"))),
            _ => Ok(()),
        }
    }

    /// Sets a variable. A buffer lies in the variable itself, so that `out` saves what becomes of it.
    pub fn place(&mut self, argument: &'a Argument, variable: Global) -> Result<()> {
        if let Value::Buffer(spec) = &argument.value {
            return self.buffers.add(argument.name(), spec, Some(variable)).map(drop);
        }
        self.variables.push((variable, argument));
        self.allocate(argument, argument.name().unwrap_or_default())
    }

    pub fn given(&self, argument: &Argument) -> Option<Typed> {
        match &argument.value {
            Value::Number(ty, _) => Some(Typed::Number(*ty)),
            Value::Buffer(_) => self.made_by(argument).ty.map(Typed::Pointer),
            _ => None,
        }
    }

    /// A struct is padded to the parameter's size if that only adds its alignment, or if it places
    /// fields by offset.
    pub fn parameter(&self, argument: &Argument, parameter: &Parameter) -> Result<Vec<u8>> {
        let (mut bytes, _) = self.lay_out(argument, parameter.map_alignment())?;
        if let Value::Struct(fields) = &argument.value
            && (parameter.holds_padded(bytes.len()) || fields.iter().any(|it| it.at.is_some()))
        {
            bytes.resize(bytes.len().max(parameter.bytes() as usize), 0);
        }
        Ok(bytes)
    }

    /// Fills the variables and the buffers.
    pub fn finish(self) -> Result<Buffers<'a>> {
        for &(variable, argument) in &self.variables {
            let set = self.lay_out(argument, MAP_ALIGNMENT).and_then(|(bytes, _)| {
                self.buffers.write(start_of(variable, bytes.len() as u64)?, &bytes)
            });
            set.map_err(|problem| format!("`{}`: {problem}", argument.name().unwrap_or_default()))?;
        }
        self.buffers.fill()?;
        Ok(self.buffers)
    }

    fn made_by(&self, argument: &Argument) -> &Buffer {
        &self.buffers.all[self.made[&std::ptr::from_ref(argument)]]
    }

    /// Its bytes and their alignment.
    fn lay_out(&self, argument: &Argument, map_alignment: usize) -> Result<(Vec<u8>, usize)> {
        let pointer = |address: u64| (address.to_le_bytes().to_vec(), ADDRESS_BYTES);
        Ok(match &argument.value {
            Value::Number(ty, bits) => (bits.to_le_bytes()[..ty.bytes()].to_vec(), ty.bytes()),
            Value::Bytes(bytes) => (bytes.clone(), 1),
            Value::File(path) => (file::bytes(path, MAX_BYTES)?, 1),
            Value::Buffer(_) => pointer(self.made_by(argument).address),
            Value::Pointer(place) => pointer(self.resolve(place)?.1),
            Value::Map(place, spec) => {
                let (buffer, address) = self.resolve(place)?;
                (spec.encode(buffer, address)?.to_vec(), map_alignment)
            }
            Value::Struct(fields) => self.structure(fields, map_alignment)?,
            Value::Reference(fields) => {
                let (bytes, _) = self.structure(fields, MAP_ALIGNMENT)?;
                let address = self.buffers.allocate(bytes.len() as u64)?;
                self.buffers.write(address, &bytes)?;
                pointer(address)
            }
        })
    }

    fn structure(&self, fields: &[Argument], map_alignment: usize) -> Result<(Vec<u8>, usize)> {
        let (mut in_order, mut placed, mut total) = (Vec::new(), Vec::new(), 0);
        for field in fields {
            let laid_out = self.lay_out(field, map_alignment)?;
            total += laid_out.0.len();
            if total > MAX_BYTES {
                return Err(format!("a struct may have at most {MAX_BYTES} bytes"));
            }
            match field.at {
                Some(offset) => placed.push((offset, laid_out)),
                None => in_order.push(laid_out),
            }
        }
        let (mut bytes, mut strictest) = ptx_dsl_ir::c_struct(in_order);
        for (offset, (field, alignment)) in placed {
            bytes.resize(bytes.len().max(offset + field.len()), 0);
            bytes[offset..][..field.len()].copy_from_slice(&field);
            strictest = strictest.max(alignment);
        }
        Ok((bytes, strictest))
    }

    fn resolve(&self, Place { buffer: name, offset }: &Place) -> Result<(&Buffer, u64)> {
        let buffer = self.buffers.named(name)?;
        if *offset > buffer.bytes {
            return Err(format!("`{name}` has {} bytes, so +{offset} is outside it", buffer.bytes));
        }
        Ok((buffer, buffer.address + offset))
    }
}
