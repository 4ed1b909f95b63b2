//! The reasons for which no layout is inferred.

use super::assignment::Assignment;
use super::format_string::write_format_string;
use super::sample::ColumnSample;
use crate::field::Field;
use crate::rejection::Rejection;

/// The variants are in ascending order of how far inference got.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
pub(crate) enum InferenceError {
    #[error("The lines cannot be split into columns.")]
    NoColumns,
    #[error("The number of columns varies from line to line.")]
    VariableColumns,
    #[error("No column has {0}.")]
    MissingColumn(&'static str),
    #[error("In the timestamps, {}.", Rejection::AmbiguousDate)]
    AmbiguousDate,
    #[error("The user agent has no quotes, so its end cannot be determined.")]
    UnquotedUserAgent,
    #[error("The columns are recognised, but their separators also occur within values.")]
    AmbiguousSeparators,
    #[error("Each line has two records, with no line feed between them.")]
    JoinedRecords,
    #[error("{0}")]
    AmbiguousColumns(String),
}

impl InferenceError {
    /// Whether the message names the flag that resolves the error.
    pub fn has_remedy(&self) -> bool {
        matches!(self, Self::AmbiguousDate | Self::AmbiguousColumns(_))
    }

    /// Describes the ambiguities of `assignment`, with a format string for each resolution of the
    /// first one.
    pub(super) fn from_ambiguities(sample: &ColumnSample, assignment: &Assignment) -> Self {
        const MAX_FORMAT_STRINGS: usize = 4;
        let mut sentences = Vec::new();
        for (field, indexes) in &assignment.ambiguities {
            let mut numbers = Vec::from_iter(indexes.iter().map(|index| (index + 1).to_string()));
            let last_number = numbers.pop().unwrap_or_default();
            sentences.push(format!(
                "Columns {} and {last_number} could each be {}.",
                numbers.join(", "),
                describe_field(*field)
            ));
        }
        let (field, indexes) = &assignment.ambiguities[0];
        for &index in indexes.iter().take(MAX_FORMAT_STRINGS) {
            let mut fields = assignment.fields.clone();
            fields.swap(indexes[0], index);
            // The other candidate for the peer may be the server's own IP address, and must then not
            // be read as a forwarded one.
            if *field == Field::Address {
                let other_indexes = indexes.iter().filter(|&&other| other != index);
                other_indexes.for_each(|&other| fields[other] = None);
            }
            sentences.push(format!(
                "If column {} is {}, pass --log-format '{}'.",
                index + 1,
                describe_field(*field),
                write_format_string(sample, &fields)
            ));
        }
        Self::AmbiguousColumns(sentences.join(" "))
    }
}

fn describe_field(field: Field) -> String {
    match field {
        Field::Address => "the client's IP address".into(),
        Field::ForwardedFor => "X-Forwarded-For".into(),
        Field::Bytes => "the response size".into(),
        _ => format!("the {}", field.name()),
    }
}
