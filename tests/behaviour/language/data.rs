//! Options, structs, enums, arrays and casts.

agree! { run_time_option:
    fn third(x: u32) -> Option<u32> { (x % 3 == 0).then(|| x / 3) }
    pub fn f(x: u32) -> u32 {
        let mut best = None;
        for i in x..x + 5 {
            if let Some(t) = third(i) {
                best = match best { Some(b) if b % 2 == 0 => Some(b), _ => Some(t) };
            }
        }
        let Some(best) = best.filter(|&b| b != 20) else { return 9999 };
        let mut pending = third(x);
        let mut rounds = 0;
        while let Some(n) = pending {
            pending = third(n).filter(|_| n > 0);
            rounds += 1;
        }
        let chained = if let Some(a) = third(x) && a > 4 && let Some(b) = third(a) { a + b } else { 1 };
        best + rounds * 100 + chained * 1000 + (third(x) == Some(5)) as u32 * 500_000
    }
}

agree! { structs_with_methods_and_operators:
    #[derive(Clone, Copy, PartialEq, Default)]
    struct Complex { re: f32, im: f32 }
    impl Complex {
        const I: Complex = Complex { re: 0.0, im: 1.0 };
        fn new(re: f32, im: f32) -> Self { Self { re, im } }
        fn norm(self) -> f32 { self.re * self.re + self.im * self.im }
        fn shrink(&mut self) { if self.norm() > 1.0 { self.re /= 2.0; return; } self.im += 0.125; }
    }
    impl std::ops::Mul for Complex {
        type Output = Complex;
        fn mul(self, Complex { re, im }: Complex) -> Complex {
            Complex { re: self.re * re - self.im * im, im: self.re * im + self.im * re }
        }
    }
    impl std::ops::Mul<Complex> for f32 {
        type Output = Complex;
        fn mul(self, z: Complex) -> Complex { Complex::new(self * z.re, self * z.im) }
    }
    struct Pair<T>(T, T);
    impl<T: Copy> Pair<T> { fn flip(self) -> Self { Pair(self.1, self.0) } }
    pub fn f(x: u32) -> u32 {
        let mut z = Complex::new(x as f32 / 64.0, 0.25) * Complex::I;
        for _ in 0..x % 4 { z = z * z; z.shrink(); }
        let moved = Complex { im: 2.0, ..z };
        let mut pair = Pair(z, 0.5 * moved);
        if x % 2 == 0 { pair = pair.flip(); }
        let Pair(first, _) = pair;
        first.norm().to_bits() ^ (z == Complex::default()) as u32
    }
}

agree! { enums:
    #[derive(Clone, Copy, PartialEq)]
    enum Shape { Empty, Square(u32), Rectangle { width: u32, height: u32 } }
    impl Shape {
        fn of(x: u32) -> Self {
            match x % 3 { 0 => Self::Empty, 1 => Shape::Square(x), _ => Shape::Rectangle { width: x, height: x % 5 } }
        }
        fn area(&self) -> u32 {
            match self {
                Shape::Empty => 0,
                Shape::Rectangle { height: 0, .. } => 1,
                Self::Square(side) => side * side,
                Shape::Rectangle { width, height } => *width * *height,
            }
        }
        fn grow(&mut self) {
            if let Shape::Square(side) = self { *side += 1; }
        }
    }
    #[derive(Clone, Copy)]
    enum Level { Low = 3, High = 40 }
    pub fn f(x: u32) -> u32 {
        let mut shape = Shape::of(x);
        shape.grow();
        let side = match shape { Shape::Square(n) | Shape::Rectangle { width: n, .. } => n, Shape::Empty => 2 };
        let level = if x > 9 { Level::High } else { Level::Low };
        shape.area() + side * 100_000 + level as u32 + (shape == Shape::Square(5)) as u32 * 7
    }
}

agree! { arrays_by_run_time_index:
    fn total(values: &[u32]) -> u32 { let mut sum = 0; for (k, &v) in values.iter().enumerate() { sum += v * (k as u32 + 1); } sum }
    fn clamp_up(value: &mut u32, least: u32) { if *value >= least { return; } *value = least; }
    pub fn f(x: u32) -> u32 {
        let mut counts = [0u32; 5];
        let mut grid: [[u32; 3]; 2] = std::array::from_fn(|r| std::array::from_fn(|c| (r * 3 + c) as u32));
        for i in 0..x as usize {
            counts[i * i % 5] += 1;
            grid[i % 2][i % 3] ^= i as u32;
        }
        clamp_up(&mut counts[x as usize % 5], 9);
        counts.swap(0, x as usize % 5);
        for count in counts.iter_mut() {
            if *count > 40 { break; }
            *count += 2;
        }
        let [first, .., last] = counts.map(|count| count + 1);
        total(&counts) + total(&counts[1..3]) + total(&grid[x as usize % 2]) * 1000 + first + last
    }
}

agree! { narrow_integers_and_casts:
    pub fn f(x: u32) -> u32 {
        let byte = (x as u8).wrapping_mul(37);
        let signed = byte as i8;
        let short = (signed as i16).wrapping_mul(300) >> 2;
        let saturated = (x as f32 * 3.7 - 100.0) as u8;
        let wide = (short as i64 * -3_000_000_000) >> 20;
        (!byte as u32) ^ ((signed / 3) as u32) << 1 ^ (short as u16 as u32) << 8 ^ (saturated as u32) << 24 ^ wide as u32
            ^ (signed % 5) as u32
    }
}

agree! { lexicographic_order:
    #[derive(Clone, Copy, PartialEq, PartialOrd)]
    struct Key { score: f32, index: u32 }
    pub fn f(x: u32) -> u32 {
        let key = |v: u32| Key { score: (v % 3) as f32 / (v % 2) as f32, index: v % 5 };
        let (a, b, c, d) = (key(x), key(x / 7), (x % 3, x % 2), (1, x / 3 % 2));
        [a < b, a <= b, a > b, a >= b, c < d, c <= d, c > d, c >= d].into_iter().fold(0, |bits, bit| bits * 2 + bit as u32)
    }
}

agree! { conversions:
    struct Wrapped(u32);
    impl From<u32> for Wrapped { fn from(v: u32) -> Self { Self(v + 1) } }
    enum Parity { Even, Odd }
    impl From<u32> for Parity { fn from(v: u32) -> Self { if v % 2 == 0 { Self::Even } else { Self::Odd } } }
    struct Pair<T>(T, T);
    impl<T: Copy> From<T> for Pair<T> { fn from(v: T) -> Self { Self(v, v) } }
    pub fn f(x: u32) -> u32 {
        let (wrapped, pair): (Wrapped, Pair<u32>) = (x.into(), Pair::from(x));
        wrapped.0 + Wrapped::from(x * 3).0 + Parity::from(x) as u32 + pair.1
    }
}
