"""The benchmark inputs. Each is generated on first use and cached in the data directory."""

import gzip
import itertools
import os
import shutil
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

from .measure import Command, run_command

YEAR_FLAGS = ("--start", "2026-01-01", "--days", "365")
DEFAULT_SEED = 1
COPIES = 10


@dataclass(frozen=True)
class Log:
    """An input to crawltally, with the lists that verify its bots and its ground truth."""

    path: Path
    ranges: Path
    truth: Path
    # How many times the input repeats the requests in `truth`.
    copies: int = 1
    # A script that reads `path` as "$0", and whose output is piped to crawltally instead.
    pipe_script: str = ""
    # The keys of `truth` that the format does not log.
    unlogged_keys: tuple[str, ...] = ()

    def repeat_through_pipe(self) -> "Log":
        return replace(self, copies=COPIES, pipe_script="cat" + ' "$0"' * COPIES)


@dataclass(frozen=True)
class Datasets:
    directory: Path
    generator: Path
    seed: int

    def get_or_create(self, name: str, create: Callable[[Path], object]) -> Path:
        """Creates a missing file or directory under a temporary name, then renames it."""
        path, partial = self.directory / name, self.directory / f"partial-{name}"
        if not path.exists():
            print(f"writing {path}", file=sys.stderr)
            if partial.is_dir():
                shutil.rmtree(partial)
            partial.unlink(missing_ok=True)
            create(partial)
            # Write-back would otherwise compete with the first measurements.
            os.sync()
            partial.rename(path)
        return path

    def cache_command_output(self, name: str, command: Command) -> Path:
        return self.get_or_create(name, lambda path: run_command(command, path))

    def get_robots_txt(self) -> Path:
        return self.cache_command_output("robots.txt", [self.generator, "robots"])

    def get_ranges(self, name: str = "ranges", *period: str) -> Path:
        return self.get_or_create(
            name, lambda path: run_command([self.generator, "ranges", path, *period])
        )

    def get_log(self, name: str, *options: str, ranges: Path | None = None) -> Log:
        truth = self.directory / f"{name}.truth.json"
        command: Command = [self.generator, "log", f"--seed={self.seed}", "--truth", truth]
        path = self.cache_command_output(name, [*command, *options])
        return Log(path, ranges or self.get_ranges(), truth)

    def get_plain_log(self) -> Log:
        return self.get_log("plain.log", "--megabytes", "1000")

    def get_json_log(self) -> Log:
        return self.get_log("json.log", "--megabytes", "1000", "--format", "cloudflare")

    def get_cloudflare_log(self) -> Log:
        return self.get_log("cloudflare.log", "--megabytes", "1000", "--shape", "cloudflare")

    def get_caddy_log(self) -> Log:
        return self.get_log("caddy.log", "--megabytes", "1000", "--shape", "caddy")

    def get_churn_log(self) -> Log:
        return self.get_log("churn.log", "--megabytes", "1000", "--churn")

    def get_small_log(self) -> Log:
        return self.get_log("small.log", "--requests", "1000")

    def get_100mb_log(self) -> Log:
        return self.get_log("tenth.log", "--megabytes", "100")

    def get_year_log(self) -> Log:
        ranges = self.get_ranges("ranges-year", *YEAR_FLAGS)
        return self.get_log("year.log", "--megabytes", "10000", *YEAR_FLAGS, ranges=ranges)

    def get_gzip_log(self) -> Log:
        log = self.get_plain_log()
        return replace(
            log, path=self.cache_command_output("plain.log.gz", ["gzip", "-6", "-c", log.path])
        )

    def get_many_files_log(self) -> Log:
        return self.split_log(self.get_plain_log(), "many", 10_000)

    def get_cloudflare_files_log(self) -> Log:
        return self.split_log(self.get_cloudflare_log(), "cloudflare-many", 10_000)

    def split_log(self, log: Log, name: str, file_count: int) -> Log:
        """Splits `log` into a directory of gzip files, with an mtime of two days ago."""
        mtime = time.time() - 2 * 86_400

        def write_gzip_file(path: Path, text: bytes) -> None:
            path.write_bytes(gzip.compress(text, compresslevel=6, mtime=0))
            os.utime(path, (mtime, mtime))

        def create(directory: Path) -> None:
            directory.mkdir()
            with log.path.open("rb") as source, ThreadPoolExecutor() as pool:
                line_count = sum(1 for _ in source)
                source.seek(0)
                boundaries = [line_count * index // file_count for index in range(file_count + 1)]
                paths = (directory / f"{index:06}.log.gz" for index in range(file_count))
                texts = (
                    b"".join(itertools.islice(source, end - start))
                    for start, end in itertools.pairwise(boundaries)
                )
                list(pool.map(write_gzip_file, paths, texts))

        return Log(self.get_or_create(name, create), log.ranges, log.truth)
