use ptx_dsl::prelude::*;

macro_rules! twice {
    ($x:expr) => {
        $x + $x
    };
}

#[device]
fn unknown_macro(x: u32) -> u32 {
    twice!(x)
}

#[device]
fn late_value(x: u32) -> u32 {
    let y;
    y = x;
    y
}

#[device]
fn reference_pattern(pair: (u32, u32)) -> u32 {
    let (ref a, _) = pair;
    *a
}

#[device]
fn rest_pattern([_, rest @ ..]: [u32; 3]) -> u32 {
    rest[0]
}

#[device]
fn refutable(x: Option<u32>) -> u32 {
    let Some(x) = x;
    x
}

#[device]
fn character() -> u32 {
    'a' as u32
}

#[device]
fn unordered(a: &mut [u32], mut c: usize, next: impl Fn(&mut usize) -> usize) {
    a[next(&mut c)] += next(&mut c) as u32;
}

#[device]
fn unrolled_while(mut x: u32) {
    #[unroll]
    while x > 0 {
        x -= 1;
    }
}

#[device]
fn transmutes(x: f32) -> u32 {
    unsafe { std::mem::transmute(x) }
}

#[device]
fn collects(x: &[f32]) {
    let _ = x.iter().collect();
}

#[device]
fn prints(x: u32) {
    println!("{} {}", x);
}

#[device]
fn ends_early(x: &[f32]) -> f32 {
    x.iter().take_while(|v| **v > 0.0).sum()
}

fn main() {}
