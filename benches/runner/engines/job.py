"""Describes a log to the engines, and converts robots.txt and IP range lists for their queries."""

import json
import re
from collections import defaultdict
from dataclasses import dataclass
from ipaddress import IPv4Network, IPv6Network, ip_network
from pathlib import Path

from ..validation import RANGE_LISTS, TOKENS

QUOTE_DELIMITED_COLUMNS = ["start", "request", "middle", "referrer", "gap", "agent", "rest"]
COLUMNS_BEFORE_STATUS = ["ip", "ident", "user", "time", "zone", "request"]


@dataclass(frozen=True)
class JsonLayout:
    # The dotted path of each field.
    paths: dict[str, str]
    time_units_per_day: int

    def get_key(self, field: str) -> str:
        return self.paths[field].rpartition(".")[2]

    def quote_path(self, field: str) -> str:
        return ".".join(f'"{key}"' for key in self.paths[field].split("."))


JSON_LAYOUTS = {
    "cloudflare": JsonLayout(
        {
            "agent": "ClientRequestUserAgent",
            "status": "EdgeResponseStatus",
            "size": "EdgeResponseBytes",
            "address": "ClientIP",
            "target": "ClientRequestURI",
            "time": "EdgeStartTimestamp",
        },
        86_400 * 10**9,
    ),
    "caddy": JsonLayout(
        {
            "agent": "request.headers.User-Agent",
            "status": "status",
            "size": "size",
            "address": "request.remote_ip",
            "target": "request.uri",
            "time": "ts",
        },
        86_400,
    ),
}


@dataclass(frozen=True)
class RuleGroup:
    """A target is disallowed if it matches `disallow` and not `allow`."""

    # 1-based indices into TOKENS.
    bots: list[int]
    disallow: str
    allow: str


@dataclass(frozen=True)
class Job:
    path: str
    # "combined", or a key of JSON_LAYOUTS.
    layout: str
    robots: Path
    ranges: Path
    unique_agents: bool
    stock: bool

    def load_rule_groups(self) -> list[RuleGroup]:
        """Merges groups with equal rules. Assumes that an Allow rule is longer than any Disallow
        rule that it overlaps, which holds for the generator's file."""
        regexes_by_agent: dict[str, tuple[str, str]] = {}
        for block in self.robots.read_text().split("\n\n"):
            values = defaultdict(list)
            for name, _, value in (line.partition(": ") for line in block.splitlines()):
                values[name].append(value)
            regexes = (
                build_rule_regex(values["Disallow"]),
                build_rule_regex([*values["Allow"], "/robots.txt$"]),
            )
            regexes_by_agent |= {agent.lower(): regexes for agent in values["User-agent"]}
        bots_by_regexes = defaultdict(list)
        for bot, name in enumerate(TOKENS.values(), 1):
            bots_by_regexes[regexes_by_agent.get(name.lower(), regexes_by_agent["*"])].append(bot)
        return [RuleGroup(bots, *regexes) for regexes, bots in bots_by_regexes.items()]

    def load_networks(self) -> list[tuple[int, IPv4Network | IPv6Network]]:
        """Pairs each bot's index with the prefixes in the last snapshot of its list."""
        return [
            (bot, ip_network(prefix))
            for bot, name in enumerate(TOKENS.values(), 1)
            if name in RANGE_LISTS
            for entry in json.loads(max((self.ranges / RANGE_LISTS[name]).iterdir()).read_bytes())[
                "prefixes"
            ]
            for prefix in entry.values()
        ]


def build_rule_regex(patterns: list[str]) -> str:
    """Uses character classes instead of backslashes, which SQL dialects escape differently."""
    alternatives = (re.sub(r"[.?+|(){}]", r"[\g<0>]", text).replace("*", ".*") for text in patterns)
    return f"^(?:{'|'.join(alternatives)})"


def quote_sql(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"
