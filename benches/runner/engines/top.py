"""The engines' equivalents of `crawltally top`. Runs in the virtual environment.

Each query returns the 20 groups with the most hits, with their bytes, from a combined log. Like
the headline queries, it splits a line at its quotes, and groups by text that it does not parse.
"""

import argparse
import json
from datetime import UTC, datetime

from . import Query, clickhouse, duckdb, time_query
from .job import QUOTE_DELIMITED_COLUMNS, quote_sql

ROW_LIMIT = 20
CLICKHOUSE_KEYS = {
    "path": "cutQueryString(splitByChar(' ', part[2], 2)[2])",
    "address": "substring(line, 1, position(line, ' ') - 1)",
    "hour": "substring(line, position(line, '[') + 1, 14)",
}
DUCKDB_KEYS = {
    "path": "split_part(split_part(request, ' ', 2), '?', 1)",
    "address": "split_part(start, ' ', 1)",
    "hour": "substring(start, instr(start, '[') + 1, 14)",
}


def build_ranking_query(
    keys: list[str], expressions: dict[str, str], size: str, source: str
) -> str:
    columns = ", ".join(f"{expressions[key]} AS {key}" for key in keys)
    return f"""SELECT {columns}, count(*) AS hits, sum({size}) FROM {source}
        GROUP BY {", ".join(keys)} ORDER BY hits DESC LIMIT {ROW_LIMIT}"""


def prepare_clickhouse_query(path: str, keys: list[str]) -> Query:
    size = "toUInt32OrZero(substring(part[3], 6, length(part[3]) - 6))"
    source = f"file({quote_sql(path)}, LineAsString)"
    sql = f"""WITH splitByChar('"', line, 3) AS part
        {build_ranking_query(keys, CLICKHOUSE_KEYS, size, source)}
        SETTINGS input_format_parallel_parsing = 0"""
    connection = clickhouse.connect()
    return lambda: [line.split("\t") for line in str(connection.query(sql, "TSVRaw")).splitlines()]


def prepare_duckdb_query(path: str, keys: list[str]) -> Query:
    columns = dict.fromkeys(QUOTE_DELIMITED_COLUMNS, "VARCHAR")
    source = f"""read_csv({quote_sql(path)}, header = false, auto_detect = false, escape = '',
        delim = '"', quote = '', columns = {columns})"""
    sql = build_ranking_query(keys, DUCKDB_KEYS, "try_cast(middle[6:] AS UINTEGER)", source)
    connection = duckdb.connect()
    return lambda: duckdb.fetch_rows(connection, sql)


QUERIES = {"ClickHouse": prepare_clickhouse_query, "DuckDB": prepare_duckdb_query}


def format_value(key: str, text: str) -> str:
    """Writes an hour as crawltally's JSON does. The generated log is in UTC."""
    if key != "hour":
        return text
    return datetime.strptime(text, "%d/%b/%Y:%H").replace(tzinfo=UTC).strftime("%FT%TZ")


def main() -> None:
    """Prints the rows and the median time, which excludes loading the engine."""
    parser = argparse.ArgumentParser()
    parser.add_argument("engine", choices=QUERIES)
    parser.add_argument("path")
    parser.add_argument("--by", required=True)
    parser.add_argument("--runs", type=int, required=True)
    args = parser.parse_args()
    keys = args.by.split(",")
    query = QUERIES[args.engine](args.path, keys)
    rows = [
        [*map(format_value, keys, values), int(hits), int(size or 0)]
        for *values, hits, size in query()
    ]
    print(json.dumps({"seconds": time_query(query, args.runs), "rows": rows}))


if __name__ == "__main__":
    main()
