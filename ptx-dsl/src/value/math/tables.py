"""Derives tables.rs. Needs mpmath. Run `python3 tables.py > tables.rs && rustfmt tables.rs`."""

from mpmath import (asin, atan, atanh, cos, erf, erfc, exp, floor, ldexp, log, lu_solve, matrix,
                    mag, mp, mpf, nint, pi, sin, sinh, sqrt, tan, tanh)

mp.prec = 1400  # Enough for the bits of 2 / π.
NODES = 96


def rounded(value, digits, direction=nint):
    scale = digits - mag(value)
    return ldexp(direction(ldexp(value, scale)), -scale)


def literal(value, digits):
    """The shortest decimal that reads back as the value."""
    spellings = (f"{float(value):.{places}e}" for places in range(17))
    return next(text for text in spellings if rounded(mpf(text), digits) == value)


def fit(points, count, digits):
    """Weighted least squares. Each coefficient is rounded before the later ones are fitted."""
    moments = [sum(w * w * x**k for x, _, w in points) for k in range(2 * count)]
    targets = [sum(w * w * y * x**k for x, y, w in points) for k in range(count)]
    found = []
    for first in range(count):
        free = range(first, count)
        left = matrix([[moments[i + j] for j in free] for i in free])
        right = [targets[i] - sum(c * moments[i + j] for j, c in enumerate(found)) for i in free]
        found.append(rounded(lu_solve(left, right)[0], digits))
    return found


def shortest(function, weight, low, high, digits, tolerance):
    """The shortest polynomial whose weighted error is within `tolerance` rounding errors."""
    nodes = [low + (high - low) * (1 + cos(pi * (k + 0.5) / NODES)) / 2 for k in range(NODES)]
    points = [(x, function(x), abs(weight(x))) for x in nodes]
    for count in range(2, 30):
        found = fit(points, count, digits)
        error = max(w * abs(mp.polyval(found[::-1], x) - y) for x, y, w in points)
        if error < ldexp(tolerance, -digits):
            return found
    raise ValueError("no polynomial is good enough")


def emit(name, doc, single, double):
    lists = [", ".join(literal(c, d) for c in cs) for cs, d in ((single, 24), (double, 53))]
    print(f"\n/// {doc}\npub const {name}: Table = Table {{")
    print(f"single: &[{lists[0]}], double: &[{lists[1]}] }};")


def polynomial(name, doc, function, weight, low, high, tolerance=0.6, double=True):
    highs = high if isinstance(high, tuple) else (high, high)
    find = lambda top, digits: shortest(function, weight, mpf(low), mpf(top), digits, tolerance)
    emit(name, doc, find(highs[0], 24), find(highs[1], 53) if double else [])


def odd(name, f, limit):
    doc = f"`{name.lower()}(x) = x + x³ P(x²)` for `|x| <= {limit}`."
    tail = lambda z: (f(sqrt(z)) / sqrt(z) - 1) / z
    polynomial(name, doc, tail, lambda z: z * sqrt(z) / f(sqrt(z)), 0, limit**2)


def parts(name, doc, value, count, spare=(0, 0), direction=nint):
    def split(digits, spare):
        found = [rounded(value, digits - spare, direction)]
        while len(found) < count:
            found.append(rounded(value - sum(found), digits, direction))
        return found
    emit(name, doc, split(24, spare[0]), split(53, spare[1]))


print("//! Written by `tables.py`. Polynomials start with their constant term.\n")
print("#![allow(clippy::approx_constant, clippy::excessive_precision)]\n\nuse super::real::Table;")
polynomial("EXP", "`exp(r) = 1 + r + r² P(r)` for `|r| <= 0.35`.",
           lambda r: (exp(r) - 1 - r) / r**2, lambda r: r**2 / (exp(r) - 1), -0.35, 0.35)
polynomial("LN", "`ln(1 + f) = f + f² P(f)` for `f` in `-0.3..0.42`. Only `f32` uses it.",
           lambda f: (log(1 + f) - f) / f**2, lambda f: f**2 / log(1 + f), -0.3, 0.42,
           double=False)
polynomial("ATANH", "`2 atanh(u / 2) = u + u³ / 12 + u⁵ P(u²)` for `|u| <= 0.344`, with bits to spare.",
           lambda z: (2 * atanh(sqrt(z) / 2) / sqrt(z) - 1 - z / 12) / z**2, lambda z: z**2,
           0, 0.344**2, tolerance=2**-10)
odd("SIN", sin, 0.8)
polynomial("COS", "`cos(x) = 1 + x² P(x²)` for `|x| <= 0.8`.",
           lambda z: (cos(sqrt(z)) - 1) / z, lambda z: z / cos(sqrt(z)), 0, 0.64)
odd("TAN", tan, 0.8)
odd("ASIN", asin, 0.57)
odd("ATAN", atan, 1)
odd("SINH", sinh, 1.5)
odd("TANH", tanh, 0.6)
polynomial("ERF", "`erf(x) = x + x P(x²)` for `|x| <= 1`.",
           lambda z: erf(sqrt(z)) / sqrt(z) - 1, lambda z: sqrt(z) / erf(sqrt(z)), 0, 1, 0.8)
polynomial("ERFC", "`erf(1 + u) = 1 - 2^P(u)`, until that rounds to 1.",
           lambda u: log(erfc(1 + u), 2), lambda u: erfc(1 + u) * log(2), 0, (3, 5))
parts("LN_2", "ln 2 as a sum. The first part times an exponent is exact.", log(2), 2, (8, 11))
parts("LOG2_E", "1 / ln 2 as a sum of positive parts.", 1 / log(2), 2, direction=floor)
parts("LOG10_2", "log10 2 as a sum.", log(2, 10), 2)
parts("TWELFTH", "1 / 12 as a sum.", mpf(1) / 12, 2)
parts("HALF_PI", "π / 2 as a sum of positive parts.", pi / 2, 3, direction=floor)
words = (int(floor(ldexp(2 / pi, 64 * k))) % 2**64 for k in range(20))
print("\n/// The bits of 2 / π, starting with 64 before the point.")
print(f"pub const TWO_OVER_PI: [u64; 20] = [{', '.join(f'{w:#021_x}' for w in words)}];")
