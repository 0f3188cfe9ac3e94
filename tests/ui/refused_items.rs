use ptx_dsl::prelude::*;

#[device]
fn types(_: *const f32, _: &dyn Fn(), _: u128, _: Result<u32, u32>) {}

#[device]
struct Guard {
    id: u32,
}

#[device]
impl Drop for Guard {
    fn drop(&mut self) {}
}

#[device]
enum Either<T> {
    Left(T),
}

#[device]
#[repr(C, packed)]
struct Packed {
    flag: u8,
    value: f32,
}

#[device]
const LIMIT: u32 = 4;

fn main() {}
