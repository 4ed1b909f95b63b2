"""Compares `top` with the engines' GROUP BY, and measures its memory on ten million keys."""

import json
from functools import partial
from pathlib import Path
from typing import Any

from ..bench import Bench
from ..engines.top import QUERIES
from ..measure import BenchmarkError, Command, measure, measure_once, run_command
from ..tables import (
    format_duration,
    format_limit_status,
    format_memory,
    format_minimum_status,
    format_ratio,
    print_table,
)

REQUIRED_RATIO, AIM_RATIO = 2, 3
KEY_COUNT = 10_000_000
MEMORY_LIMITS_MIB = {"limit-512": 512, "limit-128": 128}
# One request in this many is for FREQUENT_PATH, and each of the others has its own path.
FREQUENT_INTERVAL = 100
FREQUENT_PATH = "/frequent"


def run(bench: Bench) -> None:
    engines = [engine for engine in QUERIES if engine in bench.engines]
    print_table(
        "Top",
        "`top --by KEYS` on `plain`. The ratio is the fastest engine's time over crawltally's.",
        ["Keys", "crawltally", "Peak memory", *engines, "Ratio", "Required", "Aim"],
        bench.measure_rows(["path", "address,hour"], partial(measure_speed_row, bench, engines)),
    )
    print_table(
        "Top's memory",
        "`top --by path --memory-limit LIMIT` on ten million distinct paths.",
        ["Limit in MiB", "Time", "Peak memory", "Margin in hits", "Required"],
        bench.measure_rows(MEMORY_LIMITS_MIB, partial(measure_memory_row, bench)),
    )


def measure_speed_row(bench: Bench, engines: list[str], keys: str) -> list[str]:
    log = bench.data.get_plain_log()
    command: Command = [bench.binary, "top", log.path, "--ranges", log.ranges, "--by", keys]
    own = measure([*command, "--json"], bench.runs)
    cells = [format_duration(own.seconds), format_memory(own.peak_mib)]
    if not engines:
        return cells
    # More rows than the engines return, because they break ties differently.
    run_command([*command, "--json", "--sort", "hits", "--top", "10000"], bench.last_report_path)
    own_rows = [
        [row[name] for name in [*keys.split(","), "hits", "bytes"]]
        for row in json.loads(bench.last_report_path.read_bytes())["rows"]
    ]
    durations = []
    for engine in engines:
        arguments: Command = [engine, log.path, "--by", keys, f"--runs={bench.runs}"]
        result_path = bench.scratch_directory / "engine.json"
        run_command(bench.build_engine_command("runner.engines.top", arguments), result_path)
        result = json.loads(result_path.read_bytes())
        bench.record_check(keys, partial(check_engine_rows, engine, result["rows"], own_rows))
        durations.append(result["seconds"])
    ratio = min(durations) / own.seconds
    return [
        *cells,
        *map(format_duration, durations),
        format_ratio(ratio),
        *(format_minimum_status(ratio, goal) for goal in (REQUIRED_RATIO, AIM_RATIO)),
    ]


def check_engine_rows(engine: str, rows: list[list[Any]], own_rows: list[list[Any]]) -> None:
    if not rows or [row[-2] for row in rows] != [row[-2] for row in own_rows[: len(rows)]]:
        raise BenchmarkError(f"{engine} and crawltally have different top hit counts")
    if differing_rows := [row for row in rows if row not in own_rows]:
        raise BenchmarkError(f"crawltally lacks {engine}'s row {differing_rows[0]}")


def write_distinct_paths(path: Path) -> None:
    prefix = '203.0.113.9 - - [05/Dec/2026:10:00:00 +0000] "GET '
    suffix = ' HTTP/1.1" 200 100 "-" "Mozilla/5.0 (X11; Linux x86_64) Firefox/140.0"\n'
    with path.open("w") as log:
        for index in range(KEY_COUNT):
            log.write(f"{prefix}/catalogue/item-{index}{suffix}")
            if index % FREQUENT_INTERVAL == 0:
                log.write(f"{prefix}{FREQUENT_PATH}{suffix}")


def measure_memory_row(bench: Bench, name: str) -> list[str]:
    limit_mib = MEMORY_LIMITS_MIB[name]
    path = bench.data.get_or_create("distinct-paths.log", write_distinct_paths)
    flags = ["--by", "path", "--json", "--memory-limit", f"{limit_mib}MiB"]
    own = measure_once([bench.binary, "top", path, *flags], bench.last_report_path)
    result = json.loads(bench.last_report_path.read_bytes())
    bench.record_check(name, partial(check_estimate, result))
    return [
        format_duration(own.seconds),
        format_memory(own.peak_mib),
        str(result.get("margin", 0)),
        format_limit_status(own.peak_mib, limit_mib, " MiB"),
    ]


def check_estimate(result: dict[str, Any]) -> None:
    row, expected_hits = result["rows"][0], KEY_COUNT // FREQUENT_INTERVAL
    is_bounded = row["hits"] <= expected_hits <= row["hits"] + row.get("margin", 0)
    if row["path"] != FREQUENT_PATH or not is_bounded:
        raise BenchmarkError(f"expected {expected_hits} hits for {FREQUENT_PATH}, got {row}")
    if result["totals"]["hits"] != KEY_COUNT + expected_hits:
        raise BenchmarkError(f"wrong totals: {result['totals']}")
