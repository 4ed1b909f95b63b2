"""DuckDB's queries. Unless `job.stock` is set, they split a combined line at its quotes."""

from functools import partial
from ipaddress import IPv4Address, IPv6Address
from typing import Any

from ..validation import TOKENS
from . import TOP_PATH_COUNT, Query, Rows
from .job import COLUMNS_BEFORE_STATUS, JSON_LAYOUTS, QUOTE_DELIMITED_COLUMNS, Job, quote_sql

TOKEN_MATCH = f"regexp_extract(agent, '{'|'.join(TOKENS)}')"
JSON_COLUMNS = {
    "cloudflare": {
        "ClientRequestUserAgent": "VARCHAR",
        "EdgeResponseStatus": "USMALLINT",
        "EdgeResponseBytes": "UINTEGER",
        "ClientIP": "VARCHAR",
        "ClientRequestURI": "VARCHAR",
        "EdgeStartTimestamp": "BIGINT",
    },
    "caddy": {
        "request": 'STRUCT(remote_ip VARCHAR, uri VARCHAR, headers STRUCT("User-Agent" VARCHAR[]))',
        "status": "USMALLINT",
        "size": "UINTEGER",
        "ts": "DOUBLE",
    },
}
# Text that sorts like the address. DuckDB's `inet` extension is a separate download.
ADDRESS_KEY_MACRO = """CREATE MACRO address_key(address) AS CASE WHEN contains(address, ':')
    THEN '6' || array_to_string(list_transform(string_split(
        replace(address, '::', ':' || repeat('0:', 9 - len(string_split(address, ':')))), ':'),
        lambda part: lpad(part, 4, '0')), '')
    ELSE '4' || array_to_string(list_transform(string_split(address, '.'),
        lambda part: lpad(part, 3, '0')), '') END"""


def connect() -> Any:
    import duckdb  # type: ignore[import-not-found, unused-ignore]

    connection = duckdb.connect(config={"preserve_insertion_order": False})
    connection.execute("SET enable_progress_bar = false")
    return connection


def fetch_rows(connection: Any, sql: str) -> Rows:
    return list(connection.sql(sql).fetchall())


def build_sources(job: Job) -> dict[str, str]:
    """Returns candidate subqueries by name. Each has the columns agent, status, size, address,
    target and day, of which DuckDB computes only those that are used."""
    path = quote_sql(job.path)
    csv = f"read_csv({path}, header = false, auto_detect = false, escape = ''"
    target = "split_part(request, ' ', 2) AS target"
    if job.layout != "combined":
        return build_json_sources(job, csv)
    if job.stock:
        columns = dict.fromkeys(COLUMNS_BEFORE_STATUS, "VARCHAR")
        columns |= {"status": "INT2", "size": "INT4", "referrer": "VARCHAR", "agent": "VARCHAR"}
        return {
            "CSV reader": f"""SELECT agent, status, size, ip address, {target}, time[2:12] AS day
                FROM {csv}, delim = ' ', quote = '"', nullstr = '-', columns = {columns})"""
        }
    columns = dict.fromkeys(QUOTE_DELIMITED_COLUMNS, "VARCHAR")
    return {
        "split at quotes": f"""SELECT agent, middle[2:4] status,
            try_cast(middle[6:] AS UINTEGER) size, split_part(start, ' ', 1) address, {target},
            substring(start, instr(start, '[') + 1, 11) AS day
            FROM {csv}, delim = '"', quote = '', columns = {columns})"""
    }


def build_json_sources(job: Job, csv: str) -> dict[str, str]:
    layout = JSON_LAYOUTS[job.layout]

    def build_select(fields: dict[str, str], table: str) -> str:
        day = f"floor({fields.pop('time')})::BIGINT // {layout.time_units_per_day}"
        columns = ", ".join(f"{expression} AS {name}" for name, expression in fields.items())
        return f"SELECT {columns}, {day} AS day FROM {table}"

    def cut_value(field: str, opening: str, terminator: str) -> str:
        rest = f"""split_part(line, '"{layout.get_key(field)}":{opening}', 2)"""
        return f"split_part({rest}, '{terminator}', 1)"

    parsed = {field: layout.quote_path(field) for field in layout.paths}
    is_agent_array = job.layout == "caddy"
    parsed["agent"] += "[1]" * is_agent_array
    reader = f"read_ndjson({quote_sql(job.path)}, columns = {JSON_COLUMNS[job.layout]})"
    sources = {"JSON reader": build_select(parsed, reader)}
    if not job.stock:
        unparsed = {
            "agent": cut_value("agent", '["' if is_agent_array else '"', '"'),
            "status": cut_value("status", "", ","),
            "size": cut_value("size", "", ",") + "::UINTEGER",
            "address": cut_value("address", '"', '"'),
            "target": "replace(" + cut_value("target", '"', '"') + r", '\u0026', '&')",
            "time": cut_value("time", "", ",") + "::DOUBLE",
        }
        lines = f"{csv}, delim = chr(1), quote = '', columns = {{'line': 'VARCHAR'}})"
        sources["split at keys"] = build_select(unparsed, lines)
    return sources


def prepare_narrow(job: Job) -> dict[str, Query]:
    def build_query(source: str) -> str:
        if job.unique_agents:
            return (
                f"SELECT {TOKEN_MATCH}, status, count(*), sum(size) FROM ({source}) GROUP BY 1, 2"
            )
        agents = f"SELECT agent, status, count(*) n, sum(size) total FROM ({source}) GROUP BY 1, 2"
        return f"SELECT {TOKEN_MATCH}, status, sum(n), sum(total) FROM ({agents}) GROUP BY 1, 2"

    connection = connect()
    return {
        name: partial(fetch_rows, connection, build_query(source))
        for name, source in build_sources(job).items()
    }


def format_address_key(address: IPv4Address | IPv6Address) -> str:
    """The equivalent of ADDRESS_KEY_MACRO."""
    if address.version == 6:
        return f"6{address.packed.hex()}"
    return "4" + "".join(f"{octet:03}" for octet in address.packed)


def build_same_job_query(job: Job, source: str) -> str:
    """Reads the log once, and verifies each distinct pair of bot and address once."""
    rule_cases = "".join(
        f"WHEN bot IN {group.bots} THEN regexp_matches(target, '{group.disallow}') "
        f"AND NOT regexp_matches(target, '{group.allow}') "
        for group in job.load_rule_groups()
    )
    return f"""WITH matched AS (
            SELECT *, coalesce(list_position({list(TOKENS)}, {TOKEN_MATCH}), 0) bot FROM ({source})
        ), requests AS MATERIALIZED (
            SELECT bot, size, if(bot > 0, status, NULL) status, if(bot > 0, day, NULL) AS day,
                if(bot > 0, address, NULL) address, if(bot > 0, target, NULL) AS target
            FROM matched
        ), cells AS MATERIALIZED (
            SELECT bot, status, day, count(*) hits, sum(size) bytes FROM requests GROUP BY ALL
        ), targets AS MATERIALIZED (
            SELECT bot, target, count(*) hits FROM requests WHERE bot > 0 GROUP BY ALL
        ), clients AS MATERIALIZED (
            SELECT bot, address, count(*) hits FROM requests WHERE bot > 0 GROUP BY ALL
        )
        SELECT bot, 'hits', '', sum(hits) FROM cells GROUP BY bot
        UNION ALL SELECT bot, 'bytes', '', sum(bytes) FROM cells GROUP BY bot
        UNION ALL SELECT bot, 'status', status::VARCHAR, sum(hits) FROM cells WHERE bot > 0
            GROUP BY bot, status
        UNION ALL SELECT bot, 'day', day::VARCHAR, sum(hits) FROM cells WHERE bot > 0
            GROUP BY bot, day
        UNION ALL SELECT bot, 'disallowed', '', sum(hits) FROM targets
            WHERE CASE {rule_cases} END GROUP BY bot
        UNION ALL SELECT bot, 'addresses', '', count(*) FROM clients GROUP BY bot
        UNION ALL SELECT bot, 'verified', '', sum(hits) FILTER (key <= last_key)
            FROM (SELECT bot, hits, address_key(address) AS key FROM clients) keyed
            ASOF JOIN ranges ON keyed.bot = ranges.list_bot AND key >= first_key GROUP BY bot
        UNION ALL SELECT bot, 'path', unnest(max_by(path, hits, {TOP_PATH_COUNT})), 0 FROM (
            SELECT bot, split_part(target, '?', 1) path, sum(hits) hits FROM targets GROUP BY ALL
        ) GROUP BY bot"""


def prepare_same_job(job: Job) -> dict[str, Query]:
    connection = connect()
    connection.execute(ADDRESS_KEY_MACRO)
    rows = ", ".join(
        str((bot, format_address_key(network[0]), format_address_key(network[-1])))
        for bot, network in job.load_networks()
    )
    connection.execute(f"CREATE TABLE ranges (list_bot, first_key, last_key) AS VALUES {rows}")
    return {
        name: partial(fetch_rows, connection, build_same_job_query(job, source))
        for name, source in build_sources(job).items()
    }
