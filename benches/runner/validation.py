"""Compares crawltally's report with the generator's ground truth and with the engines."""

import json
import math
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from datetime import date, timedelta
from pathlib import Path
from typing import Any

from .datasets import Log
from .measure import BenchmarkError

# The bots that the engines look for, by a token that no other name or user agent contains.
TOKENS = {"Googlebot/": "Googlebot", "bingbot": "Bingbot"} | {
    name: name
    for name in (
        "GPTBot", "OAI-SearchBot", "ChatGPT-User", "ClaudeBot", "Claude-SearchBot", "Claude-User",
        "PerplexityBot", "Perplexity-User", "Googlebot-Image", "GoogleOther", "Applebot",
        "Amazonbot", "CCBot", "DuckDuckBot", "DuckAssistBot", "MistralAI-User",
        "meta-externalagent", "facebookexternalhit", "Bytespider", "YandexBot", "Baiduspider",
        "PetalBot", "SemrushBot",
    )
}  # fmt: skip
# The IP range list of each bot that the engines verify.
RANGE_LISTS = {
    "GPTBot": "openai-gptbot",
    "OAI-SearchBot": "openai-searchbot",
    "ChatGPT-User": "openai-chatgpt-user",
    **dict.fromkeys(["ClaudeBot", "Claude-SearchBot", "Claude-User"], "anthropic-bots"),
    "PerplexityBot": "perplexity-bot",
    "Perplexity-User": "perplexity-user",
    **dict.fromkeys(["Googlebot", "Googlebot-Image", "GoogleOther"], "google-common"),
    "Bingbot": "bing",
    "Applebot": "apple",
    "Amazonbot": "amazonbot",
    "CCBot": "commoncrawl",
    "DuckDuckBot": "duckduckbot",
    "DuckAssistBot": "duckassistbot",
    "MistralAI-User": "mistral-user",
    "Bytespider": "bytespider",
}
# The relative difference allowed in a number of distinct addresses, if the report estimates it and
# if not. ClickHouse counts 32-bit hashes, which can collide.
ESTIMATE_TOLERANCE, COLLISION_TOLERANCE = 0.05, 0.001
# Every top-k sketch finds a path with this share of a bot's hits, and at least this many.
MIN_TOP_PATH_SHARE, MIN_TOP_PATH_HITS = 0.01, 20


def check_truth(report_file: Path, log: Log, parts: tuple[str, ...]) -> None:
    """Compares the report sections in `parts`, since some formats lack user agents or referrers."""
    report = json.loads(report_file.read_bytes())
    truth = json.loads(
        log.truth.read_bytes(),
        parse_int=lambda count: int(count) * log.copies,
        object_hook=lambda values: {
            key: value for key, value in values.items() if key not in log.unlogged_keys
        },
    )
    actual = {
        "totals": report["totals"],
        "bots": {bot["name"]: bot for bot in report["bots"]},
        "referrals": {row["source"]: row["hits"] for row in report.get("referrals", [])},
    }
    differences = list(_find_differences({part: truth[part] for part in parts}, actual, ""))
    if "bots" in parts:
        differences += [
            f"unexpected bot {name}" for name in actual["bots"] if name not in truth["bots"]
        ]
    _raise_on_differences("the ground truth", differences)


def check_narrow_rows(report_file: Path, engine: str, rows: list[list[Any]]) -> None:
    """Each of `rows` is a token (empty for other traffic), a status, hits and bytes."""
    report = json.loads(report_file.read_bytes())
    expected: Counter[str] = Counter()
    for token, status, hits, size in rows:
        expected.update({"hits": hits, "bytes": size or 0})
        if bot := TOKENS.get(token):
            expected.update({f"{bot} {status}": hits, f"{bot} bytes": size or 0})
    actual = {key: report["totals"][key] for key in ("hits", "bytes")}
    for bot in report["bots"]:
        if bot["name"] in TOKENS.values():
            actual[f"{bot['name']} bytes"] = bot["bytes"]
            actual |= {f"{bot['name']} {code}": hits for code, hits in bot["statuses"].items()}
    _raise_on_differences(
        engine,
        list(_find_differences({key: expected[key] for key in [*expected, *actual]}, actual, "")),
    )


def check_same_job_rows(report_file: Path, engine: str, rows: list[list[Any]]) -> None:
    """Each of `rows` is a bot's 1-based index in TOKENS (0 for other traffic), the name of a
    figure, a key and a value."""
    report = json.loads(report_file.read_bytes())
    names = ["", *TOKENS.values()]
    totals: Counter[str] = Counter()
    figures: defaultdict[str, defaultdict[str, dict[str, int]]]
    figures = defaultdict(lambda: defaultdict(dict))
    for bot_index, figure, key, value in rows:
        totals[figure] += value or 0
        figures[names[bot_index]][figure][_format_key(figure, str(key))] = value or 0
    expected_totals = {key: totals[key] for key in ("hits", "bytes")}
    differences = list(_find_differences(expected_totals, report["totals"], ""))
    for bot in report["bots"]:
        if bot["name"] in names:
            differences += _compare_bot_figures(bot, figures[bot["name"]])
    _raise_on_differences(engine, differences)


def _format_key(figure: str, key: str) -> str:
    """Converts a day, either as logged or as a number of days since 1970, to ISO 8601."""
    if figure != "day":
        return key
    if key.isdigit():
        return (date(1970, 1, 1) + timedelta(int(key))).isoformat()
    return time.strftime("%F", time.strptime(key, "%d/%b/%Y"))


def _compare_bot_figures(
    bot: dict[str, Any], figures: Mapping[str, dict[str, int]]
) -> Iterator[str]:
    name = bot["name"]
    counts = {key: bot[key] for key in ("hits", "bytes", "disallowed")}
    if name in RANGE_LISTS:
        counts["verified"] = bot["verdicts"].get("verified", {}).get("hits", 0)
    day_hits = {day: totals["hits"] for day, totals in bot["days"].items()}
    # Equal hits imply that the report has no status or day that the engine lacks.
    yield from _find_differences(
        {key: figures[key].get("", 0) for key in counts}
        | {"status": figures["status"], "day": figures["day"]},
        counts | {"status": bot["statuses"], "day": day_hits},
        f"{name}.",
    )
    address_count, expected_count = bot["addresses"]["count"], figures["addresses"].get("", 0)
    tolerance = ESTIMATE_TOLERANCE if bot["addresses"]["estimate"] else COLLISION_TOLERANCE
    if not math.isclose(address_count, expected_count, rel_tol=tolerance):
        yield f"{name}.addresses is {address_count}, not {expected_count}"
    # Only the engine's ten paths count spoofed requests. Eight of them displace our third path.
    spoofed_hits = bot["verdicts"].get("spoofed", {}).get("hits", 0)
    min_hits = max(MIN_TOP_PATH_HITS, MIN_TOP_PATH_SHARE * bot["hits"], spoofed_hits / 8)
    for item in bot["top_paths"]["items"][:3]:
        if item["hits"] >= min_hits and item["key"] not in figures["path"]:
            yield f"{name}'s top path {item['key']} is missing from the engine's"


def _find_differences(
    expected: Mapping[str, Any], actual: Mapping[str, Any], key_prefix: str
) -> Iterator[str]:
    for key, value in expected.items():
        if isinstance(value, dict):
            yield from _find_differences(value, actual.get(key, {}), f"{key_prefix}{key}.")
        elif actual.get(key, 0) != value:
            yield f"{key_prefix}{key} is {actual.get(key, 0)}, not {value}"


def _raise_on_differences(source: str, differences: list[str]) -> None:
    if differences:
        summary = "; ".join(differences[:5])
        raise BenchmarkError(
            f"the report and {source} differ in {len(differences)} figures: {summary}"
        )
