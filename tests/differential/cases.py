"""Draws a case from a seed. To add a feature, write a step and list it in STEPS."""

from dataclasses import dataclass, field

import columns
import numpy as np
from columns import draw_option
from expansion import expand_case

# Name: (frequency, row counts, numeric input counts). The counts lie on both sides of the sizes at
# which the library changes its method. The expensive shapes are rare.
SHAPES = {
    "small": (520, range(4, 30), range(1, 5)),
    "block": (170, (31, 32, 33, 63, 64, 65), range(1, 7)),
    "stack": (100, (255, 256, 257, 365, 600), range(1, 5)),
    "square": (70, range(14, 21), (15, 16, 17, 18)),
    "wide": (80, range(3, 13), (8, 15, 16, 17, 18, 40)),
    "medium": (40, (32, 33, 70, 257), (15, 16, 17, 25)),
    "tall": (4, (32767, 32768, 32769, 33100), (1, 2)),
    "very_wide": (8, range(4, 7), (4096, 4097, 4097)),
    "mixed_precision": (3, (4500, 6000), (400, 450)),
}
# These shapes take only plain arrays of Gaussian columns.
PLAIN_SHAPES = ("very_wide", "mixed_precision")
# Powers and delays are drawn only while the expanded inputs stay below this count.
MAX_EXPANDED_INPUTS = 40
# No drawn number equals it, in any precision.
MISSING_CODE = -60001.5


@dataclass
class Case:
    seed: int
    shape: str
    row_count: int
    inputs: dict = field(default_factory=dict)  # by name; a factor is an object array
    unrounded_inputs: dict = field(default_factory=dict)  # exactly dependent values, by name
    targets: np.ndarray = None  # [n, k] doubles, or [n] labels
    row_weights: np.ndarray = None
    encoding: dict = field(default_factory=dict)  # keywords of fit and Summary
    options: dict = field(default_factory=dict)  # keywords of fit and Summary.solve
    container: str = "frame"
    reverses_levels: bool = False  # the factors declare their levels in descending order
    pads_levels: bool = False  # every other level is followed by a no-break space
    batches: list = None  # row slices for a summary; None for fit
    transfer: str = None  # how the batches reach the summary
    has_float32_batch: bool = False  # the last batch passes its float64 inputs as float32
    tags: list = field(default_factory=list)

    @property
    def is_plain(self):
        return self.shape in PLAIN_SHAPES

    @property
    def is_classifier(self):
        return self.targets.dtype == object

    @property
    def has_bias(self):
        return self.options.get("bias", True)

    @property
    def criterion(self):
        """The string "gcv" or "loo", or None if the penalty is given."""
        ridge = self.options.get("ridge")
        return ridge if isinstance(ridge, str) else None

    @property
    def is_penalized(self):
        return bool(self.criterion or np.any(self.options.get("ridge", 0)))

    def describe(self):
        keywords = {**self.encoding, **self.options}
        if "ridge_grid" in keywords:
            keywords["ridge_grid"] = "given"
        source = f"summary:{self.transfer}:{len(self.batches)}" if self.batches else "fit"
        return " ".join(
            [f"{self.row_count}x{len(self.inputs)}", source, self.container, *self.tags]
            + [f"{name}={value}" for name, value in keywords.items()]
        )


def add_inputs(case, arrays, tag):
    names = [f"c{len(case.inputs) + index + 1}" for index in range(len(arrays))]
    case.inputs.update(zip(names, arrays, strict=True))
    case.tags.append(tag)
    return names


def draw_numeric_inputs(case, rng):
    input_count = rng.choice(SHAPES[case.shape][2])
    if case.is_plain or rng.random() < 0.25:
        dtype = draw_option(rng, {"float64": 4, "float32": 1})
        matrix = rng.standard_normal((input_count, case.row_count)) + rng.choice([0, 0, 5])
        add_inputs(case, list(matrix.astype(dtype)), f"gaussian:{dtype}")
        return
    generators = [draw_option(rng, columns.NUMERIC_GENERATORS) for _ in range(min(input_count, 4))]
    arrays = [generate(rng, case.row_count) for generate in generators]
    arrays += list(rng.standard_normal((input_count - len(arrays), case.row_count)))
    add_inputs(case, arrays, "+".join(g.__name__.removeprefix("draw_") for g in generators))


def draw_dependence(case, rng):
    kind = draw_option(rng, {None: 70, "exact": 12, "near": 8, "rounded": 10})
    if case.is_plain or kind is None:
        return
    if kind == "rounded":
        unrounded, rounded = columns.draw_rounded_dependence(rng, case.row_count)
        names = add_inputs(case, rounded, f"rounded_dependence:{rounded[0].dtype}")
        case.unrounded_inputs = dict(zip(names, unrounded, strict=True))
    else:
        generate = {"exact": columns.draw_exact_dependence, "near": columns.draw_near_dependence}
        add_inputs(case, generate[kind](rng, case.row_count), f"{kind}_dependence")


def draw_factor_inputs(case, rng):
    if case.is_plain or case.shape == "tall" or rng.random() > 0.3:
        return
    factor_count = draw_option(rng, {1: 3, 2: 2, 3: 1})
    if not case.unrounded_inputs and rng.random() < 0.15:
        case.inputs, case.tags = {}, []
    factors = columns.draw_factors(rng, case.row_count, factor_count)
    add_inputs(case, factors, f"factors:{factor_count}")
    case.inputs = {str(name): case.inputs[name] for name in rng.permutation(list(case.inputs))}


def draw_duplicate_rows(case, rng):
    if rng.random() > (0.6 if case.shape == "very_wide" else 0.12):
        return
    indices = np.arange(case.row_count)
    if case.is_plain or rng.random() < 0.6:
        indices[-1] = 0
    else:
        indices %= rng.integers(3, 7)
    for arrays in (case.inputs, case.unrounded_inputs):
        arrays.update({name: array[indices] for name, array in arrays.items()})
    case.tags.append("duplicate_rows")


def draw_expansion(case, rng):
    input_count = sum(4 if array.dtype == object else 1 for array in case.inputs.values())
    limit = 6 if case.shape == "tall" else MAX_EXPANDED_INPUTS
    degree = draw_option(rng, {1: 72, 2: 14, 3: 11, 5: 2, 7: 1})
    # The powers of rounded columns have no exactly dependent counterpart.
    if degree > 1 and input_count * degree <= limit and not case.unrounded_inputs:
        case.encoding["poly"] = degree
    delays = draw_option(rng, {(0,): 85, (0, 1): 7, (0, 1, 2): 3, (1, 3): 3, (2,): 2})
    if delays != (0,) and input_count * degree * len(delays) <= limit:
        case.encoding["delays"] = delays


def draw_signal(case, rng, output_count):
    """Returns [n, k] combinations of standardized inputs, their powers and level indicators."""
    delay = case.encoding.get("delays", (0,))[0]
    terms = []
    for array in case.inputs.values():
        if array.dtype == object:
            terms.append(array == array[0])
        else:
            values = array.astype(float) - float(array[0])
            values /= np.abs(values).max() or 1
            terms += [values**power for power in range(1, case.encoding.get("poly", 1) + 1)]
    coefficients = rng.standard_normal((len(terms), output_count))
    return np.roll(np.array(terms, dtype=float).T @ coefficients, delay, axis=0)


def draw_targets(case, rng):
    if not case.is_plain and rng.random() < 0.1:
        class_count = rng.integers(2, 5)
        outputs = draw_signal(case, rng, class_count)
        outputs += rng.standard_normal(outputs.shape) - outputs.mean(axis=0)
        case.targets = rng.permutation(columns.LEVEL_NAMES)[outputs.argmax(axis=1)]
        case.encoding["classify"] = True
        return
    output_count = draw_option(rng, {1: 75, 2: 15, 3: 9, 25: case.shape == "wide"})
    noise = draw_option(rng, {0: 1, 1e-9: 1.5, 1e-4: 1, 0.1: 4, 1: 2, 100: 0.5})
    signal = draw_signal(case, rng, output_count)
    offset = draw_option(rng, {0: 4, 3: 4, 1e6: 1})
    scale = draw_option(rng, {1: 8, 1e-7: 1, 1e7: 1})
    case.targets = scale * (signal + offset + noise * rng.standard_normal(signal.shape))
    case.tags.append(f"outputs:{output_count} noise:{noise:g}")


def draw_row_weights(case, rng):
    kind = draw_option(rng, {None: 62, "mild": 18, "zeros": 12, "1e16": 8 * (not case.is_plain)})
    if kind is None:
        return
    case.row_weights = rng.uniform(0.2, 5, case.row_count)
    if kind == "zeros":
        case.row_weights[rng.random(case.row_count) < 0.2] = 0
    if kind == "1e16":
        case.row_weights[rng.integers(case.row_count)] = 1e16
    case.tags.append(f"row_weights:{kind}")


def draw_missing_cells(case, rng):
    if case.is_plain or rng.random() > 0.15:
        return
    case.encoding["missing"] = "drop"
    arrays = [array for array in (*case.inputs.values(), case.targets) if array.dtype != np.int64]
    for _ in range(1 + case.row_count // 10):
        array = arrays[rng.integers(len(arrays))]
        array.flat[rng.integers(array.size)] = None if array.dtype == object else np.nan


def draw_penalty(rng):
    return float(f"{10 ** rng.uniform(*draw_option(rng, {(-14, -4): 1, (-4, 6): 2})):.2g}")


def draw_options(case, rng):
    case.options["threads"] = draw_option(rng, {1: 5, 2: 2, 3: 2, 7: 1})
    if rng.random() < 0.25:
        case.options["bias"] = False
    frequencies = {None: 52, "given": 20, "per_output": 4, "gcv": 12, "loo": 12}
    if case.is_plain:
        frequencies = {None: 1, "given": 3}
    elif case.shape == "tall":
        del frequencies["loo"]
    kind = draw_option(rng, frequencies)
    if kind == "per_output" and not case.is_classifier:
        case.options["ridge"] = [
            draw_penalty(rng) if rng.random() < 0.8 else 0.0 for _ in case.targets.T
        ]
    elif kind in ("given", "per_output"):
        case.options["ridge"] = draw_penalty(rng)
        if case.shape == "very_wide":
            # Up to 4096 inputs, a tiny ridge can cost a dense factorization of many seconds.
            is_tiny = rng.random() < (0.7 if len(case.inputs) > 4096 else 0.03)
            exponent = -rng.integers(6, 15) if is_tiny else rng.integers(-1, 5)
            case.options["ridge"] = 10.0 ** int(exponent)
    elif kind:
        case.options["ridge"] = kind
        if rng.random() < 0.35:
            case.options["ridge_grid"] = sorted({draw_penalty(rng) for _ in range(6)})


def draw_container(case, rng):
    dtypes = {array.dtype for array in case.inputs.values()}
    if len(dtypes) == 1 and np.dtype(object) not in dtypes:
        layouts = {"row_major": 3, "column_major": 2, "strided": 1, "reversed": 1}
        case.container = draw_option(rng, {**layouts, "frame": not case.is_plain})
    else:
        case.container = draw_option(rng, {"frame": 1, "dict": 1})


def draw_batches(case, rng):
    if case.is_plain or case.criterion == "loo" or rng.random() > 0.3:
        return
    boundaries = {0, case.row_count, *rng.integers(1, case.row_count, rng.integers(6)).tolist()}
    if case.row_count <= 65 and "delays" not in case.encoding and rng.random() < 0.15:
        boundaries = set(range(case.row_count + 1))
    elif not case.unrounded_inputs and "poly" not in case.encoding and rng.random() < 0.15:
        case.has_float32_batch = True
        case.tags.append("float32_batch")
        boundaries.add(case.row_count - 1)
        for array in case.inputs.values():
            if array.dtype == np.float64:
                array[-1] = np.float32(array[-1])
    boundaries = sorted(boundaries)
    case.batches = list(map(slice, boundaries[:-1], boundaries[1:]))
    case.transfer = draw_option(rng, {"add": 3, "merge": 2, "pickle": 2, "save": 1})


def draw_storage(case, rng):
    """Replaces the container by one that stores the same values in another layout."""
    if case.is_plain or rng.random() < 0.5:
        return
    if case.container not in ("frame", "dict"):
        is_half = any(array.dtype == np.float16 for array in case.inputs.values())
        case.container = case.container if is_half or rng.random() < 0.5 else "csr"
        return
    case.container = draw_option(rng, {"polars": 1, "arrow_chunks": 1, "categories": 1, "frame": 1})
    case.reverses_levels = case.container == "categories"
    case.pads_levels = not case.reverses_levels and rng.random() < 0.3
    case.tags += ["padded_levels"] * case.pads_levels
    if "missing" in case.encoding and rng.random() < 0.5:
        case.encoding["na"] = MISSING_CODE


STEPS = [
    draw_numeric_inputs,
    draw_dependence,
    draw_factor_inputs,
    draw_duplicate_rows,
    draw_expansion,
    draw_targets,
    draw_row_weights,
    draw_missing_cells,
    draw_options,
    draw_container,
    draw_batches,
]


def is_well_posed(case):
    """Whether there are three rows of positive weight, an input, and no constant output."""
    design = expand_case(case)
    return (
        len(design.targets) >= 3
        and len(design.terms) > 0
        and bool(np.ptp(design.targets, axis=0).all())
    )


def draw_case(seed, shape=None):
    """Returns the case of `seed`. `shape`, a key of SHAPES, overrides the drawn shape."""
    rng = np.random.default_rng(seed)
    drawn_shape = draw_option(rng, {name: sizes[0] for name, sizes in SHAPES.items()})
    shape = shape or drawn_shape
    while True:
        case = Case(seed, shape, int(rng.choice(SHAPES[shape][1])))
        for step in STEPS:
            step(case, rng)
        if is_well_posed(case):
            draw_storage(case, rng)
            return case
