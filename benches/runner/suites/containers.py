"""Measures the overhead of each compression format, archive format and Parquet."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache

from ..bench import Bench
from ..datasets import COPIES, Datasets, Log
from ..measure import Command, build_shell_command, measure, run_command
from ..sizes import SizeResult, get_run_count, print_size_table
from . import formats

LIMIT, PARQUET_LIMIT = 1.25, 1.0

# A script that packs "$0" into "$1", and a command that unpacks to standard output.
CONTAINERS = {
    "gz": ('gzip -1 <"$0" >"$1"', ["gzip", "-dc"]),
    "members.gz": ('split -C 1M --filter="gzip -1" "$0" >"$1"', ["gzip", "-dc"]),
    "zst": ('zstd -T0 <"$0" >"$1"', ["zstd", "-dc"]),
    "frames.zst": ('split -b 4M --filter=zstd "$0" >"$1"', ["zstd", "-dc"]),
    "zip": ('zip -1 -q "$1" - <"$0"', ["unzip", "-p"]),
    "tar": ('tar -cf "$1" "$0"', ["tar", "-xOf"]),
    "tar.gz": ('tar -c "$0" | gzip -1 >"$1"', ["tar", "-xzOf"]),
    "xz": ('xz -1 -T1 <"$0" >"$1"', ["xz", "-T1", "-dc"]),
    "blocks.xz": ('xz -1 -T2 --block-size=3MiB <"$0" >"$1"', ["xz", "-T1", "-dc"]),
    "bz2": (
        (
            'split -n 2/2 "$0" | bzip2 -1 >"$1.2" & '
            'split -n 1/2 "$0" | bzip2 -1 >"$1"; wait $!; cat "$1.2" >>"$1"'
        ),
        ["bzip2", "-dc"],
    ),
}

# CloudFront's Parquet logs hold the text log's fields as strings, under names like cs_user_agent.
WRITE_CLOUDFRONT_PARQUET = """
import re, sys, duckdb
target, *sources = sys.argv[1:]
with open(sources[0]) as log:
    fields = [next(log), next(log)][1].split()[1:]
names = [re.sub(r"\\W+", "_", field).strip("_").lower() for field in fields]
duckdb.read_csv(
    sources, sep="\\t", quotechar="", skiprows=2, header=False, all_varchar=True, names=names
).write_parquet(target)
"""
# A data lake's copy of Cloudflare's log has typed and nested columns.
WRITE_CLOUDFLARE_PARQUET = """
import sys, duckdb
target, *sources = sys.argv[1:]
duckdb.read_json(sources, format="newline_delimited").write_parquet(target)
"""
# The generator's option for the text, and the Python script that converts it.
PARQUET_SOURCES = {
    "parquet": ("--format=cloudfront", WRITE_CLOUDFRONT_PARQUET),
    "wide.parquet": ("--shape=cloudflare", WRITE_CLOUDFLARE_PARQUET),
}


def pack_log(bench: Bench, name: str, text_log: Log, size: str) -> Log:
    """At 10 GB, zip and Parquet use one file: they cannot be piped, and duplicates count once."""
    is_single_file = size == "10gb" and name in ("zip", *PARQUET_SOURCES)
    copies = COPIES if is_single_file else 1
    path = bench.output_directory / f"{text_log.path.stem}-{copies}.{name}"
    sources = [text_log.path] * copies
    command: Command
    if name in PARQUET_SOURCES:
        command = [bench.python, "-c", PARQUET_SOURCES[name][1], path, *sources]
    elif is_single_file:
        command = build_shell_command('cat "$@" | zip -1 -q "$0" -', path, *sources)
    else:
        command = build_shell_command(CONTAINERS[name][0], text_log.path, path)
    if not path.exists():
        run_command(command)
        run_command(["sync", path])
    log = replace(text_log, path=path, copies=copies)
    return log.repeat_through_pipe() if size == "10gb" and not is_single_file else log


def run(bench: Bench) -> None:
    def get_text_log(name: str, size: str) -> Log:
        if name in PARQUET_SOURCES:
            return formats.generate_format_log(
                bench, f"text-{name}", size, PARQUET_SOURCES[name][0]
            )
        return (Datasets.get_small_log if size == "small" else Datasets.get_plain_log)(bench.data)

    @cache
    def measure_text_seconds(log: Log) -> float:
        return bench.measure_report(log).seconds

    @cache
    def measure_baseline_seconds(name: str, size: str) -> float:
        if size == "10gb":
            return COPIES * measure_baseline_seconds(name, "1gb")
        log = get_text_log(name, size)
        if name in PARQUET_SOURCES:
            return measure_text_seconds(log)
        unpacker: Command = [*CONTAINERS[name][1], pack_log(bench, name, log, size).path]
        return (
            measure_text_seconds(log)
            + measure(unpacker, bench.runs if size == "small" else 0).seconds
        )

    def measure_sizes(name: str) -> Iterator[SizeResult]:
        try:
            for size in bench.sizes:
                log = pack_log(bench, name, get_text_log(name, size), size)
                result = bench.measure_report(log, runs=get_run_count(bench, size))
                yield SizeResult(result, result.seconds / measure_baseline_seconds(name, size))
        finally:
            bench.clear_output()
            for file in bench.scratch_directory.glob("text-*.log"):
                file.unlink()

    print_size_table(
        bench,
        "Container",
        "Sizes are of the text: combined lines at quick compression levels, or the logs of "
        "CloudFront and wide Cloudflare written as Parquet by DuckDB. `members.gz` has members of "
        "1 MiB, `frames.zst` frames of 4 MiB, and `blocks.xz` blocks of 3 MiB. "
        "The ratio is over a report on the same rows as text plus, except for "
        "Parquet, the bare decompressor. 10 GB is the 1 GB input ten times over (in one file for "
        "zip and Parquet, otherwise joined through a pipe), set against ten times the 1 GB "
        "baseline and checked against ten times the ground truth.",
        dict.fromkeys(PARQUET_SOURCES, PARQUET_LIMIT) | dict.fromkeys(CONTAINERS, LIMIT),
        measure_sizes,
    )
