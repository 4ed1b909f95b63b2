"""Polars's query. Unless `job.stock` is set, it splits a combined line at its quotes."""

from typing import Any

from ..validation import TOKENS
from . import Query, Rows
from .job import COLUMNS_BEFORE_STATUS, JSON_LAYOUTS, QUOTE_DELIMITED_COLUMNS, Job


def prepare_narrow(job: Job) -> dict[str, Query]:
    import polars as pl  # type: ignore[import-not-found, unused-ignore]

    def scan_log() -> Any:
        """Returns a lazy frame with the columns agent, status and size."""
        schema: dict[str, Any]
        if job.layout == "caddy":
            request = pl.Struct({"headers": pl.Struct({"User-Agent": pl.List(pl.String)})})
            schema = {"request": request, "status": pl.UInt16, "size": pl.Int64}
            agents = pl.col("request").struct["headers"].struct["User-Agent"]
            return pl.scan_ndjson(job.path, schema=schema).with_columns(agent=agents.list.first())
        if job.layout == "cloudflare":
            types = {"agent": pl.String, "status": pl.UInt16, "size": pl.Int64}
            keys = {field: JSON_LAYOUTS[job.layout].paths[field] for field in types}
            schema = {keys[field]: data_type for field, data_type in types.items()}
            return pl.scan_ndjson(job.path, schema=schema).select(**keys)
        if job.stock:
            schema = dict.fromkeys(COLUMNS_BEFORE_STATUS, pl.String) | {"status": pl.UInt16}
            schema |= {"size": pl.Int64, "referrer": pl.String, "agent": pl.String}
            return pl.scan_csv(
                job.path, separator=" ", has_header=False, null_values={"size": "-"}, schema=schema
            )
        schema = dict.fromkeys(QUOTE_DELIMITED_COLUMNS, pl.String)
        middle = pl.col("middle").str
        size = middle.slice(5).str.strip_suffix(" ").cast(pl.Int64, strict=False)
        return pl.scan_csv(
            job.path, separator='"', quote_char=None, has_header=False, schema=schema
        ).select("agent", status=middle.slice(1, 3), size=size)

    def run_query() -> Rows:
        log, agent = scan_log(), pl.col("agent").str
        if job.unique_agents:
            token = agent.extract_many(list(TOKENS), leftmost=True).list.first()
            log = log.group_by(token, "status").agg(pl.len(), pl.sum("size"))
        else:
            log = log.group_by("agent", "status").agg(pl.len(), pl.sum("size"))
            token = agent.extract("|".join(TOKENS), 0)
            log = log.group_by(token, "status").agg(pl.sum("len", "size"))
        return list(log.collect(engine="streaming").rows())

    return {"streaming": run_query}
