//! Filters, and the methods that search and reduce.

agree! { filters:
    pub fn f(x: u32) -> u32 {
        let mut hash = (0..x).filter(|v| v % 3 == 0).count() as u32;
        'rounds: for round in 0..3 {
            for (a, b) in (round..x).filter(|v| v % 5 != 1).map(|v| (v, 60 / (v % 5).abs_diff(1))) {
                if a % 7 == 3 { continue; }
                if a > 40 + round { continue 'rounds; }
                if hash % 97 == 0 { break 'rounds; }
                hash = hash.wrapping_mul(31).wrapping_add(a + b);
            }
        }
        let values = [x, x ^ 5, x * 3 % 7, 9];
        for v in values.iter().filter(|&&v| v > 4) { hash ^= v; }
        let halves: u32 = values.into_iter().filter_map(|v| v.checked_sub(6)).filter(|v| v % 2 == 0).sum();
        let odd = values.iter().filter(|v| **v % 2 == 1).copied().min().unwrap_or(0);
        hash ^ halves << 8 ^ odd << 16 ^ (1..x).filter(|v| v % 4 == 0).all(|v| x % v != 0) as u32
    }
}

agree! { searches_and_reductions:
    pub fn f(x: u32) -> u32 {
        let values = [x % 4, x % 3, 2, x % 5];
        let (least, first) = values.iter().copied().zip(0u32..).min().unwrap();
        let greatest = values.iter().cloned().max().unwrap();
        let factor = (2..x).find(|d| x % d == 0).map_or_else(|| x + 1, |d| d * 2);
        let mixed = (0..x % 9).reduce(|a, b| a * 3 + b).unwrap_or(7);
        let root = (0..x).find_map(|v| (v * v).checked_sub(x)).unwrap_or(0);
        least + first * 3 + greatest * 17 + factor * 101 + mixed * 1009 + root * 100_003
    }
}

agree! { slice_methods:
    pub fn f(x: u32) -> u32 {
        let mut values = [90, 41, x % 40, 0, 0];
        values.reverse();
        let point = values.partition_point(|&v| v * 2 < x) as u32;
        point + values[4] * 8 + values.contains(&(x / 2)) as u32 * 1024
    }
}
