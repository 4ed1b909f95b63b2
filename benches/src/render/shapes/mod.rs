//! JSON records as production systems write them: wide, with optional keys, arrays of varying
//! length, and headers in varying order. No fixed template fits them.

mod aws_waf;
mod azure;
mod caddy;
mod cloudflare;
mod exchange;
mod google_cloud;
mod json_writer;
mod vercel;

use clap::ValueEnum;

use super::escape::Escape;
use super::formats::enum_with_all;
use crate::request::Request;
use exchange::Exchange;
use json_writer::JsonWriter;

enum_with_all!(
    /// A vendor's JSON log, with the keys and the variation that it has in production.
    Shape {
        /// Logpush with about 50 fields, Bot Management and custom request headers
        Cloudflare,
        /// All request and response headers, in random order
        Caddy,
        /// A load balancer with Cloud CDN and Cloud Armor
        GoogleCloud,
        /// Front Door, as written to a storage account
        Azure,
        /// A log drain, with up to three entries for each request
        Vercel,
        /// A web ACL with Bot Control. Logs neither the status nor the size of a response
        AwsWaf,
    }
);

/// Renders requests in one [`Shape`].
pub(super) struct ShapeRenderer {
    shape: Shape,
    json: JsonWriter,
}

impl ShapeRenderer {
    pub(super) fn new(shape: Shape) -> Self {
        let escape = match shape {
            Shape::Cloudflare => Escape::JsonHtml,
            _ => Escape::Json,
        };
        let json = JsonWriter::new(escape);
        Self { shape, json }
    }

    /// Appends the records of `request` to `output`, with a newline between two records.
    pub(super) fn write(&mut self, request: &Request, output: &mut Vec<u8>) {
        let write_records = match self.shape {
            Shape::Cloudflare => cloudflare::write_record,
            Shape::Caddy => caddy::write_record,
            Shape::GoogleCloud => google_cloud::write_record,
            Shape::Azure => azure::write_record,
            Shape::Vercel => vercel::write_records,
            Shape::AwsWaf => aws_waf::write_record,
        };
        write_records(&mut self.json, &Exchange::new(request));
        self.json.drain_into(output);
    }
}
