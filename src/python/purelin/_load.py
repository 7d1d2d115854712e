"""Loads the extension, and registers its thread pool with threadpoolctl."""

import ctypes
import importlib
import os
import resource
from contextlib import suppress

import numpy  # noqa: F401  (if it shares purelin's OpenBLAS, it must load that with its own settings)


def _load_extension() -> None:
    """Under an address-space limit, keeps OpenBLAS from starting threads as it loads.

    Each would map a buffer of 128 MB, and retry forever if that failed. The library starts them
    later, as far as the limit allows.
    """
    limited = resource.getrlimit(resource.RLIMIT_AS)[0] != resource.RLIM_INFINITY
    cores = os.sched_getaffinity(0)
    if limited:
        os.sched_setaffinity(0, [min(cores)])
    try:
        importlib.import_module("._core", __package__)
    finally:
        if limited:
            os.sched_setaffinity(0, cores)


def _register_thread_pool() -> None:
    from threadpoolctl import LibController, register

    from ._core import about

    class PurelinController(LibController):  # type: ignore[misc]
        user_api = "openmp"  # the group of pools that follow OMP_NUM_THREADS
        internal_api = "purelin"
        filename_prefixes = ("_core.abi3",)
        check_symbols = ("purelin_python_set_threads",)

        def get_num_threads(self) -> int:
            return int(about()["threads"])

        def set_num_threads(self, num_threads: int) -> None:
            self.dynlib.purelin_python_set_threads(ctypes.c_size_t(num_threads))

        def get_version(self) -> str:
            return str(about()["version"])

    register(PurelinController)


_load_extension()
with suppress(ImportError):
    _register_thread_pool()
