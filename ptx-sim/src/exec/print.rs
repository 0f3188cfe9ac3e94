//! `vprintf` and `__assertfail`, which fetch their text and arguments from memory.

use super::printf::{self, Arguments};
use super::{Executor, Step};
use crate::lanes;
use crate::memory::{MemoryView, Place};
use crate::report::Fault;
use crate::stop::Stop;

impl<'a> Executor<'_, 'a, '_> {
    pub(super) fn print(&mut self, step: Step<'a>) -> Result<(), Stop> {
        self.each_lane(step, |this, step| {
            let (memory, thread) = (&this.place.memory, step.origin.thread());
            let mut arguments = Buffer { memory, thread, next: this.scalar(step, 1), taken: 0 };
            let format = arguments.string(this.scalar(step, 0))?;
            let text = printf::format(&format, &mut arguments)?;
            this.set_result(step, 0, arguments.taken);
            this.place.report.output += &text;
            Ok(())
        })
    }

    pub(super) fn fail_assertion(&self, step: Step<'a>) -> Stop {
        let origin = step.origin.lane(lanes::first(step.origin.lanes));
        let text =
            Buffer { memory: &self.place.memory, thread: origin.thread(), next: 0, taken: 0 };
        match text.string(self.scalar(step, 0)) {
            Ok(condition) => step.origin.fault(Fault::Assertion(condition)),
            Err(fault) => origin.fault(fault),
        }
    }
}

/// Arguments laid out one after another, each aligned to its size, at a generic address.
struct Buffer<'m> {
    memory: &'m MemoryView<'m>,
    thread: u32,
    next: u64,
    taken: u64,
}

impl Buffer<'_> {
    fn read(&self, address: u64, size: usize) -> Result<u64, Fault> {
        self.memory.read_value(Place::resolve(None, address, self.thread), size)
    }
}

impl Arguments for Buffer<'_> {
    fn next(&mut self, size: usize) -> Result<u64, Fault> {
        let address = self.next.checked_next_multiple_of(size as u64).unwrap_or(self.next);
        let value = self.read(address, size)?;
        self.next = address + size as u64;
        self.taken += 1;
        Ok(value)
    }

    fn string(&self, address: u64) -> Result<String, Fault> {
        let mut bytes = Vec::new();
        loop {
            match self.read(address + bytes.len() as u64, 1)? {
                0 => return Ok(String::from_utf8_lossy(&bytes).into_owned()),
                byte => bytes.push(byte as u8),
            }
        }
    }
}
