"""Compares the default report with query engines, an older binary, GoAccess and grep."""

import json
import shutil
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

from ..bench import Bench
from ..datasets import Datasets, Log
from ..engines import ENGINES_BY_YARDSTICK
from ..measure import (
    BenchmarkError,
    Command,
    Measurement,
    build_shell_command,
    measure_alternately,
    measure_once,
    run_command,
)
from ..tables import (
    format_duration,
    format_limit_status,
    format_memory,
    format_minimum_status,
    format_ratio,
    print_table,
)
from ..validation import TOKENS, check_narrow_rows, check_same_job_rows, check_truth

REQUIRED_MIB = 64
MANY_THREADS, MANY_THREADS_REQUIRED_MIB = 32, 128
# The required ratio and the aim.
Goals = tuple[float | None, float | None]
SAME_JOB_GOALS: Goals = (3, 5)
YARDSTICKS = {
    "narrow": ("Narrow", "sum hits and bytes by bot and status", check_narrow_rows),
    "same-job": (
        "Same job",
        "also compute verdicts by IP range, robots.txt, days, distinct addresses and top paths",
        check_same_job_rows,
    ),
}


@dataclass(frozen=True)
class Workload:
    load_log: Callable[[Datasets], Log]
    narrow_goals: Goals = (None, None)
    layout: str = "combined"
    has_unique_agents: bool = False


ENGINE_WORKLOADS = {
    "plain": Workload(Datasets.get_plain_log, (None, 3)),
    "gzip": Workload(Datasets.get_gzip_log, (None, 2.5)),
    "json": Workload(Datasets.get_json_log, (None, 3), "cloudflare"),
    "many": Workload(Datasets.get_many_files_log),
    "churn": Workload(Datasets.get_churn_log, has_unique_agents=True),
    "cloudflare": Workload(Datasets.get_cloudflare_log, (1.5, 2), "cloudflare"),
    "caddy": Workload(Datasets.get_caddy_log, (1.2, 2), "caddy"),
    "cloudflare-many": Workload(Datasets.get_cloudflare_files_log, layout="cloudflare"),
}
WORKLOADS = ENGINE_WORKLOADS | {"small": Workload(Datasets.get_small_log)}


def run(bench: Bench) -> None:
    """Measures one workload at a time, so that the times in a ratio are taken close together."""
    rows: dict[str, list[list[str]]] = {yardstick: [] for yardstick in bench.yardsticks}
    own_results: dict[str, Measurement] = {}
    get_baseline_ranges = cache(partial(copy_accepted_ranges, bench))

    def measure_row(name: str) -> list[str]:
        log = WORKLOADS[name].load_log(bench.data)
        command = [*bench.build_command("report", log), "--format=json"]
        commands = {bench.last_report_path: command}
        baseline_report = bench.scratch_directory / "baseline.json"
        if bench.baseline:
            baseline_log = replace(log, ranges=get_baseline_ranges(bench.baseline, log.ranges))
            arguments = bench.build_command("report", baseline_log)[1:]
            commands[baseline_report] = [bench.baseline, *arguments, "--format=json"]
        own, *baselines = measure_alternately(commands, bench.runs)
        own_results[name] = own
        parts = ("totals", "bots", "referrals")
        bench.record_check(name, partial(check_truth, bench.last_report_path, log, parts))
        for yardstick, yardstick_rows in rows.items():
            if name in ENGINE_WORKLOADS and list_engines(bench, yardstick):
                yardstick_rows.append([name, *compare_with_engines(bench, yardstick, name, own)])
        many_threads_mib = measure_once([*command, f"--threads={MANY_THREADS}"]).peak_mib
        cells = [
            format_duration(own.seconds),
            format_memory(own.peak_mib),
            format_limit_status(own.peak_mib, REQUIRED_MIB, " MiB"),
            format_memory(many_threads_mib),
            format_limit_status(many_threads_mib, MANY_THREADS_REQUIRED_MIB, " MiB"),
        ]
        for baseline in baselines:
            check = partial(check_truth, baseline_report, log, ("totals",))
            bench.record_check(f"{name}, baseline", check)
            ratio = baseline.seconds / own.seconds
            cells += [format_duration(baseline.seconds), format_ratio(ratio)]
            cells.append(format_minimum_status(ratio, 1))
        return cells

    header = ["Workload", "Time", "Peak memory", "Required", f"At {MANY_THREADS} threads"]
    print_table(
        "Report",
        "A full report, with robots.txt and IP range snapshots."
        + " It alternates with the baseline, whose time is divided by crawltally's."
        * bool(bench.baseline),
        [*header, "Required", *["Baseline", "Ratio", "Required"] * bool(bench.baseline)],
        bench.measure_rows(WORKLOADS, measure_row),
    )
    queries = "ordinary readers" if bench.stock_queries else "fastest queries"
    for yardstick, yardstick_rows in rows.items():
        title, work, _ = YARDSTICKS[yardstick]
        engines = list_engines(bench, yardstick)
        print_table(
            title,
            f"The engines {work}, with their {queries}. The ratio is the fastest engine's time "
            "over crawltally's. Its peak memory includes Python, and any file that it maps.",
            ["Workload", "crawltally", *engines, "Ratio", "Required", "Aim", "Fastest", "Memory"],
            yardstick_rows,
        )
    if bench.peers == "all":
        run_slow_peers(bench, own_results.get("plain"))


def list_engines(bench: Bench, yardstick: str) -> list[str]:
    return [engine for engine in ENGINES_BY_YARDSTICK[yardstick] if engine in bench.engines]


def copy_accepted_ranges(bench: Bench, binary: Path, ranges: Path) -> Path:
    """Copies `ranges` without the lists that `binary` rejects because its catalogue lacks them."""
    accepted = bench.scratch_directory / f"baseline-{ranges.name}"
    accepted.mkdir()
    for list_directory in ranges.iterdir():
        copy = shutil.copytree(list_directory, accepted / list_directory.name)
        try:
            run_command([binary, "report", bench.data.get_small_log().path, "--ranges", accepted])
        except BenchmarkError as error:
            if list_directory.name not in str(error):
                raise
            shutil.rmtree(copy)
    return accepted


def compare_with_engines(bench: Bench, yardstick: str, name: str, own: Measurement) -> list[str]:
    results = [
        run_engine(bench, engine, yardstick, name) for engine in list_engines(bench, yardstick)
    ]
    fastest, query_name = min(results, key=lambda result: result[0].seconds)
    ratio = fastest.seconds / own.seconds
    goals = WORKLOADS[name].narrow_goals if yardstick == "narrow" else SAME_JOB_GOALS
    return [
        format_duration(own.seconds),
        *(format_duration(peer.seconds) for peer, _ in results),
        format_ratio(ratio),
        *(format_minimum_status(ratio, goal) if goal else "" for goal in goals),
        query_name,
        format_memory(fastest.peak_mib),
    ]


def run_engine(bench: Bench, engine: str, yardstick: str, name: str) -> tuple[Measurement, str]:
    """Checks every candidate query against the last report. Returns the fastest and its name."""
    workload = WORKLOADS[name]
    log = workload.load_log(bench.data)
    arguments: Command = [
        *(engine, yardstick, log.path / "*.gz" if log.path.is_dir() else log.path),
        *("--layout", workload.layout, f"--runs={bench.runs}"),
        *("--robots", bench.data.get_robots_txt(), "--ranges", log.ranges),
        *["--unique-agents"] * workload.has_unique_agents,
        *["--stock"] * bench.stock_queries,
    ]
    result_path = bench.scratch_directory / "engine.json"
    command = bench.build_engine_command("runner.engines", arguments)
    peak_mib = measure_once(command, result_path).peak_mib
    result = json.loads(result_path.read_bytes())
    check_rows = YARDSTICKS[yardstick][2]
    for query_name, rows in result["rows"].items():
        source = f"{engine} ({yardstick}, {query_name})"
        bench.record_check(name, partial(check_rows, bench.last_report_path, source, rows))
    return Measurement(result["seconds"], peak_mib), f"{engine}: {result['query']}"


def run_slow_peers(bench: Bench, plain: Measurement | None) -> None:
    def measure_row(name: str) -> list[str]:
        log = bench.data.get_plain_log()
        pipeline = 'LC_ALL=C grep -oiE "$0" "$1" | LC_ALL=C sort | uniq -c'
        commands: dict[str, Command] = {
            "grep": build_shell_command(pipeline, "|".join(TOKENS), log.path),
            "GoAccess": ["goaccess", log.path, "--log-format=COMBINED", "-o", "json"],
        }
        own_result, peer = plain or bench.measure_report(log), measure_once(commands[name])
        return [
            format_duration(peer.seconds),
            format_ratio(peer.seconds / own_result.seconds),
            format_memory(peer.peak_mib),
        ]

    print_table(
        "Other tools",
        "One run each on `plain`. grep is `grep -oiE NAMES | sort | uniq -c` in the C locale.",
        ["Tool", "Time", "Over crawltally's", "Peak memory"],
        bench.measure_rows(["grep", "GoAccess"], measure_row),
    )
