"""How time, memory and the store grow with very large inputs."""

import subprocess
from dataclasses import replace
from functools import cache
from pathlib import Path

from ..bench import Bench
from ..datasets import Log
from ..measure import Command, Measurement, measure, measure_once, run_command
from ..tables import format_duration, format_limit_status, format_memory, format_ratio, print_table
from ..validation import check_truth
from .commands import HUNT_LIMIT, INGEST_LIMIT
from .headline import REQUIRED_MIB
from .rules import HOST_COUNT, prepare_many_hosts

# Allocators and thread timing move a peak by a few percent from run to run.
MAX_MEMORY_GROWTH = 1.1


def run_store(bench: Bench) -> None:
    def build_ingest_command(log: Log, store: Path) -> Command:
        return [*bench.build_command("ingest", log), "--store", store]

    @cache
    def get_year_store() -> Path:
        store = bench.scratch_directory / "year.db"
        run_command(build_ingest_command(bench.data.get_year_log(), store))
        return store

    def get_tiny_files_log() -> Log:
        return bench.data.split_log(bench.data.get_100mb_log(), "tiny", 100_000)

    def measure_first_ingest(description: str, log: Log, robots: Path | None = None) -> list[str]:
        baseline = bench.measure_report(log, robots).seconds
        seconds = bench.measure_store_command(
            bench.build_command("ingest", log, robots), log, bench.runs
        ).seconds
        figure = f"{format_duration(seconds)}, {format_ratio(seconds / baseline)} a report"
        return [
            f"the first `ingest` of {description}",
            figure,
            format_limit_status(seconds / baseline, INGEST_LIMIT),
        ]

    def measure_repeat_ingest() -> list[str]:
        log, store = get_tiny_files_log(), bench.scratch_directory / "tiny.db"
        run_command(build_ingest_command(log, store))
        repeat = measure(build_ingest_command(log, store), bench.runs)
        bench.measure_checked_report([bench.binary, "report", "--store", store], log, runs=1)
        description = "`ingest` of 100,000 files that it has read"
        return [
            description,
            format_duration(repeat.seconds),
            format_limit_status(repeat.seconds, 2, " s"),
        ]

    def measure_year_store_size() -> list[str]:
        megabytes = get_year_store().stat().st_size / 1e6
        description = "the store of a year: 10 GB, 40 million requests"
        return [description, f"{megabytes:.1f} MB", format_limit_status(megabytes, 100, " MB")]

    def measure_year_report() -> list[str]:
        result = bench.measure_checked_report(
            [bench.binary, "report", "--store", get_year_store()], bench.data.get_year_log()
        )
        return [
            "a report from it",
            format_duration(result.seconds),
            format_limit_status(result.seconds, 1, " s"),
        ]

    def measure_nightly_ingest() -> list[str]:
        command = build_ingest_command(bench.data.get_small_log(), bench.store)
        result = bench.measure_on_store_copy(command, get_year_store(), bench.runs)
        return ["`ingest` of 1,000 lines into it", format_duration(result.seconds), ""]

    cases = {
        "tiny-files": lambda: measure_first_ingest("100,000 tiny files", get_tiny_files_log()),
        "many-hosts": lambda: measure_first_ingest(
            f"1 GB from {HOST_COUNT:,} hosts", *prepare_many_hosts(bench)
        ),
        "nothing-new": measure_repeat_ingest,
        "year-size": measure_year_store_size,
        "year-report": measure_year_report,
        "year-ingest": measure_nightly_ingest,
    }
    print_table(
        "The store",
        "Each store's report is checked against the ground truth.",
        ["Case", "What", "Figure", "Limit"],
        bench.measure_rows(cases, lambda name: cases[name]()),
    )


def run_hunt(bench: Bench) -> None:
    def measure_unique_addresses() -> list[str]:
        # Bots make 35% of the requests, which leaves 5 million addresses with browser user agents.
        log = bench.data.get_log("addresses.log", "--churn", "--requests=7700000")
        result = measure_once([bench.binary, "hunt", log.path, "--ranges", log.ranges])
        peak = result.peak_mib
        figures = [
            format_duration(result.seconds),
            "",
            format_memory(peak),
            format_limit_status(peak, 1024, " MiB"),
        ]
        return ["5 million addresses, each with its own user agent and path; one run", *figures]

    def measure_fleet() -> list[str]:
        # The fleet's size is drawn from the seed, so this log keeps the default one.
        scenario: Command = [bench.data.generator, "scenario", "mimic-fleet", "--visits=250000"]
        fleet_log, log = (
            bench.data.cache_command_output("fleet.log", scenario),
            bench.data.get_plain_log(),
        )
        baseline, result = (
            measure([*bench.build_command(name, log), fleet_log, "--format=json"], bench.runs)
            for name in ("report", "hunt")
        )
        ratio = result.seconds / baseline.seconds
        figures = [
            format_duration(result.seconds),
            format_ratio(ratio),
            format_memory(result.peak_mib),
        ]
        return [
            "`plain`, and 0.8 GB with a fleet of 1.3 million addresses",
            *figures,
            format_limit_status(ratio, HUNT_LIMIT),
        ]

    cases = {"addresses": measure_unique_addresses, "fleet": measure_fleet}
    print_table(
        "`hunt` with millions of addresses",
        "The ratio is over a report on the same input.",
        ["Case", "Input", "Time", "Ratio", "Peak memory", "Limit"],
        bench.measure_rows(cases, lambda name: cases[name]()),
    )


def run_scale(bench: Bench) -> None:
    data = bench.data

    def measure_piped_report(megabytes: int, *flags: str) -> Measurement:
        log = replace(
            data.get_small_log(), path=Path("-"), truth=bench.scratch_directory / "truth.json"
        )
        options = [
            *flags,
            f"--megabytes={megabytes}",
            f"--seed={data.seed}",
            f"--truth={log.truth}",
        ]
        with subprocess.Popen([data.generator, "log", *options], stdout=subprocess.PIPE) as source:
            command = [*bench.build_command("report", log), "--format=json"]
            result = measure_once(command, bench.last_report_path, source.stdout)
        bench.record_check(
            "pipe", lambda: check_truth(bench.last_report_path, log, ("totals", "bots"))
        )
        return result

    def measure_row(name: str) -> list[str]:
        if name == "year":
            baseline, large = (
                bench.measure_report(log, runs=1)
                for log in (data.get_plain_log(), data.get_year_log())
            )
        else:
            flags = ["--churn"] if name == "churn" else []
            baseline, large = (
                measure_piped_report(1000, *flags),
                measure_piped_report(10_000, *flags),
            )
        growth = large.peak_mib / baseline.peak_mib
        figures = [
            format_memory(baseline.peak_mib),
            format_memory(large.peak_mib),
            format_ratio(growth),
        ]
        limits = [
            format_limit_status(growth, MAX_MEMORY_GROWTH),
            format_limit_status(large.peak_mib, REQUIRED_MIB, " MiB"),
        ]
        return [*figures, *limits]

    print_table(
        "Memory at ten times the input",
        "`plain` and `churn` are piped, and stay within 30 days. `year` grows from a month.",
        ["Workload", "1 GB", "10 GB", "Growth", "Flat", "Required"],
        bench.measure_rows(["plain", "churn", "year"], measure_row),
    )
