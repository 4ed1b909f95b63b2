#!/bin/sh
# Records how the ../store-v1-*.sql fixtures were made. Each is a dump of a store written by commit
# 1bec1a9, and the .json file beside it holds the figures of that binary's report.
# The fixtures stand for users' stores: add new ones, but never regenerate an existing one.
#
# Usage: generate.sh BINARY_OF_1bec1a9 OUTPUT_DIRECTORY (both absolute)
set -eu
binary=$1 output_directory=$2

# Stores record absolute paths and hash modification times, so both are fixed.
work_directory=/srv/example
mkdir "$work_directory"
trap 'rm -r "$work_directory"' EXIT
cp -R "$(dirname "$0")/." "$work_directory"
cd "$work_directory"
find . -type f -exec touch -d 2026-12-08T00:00:00Z {} +

# Accepts exit codes 1 (findings) and 3 (some inputs failed).
run_crawltally() {
    env -i HOME="$work_directory" "$binary" "$@" || [ $? -ne 2 ]
}

ingest_logs() {
    store=$1
    shift
    run_crawltally ingest --store "$store.db" --ranges ranges "$@"
}

select_stored_figures='
import json, sys
report = json.load(sys.stdin)
for bot in report["bots"]:
    for catalogue_key in ("ai", "attributed", "obeys"):
        del bot[catalogue_key]
report["hosts"] = [{key: host[key] for key in ("name", "hits")} for host in report["hosts"]]
keys = """period timezone lines totals clients bots hosts days referrals user_fetched_pages
    unfamiliar_agents robots rejected_lines inputs""".split()
print("{\n" + ",\n".join(f"{json.dumps(key)}: {json.dumps(report[key])}" for key in keys) + "\n}")
'

dump_store() {
    {
        echo "-- A version 1 store: $2. See store-v1-inputs/generate.sh."
        echo "PRAGMA application_id = $(sqlite3 "$1.db" 'PRAGMA application_id');"
        echo "PRAGMA user_version = $(sqlite3 "$1.db" 'PRAGMA user_version');"
        sqlite3 "$1.db" .dump
    } > "$output_directory/store-v1-$1.sql"
    run_crawltally report --store "$1.db" --format json --full |
        python3 -c "$select_stored_figures" > "$output_directory/store-v1-$1.json"
}

ingest_logs failures failures failures/unknown.txt
dump_store failures "failed and partly counted logs"

ingest_logs remarks remarks
run_crawltally report --store remarks.db -o report.json --fail-on info --only-new
dump_store remarks "every key of logs.remarks, and announced findings"

ingest_logs clients clients --robots robots.txt
run_crawltally report --store clients.db -o report.json --fail-on info --only-new
run_crawltally report --store clients.db -o report.json --fail-on warning --only-new \
    --since 2026-12-05 --until 2026-12-07 --host www.example.com --bot GPTBot \
    --purpose training --verdict verified,spoofed
dump_store clients "every client kind and top-k list, and announced findings"

# DuckDB 2.0.1 wrote this file.
ingest_logs parquet parquet
dump_store parquet "a Parquet file with a column of each type"

ingest_logs pruned servers/a.log
run_crawltally prune --store pruned.db --before 2026-12-06
dump_store pruned "a pruned day"

ingest_logs a servers/a.log
ingest_logs b servers/b.log failures/bad-start.gz
run_crawltally merge --store merged.db a.db b.db
dump_store merged "the merge of two stores"

# The last line of a file is held back only if the file was modified within a day of the run,
# which was on 2027-01-08.
touch -d 2027-01-08T12:00:00Z unfinished.log
ingest_logs stamps servers/a.log "$work_directory/unfinished.log"
dump_store stamps "a stamp of a counted file, and one of a file with an unfinished line"
