import tracemalloc

import numpy as np
import pytest


@pytest.fixture(scope="session")
def solve_with_numpy():
    """NumPy's weights [k, m] and bias [k] for well-conditioned data."""

    def solve(X, Y):
        X, Y = np.asarray(X, float), np.asarray(Y, float)
        design = np.column_stack([X, np.ones(len(X))])
        solution = np.linalg.lstsq(design, Y.reshape(len(Y), -1), rcond=None)[0]
        return solution[:-1].T, solution[-1]

    return solve


@pytest.fixture(scope="session")
def measure_peak_memory():
    """The peak bytes that NumPy and the extension allocated during a call."""

    def measure(function):
        tracemalloc.start()
        try:
            function()
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    return measure
