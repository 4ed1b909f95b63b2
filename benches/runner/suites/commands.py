"""Every command and output format, at three sizes."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path

from ..bench import Bench
from ..datasets import Datasets, Log
from ..measure import Command, Measurement, measure, run_command
from ..sizes import SizeResult, get_run_count, print_size_table

LOGS = {
    "small": Datasets.get_small_log,
    "1gb": Datasets.get_plain_log,
    "10gb": Datasets.get_year_log,
}
# Multiples of the JSON report's time.
INGEST_LIMIT, HUNT_LIMIT = 1.5, 5
LIMITS: dict[str, float | None] = {
    "report": None, "text": None, "html": 2, "csv": None, "md": None, "prom": None,
    "ingest": INGEST_LIMIT, "report-store": None, "merge": None, "prune": None,
    "lines": 2, "lines-bot": 2, "lines-jsonl": 2, "lines-csv": 2, "lines-parquet": 2,
    "hunt": HUNT_LIMIT, "hunt-evidence": None, "block": None, "inspect": None,
}  # fmt: skip


def build_commands_without_logs(bench: Bench) -> dict[str, Command]:
    robots, directory = bench.data.get_robots_txt(), bench.output_directory / "directory"
    first_snapshot = min((bench.data.get_ranges() / "openai-gptbot").iterdir())
    return {
        "robots-check": ["robots", "check", robots, "/"],
        "robots-lint": ["robots", "lint", robots],
        "robots-generate": ["robots", "generate", "--policy=no-training"],
        "robots-snapshot": ["robots", "snapshot", robots, "--host=example.com", "--dir", directory],
        "ranges-list": ["ranges", "list"],
        "ranges-import": ["ranges", "import", first_snapshot, "--data-dir", directory],
        "verify": ["verify", "192.0.2.1", "--bot=GPTBot"],
        "bots": ["bots"],
        "completions": ["completions", "bash"],
        "man": ["man", directory],
    }


def time_command(bench: Bench, name: str, log: Log, runs: int) -> Measurement:
    scan: Command = [log.path, "--ranges", log.ranges]
    report, lines = bench.build_command("report", log), bench.build_command("lines", log)

    def get_store(part: str) -> Path:
        """A store of `1/1` of the log, or of a part such as `2/2`."""
        path = bench.scratch_directory / f"{log.path.stem}-{part.replace('/', 'of')}.db"
        if not path.exists():
            source = log if part == "1/1" else replace(log, pipe_script=f'split -n l/{part} "$0"')
            run_command([*bench.build_command("ingest", source), "--store", path])
        return path

    match name:
        case "report":
            # Reading 10 GB into the page cache must not count toward its single timed run.
            run_command(["cat", log.path])
            return bench.measure_report(log, runs=runs)
        case "ingest":
            return bench.measure_store_command(bench.build_command("ingest", log), log, runs)
        case "report-store":
            return bench.measure_checked_report(
                [bench.binary, "report", "--store", get_store("1/1")], log
            )
        case "merge":
            return bench.measure_store_command(
                [bench.binary, "merge", get_store("1/2"), get_store("2/2")], log, runs
            )
        case "prune":
            prune: Command = [bench.binary, "prune", "--store", bench.store, "--before=2026-12-16"]
            return bench.measure_on_store_copy(prune, get_store("1/1"), runs)
    commands: dict[str, Command] = {
        "text": report,
        "lines": lines,
        "lines-bot": [*lines, "--bot=GPTBot", "--format=jsonl"],
        **{f"lines-{kind}": [*lines, "--format", kind] for kind in ("jsonl", "csv", "parquet")},
        "hunt": [bench.binary, "hunt", *scan],
        "hunt-evidence": [
            bench.binary,
            "hunt",
            *scan,
            "--evidence",
            bench.output_directory / "evidence",
        ],
        "block": [bench.binary, "block", *scan, "--verdict=spoofed", "--for=nginx"],
        "inspect": [bench.binary, "inspect", log.path],
    }
    command = commands.get(name, [*report, "-o", bench.output_directory / f"report.{name}"])
    return measure(command, runs, before_each=bench.clear_output)


def run(bench: Bench) -> None:
    commands_without_logs = build_commands_without_logs(bench) if "small" in bench.sizes else {}

    @cache
    def measure_cached(name: str, size: str) -> Measurement:
        return time_command(bench, name, LOGS[size](bench.data), get_run_count(bench, size))

    def measure_sizes(name: str) -> Iterator[SizeResult]:
        if name in commands_without_logs:
            command = [bench.binary, *commands_without_logs[name]]
            yield SizeResult(measure(command, bench.runs, before_each=bench.clear_output))
            return
        for size in bench.sizes:
            baseline, result = measure_cached("report", size), measure_cached(name, size)
            yield SizeResult(result, result.seconds / baseline.seconds)

    print_size_table(
        bench,
        "Command",
        "The ratio is over `report`, which writes JSON; the next five rows write the other "
        "formats. `merge` joins the stores of a log's two halves. `lines` prints every line, and "
        "`lines-bot` one bot's as JSON. Rows without a ratio read no log. 1 GB is a month, and "
        "10 GB a year.",
        LIMITS | dict.fromkeys(commands_without_logs),
        measure_sizes,
    )
