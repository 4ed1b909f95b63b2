"""The context shared by all suites: binaries, datasets, selected workloads and failures."""

import shutil
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from .datasets import Datasets, Log
from .measure import BenchmarkError, Command, Measurement, build_shell_command, measure, run_command
from .validation import check_truth

BENCHES = Path(__file__).resolve().parent.parent


@dataclass
class Bench:
    binary: Path
    data: Datasets
    target: Path
    scratch_directory: Path
    runs: int
    only: list[str]
    sizes: list[str]
    peers: str
    engines: list[str]
    yardsticks: list[str]
    baseline: Path | None
    stock_queries: bool
    failures: list[str] = field(default_factory=list)
    selected: set[str] = field(default_factory=set)

    @property
    def last_report_path(self) -> Path:
        return self.scratch_directory / "report.json"

    @property
    def output_directory(self) -> Path:
        """The directory for the files that one run or row writes."""
        return self.scratch_directory / "output"

    @property
    def store(self) -> Path:
        return self.output_directory / "store.db"

    def clear_output(self) -> None:
        shutil.rmtree(self.output_directory)
        self.output_directory.mkdir()

    def measure_on_store_copy(self, command: Command, original: Path, runs: int) -> Measurement:
        """Times `command`, which modifies `self.store`, on a new copy of `original` in each run."""

        def copy_store() -> None:
            self.clear_output()
            shutil.copy(original, self.store)

        return measure(command, runs, before_each=copy_store)

    @cached_property
    def python(self) -> Path:
        """An interpreter that has the engines, installed on first use."""
        venv, requirements = self.target / "bench-venv", BENCHES / "requirements.txt"
        installed, python = venv / requirements.name, venv / "bin" / "python"
        if not installed.exists() or installed.read_text() != requirements.read_text():
            print(f"installing the engines in {venv}", file=sys.stderr)
            run_command([sys.executable, "-m", "venv", venv])
            # XDG_CONFIG_HOME is overridden to isolate crawltally, but pip needs the user's.
            pip: Command = ["env", "-u", "XDG_CONFIG_HOME", python, "-m", "pip"]
            run_command([*pip, "install", "--quiet", "--requirement", requirements])
            shutil.copy(requirements, installed)
        return python

    def build_engine_command(self, module: str, arguments: Command) -> Command:
        return ["env", f"PYTHONPATH={BENCHES}", self.python, "-m", module, *arguments]

    def is_selected(self, name: str) -> bool:
        return not self.only or name in self.only

    def measure_rows(
        self, names: Iterable[str], measure_row: Callable[[str], list[str]]
    ) -> Iterator[list[str]]:
        """Measures each selected workload. A failure is recorded, and the others still run."""
        for name in names:
            if self.is_selected(name):
                self.selected.add(name)
                try:
                    yield [name, *measure_row(name)]
                except BenchmarkError as failure:
                    self.failures.append(f"{name}: {failure}")
                    yield [name, "**failed**"]

    def build_command(self, name: str, log: Log, robots: Path | None = None) -> list[str | Path]:
        flags: Command = ["--robots", robots or self.data.get_robots_txt(), "--ranges", log.ranges]
        if log.pipe_script:
            return build_shell_command(
                f'{log.pipe_script} | "$@"', log.path, self.binary, name, "-", *flags
            )
        return [self.binary, name, log.path, *flags]

    def measure_report(
        self,
        log: Log,
        robots: Path | None = None,
        parts: tuple[str, ...] = ("totals", "bots"),
        runs: int | None = None,
    ) -> Measurement:
        return self.measure_checked_report(
            self.build_command("report", log, robots), log, parts, runs
        )

    def measure_checked_report(
        self,
        command: Command,
        log: Log,
        parts: tuple[str, ...] = ("totals", "bots"),
        runs: int | None = None,
    ) -> Measurement:
        """Times a JSON report. An incorrect report is recorded as a failure, but still timed."""
        runs = self.runs if runs is None else runs
        result = measure([*command, "--format", "json"], runs, self.last_report_path)
        self.record_check(log.path.name, lambda: check_truth(self.last_report_path, log, parts))
        return result

    def measure_store_command(self, command: Command, log: Log, runs: int) -> Measurement:
        """Times a command that fills a new store, and checks that store's report."""
        result = measure([*command, "--store", self.store], runs, before_each=self.clear_output)
        self.measure_checked_report([self.binary, "report", "--store", self.store], log, runs=0)
        return result

    def record_check(self, name: str, check: Callable[[], None]) -> None:
        try:
            check()
        except BenchmarkError as failure:
            self.failures.append(f"{name}: {failure}")
