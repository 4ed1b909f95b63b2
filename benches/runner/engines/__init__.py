"""The SQL and data frame engines' queries. They run in the virtual environment.

A module has a `prepare_*` function for each yardstick that its engine supports. It returns the
candidate queries by name, of which the fastest is timed.
"""

import statistics
import time
from collections.abc import Callable, Sequence
from typing import Any

Rows = Sequence[Sequence[Any]]
Query = Callable[[], Rows]

ENGINES_BY_YARDSTICK = {
    "narrow": ["ClickHouse", "Polars", "DuckDB"],
    "same-job": ["ClickHouse", "DuckDB"],
}
TOP_PATH_COUNT = 10


def run_timed(query: Query) -> tuple[float, Rows]:
    start = time.perf_counter()
    rows = query()
    return time.perf_counter() - start, rows


def time_query(query: Query, runs: int) -> float:
    """Returns the median of `runs` wall times, in seconds."""
    return statistics.median(run_timed(query)[0] for _ in range(runs))
