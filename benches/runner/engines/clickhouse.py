"""ClickHouse's queries. Unless `job.stock` is set, they cut values out of unvalidated lines."""

import json
from collections import defaultdict
from functools import partial
from typing import Any

from ..validation import TOKENS
from . import TOP_PATH_COUNT, Query, Rows
from .job import JSON_LAYOUTS, Job, quote_sql

COMBINED_FIELDS = {
    "agent": "(splitByChar('\"', line) AS part)[6]",
    "status": "substring(part[3], 2, 3)",
    "size": "toUInt32OrZero(substring(part[3], 6, length(part[3]) - 6))",
    "address": "substring(part[1], 1, position(part[1], ' ') - 1)",
    "target": "substringIndex(substringIndex(part[2], ' ', 2), ' ', -1)",
    "day": "substring(part[1], position(part[1], '[') + 1, 11)",
}
# The simpleJSONExtract function of each field.
JSON_FUNCTIONS = {
    "agent": "Raw",
    **dict.fromkeys(["status", "size", "time"], "UInt"),
    **dict.fromkeys(["address", "target"], "String"),
}
JSON_COLUMNS = {
    "cloudflare": """ClientRequestUserAgent String, EdgeResponseStatus UInt16,
        EdgeResponseBytes UInt32, ClientIP String, ClientRequestURI String,
        EdgeStartTimestamp UInt64""",
    "caddy": """status UInt16, size UInt32, ts Float64,
        request Tuple(remote_ip String, uri String, headers Tuple(`User-Agent` Array(String)))""",
}
# Vectorscan's compilation time is amortized only when every line is matched.
VECTORSCAN_MATCH = f"multiMatchAnyIndex(agent, {list(TOKENS)})"
SUBSTRING_MATCH = f"multiSearchFirstIndex(agent, {list(TOKENS)})"
# Small blocks of long lines stay in the CPU cache.
BLOCK_SIZES = [512, 2048, 65_409]


def connect() -> Any:
    from chdb import session  # type: ignore[import-not-found, import-untyped, unused-ignore]

    module: Any = session
    connection = module.Session()
    # Keeps one-time initialization out of the first candidate's trial.
    connection.query("SELECT 1")
    return connection


def build_source(job: Job) -> tuple[dict[str, str], str]:
    """Returns the expression of each field, and the table function that they read."""
    table = f"file({quote_sql(job.path)}, LineAsString)"
    if job.layout == "combined":
        return COMBINED_FIELDS, table
    layout = JSON_LAYOUTS[job.layout]
    if job.stock:
        columns = quote_sql(JSON_COLUMNS[job.layout])
        table = f"file({quote_sql(job.path)}, JSONEachRow, {columns})"
        fields = {field: layout.quote_path(field) for field in layout.paths}
        fields["agent"] += "[1]" * (job.layout == "caddy")
    else:
        fields = {
            field: f"simpleJSONExtract{function}(line, '{layout.get_key(field)}')"
            for field, function in JSON_FUNCTIONS.items()
        }
    return fields | {
        "day": f"intDiv(toUInt64({fields['time']}), {layout.time_units_per_day})"
    }, table


def list_settings(job: Job) -> dict[str, str]:
    """Returns the candidate SETTINGS clauses by name."""
    if job.stock:
        return {"defaults": "SETTINGS input_format_parallel_parsing = 1"}
    return {
        f"blocks of {size}": f"SETTINGS input_format_parallel_parsing = 0, max_block_size = {size}"
        for size in (BLOCK_SIZES[1:] if job.layout == "combined" else BLOCK_SIZES[:2])
    }


def fetch_rows(connection: Any, sql: str) -> list[list[Any]]:
    output = connection.query(f"{sql}, output_format_json_quote_64bit_integers = 0", "JSONCompact")
    return list(json.loads(str(output))["data"])


def prepare_narrow(job: Job) -> dict[str, Query]:
    fields, table = build_source(job)
    columns = ", ".join(f"{fields[name]} AS {name}" for name in ("agent", "status", "size"))
    source = f"(SELECT {columns} FROM {table})"
    if job.unique_agents:
        sql = f"SELECT {VECTORSCAN_MATCH}, status, count(), sum(size) FROM {source} GROUP BY 1, 2"
    else:
        agents = f"SELECT agent, status, count() n, sum(size) total FROM {source} GROUP BY 1, 2"
        sql = f"SELECT {SUBSTRING_MATCH}, status, sum(n), sum(total) FROM ({agents}) GROUP BY 1, 2"
    connection, tokens = connect(), ["", *TOKENS]

    def run_query(settings: str) -> Rows:
        return [[tokens[bot], *rest] for bot, *rest in fetch_rows(connection, f"{sql} {settings}")]

    return {name: partial(run_query, settings) for name, settings in list_settings(job).items()}


def create_range_dictionary(connection: Any, job: Job) -> None:
    """Maps an IP address to a bit mask of the bots whose lists contain it."""
    masks: defaultdict[str, int] = defaultdict(int)
    for bot, network in job.load_networks():
        masks[str(network)] |= 1 << bot
    rows = ", ".join(f"('{prefix}', {mask})" for prefix, mask in masks.items())
    for statement in (
        "CREATE TABLE prefixes (prefix String, bots UInt32) ENGINE = Memory",
        f"INSERT INTO prefixes VALUES {rows}",
        """CREATE DICTIONARY ranges (prefix String, bots UInt32) PRIMARY KEY prefix
            SOURCE(CLICKHOUSE(TABLE 'prefixes')) LAYOUT(IP_TRIE) LIFETIME(0)""",
        "SYSTEM RELOAD DICTIONARY ranges",
    ):
        connection.query(statement)


def build_same_job_query(job: Job, bot_match: str) -> str:
    """Short-circuit evaluation extracts the address and the target from bots' lines only."""
    fields, table = build_source(job)
    rule_cases = "".join(
        f"bot IN {group.bots}, match(url, '{group.disallow}') AND NOT match(url, '{group.allow}'), "
        for group in job.load_rule_groups()
    )
    return f"""WITH {fields["agent"]} AS agent, toUInt8({bot_match}) AS bot,
            if(bot > 0, {fields["address"]}, '') AS client,
            if(bot > 0, {fields["target"]}, '') AS url
        SELECT bot, count(), sum({fields["size"]}),
            countIf(bot > 0 AND bitTest(dictGet('ranges', 'bots', toIPv6OrDefault(client)), bot)),
            countIf(multiIf({rule_cases} 0)),
            uniqIf(client, bot > 0),
            sumMapIf([toUInt16({fields["status"]})], [1], bot > 0),
            sumMapIf([{fields["day"]}], [1], bot > 0),
            topKIf({TOP_PATH_COUNT}, 20)(cutQueryString(url), bot > 0)
        FROM {table} GROUP BY bot"""


def prepare_same_job(job: Job) -> dict[str, Query]:
    connection = connect()
    create_range_dictionary(connection, job)

    def run_query(sql: str) -> Rows:
        rows = []
        for bot, *counts, statuses, days, paths in fetch_rows(connection, sql):
            names = ("hits", "bytes", "verified", "disallowed", "addresses")
            rows += [[bot, name, "", count] for name, count in zip(names, counts, strict=True)]
            rows += [[bot, "status", *pair] for pair in zip(*statuses, strict=True)]
            rows += [[bot, "day", *pair] for pair in zip(*days, strict=True)]
            rows += [[bot, "path", path, 0] for path in paths]
        return rows

    matches = {"Vectorscan": VECTORSCAN_MATCH}
    if not job.unique_agents:
        matches["dictionary"] = SUBSTRING_MATCH.replace("agent", "toLowCardinality(agent)", 1)
    return {
        f"{match_name}, {settings_name}": partial(
            run_query,
            f"{build_same_job_query(job, match)} {settings}, "
            "short_circuit_function_evaluation = 'force_enable'",
        )
        for match_name, match in matches.items()
        for settings_name, settings in list_settings(job).items()
    }
