//! Integration tests of the crate's public API.

mod changed_layouts;
mod collectors;
mod detection;
mod durations;
mod generated_logs;
mod hosted_logs;
mod inference;
mod joined_records;
mod json;
mod json_properties;
mod json_reference;
mod layouts;
mod random_layouts;
mod support;
mod tables;
mod untrusted_input;
mod vectorized;
mod vendors;
mod wrappers;
