"""Times crawltally and other tools, checks their results, and prints Markdown tables.

Needs GNU time; `--peers all` needs GoAccess, and `containers` needs gzip, zstd, bzip2, xz, zip and
unzip. Exits with 1 if a command fails or a result is wrong; a missed target is only reported.
"""

import argparse
import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from .bench import BENCHES, Bench
from .datasets import DEFAULT_SEED, Datasets
from .engines import ENGINES_BY_YARDSTICK
from .sizes import SIZES
from .suites import commands, containers, follow, formats, growth, headline, rules, top

YARDSTICKS = list(ENGINES_BY_YARDSTICK)
ENGINES = ENGINES_BY_YARDSTICK["narrow"]
SUITES = {
    "headline": headline.run,
    "formats": formats.run,
    "containers": containers.run,
    "rules": rules.run,
    "commands": commands.run,
    "top": top.run,
    "follow": follow.run,
    "store": growth.run_store,
    "hunt": growth.run_hunt,
    "scale": growth.run_scale,
}


def parse_arguments(target: Path) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="benches/run", description=__doc__)
    add = parser.add_argument
    add("suites", nargs="*", metavar="SUITE", help=f"{', '.join(SUITES)} (default: all)")
    add("--only", nargs="+", default=[], metavar="ROW", help="workloads, by a row's first cell")
    add("--binary", type=Path, help="the crawltally to time (default: build the release binary)")
    add("--generator", type=Path, help="the crawltally-bench to use (default: build it)")
    add("--data", type=Path, default=target / "bench-data", help="input cache; up to 28 GB")
    add("--runs", type=int, default=5, help="timed runs behind each median (default: 5)")
    add(
        "--peers",
        choices=["all", "engines", "none"],
        default="all",
        help="`engines` leaves out GoAccess and grep",
    )
    add("--engines", nargs="+", choices=ENGINES, default=ENGINES, help="default: all")
    add("--yardsticks", nargs="+", choices=YARDSTICKS, default=YARDSTICKS, help="for headline")
    add("--baseline", type=Path, metavar="BINARY", help="an older crawltally, for headline")
    add("--stock-queries", action="store_true", help="give the engines their ordinary readers")
    add(
        "--sizes",
        nargs="+",
        choices=SIZES,
        default=SIZES,
        help="for formats, containers and commands",
    )
    add("--seed", type=int, default=DEFAULT_SEED, help="other seeds use DATA/seed-N")
    args = parser.parse_args()
    if unknown := set(args.suites) - set(SUITES):
        parser.error(f"no suite {', '.join(unknown)}: choose from {', '.join(SUITES)}")
    if args.runs < 1:
        parser.error("--runs must be at least 1")
    if not shutil.which("time"):
        parser.error("GNU time is needed to measure memory (Debian package: time)")
    return args


def resolve_binary(explicit_path: Path | None, package: str, target: Path) -> Path:
    if explicit_path:
        return explicit_path.resolve()
    build = ["cargo", "build", "--release", "--package", package, "--target-dir", str(target)]
    if subprocess.run(build, cwd=BENCHES, check=False).returncode != 0:
        sys.exit(f"cannot build {package}")
    return target / "release" / package


def describe_machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return f"{len(os.sched_getaffinity(0))} cores of {model[1] if model else platform.machine()}"


def main() -> int:
    target = Path(os.environ.get("CARGO_TARGET_DIR", BENCHES.parent / "target")).resolve()
    args = parse_arguments(target)
    binary = resolve_binary(args.binary, "crawltally", target)
    directory = args.data.resolve() / ("" if args.seed == DEFAULT_SEED else f"seed-{args.seed}")
    data = Datasets(
        directory, resolve_binary(args.generator, "crawltally-bench", target), args.seed
    )
    data.directory.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=data.directory, prefix="scratch-") as scratch_directory:
        # Keeps the user's configuration and downloaded lists out of the reports.
        os.environ.update(XDG_CONFIG_HOME=scratch_directory, XDG_DATA_HOME=scratch_directory)
        bench = Bench(
            binary=binary,
            data=data,
            target=target,
            scratch_directory=Path(scratch_directory),
            runs=args.runs,
            only=args.only,
            sizes=[size for size in SIZES if size in args.sizes],
            peers=args.peers,
            engines=[] if args.peers == "none" else args.engines,
            yardsticks=args.yardsticks,
            baseline=args.baseline and args.baseline.resolve(),
            stock_queries=args.stock_queries,
        )
        bench.output_directory.mkdir()
        method = f"seed {args.seed}; medians of {args.runs}, with a warm page cache"
        print(f"# Benchmark\n\n{describe_machine()}; {method}.")
        for suite in args.suites or SUITES:
            SUITES[suite](bench)
    bench.failures += [f"{name}: no such workload" for name in set(args.only) - bench.selected]
    if bench.failures:
        print("\n## Failures\n", *(f"- {failure}" for failure in bench.failures), sep="\n")
    return 1 if bench.failures else 0
