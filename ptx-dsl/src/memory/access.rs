//! Loads and stores of the scalars in a place, as wide as its alignment allows.

use super::{Place, common_alignment};
use crate::stage::builder::Builder;
use crate::stage::raw::{Raw, class_of};
use ptx_dsl_ir::{Op, Space, Type, Vector};
use std::ops::Range;

/// Scalars that one instruction moves.
struct Run {
    offset: u64,
    types: Vec<Type>,
}

impl Run {
    /// The type and number of the registers that the instruction names. Small scalars travel packed.
    fn registers(&self) -> (Type, usize) {
        match (self.types[0], self.types.len()) {
            (Type::F16 | Type::Bf16, 1) => (Type::B16, 1),
            (Type::B8, 1) => (Type::U8, 1),
            (Type::F16x2 | Type::Bf16x2, count) => (Type::B32, count),
            (ty, count) if count > 1 && ty.bytes() < 4 => {
                (Type::U32, count * ty.bytes() as usize / 4)
            }
            other => other,
        }
    }

    fn is_packed(&self) -> bool {
        self.registers().1 < self.types.len()
    }

    fn vector(&self) -> Option<Vector> {
        match self.registers().1 {
            1 => None,
            2 => Some(Vector::V2),
            _ => Some(Vector::V4),
        }
    }
}

fn runs(place: &Place, leaves: Range<usize>) -> Vec<Run> {
    let scalars: Vec<(u64, Type)> = place.shape.scalars(leaves).collect();
    let (mut rest, mut runs) = (&scalars[..], Vec::new());
    while let Some(&(offset, ty)) = rest.first() {
        let size = ty.bytes() as usize;
        let follows = |(index, &(at, other)): (usize, &(u64, Type))| {
            at == offset + (index * size) as u64
                && other.bytes() == ty.bytes()
                && class_of(other) == class_of(ty)
        };
        let fits = |&bytes: &usize| {
            bytes <= common_alignment(place.align, offset) as usize
                && rest
                    .get(..bytes / size)
                    .is_some_and(|run| run.len() > 1 && run.iter().enumerate().all(follows))
        };
        let count = [16, 8, 4].into_iter().find(fits).map_or(1, |bytes| bytes / size);
        runs.push(Run { offset, types: rest[..count].iter().map(|&(_, ty)| ty).collect() });
        rest = &rest[count..];
    }
    runs
}

impl Builder {
    pub fn load(&mut self, place: &Place, leaves: Range<usize>) -> Vec<Raw> {
        let mut loaded = Vec::with_capacity(leaves.len());
        for run in runs(place, leaves) {
            let (ty, count) = run.registers();
            let mut op = Op::ld_vector(place.space, run.vector(), ty);
            if let Op::Ld { nc, .. } = &mut op {
                *nc = place.space == Space::Global && self.memory.is_frozen(place.origin);
            }
            let mut args = vec![self.address(place, run.offset)];
            args.extend(self.apply_hint(&mut op, place.hint()));
            if run.is_packed() {
                let words = self.emit(op, &args, &vec![ty; count], None);
                for (word, types) in
                    words.into_iter().zip(run.types.chunks(run.types.len() / count))
                {
                    loaded.extend(self.unpack(word, types));
                }
            } else {
                loaded.extend(self.emit(op, &args, &run.types, None));
            }
        }
        for &raw in loaded.iter().filter(|raw| raw.ty.is_unsigned()) {
            self.assume_range(raw, 0, raw.ty.mask());
        }
        loaded
    }

    pub fn store(&mut self, place: &Place, first_leaf: usize, values: &[Raw]) {
        self.store_by(place, first_leaf, values, |builder, vector, ty, args| {
            builder.hinted_effect(Op::st_vector(place.space, vector, ty), args, place.hint());
        });
    }

    /// Has `emit` write each run, given its address and registers.
    pub fn store_by(
        &mut self,
        place: &Place,
        first_leaf: usize,
        values: &[Raw],
        emit: impl Fn(&mut Self, Option<Vector>, Type, &[Raw]),
    ) {
        // All are read before any is written, in case some are still in this very memory.
        let values: Vec<Raw> = values.iter().map(|&value| self.settle(value)).collect();
        let mut values = &values[..];
        for run in runs(place, first_leaf..first_leaf + values.len()) {
            let ((ty, count), (own, rest)) = (run.registers(), values.split_at(run.types.len()));
            let mut args = vec![self.address(place, run.offset)];
            if run.is_packed() {
                args.extend(own.chunks(own.len() / count).map(|parts| self.pack(parts)));
            } else {
                args.extend(own);
            }
            emit(self, run.vector(), ty, &args);
            values = rest;
        }
        self.memory.note_store(place.origin);
    }

    /// The value itself, loaded now if it was still in memory.
    pub fn settle(&mut self, raw: Raw) -> Raw {
        let value = self.value(raw);
        self.wrap(raw.ty, value)
    }

    pub fn unpack(&mut self, word: Raw, types: &[Type]) -> Vec<Raw> {
        if types[0].is_float() {
            return self.emit(Op::Unpack { ty: Type::B32 }, &[word], types, None).to_vec();
        }
        let field = |(index, &ty): (u32, &Type)| {
            let extract = Op::Bfe { ty: if ty.is_signed() { Type::S32 } else { Type::U32 } };
            self.op(extract, ty, &[word, Raw::u32(index * ty.bits()), Raw::u32(ty.bits())])
        };
        (0..).zip(types).map(field).collect()
    }

    pub fn pack(&mut self, parts: &[Raw]) -> Raw {
        if parts[0].ty.is_float() {
            return self.op(Op::Pack { ty: Type::B32 }, Type::U32, parts);
        }
        let bits = parts[0].ty.bits();
        (1..).zip(&parts[1..]).fold(parts[0], |word, (index, &part)| {
            self.op(
                Op::Bfi { ty: Type::B32 },
                Type::U32,
                &[part, word, Raw::u32(index * bits), Raw::u32(bits)],
            )
        })
    }
}
