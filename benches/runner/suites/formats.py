"""Measures the time per byte of each log format."""

import json
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache

from ..bench import Bench
from ..datasets import Log
from ..measure import Measurement, run_command
from ..sizes import SizeResult, get_run_count, print_size_table

LIMIT = 2.5


def generate_format_log(bench: Bench, name: str, size: str, *options: str) -> Log:
    """Generates a log in the scratch directory. 10 GB uses the same file as 1 GB."""
    amount = "--requests=1000" if size == "small" else "--megabytes=1000"
    datasets = replace(bench.data, directory=bench.scratch_directory)
    log = datasets.get_log(f"{name}{amount}.log", *options, amount, ranges=bench.data.get_ranges())
    return (
        replace(log, unlogged_keys=("bytes", "statuses")) if "--shape=aws-waf" in options else log
    )


def measure_report_at_size(
    bench: Bench, log: Log, size: str, parts: tuple[str, ...]
) -> Measurement:
    log = log.repeat_through_pipe() if size == "10gb" else log
    return bench.measure_report(log, parts=parts, runs=get_run_count(bench, size))


def run(bench: Bench) -> None:
    listing = bench.scratch_directory / "formats.json"
    run_command([bench.data.generator, "formats"], listing)
    kinds = json.loads(listing.read_bytes())
    options = {name: [f"--format={name}"] for name in ["combined", *kinds["formats"]]}
    options |= {name: [f"--wrapper={name}"] for name in kinds["wrappers"]}
    options |= {f"wide-{name}": [f"--shape={name}"] for name in kinds["shapes"]}
    options["wide-docker"] = ["--shape=caddy", "--wrapper=docker"]
    names = list(options)
    selected = [name for name in names if name == "combined" or bench.is_selected(name)]

    def generate_logs(name: str) -> list[Log]:
        return [generate_format_log(bench, name, size, *options[name]) for size in bench.sizes]

    @cache
    def measure_format(name: str) -> list[tuple[Measurement, float]]:
        """The result and the seconds per byte, at each size."""
        # The generator has one thread, so every other row also writes the next one's input.
        index = selected.index(name)
        with ThreadPoolExecutor() as pool:
            inputs, *_ = pool.map(generate_logs, selected[index : index + 2 - index % 2])
        parts = ("totals",) if name == "common" else ("totals", "bots")
        try:
            return [
                (
                    result := measure_report_at_size(bench, log, size, parts),
                    result.seconds / log.path.stat().st_size,
                )
                for size, log in zip(bench.sizes, inputs, strict=True)
            ]
        finally:
            for log in inputs:
                log.path.unlink(missing_ok=True)

    def measure_sizes(name: str) -> Iterator[SizeResult]:
        for (_, baseline), (result, seconds_per_byte) in zip(
            measure_format("combined"), measure_format(name), strict=True
        ):
            yield SizeResult(result, seconds_per_byte / baseline)

    bench.data.get_ranges()  # Create them first, so that two threads do not race.
    print_size_table(
        bench,
        "Format",
        "The ratio is the time per byte, over combined format's. The wrappers hold combined lines. "
        "The `wide` rows have production shapes; `wide-docker` holds Caddy's. "
        "10 GB is the 1 GB file ten times over through a pipe, checked against ten times the "
        "ground truth.",
        dict.fromkeys(names, LIMIT),
        measure_sizes,
    )
