//! Selects the streams that may overlap, so that disjoint ones never need digests.
//!
//! If two logs overlap, the first requests of one are in the other. Each request is reduced to a
//! 4-byte sketch, and the first requests of each stream are kept as probes. Both are spooled. After
//! the pass, the probes are looked up in those blocks of other streams that have their times.

use std::collections::BTreeSet;
use std::io;
use std::path::PathBuf;
use std::sync::Mutex;

use crawltally_parse::BlockSelection;
use crawltally_source::StreamId;
use foldhash::HashMap;
use rayon::prelude::*;

use super::digest::{RangeCounter, TimeRange};
use super::line_sample::{LineSample, SampledLine, SharedLines, hash_record};
use super::probe_table::{ProbeGroup, ProbeMatch, ProbeTable};
use super::sketch::{Probe, Word, decode_blocks, encode_block, select_probes};
use crate::spool::{Segment, Spool};

/// A stream's first chunk has probes, and one chunk in each interval, for concatenated logs.
const PROBE_CHUNK_INTERVAL: u64 = 64;
/// This many matching probes of a chunk suffice, however many others have no match.
const SUFFICIENT_EXACT_MATCHES: usize = 4;
const MIN_LOOSE_MATCHES: usize = 6;
const WORDS_PER_SEGMENT: usize = 16 << 10;
const MAX_SPOOL_MEMORY_BYTES: usize = 256 << 10;
/// Limits a [`ProbeTable`] to 3 MiB.
const MAX_GROUPS_PER_TABLE: usize = 4_096;

/// Describes consecutive blocks of one stream.
struct ChunkSketches {
    stream: StreamId,
    chunk_index: u64,
    times: TimeRange,
    word_count: u32,
    probe_count: u8,
    /// The hashes of the first and the last record.
    edge_keys: [u64; 2],
}

/// One thread's data that the [`Screener`] does not have yet.
#[derive(Default)]
pub(crate) struct SketchBuffer {
    chunks: Vec<ChunkSketches>,
    blocks: Vec<Word>,
    probes: Vec<Word>,
    sampled_lines: Vec<SampledLine>,
}

/// A [`SketchBuffer`] that has been flushed.
struct SpooledSketches {
    chunks: Box<[ChunkSketches]>,
    blocks: Segment,
    probes: Segment,
}

/// Shared by the threads of a pass.
pub(crate) struct Screener {
    spool: Spool,
    segments: Mutex<Vec<SpooledSketches>>,
    line_sample: LineSample,
}

/// The result of screening, by log.
pub(crate) struct Screening {
    /// The logs whose probes match, and all logs with requests in their periods.
    pub candidates: BTreeSet<StreamId>,
    /// Omits the pairs of two candidates, which a comparison decides.
    pub shared_lines: Vec<(StreamId, SharedLines)>,
}

impl Screener {
    pub fn new(temp_directory: PathBuf) -> Self {
        Self {
            spool: Spool::with_memory_limit(temp_directory, MAX_SPOOL_MEMORY_BYTES),
            segments: Mutex::default(),
            line_sample: LineSample::default(),
        }
    }

    /// `blocks` must not be empty, and each must have a request.
    pub fn record_chunk(
        &self,
        buffer: &mut SketchBuffer,
        (stream, chunk_index): (StreamId, u64),
        blocks: &[BlockSelection],
    ) {
        let (start, mut times) = (buffer.blocks.len(), TimeRange::EMPTY);
        for block in blocks {
            let (block_times, sketches) = encode_block(block, &mut buffer.blocks);
            times = times.union(block_times);
            let lines = &mut buffer.sampled_lines;
            self.line_sample
                .select_lines(stream, block, sketches, lines);
        }
        self.line_sample.add_lines(&mut buffer.sampled_lines);
        let probes = match chunk_index.is_multiple_of(PROBE_CHUNK_INTERVAL) {
            true => select_probes(blocks),
            false => Vec::new(),
        };
        buffer.probes.extend(probes.iter().flat_map(Probe::encode));
        let (first_block, last_block) = (&blocks[0], &blocks[blocks.len() - 1]);
        let edge_requests = [
            first_block.request(first_block.lanes().trailing_zeros() as usize),
            last_block.request(last_block.lanes().ilog2() as usize),
        ];
        buffer.chunks.push(ChunkSketches {
            stream,
            chunk_index,
            times,
            word_count: (buffer.blocks.len() - start) as u32,
            probe_count: probes.len() as u8,
            edge_keys: edge_requests.map(|request| hash_record(&request)),
        });
        if buffer.blocks.len() >= WORDS_PER_SEGMENT {
            self.flush(buffer);
        }
    }

    pub fn flush(&self, buffer: &mut SketchBuffer) {
        let segment = SpooledSketches {
            chunks: buffer.chunks.drain(..).collect(),
            blocks: self.spool.store(buffer.blocks.as_flattened()),
            probes: self.spool.store(buffer.probes.as_flattened()),
        };
        buffer.blocks.clear();
        buffer.probes.clear();
        self.segments.lock().expect("mutex poisoned").push(segment);
    }

    /// `get_log` maps a stream to the one under which its text is counted.
    pub fn finish(self, get_log: impl Fn(StreamId) -> StreamId) -> io::Result<Screening> {
        let segments = self.segments.into_inner().expect("mutex poisoned");
        let mut chunks = Vec::from_iter(segments.iter().flat_map(|segment| &segment.chunks));
        chunks.sort_by_key(|chunk| (chunk.stream, chunk.chunk_index));
        let streams = chunks.chunk_by(|a, b| a.stream == b.stream);
        let times_by_stream = HashMap::from_iter(streams.clone().map(|chunks| {
            let times = chunks.iter().map(|chunk| chunk.times);
            (
                chunks[0].stream,
                times.fold(TimeRange::EMPTY, TimeRange::union),
            )
        }));
        let suspects = find_suspects(&self.spool, &segments, &times_by_stream)?;
        let suspects = RangeCounter::new(suspects.iter().map(|stream| times_by_stream[stream]));
        let candidates = (times_by_stream.into_iter())
            .filter(|(_, times)| suspects.count_intersecting(*times) > 0);
        let candidates = BTreeSet::from_iter(candidates.map(|(stream, _)| get_log(stream)));

        let mut shared_lines = self.line_sample.find_shared_lines(&get_log);
        let boundary_lines = find_boundary_lines(streams, &get_log);
        let sampled_logs = BTreeSet::from_iter(
            shared_lines
                .iter()
                .flat_map(|(log, shared)| [[*log, shared.other], [shared.other, *log]]),
        );
        shared_lines.extend(
            boundary_lines.filter(|(log, shared)| !sampled_logs.contains(&[*log, shared.other])),
        );
        shared_lines.retain(|(log, shared)| {
            !(candidates.contains(log) && candidates.contains(&shared.other))
        });
        Ok(Screening {
            candidates,
            shared_lines,
        })
    }
}

/// Yields each log whose first line is the last line of another. `streams` has the chunks of each
/// stream, in order.
fn find_boundary_lines<'a>(
    streams: impl Iterator<Item = &'a [&'a ChunkSketches]> + Clone,
    get_log: impl Fn(StreamId) -> StreamId,
) -> impl Iterator<Item = (StreamId, SharedLines)> {
    let last_chunks = streams.clone().filter_map(<[_]>::last);
    let last_lines =
        HashMap::from_iter(last_chunks.map(|chunk| (chunk.edge_keys[1], chunk.stream)));
    streams.filter_map(move |chunks| {
        let other = get_log(*last_lines.get(&chunks[0].edge_keys[0])?);
        let (log, shared) = (
            get_log(chunks[0].stream),
            SharedLines {
                other,
                line_count: 1,
                is_estimate: false,
            },
        );
        (log != other).then_some((log, shared))
    })
}

/// Returns the streams that have a chunk whose probes match in other streams.
fn find_suspects(
    spool: &Spool,
    segments: &[SpooledSketches],
    times_by_stream: &HashMap<StreamId, TimeRange>,
) -> io::Result<Vec<StreamId>> {
    let streams = RangeCounter::new(times_by_stream.values().copied());
    let is_shared =
        |probe: &Probe| streams.count_intersecting(TimeRange::from_time(probe.time)) > 1;
    let (mut suspects, mut groups, mut buffer) = (Vec::new(), Vec::new(), Vec::new());
    for (index, segment) in segments.iter().enumerate() {
        let words = spool.read(&segment.probes, &mut buffer)?.as_chunks().0;
        let mut probes = words.as_chunks().0.iter().map(Probe::decode);
        for chunk in &segment.chunks {
            let probes = probes.by_ref().take(chunk.probe_count.into());
            let probes = Vec::from_iter(probes.filter(is_shared));
            groups.extend((!probes.is_empty()).then_some((chunk.stream, probes)));
        }
        if groups.len() >= MAX_GROUPS_PER_TABLE || index + 1 == segments.len() && !groups.is_empty()
        {
            suspects.extend(match_groups(spool, segments, &groups)?);
            groups.clear();
        }
    }
    Ok(suspects)
}

/// Returns the stream of each of `groups` that has enough matches in `segments`.
fn match_groups(
    spool: &Spool,
    segments: &[SpooledSketches],
    groups: &[ProbeGroup],
) -> io::Result<Vec<StreamId>> {
    let table = ProbeTable::new(groups);
    let matches = (segments.par_iter()).map_init(Vec::new, |buffer, segment| {
        match_segment(spool, segment, &table, buffer)
    });
    let mut matches = matches.collect::<io::Result<Vec<_>>>()?.concat();
    // An exact match of a probe sorts before a loose one.
    matches.sort_unstable();
    matches.dedup_by_key(|found| (found.group_index, found.probe_index));
    let matches_by_group = matches.chunk_by(|a, b| a.group_index == b.group_index);
    let suspects = matches_by_group.filter_map(|matches| {
        let (stream, probes) = &groups[matches[0].group_index as usize];
        let exact_count = matches.iter().filter(|found| !found.is_loose).count();
        let is_suspect = exact_count >= SUFFICIENT_EXACT_MATCHES
            || 2 * exact_count >= probes.len()
            || matches.len() >= MIN_LOOSE_MATCHES.max(2 * probes.len() / 3);
        is_suspect.then_some(*stream)
    });
    Ok(suspects.collect())
}

fn match_segment(
    spool: &Spool,
    segment: &SpooledSketches,
    table: &ProbeTable,
    buffer: &mut Vec<u8>,
) -> io::Result<Vec<ProbeMatch>> {
    let chunks = segment.chunks.iter();
    let probed_times =
        Vec::from_iter(chunks.map(|chunk| table.find_probed_times(chunk.stream, chunk.times)));
    let mut matches = Vec::new();
    if probed_times.iter().all(Option::is_none) {
        return Ok(matches);
    }
    let mut remaining = spool.read(&segment.blocks, buffer)?.as_chunks().0;
    for (chunk, probed_times) in segment.chunks.iter().zip(probed_times) {
        let words;
        (words, remaining) = remaining.split_at(chunk.word_count as usize);
        for (times, sketches) in decode_blocks(words) {
            if probed_times.is_some_and(|probed_times| probed_times.intersects(times)) {
                table.find_matches(chunk.stream, times, sketches, &mut matches);
            }
        }
    }
    matches.sort_unstable();
    matches.dedup();
    Ok(matches)
}
