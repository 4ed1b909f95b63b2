//! Collects the digests of a pass's requests by hour, in a temporary file if they are many.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::sync::Mutex;

use crawltally_model::iter_set_bits;
use crawltally_parse::BlockSelection;
use crawltally_source::StreamId;
use foldhash::HashMap;
use rayon::prelude::*;

use super::digest::{Digest, DigestBlock, Hour, RecordProperties, TimeRange};
use crate::spool::{Segment, Spool};

/// A key and a signature.
const SPOOLED_DIGEST_BYTES: usize = 12;

/// The digests of one chunk in one hour.
struct SpooledBlock {
    stream: StreamId,
    times: TimeRange,
    request_count: u64,
    /// The number of requests without a user agent field, or with an anonymised peer.
    less_detailed_count: u64,
    segment: Segment,
}

/// The totals of all of a stream's blocks.
#[derive(Clone, Copy)]
pub(super) struct StreamTotals {
    pub times: TimeRange,
    pub request_count: u64,
    pub less_detailed_count: u64,
}

/// Shared by the threads of a pass.
pub(crate) struct DigestRecorder {
    spool: Spool,
    blocks_by_hour: Mutex<BTreeMap<Hour, Vec<SpooledBlock>>>,
}

impl DigestRecorder {
    pub fn new(temp_directory: PathBuf) -> Self {
        Self {
            spool: Spool::new(temp_directory),
            blocks_by_hour: Mutex::default(),
        }
    }

    pub fn record_chunk(
        &self,
        stream: StreamId,
        blocks: &[BlockSelection],
        properties: RecordProperties,
    ) {
        let request_count = blocks
            .iter()
            .map(|block| block.lanes().count_ones() as usize)
            .sum();
        let mut requests = Vec::with_capacity(request_count);
        for block in blocks {
            for lane in iter_set_bits(block.lanes()) {
                let request = block.request(lane);
                let is_masked = request.peer().ends_with(b".0") || request.peer().ends_with(b"::");
                requests.push((
                    TimeRange::from_time(request.time() as u32).first_hour(),
                    Digest::new(&request, properties),
                    is_masked || !properties.has_user_agent,
                ));
            }
        }
        // Most digests are thinned out without a comparison, so they are not sorted by key here.
        requests.sort_unstable_by_key(|&(hour, ..)| hour);
        let mut bytes = Vec::with_capacity(request_count * SPOOLED_DIGEST_BYTES);
        for requests in requests.chunk_by(|a, b| a.0 == b.0) {
            let (hour, mut times) = (requests[0].0, TimeRange::EMPTY);
            bytes.clear();
            for (_, digest, _) in requests {
                times = times.union(TimeRange::from_time(digest.time(hour)));
                bytes.extend_from_slice(&digest.key.to_le_bytes());
                bytes.extend_from_slice(&digest.signature.to_le_bytes());
            }
            let block = SpooledBlock {
                stream,
                times,
                request_count: requests.len() as u64,
                less_detailed_count: requests.iter().filter(|request| request.2).count() as u64,
                segment: self.spool.store(&bytes),
            };
            let mut blocks_by_hour = self.blocks_by_hour.lock().expect("mutex poisoned");
            blocks_by_hour.entry(hour).or_default().push(block);
        }
    }

    /// `get_log` maps a stream to the one under which its text is counted.
    pub fn finish(self, get_log: impl Fn(StreamId) -> StreamId) -> RecordedDigests {
        let mut blocks_by_hour = self.blocks_by_hour.into_inner().expect("mutex poisoned");
        for block in blocks_by_hour.values_mut().flatten() {
            block.stream = get_log(block.stream);
        }
        RecordedDigests {
            spool: self.spool,
            blocks_by_hour,
        }
    }
}

/// The digests of the requests that a scan has read.
pub struct RecordedDigests {
    spool: Spool,
    blocks_by_hour: BTreeMap<Hour, Vec<SpooledBlock>>,
}

impl RecordedDigests {
    /// Yields each hour that has requests, with their number, in ascending order.
    pub fn list_hours(&self) -> impl Iterator<Item = (Hour, u64)> {
        let count_requests =
            |blocks: &[SpooledBlock]| blocks.iter().map(|block| block.request_count).sum();
        (self.blocks_by_hour.iter()).map(move |(&hour, blocks)| (hour, count_requests(blocks)))
    }

    /// Returns each stream's block for `hour`, in input order. See [`DigestBlock::thin`] for
    /// `is_thinned`.
    pub fn load_blocks(
        &self,
        hour: Hour,
        is_thinned: bool,
    ) -> io::Result<Vec<(StreamId, DigestBlock)>> {
        let mut by_stream = BTreeMap::<StreamId, (TimeRange, Vec<Digest>)>::new();
        let mut buffer = Vec::new();
        for block in self.blocks_by_hour.get(&hour).into_iter().flatten() {
            let (times, digests) =
                (by_stream.entry(block.stream)).or_insert((block.times, Vec::new()));
            *times = times.union(block.times);
            let bytes = self.spool.read(&block.segment, &mut buffer)?;
            digests.extend(bytes.as_chunks().0.iter().map(decode_digest));
        }
        let blocks = (by_stream.into_par_iter()).map(|(stream, (times, digests))| {
            (stream, DigestBlock::new(times, digests, is_thinned))
        });
        Ok(blocks.collect())
    }

    pub(super) fn sum_by_stream(&self) -> HashMap<StreamId, StreamTotals> {
        let mut totals_by_stream = HashMap::<StreamId, StreamTotals>::default();
        for block in self.blocks_by_hour.values().flatten() {
            let totals = totals_by_stream
                .entry(block.stream)
                .or_insert(StreamTotals {
                    times: block.times,
                    request_count: 0,
                    less_detailed_count: 0,
                });
            totals.times = totals.times.union(block.times);
            totals.request_count += block.request_count;
            totals.less_detailed_count += block.less_detailed_count;
        }
        totals_by_stream
    }
}

fn decode_digest(bytes: &[u8; SPOOLED_DIGEST_BYTES]) -> Digest {
    let [key @ .., byte_0, byte_1, byte_2, byte_3] = *bytes;
    Digest {
        key: u64::from_le_bytes(key),
        signature: u32::from_le_bytes([byte_0, byte_1, byte_2, byte_3]),
    }
}
