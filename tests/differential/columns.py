"""Random input columns. A generator maps (rng, row_count) to an array of the type passed to fit."""

import numpy as np

LEVEL_NAMES = np.array(["ash", "beech", "cedar", "elm", "fir", "oak", "pine"], dtype=object)


def draw_option(rng, frequencies):
    """Returns a key of `frequencies`, with probability proportional to its value."""
    probabilities = np.array(list(frequencies.values()), dtype=float)
    return list(frequencies)[rng.choice(len(frequencies), p=probabilities / probabilities.sum())]


def draw_gaussian(rng, row_count):
    return rng.standard_normal(row_count)


def draw_float32(rng, row_count):
    return rng.standard_normal(row_count).astype(np.float32)


def draw_float16(rng, row_count):
    return rng.standard_normal(row_count).astype(np.float16)


def draw_scaled(rng, row_count):
    """The square of the seventh power stays within the range of doubles."""
    exponent = draw_option(rng, {8: 9, 16: 1}) * rng.uniform(-1, 1)
    return rng.standard_normal(row_count) * 10**exponent


def draw_offset(rng, row_count):
    return rng.standard_normal(row_count) + 10 ** rng.uniform(1, 9)


def draw_integers(rng, row_count):
    return rng.integers(-9, 10, row_count).astype(draw_option(rng, {np.int64: 1, np.float64: 1}))


def draw_binary(rng, row_count):
    values = np.array([(0.0, 1.0), (-1.0, 1.0), (1.0, 2.0), (0.1, 0.7)][rng.integers(4)])
    return values[(rng.random(row_count) < rng.uniform(0.2, 0.8)).astype(int)]


def draw_constant(rng, row_count):
    return np.full(row_count, rng.choice([0.0, 0.1, 3.0]))


def draw_seconds(rng, row_count):
    steps = rng.choice([1, 3600, 86400]) * np.cumsum(rng.integers(1, 3, row_count))
    return (1_700_000_000 + steps).astype(draw_option(rng, {np.int64: 1, np.float64: 1}))


def draw_nanoseconds(rng, row_count):
    """Every value is a multiple of 256 below 2^61, or of 2^16, so a double holds it exactly."""
    steps = rng.choice([256, 3600 * 10**9, 86400 * 10**9]) * np.arange(row_count)
    return (1_704_067_200 * 10**9 + steps).astype(draw_option(rng, {np.int64: 1, np.float64: 1}))


def draw_coarse(rng, row_count):
    """Values whose range is a small multiple of their type's spacing."""
    origin, step, dtype = [
        (1011, 1, np.float16),
        (2015, 1, np.float16),
        (2000, 1, np.float32),
        (16_000_000, 1, np.float32),
        (40.73, 0.0016, np.float32),
    ][rng.integers(5)]
    return (origin + step * rng.integers(0, rng.choice([5, 25]), row_count)).astype(dtype)


NUMERIC_GENERATORS = {
    draw_gaussian: 6,
    draw_float32: 1,
    draw_float16: 0.5,
    draw_scaled: 2,
    draw_offset: 1.5,
    draw_integers: 2,
    draw_binary: 1.5,
    draw_constant: 0.3,
    draw_seconds: 1,
    draw_nanoseconds: 1,
    draw_coarse: 1.5,
}


def draw_factors(rng, row_count, factor_count):
    """Returns object arrays of level names, with uneven, singleton and nested levels."""
    factors, codes = [], None
    for _ in range(factor_count):
        if codes is not None and rng.random() < 0.3:
            codes = codes // 2
        else:
            level_count = rng.integers(2, 6)
            codes = rng.choice(level_count, row_count, p=rng.dirichlet(np.full(level_count, 2.0)))
            if rng.random() < 0.3:
                codes[rng.integers(row_count)] = level_count
        factors.append(rng.permutation(LEVEL_NAMES)[codes])
    return factors


def quantize(values, fraction_bits):
    """Rounds to multiples of 2^-fraction_bits, so that short sums are exact in doubles."""
    return np.round(values * 2.0**fraction_bits) / 2.0**fraction_bits


def draw_exact_dependence(rng, row_count):
    """Returns columns of which the last is an exact affine function of the others."""
    first, second = quantize(rng.standard_normal((2, row_count)), 20)
    kind = rng.integers(4)
    if kind == 0:
        return [first, first * 2.0 ** rng.integers(-20, 21)]
    if kind == 1:
        return [first, second, 3 * first - second + rng.choice([0, 1000])]
    if kind == 2:
        start, duration = draw_seconds(rng, row_count), rng.integers(1, 1000, row_count)
        return [start, duration, start + duration]
    return list(np.eye(3)[:, rng.integers(3, size=row_count)])


def draw_near_dependence(rng, row_count):
    """Returns two independent columns whose condition number is between 10 and 1e11."""
    first, difference = rng.standard_normal((2, row_count))
    return [first, first + difference * 10 ** -rng.uniform(1, 11)]


def draw_rounded_dependence(rng, row_count):
    """Returns exactly dependent columns, and the same rounded to float32 or to 15 digits."""
    if rng.random() < 0.4:
        months = np.arange(1.0, row_count + 1)
        columns = [months, 1949 + (months - 1) * quantize(1 / 12, 36)]
    else:
        first, second = quantize(rng.standard_normal((2, row_count)) + rng.choice([0, 20]), 44)
        columns = [first, second, first + second]
        if rng.random() < 0.5:
            return columns, [column.astype(np.float32) for column in columns]
    return columns, [np.array([float(f"{value:.15g}") for value in column]) for column in columns]
