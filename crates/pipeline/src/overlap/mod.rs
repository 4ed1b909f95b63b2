//! Finds the requests that several logs share, wherever they are in each, so that they count once.
//!
//! 1. `screening` selects the streams that may overlap, at a few nanoseconds a line. An ingest skips
//!    this step, because it needs the digests of all requests anyway.
//! 2. `recorder` reduces each request of those streams to a `digest`, and groups the digests by hour.
//! 3. `relations` decides which pairs of logs hold the same requests, from the `evidence` of each.
//! 4. `resolution` selects the copies to leave out.
//! 5. `exclusions` removes them while the scan reads the streams again.
//!
//! `planning` runs steps 3 and 4 for a scan, and `coverage` for two stores.
//! `undecided` describes the requests that stay counted although another log may have them.

mod coverage;
mod digest;
mod disjoint_inputs;
mod evidence;
mod exclusions;
mod index;
mod line_sample;
mod logs;
mod matching;
mod planning;
mod probe_table;
mod recorder;
mod relations;
mod resolution;
mod screening;
mod sketch;
mod undecided;

pub use coverage::{LogCoverage, find_coverage};
pub(crate) use digest::RecordProperties;
pub use digest::{DigestBlock, Hour, TimeRange};
pub(crate) use disjoint_inputs::DisjointInputs;
pub(crate) use exclusions::Exclusions;
pub use index::{DigestIndex, IndexedLog};
pub(crate) use planning::{PlannedOverlap, ScannedLog, plan_exclusions};
pub(crate) use recorder::DigestRecorder;
pub use recorder::RecordedDigests;
pub(crate) use screening::{Screener, SketchBuffer};
pub use undecided::{UndecidedCause, UndecidedOverlap};
