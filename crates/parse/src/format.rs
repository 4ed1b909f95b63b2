//! The detected format of a file.

use std::fmt;
use std::sync::Arc;

use crate::definition::FormatDefinition;
use crate::duration::DurationKind;
use crate::field::{Field, FieldSet};
use crate::infer::changed_layout::ChangedLayouts;
use crate::registry::FormatRegistry;
use crate::table::Table;
use crate::value::captures::Captures;
use crate::wrapper::Wrapper;

/// The format of a log file. Cheap to clone.
#[derive(Clone)]
pub struct LogFormat(pub(crate) Arc<DetectedFormat>);

pub(crate) struct DetectedFormat {
    pub registry: Arc<FormatRegistry>,
    pub syntax: Syntax,
    pub name: &'static str,
    /// The fields present in the head of the file.
    pub fields: FieldSet,
    /// Set if `fields` has `Field::Duration`, except in a file without records.
    pub duration_kind: Option<DurationKind>,
    /// Outermost first.
    pub wrappers: Vec<Wrapper>,
    /// The brace depth of the records, if they are JSON that is not one record per line.
    pub record_depth: Option<usize>,
    pub captures: Captures,
    /// The format string of the head's layout, if it was inferred.
    pub inferred_layout: Option<String>,
    /// Why the extra columns of a known layout are not read.
    pub ambiguity: Option<String>,
    /// Set if the layout of a line that does not match the head's is inferred.
    pub changed_layouts: Option<ChangedLayouts>,
}

/// The syntax with which each record is parsed first.
#[derive(Clone)]
pub(crate) enum Syntax {
    Registered(FormatId),
    Table(Arc<Table>, Header),
}

/// The index of a layout or key map in the [`FormatRegistry`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum FormatId {
    Layout(usize),
    Json(usize),
}

/// How a table declares its column names.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Header {
    /// `#Fields:` directives.
    W3c,
    /// A row of column names, possibly below title lines.
    Row,
    None,
}

impl DetectedFormat {
    pub fn new(registry: &Arc<FormatRegistry>, syntax: Syntax, fields: FieldSet) -> Self {
        let duration_format = match &syntax {
            Syntax::Table(table, _) => table.duration_format,
            Syntax::Registered(_) => None,
        };
        let mut detected = Self {
            duration_kind: duration_format.map(|format| format.kind),
            registry: registry.clone(),
            syntax,
            name: "",
            fields,
            wrappers: Vec::new(),
            record_depth: None,
            captures: Captures::default(),
            inferred_layout: None,
            ambiguity: None,
            changed_layouts: None,
        };
        detected.name = match (detected.definition().name.as_str(), &detected.syntax) {
            ("generic", Syntax::Registered(FormatId::Layout(_))) => "custom",
            ("generic", Syntax::Registered(FormatId::Json(_))) => "json",
            ("generic", Syntax::Table(_, Header::W3c)) => "w3c",
            ("generic", Syntax::Table(table, _)) if table.delimiter == b'\t' => "tsv",
            ("generic", Syntax::Table(..)) => "csv",
            (name, _) => name,
        };
        detected
    }

    pub fn set_inferred_layout(&mut self, format: String) {
        self.inferred_layout = Some(format);
        if self.name == "custom" {
            self.name = "inferred";
        }
    }

    /// Describes the layouts that have been inferred so far.
    fn describe_inference(&self) -> impl Iterator<Item = String> {
        let head = (self.inferred_layout.iter())
            .map(|format| format!("The layout was inferred as --log-format '{format}'"));
        let changes = (self.changed_layouts.iter()).flat_map(ChangedLayouts::describe_changes);
        let ambiguity =
            (self.ambiguity.iter()).map(|cause| format!("Some columns are not read. {cause}"));
        head.chain(changes).chain(ambiguity)
    }

    pub fn definition(&self) -> &'static FormatDefinition {
        match self.syntax {
            Syntax::Registered(FormatId::Layout(index)) => {
                self.registry.layouts()[index].definition
            }
            Syntax::Registered(FormatId::Json(index)) => self.registry.key_maps()[index].definition,
            Syntax::Table(ref table, _) => table.definition,
        }
    }
}

impl LogFormat {
    pub fn name(&self) -> &str {
        self.0.name
    }

    /// The format string of the head's layout, if it was inferred. `--log-format` accepts it.
    pub fn inferred_layout(&self) -> Option<&str> {
        self.0.inferred_layout.as_deref()
    }

    /// The names of the wrappers around each record, outermost first, such as `syslog` or `docker`.
    pub fn wrappers(&self) -> impl Iterator<Item = &'static str> {
        self.0.wrappers.iter().map(|wrapper| wrapper.name())
    }

    /// Whether the head of the file has this field.
    pub fn has_field(&self, field: Field) -> bool {
        self.0.fields.contains(field)
    }

    /// What [`Request::duration_micros`](crate::Request::duration_micros) measures, or `None` if the
    /// head of the file has no durations.
    pub fn duration_kind(&self) -> Option<DurationKind> {
        self.0.duration_kind
    }

    /// Whether this is a CDN's own log, in which the peer is the client.
    pub fn is_peer_client(&self) -> bool {
        self.0.definition().is_peer_client
    }

    /// User-facing warnings about what may distort the figures from this file. They include the
    /// layouts inferred from the lines that have been parsed.
    pub fn caveats(&self) -> Vec<String> {
        let has_keys = !matches!(self.0.syntax, Syntax::Registered(FormatId::Layout(_)));
        let unmatched_keys = self
            .0
            .registry
            .user_keys
            .iter()
            .filter(|(field, _)| has_keys && !self.has_field(*field));
        let unmatched_keys = unmatched_keys.map(|(field, key)| {
            format!(
                "--field {}={key} names a key that is not in the first records.",
                field.name()
            )
        });
        self.0
            .definition()
            .caveats
            .iter()
            .cloned()
            .chain(unmatched_keys)
            .chain(self.0.describe_inference())
            .collect()
    }

    /// The server configuration that adds `field` to the log, if known.
    pub fn remedy(&self, field: Field) -> Option<&'static str> {
        const LAYOUT_DURATION_REMEDY: &str = "nginx: end the format with $upstream_response_time, or with $request_time if nginx is not a proxy\n\
            Apache: end the format with %D\n\
            then pass the format to --log-format";
        const LAYOUT_SIGNATURE_REMEDY: &str = r#"nginx: end the format with "$http_signature" "$http_signature_input" "$http_signature_agent"
Apache: end the format with \"%{Signature}i\" \"%{Signature-Input}i\" \"%{Signature-Agent}i\"
then pass the format to --log-format"#;
        let definition = self.0.definition();
        let is_server_layout = definition.fields.is_empty() && !definition.is_peer_client;
        let default = match field {
            Field::Duration if is_server_layout => Some(LAYOUT_DURATION_REMEDY),
            Field::Signature if is_server_layout && definition.is_web_server_layout() => {
                Some(LAYOUT_SIGNATURE_REMEDY)
            }
            _ => None,
        };
        definition
            .remedies
            .get(&field)
            .map(String::as_str)
            .or(default)
    }
}

impl fmt::Debug for LogFormat {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter
            .debug_tuple("LogFormat")
            .field(&self.0.name)
            .field(&self.0.wrappers)
            .finish()
    }
}
