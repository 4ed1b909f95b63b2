"""Measures `top --follow`: its throughput, its peak memory and its CPU use when idle."""

import json
import os
import pty
import re
import subprocess
import termios
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from ..bench import Bench
from ..measure import BenchmarkError, Command
from ..tables import format_limit_status, format_memory, format_target_status, print_table

REQUIRED_LINES_PER_SECOND = 200_000
MAX_IDLE_PERCENT = 1
LINES_PER_LOG_SECOND = 1_000
# The log covers most of the window, and none of it leaves the window during a run.
LOG_SECONDS, WINDOW = 3_000, "1h"
BATCH_COUNT = 2
SETTLE_SECONDS, IDLE_SECONDS, TIMEOUT_SECONDS = 6, 20, 300
# Whether the view is full-screen, and the number of distinct IP addresses and paths.
WORKLOADS = {
    "follow-json": (False, 500),
    "follow-json-distinct": (False, 2**24),
    "follow-screen": (True, 500),
    "follow-screen-distinct": (True, 2**24),
}
AGENTS = ["Mozilla/5.0 (X11; Linux x86_64) Firefox/140.0"] * 3 + ["GPTBot/1.2"]


def run(bench: Bench) -> None:
    line_count = LOG_SECONDS * LINES_PER_LOG_SECOND
    print_table(
        "Follow",
        f"`top --follow --by address,path` on {BATCH_COUNT} new files of {line_count:,} lines. The "
        f"rate is the slowest file's. Idle CPU is measured afterwards, over {IDLE_SECONDS} s.",
        ["Workload", "Lines a second", "Peak memory after each file", "Idle CPU", "Rate", "Idle"],
        bench.measure_rows(WORKLOADS, partial(measure_row, bench)),
    )


def write_log(path: Path, first_index: int, key_count: int) -> None:
    start_time = int(time.time()) - LOG_SECONDS
    # Letters, because a URL pattern masks numbers.
    digits_to_letters = str.maketrans("0123456789", "ghijklmnop")
    with path.open("w") as log:
        for second in range(LOG_SECONDS):
            logged_time = time.strftime("%d/%b/%Y:%H:%M:%S", time.gmtime(start_time + second))
            start_index = first_index + second * LINES_PER_LOG_SECOND
            for index in range(start_index, start_index + LINES_PER_LOG_SECOND):
                key = index % key_count
                address = f"45.{key >> 16}.{key >> 8 & 255}.{key & 255}"
                request = f"GET /tag/{str(key).translate(digits_to_letters)} HTTP/1.1"
                agent = AGENTS[index % len(AGENTS)]
                log.write(
                    f'{address} - - [{logged_time} +0000] "{request}" 200 100 "-" "{agent}"\n'
                )


def discard_output(descriptor: int) -> None:
    # Reading fails once the terminal's other end is closed.
    with suppress(OSError):
        while os.read(descriptor, 1 << 16):
            pass
    os.close(descriptor)


@contextmanager
def start_follower(command: Command, output: Path | None) -> Iterator[subprocess.Popen[bytes]]:
    """Runs `command` until the context ends. Without `output`, it gets a pseudo-terminal."""
    if output:
        descriptor = os.open(output, os.O_RDWR | os.O_CREAT | os.O_TRUNC, 0o644)
    else:
        controller, descriptor = pty.openpty()
        termios.tcsetwinsize(descriptor, (40, 140))
        threading.Thread(target=discard_output, args=[controller], daemon=True).start()
    environment = os.environ | {"TERM": "xterm"}
    with subprocess.Popen(
        command, stdin=descriptor, stdout=descriptor, env=environment, start_new_session=True
    ) as process:
        os.close(descriptor)
        try:
            yield process
        finally:
            process.kill()


def read_counter(process: subprocess.Popen[bytes], file_name: str, key: str) -> int:
    """Returns the value of `key` in the file of `process` under /proc."""
    if process.poll() is None:
        text = Path(f"/proc/{process.pid}/{file_name}").read_text()
        if match := re.search(rf"^{key}:\s*(\d+)", text, re.MULTILINE):
            return int(match[1])
    raise BenchmarkError(f"cannot read {key}; the exit code is {process.poll()}")


def read_cpu_seconds(process: subprocess.Popen[bytes]) -> float:
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    user_ticks, system_ticks = int(fields[11]), int(fields[12])
    return (user_ticks + system_ticks) / os.sysconf("SC_CLK_TCK")


def deliver_log(process: subprocess.Popen[bytes], source: Path, destination: Path) -> float:
    """Moves `source` to `destination`, and returns the seconds until `process` has read it."""
    byte_count = source.stat().st_size
    # Read before the move: bytes that the process reads in between would never be counted.
    start_time, start_count = time.perf_counter(), read_counter(process, "io", "rchar")
    source.rename(destination)
    while (read_count := read_counter(process, "io", "rchar") - start_count) < byte_count:
        if time.perf_counter() > start_time + TIMEOUT_SECONDS:
            raise BenchmarkError(f"read {read_count} of {byte_count} bytes in {TIMEOUT_SECONDS} s")
        time.sleep(0.01)
    return time.perf_counter() - start_time


def measure_row(bench: Bench, name: str) -> list[str]:
    is_full_screen, key_count = WORKLOADS[name]
    line_count, directory = LOG_SECONDS * LINES_PER_LOG_SECOND, bench.output_directory
    flags = ["--follow", "--by", "address,path", "--window", WINDOW]
    output = None if is_full_screen else bench.last_report_path
    durations, peaks_mib = [], []
    with start_follower([bench.binary, "top", directory, *flags], output) as process:
        for index in range(BATCH_COUNT):
            path = bench.scratch_directory / "follow.log"
            write_log(path, index * line_count, key_count)
            durations.append(deliver_log(process, path, directory / f"{index}.log"))
            time.sleep(SETTLE_SECONDS)
            peaks_mib.append(read_counter(process, "status", "VmHWM") / 1024)
        start_seconds = read_cpu_seconds(process)
        time.sleep(IDLE_SECONDS)
        idle_percent = 100 * (read_cpu_seconds(process) - start_seconds) / IDLE_SECONDS
    bench.clear_output()
    if output:
        bench.record_check(name, partial(check_hits, output, BATCH_COUNT * line_count))
    rate = line_count / max(durations)
    return [
        f"{rate:,.0f}",
        ", ".join(map(format_memory, peaks_mib)),
        f"{idle_percent:.2f}%",
        format_target_status(rate >= REQUIRED_LINES_PER_SECOND, f"{REQUIRED_LINES_PER_SECOND:,}"),
        format_limit_status(idle_percent, MAX_IDLE_PERCENT, "%"),
    ]


def check_hits(output: Path, expected_hits: int) -> None:
    hits = json.loads(output.read_bytes().splitlines()[-1])["totals"]["hits"]
    if hits != expected_hits:
        raise BenchmarkError(f"expected {expected_hits} hits, got {hits}")
