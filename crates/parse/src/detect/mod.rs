//! Detects a file's format from its first records. The result does not depend on other files.

mod csv_export;
pub(crate) mod error;
mod inferred_layouts;
mod leading_fields;
mod prefixed_records;
mod sampler;
mod tables;

use std::cell::RefCell;
use std::sync::Arc;

use crate::detect::error::DetectionError;
use crate::detect::sampler::FormatSampler;
use crate::format::LogFormat;
use crate::format_error::FormatError;
use crate::json::parser::JsonParser;
use crate::lines;
use crate::parser::Parser;
use crate::registry::{DetectorOptions, FormatRegistry};
use crate::rejection::{RejectedRecord, Rejection};
use crate::value::date_formats::DateOrder;

/// Detects the formats of files. One detector can be shared between threads.
pub struct Detector {
    registry: Arc<FormatRegistry>,
    /// The registry with each order of day and month. Empty if the user specified the order.
    by_date_order: Vec<Arc<FormatRegistry>>,
}

thread_local! {
    /// Reused for its key cache, which does not affect results.
    static JSON_PARSER: RefCell<JsonParser> = RefCell::default();
}

impl Detector {
    pub fn new(options: DetectorOptions) -> Result<Self, FormatError> {
        let create_registry = |date_order| {
            let options = DetectorOptions {
                date_order,
                ..options.clone()
            };
            FormatRegistry::new(options).map(Arc::new)
        };
        let orders = [DateOrder::DayFirst, DateOrder::MonthFirst].into_iter();
        let orders = orders.filter(|_| options.date_order.is_none());
        Ok(Self {
            registry: create_registry(options.date_order)?,
            by_date_order: orders
                .map(Some)
                .map(create_registry)
                .collect::<Result<_, _>>()?,
        })
    }

    /// Detects the format from `head`, which is the start of the file, or all of it if
    /// `is_complete`.
    pub fn detect(&self, head: &[u8], is_complete: bool) -> Result<LogFormat, DetectionError> {
        let complete_lines = lines::trim_partial_line(head, is_complete);
        let detect_with = |registry: &Arc<FormatRegistry>| {
            let detected = JSON_PARSER.with_borrow_mut(|json_parser| {
                let mut sampler = FormatSampler {
                    registry,
                    json_parser,
                    is_inside_prefix: false,
                };
                let known = sampler.detect_format(head, complete_lines);
                sampler.apply_inference(complete_lines, known)
            });
            detected.map(|detected| LogFormat(Arc::new(detected)))
        };
        let error = match detect_with(&self.registry) {
            Ok(format) => return Ok(format),
            Err(cause) => DetectionError::diagnose(&self.registry, complete_lines, cause),
        };
        if !error.resembles_access_log() {
            return Err(error);
        }
        // Try both date orders: a day after the 12th is invalid in one of them.
        let count_invalid_times = |format: &LogFormat| {
            let (mut parser, (text, context)) =
                (Parser::default(), format.frame_head(head, is_complete));
            let chunk = parser.parse(format, &context, text);
            let is_invalid_time =
                |rejected: &&RejectedRecord| rejected.reason == Rejection::InvalidTime;
            chunk.rejected().iter().filter(is_invalid_time).count()
        };
        let formats = self.by_date_order.iter().flat_map(detect_with);
        let mut formats: Vec<_> = formats
            .map(|format| (count_invalid_times(&format), format))
            .collect();
        formats.sort_by_key(|(invalid_count, _)| *invalid_count);
        match &formats[..] {
            [(_, only)] => Ok(only.clone()),
            [(0, best), (1.., _)] => Ok(best.clone()),
            _ => Err(error),
        }
    }
}
