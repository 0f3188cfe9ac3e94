//! The types and functions that every generated program can use, as plain Rust and as device code.

macro_rules! twice {
    ($($item:item)*) => {
        pub mod host {
            $($item)*
        }

        pub mod staged {
            use ptx_dsl::prelude::*;

            $(#[device] $item)*
        }
    };
}

twice! {
    #[derive(Clone, Copy, PartialEq)]
    pub struct Record { pub x: u32, pub y: i16, pub row: [u8; 3] }

    impl Record {
        pub fn new(x: u32, y: i16) -> Self {
            Self { x, y, row: [x as u8, y as u8, 7] }
        }

        pub fn weigh(&self, by: u32) -> u32 {
            mix(self.x, self.row[by as usize % 3] as u32)
        }

        pub fn advance(&mut self, by: u32) -> u32 {
            self.row[by as usize % 3] ^= by as u8;
            if self.y < 0 {
                return self.x;
            }
            self.x = mix(self.x, by);
            by
        }
    }

    #[derive(Clone, Copy, PartialEq)]
    pub enum Shape { Empty, Line(u32), Area { x: u32, y: i16 } }

    impl Shape {
        pub fn of(x: u32) -> Self {
            match x % 3 {
                0 => Self::Empty,
                1 => Self::Line(x / 3),
                _ => Self::Area { x: x / 3, y: x as i16 },
            }
        }

        pub fn weigh(&self, by: u32) -> u32 {
            match self {
                Self::Empty => by,
                Self::Line(x) => mix(*x, 1),
                Self::Area { x, y } => mix(*x, *y as u32),
            }
        }

        pub fn advance(&mut self, by: u32) -> u32 {
            let old = self.weigh(by);
            match self {
                Self::Line(x) => *x ^= by,
                _ => *self = Self::of(old),
            }
            old
        }
    }

    pub fn mix(a: u32, b: u32) -> u32 { a.wrapping_mul(31).wrapping_add(b) }
    pub fn note(trace: &mut u32, value: u32) { *trace = mix(*trace, value); }
    pub fn of_wide(x: u64) -> u32 { mix(x as u32, (x >> 32) as u32) }
    pub fn of_float(x: f64) -> u32 { if x.abs() >= 0.0 { of_wide(x.to_bits()) } else { 1 } }
    pub fn of_tuple(x: (u32, bool)) -> u32 { mix(x.0, x.1 as u32) }
    pub fn of_words(x: [u32; 4]) -> u32 { mix(mix(x[0], x[1]), mix(x[2], x[3]) ^ 1) }
    pub fn of_row(x: [u8; 3]) -> u32 { mix(mix(x[0] as u32, x[1] as u32), x[2] as u32) }
    pub fn of_rows(x: [[u8; 3]; 2]) -> u32 { mix(of_row(x[0]), of_row(x[1])) }
    pub fn of_record(x: Record) -> u32 { mix(mix(x.x, x.y as u32), of_row(x.row)) }
    pub fn of_records(x: [Record; 2]) -> u32 { mix(of_record(x[0]), of_record(x[1])) }
    pub fn of_shape(x: Shape) -> u32 { x.weigh(5) }
    pub fn of_maybe(x: Option<u32>) -> u32 { x.map_or(3, |x| mix(x, 1)) }
    pub fn of_maybe_tuple(x: Option<(u32, bool)>) -> u32 { x.map_or(3, of_tuple) }
}
