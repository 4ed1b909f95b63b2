//! Tests that a Parquet file that is read as columns gives the same results as its rows as text.

use std::ops::Range;
use std::sync::Arc;

use parquet::data_type::{ByteArray, ByteArrayType};
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;
use serde_json::{Value, json};

use crate::support::{FIREFOX, GPTBOT, Sandbox, format_line, split_words};

const ROWS_PER_GROUP: usize = 1_500;

/// A column's name, and its value in the row with a given index.
type Column = (&'static str, fn(usize) -> Option<Vec<u8>>);

fn to_value(text: impl ToString) -> Option<Vec<u8>> {
    Some(text.to_string().into_bytes())
}

const CLOUDFLARE_COLUMNS: [Column; 11] = [
    ("RayID", |index| to_value(format!("ray-{index}-end"))),
    ("EdgeStartTimestamp", |index| {
        to_value(1_796_428_800 + index)
    }),
    ("ClientIP", |index| {
        to_value(format!("192.0.2.{}", index % 200))
    }),
    ("ClientRequestURI", |index| match index % 7 {
        0 => to_value(format!("/é/\"quoted\"/back\\u0041slash/{index}")),
        1 if index < 100 => Some(b"/invalid-\xff".to_vec()),
        _ => to_value(format!("/page-{index}-end")),
    }),
    ("ClientRequestUserAgent", |index| {
        [Some(GPTBOT), Some(FIREFOX), Some(""), None][index % 4].and_then(to_value)
    }),
    ("EdgeResponseStatus", |index| {
        to_value([200, 404, 503][index % 3])
    }),
    ("EdgeResponseBytes", |index| {
        to_value(index).filter(|_| index % 11 > 0)
    }),
    ("EdgeResponseBodyBytes", |_| to_value(1)),
    ("OriginResponseTime", |_| to_value(7_000_000)),
    ("OriginResponseDurationMs", |index| {
        [None, to_value(""), to_value(30)][index % 3].clone()
    }),
    ("ClientRequestSource", |index| {
        to_value(if index % 50 == 9 {
            "edgeWorkerFetch"
        } else {
            "eyeball"
        })
    }),
];

/// Returns an uncompressed file of nullable strings, whose dictionaries fill up in each row group.
fn build_parquet(columns: &[Column], rows: Range<usize>) -> Vec<u8> {
    let fields = columns
        .iter()
        .map(|(name, _)| format!("optional binary {name} (STRING);"));
    let schema = parse_message_type(&format!("message log {{ {} }}", String::from_iter(fields)));
    let properties = WriterProperties::builder()
        .set_write_batch_size(100)
        .set_dictionary_page_size_limit(4_000);
    let mut writer = SerializedFileWriter::new(
        Vec::new(),
        Arc::new(schema.unwrap()),
        Arc::new(properties.build()),
    )
    .unwrap();
    for indexes in Vec::from_iter(rows).chunks(ROWS_PER_GROUP) {
        let mut row_group = writer.next_row_group().unwrap();
        for (_, get_value) in columns {
            let values = indexes.iter().map(|&index| get_value(index));
            let levels = Vec::from_iter(values.clone().map(|value| i16::from(value.is_some())));
            let values = Vec::from_iter(values.flatten().map(ByteArray::from));
            let mut column = row_group.next_column().unwrap().unwrap();
            (column
                .typed::<ByteArrayType>()
                .write_batch(&values, Some(&levels), None))
            .unwrap();
            column.close().unwrap();
        }
        row_group.close().unwrap();
    }
    writer.into_inner().unwrap()
}

fn format_json_lines(columns: &[Column], rows: Range<usize>) -> String {
    let format_row = |index| {
        let members = columns.iter().map(|(name, get_value)| {
            let value = get_value(index).map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
            format!("\"{name}\":{}", json!(value))
        });
        format!("{{{}}}\n", Vec::from_iter(members).join(","))
    };
    rows.map(format_row).collect()
}

/// Runs `command` on files with the given rows, as Parquet and as JSON lines. Asserts that the
/// outputs are equal, and returns them.
#[track_caller]
fn compare_with_text(columns: &[Column], files: &[Range<usize>], command: &str) -> Value {
    let [parquet_output, text_output] = [true, false].map(|is_parquet| {
        let sandbox = Sandbox::with_gptbot_list();
        for (index, rows) in files.iter().cloned().enumerate() {
            let content = match is_parquet {
                true => build_parquet(columns, rows),
                false => format_json_lines(columns, rows).into(),
            };
            sandbox.write(format!("logs/{index}"), content);
        }
        sandbox.json(&split_words(&format!("{command} logs --ranges ranges")))
    });
    for (key, expected) in text_output.as_object().unwrap() {
        assert_eq!(&parquet_output[key], expected, "{command}: {key}");
    }
    parquet_output
}

#[test]
fn nulls_escapes_subrequests_and_fallback_durations_match_text() {
    let files = [0..4_000, 10_000..12_000];
    let report = compare_with_text(&CLOUDFLARE_COLUMNS, &files, "report --full");
    assert_eq!(report["totals"]["hits"], 5_880);
    let top = "top --by path,agent,status --top 0 --field bytes=EdgeResponseBodyBytes";
    assert_eq!(
        compare_with_text(&CLOUDFLARE_COLUMNS, &files, top)["totals"]["bytes"],
        5_880
    );
}

#[test]
fn rejected_rows_have_their_row_numbers_and_all_columns() {
    let mut columns = CLOUDFLARE_COLUMNS;
    columns[5].1 = |index| {
        to_value(if matches!(index, 2_700 | 3_001) {
            "bad"
        } else {
            "200"
        })
    };
    let report = compare_with_text(&columns, &[0..4_000, 9_000..9_010], "report --full");
    let samples = report["rejected_lines"].as_array().unwrap();
    assert_eq!(
        Vec::from_iter(samples.iter().map(|sample| &sample["line"])),
        [2_701, 3_002]
    );
    assert!(samples[0]["text"].as_str().unwrap().contains("RayID"));
}

#[test]
fn copies_prefixes_and_overlapping_files_count_once() {
    for files in [
        [0..4_000, 0..4_000],
        [0..2_000, 0..4_000],
        [0..4_000, 0..2_000],
        [0..3_000, 1_000..4_000],
    ] {
        for command in ["report --threads 1", "top --by status --threads 2"] {
            let output = compare_with_text(&CLOUDFLARE_COLUMNS, &files, command);
            assert_eq!(output["totals"]["hits"], 3_920, "{files:?}");
        }
    }
}

#[test]
fn repeated_keys_and_whole_lines_in_a_column_match_text() {
    let mut repeated_key = CLOUDFLARE_COLUMNS;
    repeated_key[7].0 = "edge_response_bytes";
    let whole_lines: [Column; 1] = [("message", |index| {
        let time = jiff::Timestamp::from_second(1_796_428_800 + index as i64).unwrap();
        to_value(format_line("192.0.2.1", &time.to_string(), "/", 200, GPTBOT).trim())
    })];
    for columns in [&repeated_key[..], &whole_lines] {
        compare_with_text(columns, &[0..3_000, 5_000..5_010], "top --by bot");
    }
}

#[test]
fn partition_directory_supplies_a_field() {
    let sandbox = Sandbox::new();
    let file = build_parquet(&CLOUDFLARE_COLUMNS, 0..4_000);
    sandbox.write("logs/ClientRequestHost=www%2Eexample.com/a.parquet", file);
    let rows = &sandbox.json(&["top", "logs", "--by", "host"])["rows"];
    assert_eq!(
        json!([rows[0]["host"], rows[0]["hits"]]),
        json!(["www.example.com", 3_920])
    );
}

/// Returns the exit code and the hits of a report on a file in which the length prefix of `value`
/// is invalid, and the number of requests that `lines` prints for it.
fn read_corrupt_file(value: &str) -> (i32, u64, u64) {
    let (sandbox, mut file) = (Sandbox::new(), build_parquet(&CLOUDFLARE_COLUMNS, 0..6_000));
    let mut windows = file.windows(value.len());
    let offset = windows
        .position(|window| window == value.as_bytes())
        .unwrap();
    file[offset - 1] = 0x7f;
    sandbox.write("a.parquet", file);
    let output = sandbox.run(&["report", "a.parquet", "--format", "json"]);
    let hits = output.json()["totals"]["hits"].as_u64().unwrap();
    let line_count = sandbox.run(&["lines", "a.parquet"]).stdout.lines().count();
    (output.code, hits, line_count as u64)
}

#[test]
fn corrupt_column_ends_the_file_only_if_a_field_needs_it() {
    let (exit_code, hits, line_count) = read_corrupt_file("/page-2502-end");
    assert_eq!((exit_code, hits), (3, line_count));
    assert!((2_000..2_502).contains(&hits), "{hits}");
    let (exit_code, hits, line_count) = read_corrupt_file("ray-2502-end");
    assert_eq!((exit_code, hits), (0, 5_880));
    assert!(line_count < 2_502);
}
