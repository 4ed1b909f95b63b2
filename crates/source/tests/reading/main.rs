//! Reads temporary files through the public API, and compares the delivered text with their contents.

mod containers;
mod discovery;
mod lines;
mod parquet;
mod parquet_columns;
mod recorder;
