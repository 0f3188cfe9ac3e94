//! A warp's register file.

use crate::lanes::{self, ALL_LANES, Lanes, Mask, WARP_SIZE};
use crate::program::{Operand, Register, Value};

pub(crate) struct Registers<'k> {
    values: Vec<Lanes>,
    constants: &'k [Lanes],
}

impl<'k> Registers<'k> {
    pub fn new(values: Vec<Lanes>, constants: &'k [Lanes]) -> Self {
        Self { values, constants }
    }

    #[inline]
    pub fn get(&self, register: Register) -> &Lanes {
        &self.values[register as usize]
    }

    /// An operand's value, without the offset of an address.
    #[inline]
    pub fn read(&self, operand: Operand) -> &Lanes {
        match operand.value {
            Value::Register(register) => self.get(register),
            Value::Constant(index) => &self.constants[index as usize],
        }
    }

    #[inline]
    pub fn address(&self, operand: Operand, lane: usize) -> u64 {
        self.read(operand)[lane].wrapping_add_signed(operand.offset.into())
    }

    /// Sets a register in some lanes. One copy of it serves every compiled lane loop.
    #[inline(never)]
    pub fn copy(&mut self, register: Register, lanes: Mask, values: &Lanes) {
        lanes::blend(&mut self.values[register as usize], lanes, values);
    }

    /// Sets a register in some lanes.
    #[inline]
    pub fn write(&mut self, register: Register, lanes: Mask, value: impl Fn(usize) -> u64) {
        let target = &mut self.values[register as usize];
        if lanes == ALL_LANES {
            (0..WARP_SIZE).for_each(|lane| target[lane] = value(lane));
        } else {
            lanes::each(lanes).for_each(|lane| target[lane] = value(lane));
        }
    }
}

/// The lanes in which a predicate is true.
#[inline]
pub(crate) fn truth(predicate: &Lanes) -> Mask {
    // Lanes nearly always agree, and this test of it vectorises.
    let (any, all) = predicate.iter().fold((0, 1), |(any, all), bit| (any | bit, all & bit));
    match (any, all) {
        (0, _) => 0,
        (_, 1) => ALL_LANES,
        _ => lanes::select(|lane| predicate[lane] != 0),
    }
}
