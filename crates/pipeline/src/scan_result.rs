//! Builds a scan's result: draws the conclusions about addresses, and credits each duplicate's lines
//! to the input that they were counted in.

use crawltally_bots::{AddressEvidence, AddressInference};
use crawltally_source::{Error, StreamId};

use crate::address_state::{VerdictMode, get_input_number};
use crate::dedup::{Comparison, LogRef, ReadResult, RemainingInput};
use crate::hostless_log::{HostlessLog, find_concurrent_periods};
use crate::input_error::{InputError, InputErrorKind};
use crate::overlap::PlannedOverlap;
use crate::reader::{PassResult, StreamResult};
use crate::scan::{Scan, ScanResult};
use crate::scan_read::ScanRead;
use crate::summary::{LineCounts, ScanSummary, SkipReason};

/// A resumed log can fail as mostly rejected only if at least this many of its new lines are
/// rejected. Fewer are no evidence of a wrong format.
const MIN_REJECTED_LINES_ON_RESUME: u64 = 10;
const ALL_PEERS_PROXIES_CAVEAT: &str = "nearly every request was forwarded for another address, \
    so the peers are taken to be proxies. Name them with --trusted-proxy.";

/// Also returns one [`ReadResult`] for each entry of [`ScanSummary::inputs`].
pub(crate) fn build_result<W>(scan: &Scan, read: ScanRead<W>) -> (ScanResult<W>, Vec<ReadResult>) {
    let ScanRead {
        mut result,
        address_state,
        comparisons,
        mut overlaps,
        ..
    } = read;
    let collected = std::mem::take(
        &mut *address_state
            .robots_evidence
            .lock()
            .expect("mutex poisoned"),
    );
    for stream in &mut result.streams {
        let requests = collected.hostless_requests.get(&stream.read_result.id);
        stream.summary.hostless_log = requests.map(|&requests| HostlessLog {
            host: scan.get_default_host().to_owned(),
            requests,
        });
    }
    let evidence = match scan.verdict_mode {
        VerdictMode::Provisional => address_state.into_evidence(),
        VerdictMode::Final(_) | VerdictMode::Incremental => AddressEvidence::default(),
    };
    let inference = AddressInference::from_evidence(evidence.days());
    let mut input_inferences = inference.describe_inputs(evidence.days());
    for StreamResult {
        summary,
        read_result,
        ..
    } in &mut result.streams
    {
        if let Some(input) = input_inferences.remove(&get_input_number(read_result.id)) {
            summary.is_anonymised = input.is_anonymised;
            summary.inferred_proxies = Vec::from_iter(input.proxy_networks);
            summary.caveats.extend(
                input
                    .are_all_peers_proxies
                    .then(|| ALL_PEERS_PROXIES_CAVEAT.to_owned()),
            );
        }
    }
    apply_comparisons(&mut result, comparisons);

    let (mut summaries, mut read_results) = (Vec::with_capacity(result.streams.len()), Vec::new());
    for mut stream in result.streams {
        let StreamResult {
            summary,
            read_result,
            ..
        } = &mut stream;
        let has_enough_lines = read_result.continued_log_id.is_none()
            || summary.lines.rejected >= MIN_REJECTED_LINES_ON_RESUME;
        let read_error = read_result.error.as_ref().map(InputError::from);
        summary.error = read_error
            .or(summary.error.take())
            .or(summary.check_rejection_rate().filter(|_| has_enough_lines));
        let id = read_result.id;
        if let Some(plan) = overlaps.remove(&id) {
            apply_overlap(&mut stream, plan);
        }
        if stream.summary.skip_reason.is_some() {
            result.rejected.retain(|(position, _)| position.0 != id);
        }
        summaries.push(stream.summary);
        read_results.push(stream.read_result);
    }
    let mut robots_evidence = collected.evidence;
    let hostless_logs = summaries.iter().flat_map(|summary| &summary.hostless_log);
    robots_evidence.concurrent_logs =
        find_concurrent_periods(hostless_logs.collect(), &scan.pipeline.timezone);
    let rejected = result.rejected.into_iter().map(|(_, line)| line).collect();
    (
        ScanResult {
            workers: result.workers,
            summary: ScanSummary {
                inputs: summaries,
                rejected_samples: rejected,
            },
            evidence,
            inference,
            robots_evidence,
        },
        read_results,
    )
}

/// Moves the requests that were left out of `stream` from its parsed lines to its duplicates. A new
/// log without any other request is skipped as a whole.
fn apply_overlap(stream: &mut StreamResult, plan: PlannedOverlap) {
    let StreamResult {
        summary,
        read_result,
        ..
    } = stream;
    let (lines, excluded_count) = (&mut summary.lines, plan.overlap.request_count);
    if let Some(path) = plan.inseparable_path {
        summary.error.get_or_insert(InputError {
            kind: InputErrorKind::Overlap,
            message: format!(
                "{excluded_count} of its {} requests were left out, because {path} has the same \
                 requests and the two cannot be matched line by line; read only one of them, or \
                 pass --allow-overlap to count both",
                lines.parsed
            ),
        });
    }
    lines.parsed = lines.parsed.saturating_sub(excluded_count);
    lines.skipped += excluded_count;
    lines.duplicates += excluded_count;
    if lines.parsed == 0 && read_result.continued_log_id.is_none() {
        (*lines, read_result.fingerprint) = (LineCounts::default(), None);
        summary.skip_reason = Some(SkipReason::DuplicateOf(plan.overlap.path.clone()));
    }
    summary.overlap = Some(plan.overlap);
}

/// Updates the result of each deferred stream from its comparison.
fn apply_comparisons<W>(result: &mut PassResult<W>, comparisons: Vec<(StreamId, Comparison)>) {
    let (mut duplicates, is_stopped) = (Vec::new(), result.is_stopped);
    for (id, comparison) in comparisons {
        let stream = result.stream_mut(id);
        let is_unread = stream.read_result.fingerprint.is_none();
        match comparison {
            Comparison::Duplicate {
                original,
                size,
                error,
            } => {
                stream.read_result.error = error;
                duplicates.push((id, original, size));
            }
            Comparison::Identical { other, error } => {
                stream.read_result.error = error;
                transfer_counts(result, other, id);
            }
            Comparison::Unreadable(error) => stream.read_result.error = Some(error),
            Comparison::HasNewText { counted_prefix, .. } => match counted_prefix {
                _ if is_unread && is_stopped => {}
                // The file was replaced between the comparison and the second pass.
                _ if is_unread => {
                    _ = stream
                        .read_result
                        .error
                        .get_or_insert(Error::ChangedDuringRead)
                }
                None => {}
                Some((LogRef::Stored(log_id, _), _)) => {
                    stream.read_result.continued_log_id = Some(log_id)
                }
                Some((LogRef::Stream(earlier), _)) => transfer_counts(result, earlier, id),
            },
        }
    }
    for (id, original, size) in duplicates {
        let (path, is_counted) = match original {
            LogRef::Stored(_, path) => (path, true),
            LogRef::Stream(original) => {
                let StreamResult {
                    summary,
                    read_result,
                    ..
                } = result.stream(original);
                (
                    summary.path.clone(),
                    read_result
                        .fingerprint
                        .as_ref()
                        .is_some_and(|fingerprint| fingerprint.size >= size),
                )
            }
        };
        let duplicate = result.stream_mut(id);
        duplicate.summary.skip_reason = Some(SkipReason::DuplicateOf(path.clone()));
        // The original's unfinished last line may be uncounted, and the original may be deleted
        // before the next run. The duplicate must then be read again.
        duplicate.read_result.remaining = if is_counted {
            RemainingInput::Nothing
        } else {
            RemainingInput::Unread
        };
    }
}

/// Moves the line counts and rejected samples of stream `from` to stream `to`, which contains the
/// same text. The summary then does not depend on which of them a thread opened first.
fn transfer_counts<W>(result: &mut PassResult<W>, from: StreamId, to: StreamId) {
    let path = result.stream(to).summary.path.clone();
    let source = result.stream_mut(from);
    let mut summary = std::mem::take(&mut source.summary);
    source.summary.path = std::mem::replace(&mut summary.path, path.clone());
    source.summary.skip_reason = Some(SkipReason::DuplicateOf(path.clone()));
    let fingerprint = source.read_result.fingerprint.take();

    let destination = result.stream_mut(to);
    if destination.read_result.fingerprint.is_some() {
        destination.summary.lines += summary.lines;
        if let Some(log) = summary.hostless_log {
            let requests = log.requests;
            let hostless_log = destination.summary.hostless_log.get_or_insert(log);
            hostless_log.requests.merge(requests);
        }
    } else {
        summary.undecided_overlap = destination.summary.undecided_overlap.take();
        (destination.summary, destination.read_result.fingerprint) = (summary, fingerprint);
    }
    for (position, line) in result
        .rejected
        .iter_mut()
        .filter(|(position, _)| position.0 == from)
    {
        position.0 = to;
        line.path.clone_from(&path);
    }
    result.rejected.sort_by_key(|(position, _)| *position);
}
