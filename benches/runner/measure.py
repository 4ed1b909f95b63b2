"""Times a command and measures its peak memory."""

import os
import statistics
import subprocess
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO

Command = Sequence[str | Path]


class BenchmarkError(Exception):
    """A workload could not be measured, or gave an incorrect result."""


@dataclass(frozen=True)
class Measurement:
    seconds: float
    peak_mib: float


def build_shell_command(script: str, *arguments: str | Path) -> list[str | Path]:
    """Wraps a Bash script so that any failing command fails it. The first argument is `$0`."""
    return ["bash", "-eo", "pipefail", "-c", script, *arguments]


def run_command(
    command: Command, output: Path | None = None, stdin: IO[bytes] | None = None
) -> float:
    """Runs a command and returns its wall time. Raises `BenchmarkError` if it fails."""
    with open(output or os.devnull, "wb") as stdout:
        start = time.perf_counter()
        try:
            process = subprocess.run(
                command,
                stdin=stdin or subprocess.DEVNULL,
                stdout=stdout,
                stderr=subprocess.PIPE,
                check=False,
            )
        except FileNotFoundError:
            raise BenchmarkError(f"{command[0]} is not installed") from None
        seconds = time.perf_counter() - start
    if process.returncode != 0:
        message = process.stderr.decode(errors="replace").strip()[-600:]
        raise BenchmarkError(
            f"`{' '.join(map(str, command))}` exited with {process.returncode}: {message}"
        )
    return seconds


def measure_once(
    command: Command, output: Path | None = None, stdin: IO[bytes] | None = None
) -> Measurement:
    # A child's peak starts at the size of the process that spawned it. GNU time is tiny, and
    # keeps this interpreter's memory out of the figure.
    with tempfile.NamedTemporaryFile("r") as peak_file:
        seconds = run_command(["time", "-f", "%M", "-o", peak_file.name, *command], output, stdin)
        return Measurement(seconds, int(peak_file.read()) / 1024)


def measure(
    command: Command,
    runs: int,
    output: Path | None = None,
    before_each: Callable[[], None] = lambda: None,
) -> Measurement:
    """The median of `runs`, after a run that warms the cache and gives the memory.

    If `runs` is 0, the warm-up run is timed instead.
    """
    return measure_alternately({output or Path(os.devnull): command}, runs, before_each)[0]


def measure_alternately(
    commands_by_output: Mapping[Path, Command],
    runs: int,
    before_each: Callable[[], None] = lambda: None,
) -> list[Measurement]:
    """Like `measure`, but interleaves the commands, so that drift affects them equally."""
    warmups, durations = {}, defaultdict(list)
    for output, command in commands_by_output.items():
        before_each()
        warmups[output] = measure_once(command, output)
    for _ in range(runs):
        for output, command in commands_by_output.items():
            before_each()
            durations[output].append(run_command(command, output))
    return [
        Measurement(statistics.median(durations[output] or [warmup.seconds]), warmup.peak_mib)
        for output, warmup in warmups.items()
    ]
