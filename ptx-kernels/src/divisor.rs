//! Division by a number that the host knows, but not when it compiles the kernel.

use bytemuck::{Pod, Zeroable};
use ptx_dsl::prelude::*;

/// It divides with a multiplication and a shift, where a GPU would take some 25 instructions.
#[device]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Divisor {
    pub value: u32,
    multiplier: u32,
    shift: u32,
}

impl Divisor {
    /// The value is from 1 to 2³¹.
    pub fn new(value: usize) -> Self {
        let shift = 31 + value.next_power_of_two().ilog2();
        let multiplier = (1u64 << shift).div_ceil(value as u64) as u32;
        Self { value: value as u32, multiplier, shift }
    }
}

#[device]
impl Divisor {
    /// The quotient and the remainder of a number below 2³¹.
    pub fn divide(&self, number: u32) -> (u32, u32) {
        let quotient = ((number as u64 * self.multiplier as u64) >> (self.shift % 64)) as u32;
        (quotient, number - quotient * self.value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quotients_are_exact_around_the_greatest_multiples() {
        for value in (1..2000).chain([65_535, 65_537, (1 << 29) - 1, (1 << 30) + 1, 1 << 31]) {
            let Divisor { multiplier, shift, .. } = Divisor::new(value);
            let (value, most) = (value as u64, (1u64 << 31) - 1);
            let multiple = most / value * value;
            for number in [0, value - 1, multiple.saturating_sub(1), multiple, most] {
                assert_eq!((number * u64::from(multiplier)) >> shift, number / value);
            }
        }
    }
}
