//! The errors of scraper detection.

use std::io;
use std::path::{Path, PathBuf};

use crawltally_render::units::{format_count, format_list};

use crate::page_view::MAX_PAGE_VIEWS;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "the logs contain more than {} page views, the most that hunt keeps in memory; \
         select fewer with --since, --until or --host",
        format_count(MAX_PAGE_VIEWS as u64)
    )]
    TooManyPageViews,
    #[error(
        "unknown suspect `{id}`; pass the same logs and flags as for `hunt`. Suspects found: {}",
        if known_ids.is_empty() { "none".into() } else { format_list(known_ids, 10) }
    )]
    UnknownSuspect { id: String, known_ids: Vec<String> },
    #[error("cannot write evidence to {}", path.display())]
    Evidence { path: PathBuf, source: io::Error },
    #[error(
        "{0} is in the evidence directory and would be read as a log; choose an --evidence directory outside the inputs"
    )]
    EvidenceAmongInputs(String),
    #[error("cannot write {}: it is an input file; choose another --evidence directory", .0.display())]
    EvidenceReplacesInput(PathBuf),
    #[error(
        "cannot write {}: it was edited, or is not in the evidence's manifest; choose another --evidence directory, or delete it first", .0.display()
    )]
    EvidenceReplacesFile(PathBuf),
}

impl Error {
    /// Returns a function that converts an I/O error at `path` to [`Error::Evidence`].
    pub(crate) fn wrap_io_error(path: &Path) -> impl Fn(io::Error) -> Self {
        |source| Self::Evidence {
            path: path.to_owned(),
            source,
        }
    }
}
