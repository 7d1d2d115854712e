"""Runs the differential test on a range of seeds, and counts the disagreements by kind.

    python tests/differential/campaign.py 1000 11000 --jobs 2    # seeds 1000 to 10999
    python -i tests/differential/campaign.py 1234                # defines `comparison`

The package comes from build/, or from the directory that PURELIN_BUILD names.
"""

import argparse
import multiprocessing
import os
import sys
import tempfile
import time
import traceback
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

BUILD = Path(__file__).resolve().parents[2] / os.environ.get("PURELIN_BUILD", "build")
sys.path.insert(0, str(BUILD / "src" / "python"))

from cases import SHAPES, draw_case  # noqa: E402
from checks import compare_case  # noqa: E402


def compare_seed(seed, shape=None):
    with tempfile.TemporaryDirectory() as directory:
        return compare_case(draw_case(seed, shape), Path(directory))


def run_seed(seed, shape=None):
    """Returns the description, the first failure of each kind, the skips and the solver."""
    try:
        comparison = compare_seed(seed, shape)
    except Exception:
        return draw_case(seed, shape).describe(), {"exception": traceback.format_exc()}, set(), None
    solver = comparison.model.report["solver"] if comparison.model else None
    return comparison.case.describe(), dict(comparison.failures[::-1]), comparison.skips, solver


def run_campaign(seeds, shape, job_count):
    """Prints each disagreement and the totals. Returns the number of failing seeds."""
    start_time = time.monotonic()
    failure_counts, skip_counts, solver_counts = Counter(), Counter(), Counter()
    failing_seed_count = 0
    with ProcessPoolExecutor(job_count, multiprocessing.get_context("spawn")) as executor:
        results = executor.map(run_seed, seeds, [shape] * len(seeds), chunksize=10)
        for seed, (description, failures, skips, solver) in zip(seeds, results, strict=True):
            failure_counts.update(failures.keys())
            skip_counts.update(skips)
            solver_counts.update([solver] if solver else [])
            failing_seed_count += bool(failures)
            for kind, message in failures.items():
                print(f"seed {seed} [{description}] {solver} | {kind}: {message}", flush=True)
    for title, counts in [
        ("solvers", solver_counts),
        ("skipped", skip_counts),
        ("disagreements", failure_counts),
    ]:
        print(f"\n{title}:")
        for name, count in counts.most_common():
            print(f"{count:7} {name}")
    milliseconds = 1000 * (time.monotonic() - start_time) / len(seeds)
    print(f"\n{failing_seed_count} of {len(seeds)} seeds failed; {milliseconds:.0f} ms per case")
    return failing_seed_count


def parse_arguments():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("start", type=int, help="the first seed")
    parser.add_argument("stop", type=int, nargs="?", help="one past the last seed")
    parser.add_argument("--shape", choices=SHAPES, help="draw only cases of this shape")
    parser.add_argument("--jobs", type=int, default=1, help="the number of processes")
    arguments = parser.parse_args()
    if arguments.stop is not None and arguments.stop <= arguments.start:
        parser.error(f"stop = {arguments.stop} must exceed start = {arguments.start}")
    return arguments


if __name__ == "__main__":
    arguments = parse_arguments()
    if arguments.stop is not None:
        seeds = range(arguments.start, arguments.stop)
        sys.exit(run_campaign(seeds, arguments.shape, arguments.jobs) > 0)
    comparison = compare_seed(arguments.start, arguments.shape)
    print(comparison.case.describe())
    for skip in sorted(comparison.skips):
        print(f"skipped {skip}")
    for kind, message in comparison.failures:
        print(f"failed {kind}: {message}")
    if not sys.flags.interactive:
        sys.exit(bool(comparison.failures))
