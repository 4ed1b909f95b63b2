//! Tests that run the binary on small logs.

#[path = "../support/mod.rs"]
mod support;

mod alerts;
mod bad_input;
mod block;
mod block_selection;
mod catalogue;
mod challenges;
mod counts;
mod filters;
mod findings;
mod floods;
mod formats;
mod generated_sites;
mod guards;
mod guides;
mod html;
mod hunt;
mod hunt_statements;
mod identity;
mod lines;
mod manual;
mod monitoring;
mod origin_time;
mod outputs;
mod parquet_columns;
mod reading;
mod redaction;
mod robots;
mod robots_doubts;
mod robots_simulation;
mod sampling;
mod store;
mod time_window;
mod top;
mod top_counts;
mod training_opt_out;
