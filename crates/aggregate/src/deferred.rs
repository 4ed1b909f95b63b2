//! Defers the bot requests whose verdict is provisional, until the whole input has been read.
//!
//! Sketches are kept by verdict and cannot be split afterwards, so such a request is counted only
//! once its verdict is final.

use std::io;

use bytemuck::{Pod, Zeroable};
use crawltally_model::PaddedBytes;
use crawltally_pipeline::Host;
use crawltally_robots::RuleId;

use crate::bot_record::{BotRecord, RecordText};
use crate::{Segment, Spool};

const SEGMENT_BYTES: usize = 64 << 10;

/// Requests that one thread has deferred.
#[derive(Default)]
pub struct DeferredRequests {
    segments: Vec<Segment>,
    /// The segment that is being written.
    buffer: Vec<u8>,
    /// The hash of the host of the last request in `buffer`.
    previous_host: Option<u64>,
}

/// The encoded form of a request. The parts of its text follow it, and then its host.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed)]
struct Header {
    record: BotRecord,
    /// Valid if robots.txt disallows the request.
    rule: u32,
    /// One more than the length of the host's name, or 0 if the previous request in the segment has
    /// the same host.
    host_len: u32,
}

/// A request as it is read back. The host and the rule in `record.group` are not valid, because
/// ids belong to one aggregator.
pub(crate) struct DeferredRequest<'a> {
    /// `None` if it equals that of the previous request.
    pub host: Option<&'a str>,
    /// Valid if robots.txt disallows the request.
    pub rule: RuleId,
    pub record: BotRecord,
    pub text: RecordText<'a>,
}

impl DeferredRequests {
    pub fn is_empty(&self) -> bool {
        self.segments.is_empty() && self.buffer.is_empty()
    }

    #[inline(always)]
    pub(crate) fn push(
        &mut self,
        (record, text): (&BotRecord, RecordText),
        host: &Host,
        rule: Option<RuleId>,
        spool: &Spool,
    ) {
        let is_new_host = self.previous_host.replace(host.hash) != Some(host.hash);
        let header = Header {
            record: *record,
            rule: rule.map_or(0, |rule| rule.0),
            host_len: u32::from(is_new_host) * (host.name.len() as u32 + 1),
        };
        self.buffer.extend_from_slice(bytemuck::bytes_of(&header));
        text.write_path_and_query(&mut self.buffer);
        if is_new_host | !text.query_names.is_empty() {
            self.buffer.extend_from_slice(text.query_names);
            self.buffer.extend_from_slice(
                &host.name.as_bytes()[..header.host_len.saturating_sub(1) as usize],
            );
        }
        if self.buffer.len() >= SEGMENT_BYTES {
            self.end_segment(spool);
        }
    }

    pub(crate) fn end_segment(&mut self, spool: &Spool) {
        if !self.buffer.is_empty() {
            self.segments.push(spool.store(&self.buffer));
        }
        self.buffer.clear();
        self.previous_host = None;
    }

    /// Moves the last segment to `spool` too, and frees the buffer.
    pub(crate) fn into_spooled(mut self, spool: &Spool) -> Self {
        self.end_segment(spool);
        Self {
            segments: self.segments,
            ..Self::default()
        }
    }

    /// Yields the segments, each of which a [`SegmentReader`] can read on its own.
    pub(crate) fn into_segments(self) -> impl Iterator<Item = Segment> {
        let last = (!self.buffer.is_empty()).then_some(Segment::InMemory(self.buffer));
        self.segments.into_iter().chain(last)
    }
}

/// The unread part of a segment, followed by the padding that its last path needs.
pub(crate) struct SegmentReader<'a>(&'a [u8]);

impl<'a> SegmentReader<'a> {
    /// Loads `segment` from `spool` into `buffer`.
    pub fn load(segment: Segment, spool: &Spool, buffer: &'a mut Vec<u8>) -> io::Result<Self> {
        spool.load(segment, buffer)?;
        buffer.extend([0; PaddedBytes::WINDOW_BYTES]);
        Ok(Self(buffer))
    }
}

impl<'a> Iterator for SegmentReader<'a> {
    type Item = DeferredRequest<'a>;

    #[inline]
    fn next(&mut self) -> Option<DeferredRequest<'a>> {
        if self.0.len() == PaddedBytes::WINDOW_BYTES {
            return None;
        }
        let (header, padded_path) = self.0.split_at(size_of::<Header>());
        let Header {
            record,
            rule,
            host_len,
        } = bytemuck::pod_read_unaligned(header);
        self.0 = &padded_path[record.path_len.into()..];
        let mut take_bytes = |len: u32| {
            self.0
                .split_off(..len as usize)
                .expect("`push` wrote the segment")
        };
        let text = RecordText {
            path: PaddedBytes::new(padded_path, record.path_len.into()),
            pattern_query: take_bytes(record.pattern_query_len.into()),
            query_names: take_bytes(record.query_names_len.into()),
        };
        let host = host_len.checked_sub(1).map(take_bytes);
        Some(DeferredRequest {
            host: host.map(|name| str::from_utf8(name).expect("`push` wrote a string")),
            rule: RuleId(rule),
            record,
            text,
        })
    }
}
