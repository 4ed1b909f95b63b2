//! Extracts the partition columns that Hive, Spark and DuckDB encode in directory names, such as
//! `date=2026-12-01/`.

use std::fs;
use std::path::{self, is_separator};

use parquet::schema::types::SchemaDescriptor;
use percent_encoding::percent_decode_str;

/// The partition values that Hive and DuckDB use for null.
const NULL_VALUES: [&str; 2] = ["__HIVE_DEFAULT_PARTITION__", "NULL"];

/// Returns the key and value of each partition directory in `path`. If a key is repeated, a column
/// in `schema` takes precedence, and then the innermost directory.
pub(super) fn parse_partition_columns(
    path: &str,
    schema: &SchemaDescriptor,
) -> Vec<(String, String)> {
    let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let file_columns = schema.root_schema().get_fields().iter();
    let mut seen_keys: Vec<&str> = file_columns.map(|column| column.name()).collect();
    let (directories, mut columns) = (list_parent_directories(path), Vec::new());
    for (key, value) in directories
        .iter()
        .rev()
        .filter_map(|directory| directory.split_once('='))
    {
        let is_duplicate = seen_keys.iter().any(|name| name.eq_ignore_ascii_case(key));
        seen_keys.push(key);
        if !is_duplicate && !is_time_key(key) && !NULL_VALUES.contains(&value) {
            columns.push((decode(key), decode(value)));
        }
    }
    columns
}

/// Returns the directory names, outermost first. A store identifies a file by its text, so the
/// result must not depend on the working directory, or on the link that the file is reached by.
fn list_parent_directories(name: &str) -> Vec<String> {
    let (Ok(canonical_path), Ok(absolute_path)) = (fs::canonicalize(name), path::absolute(name))
    else {
        return split_parent_directories(name);
    };
    [canonical_path, absolute_path]
        .map(|path| split_parent_directories(&path.to_string_lossy()))
        .concat()
}

fn split_parent_directories(path: &str) -> Vec<String> {
    let mut directories = Vec::new();
    for component in path.split(is_separator) {
        match component {
            ".." => drop(directories.pop()),
            _ => directories.push(component.to_owned()),
        }
    }
    directories.pop();
    directories
}

/// A time partition spans an hour or a day, so it must not override the column with the exact time.
fn is_time_key(key: &str) -> bool {
    let key = key.to_ascii_lowercase();
    key.contains("time") || key == "ts"
}
