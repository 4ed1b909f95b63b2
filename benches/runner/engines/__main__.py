"""Times one engine on one log, and prints its results as JSON.

A narrow query returns rows of a token (empty for other traffic), a status, hits and bytes. A
same-job query returns rows of a bot's 1-based index in TOKENS (0 for other traffic), the name of a
figure, a key and a value.
"""

import argparse
import importlib
import json
from pathlib import Path

from . import ENGINES_BY_YARDSTICK, run_timed, time_query
from .job import JSON_LAYOUTS, Job

# A first run includes one-time costs, so candidates this close to the fastest run again.
FINALIST_RATIO = 1.5


def main() -> None:
    """Runs every candidate query once, and then times the fastest. Loading is not timed."""
    parser = argparse.ArgumentParser()
    parser.add_argument("engine", choices=ENGINES_BY_YARDSTICK["narrow"])
    parser.add_argument("yardstick", choices=ENGINES_BY_YARDSTICK)
    parser.add_argument("path")
    parser.add_argument("--layout", choices=["combined", *JSON_LAYOUTS], required=True)
    parser.add_argument("--robots", type=Path, required=True)
    parser.add_argument("--ranges", type=Path, required=True)
    parser.add_argument("--runs", type=int, required=True)
    parser.add_argument("--unique-agents", action="store_true")
    parser.add_argument("--stock", action="store_true")
    args = parser.parse_args()
    job = Job(args.path, args.layout, args.robots, args.ranges, args.unique_agents, args.stock)
    module = importlib.import_module(f".{args.engine.lower()}", __package__)
    prepare = module.prepare_narrow if args.yardstick == "narrow" else module.prepare_same_job
    queries = prepare(job)
    trials = {name: run_timed(query) for name, query in queries.items()}
    best_seconds = min(seconds for seconds, _ in trials.values())
    finalists = [name for name in trials if trials[name][0] <= FINALIST_RATIO * best_seconds]
    fastest = finalists[0]
    if len(finalists) > 1:
        fastest = min(finalists, key=lambda name: time_query(queries[name], 1))
    result = {
        "query": fastest,
        "seconds": time_query(queries[fastest], args.runs),
        "rows": {name: rows for name, (_, rows) in trials.items()},
    }
    print(json.dumps(result))


main()
