//! xz. Its blocks are independent, and their LZMA2 chunk headers give their lengths. Each block is
//! decoded as a stream of its own, so the splitter verifies the index of the original stream.

use std::io::{self, BufRead, Read};
use std::mem;

use bytes::Bytes;
use crc32fast::Hasher;
use liblzma::stream::{self, Action, Status, Stream, TELL_UNSUPPORTED_CHECK};

use super::sequential::{
    Decompressor, MAX_WINDOW_LOG2, Step, create_sequential_decoder, matches_magic, skip_zero_bytes,
};
use super::splitter::{SegmentLimits, Splitter, open_bytes, prepend_parts};
use crate::Error;
use crate::buffer::{BoxedReader, PeekableReader};

const MAGIC: &[u8] = b"\xfd7zXZ\0";
const STREAM_HEADER_BYTES: usize = 12;
/// The largest window, and 1 MiB for the rest of the decoder.
const MEMORY_LIMIT_BYTES: u64 = (1 << MAX_WINDOW_LOG2) + (1 << 20);
/// The block flag that multi-threaded encoders set.
const HAS_COMPRESSED_SIZE: u8 = 0x40;

/// Holds `None` between streams.
#[derive(Default)]
pub(super) struct XzDecompressor(Option<Stream>);

impl Decompressor for XzDecompressor {
    fn begin_member(&mut self, input: &mut PeekableReader) -> io::Result<bool> {
        self.0 = None;
        if !skip_zero_bytes(input)?.is_multiple_of(4) || !matches_magic(input, MAGIC) {
            return Err(Error::Corrupt("invalid data after an xz stream".into()).into());
        }
        Ok(!input.fill_buf()?.is_empty())
    }

    fn decompress(&mut self, input: &[u8], output: &mut [u8]) -> Step {
        let (mut consumed_bytes, mut produced_bytes) = (0, 0);
        let stream = self.0.take().map_or_else(
            || Stream::new_stream_decoder(MEMORY_LIMIT_BYTES, TELL_UNSUPPORTED_CHECK),
            Ok,
        );
        let result = stream.and_then(|stream| {
            let stream = self.0.insert(stream);
            let (total_in, total_out) = (stream.total_in(), stream.total_out());
            let result = stream.process(input, output, Action::Run);
            consumed_bytes = (stream.total_in() - total_in) as usize;
            produced_bytes = (stream.total_out() - total_out) as usize;
            result
        });
        Step {
            consumed_bytes,
            produced_bytes,
            result: result
                .map(|status| status == Status::StreamEnd)
                .map_err(convert_error),
        }
    }
}

fn convert_error(error: stream::Error) -> Error {
    match error {
        stream::Error::Mem | stream::Error::MemLimit => {
            io::Error::from(io::ErrorKind::OutOfMemory).into()
        }
        _ => Error::Corrupt(error.to_string()),
    }
}

/// What the splitter expects next in its input.
enum State {
    StreamHeader,
    BlockHeaderOrIndex,
    /// An LZMA2 chunk, after a block prefix with these sizes.
    Chunk {
        compressed_size: u64,
        text_size: u64,
    },
    /// The remainder is empty, truncated or unusual, and goes to the decoder unchanged.
    Passthrough,
    Failed(Error),
}

pub(super) struct XzSplitter {
    limits: SegmentLimits,
    has_several_blocks: bool,
    state: State,
    stream_header: [u8; STREAM_HEADER_BYTES],
    /// The expected index of the original stream.
    index: Index,
    /// Converted bytes that are not yet in a segment.
    output: Vec<u8>,
}

impl Splitter for XzSplitter {
    type Segment = Bytes;
    /// At the default level, the window has 8 MiB and a block 24 MiB.
    const DECODER_BYTES: usize = 8 << 20;
    const BUDGET_BYTES_PER_THREAD: usize = 20 << 20;
    const MAX_BUDGET_BYTES: usize = 160 << 20;

    fn new(limits: SegmentLimits) -> Self {
        Self {
            limits,
            has_several_blocks: false,
            state: State::StreamHeader,
            stream_header: [0; STREAM_HEADER_BYTES],
            index: Index::default(),
            output: Vec::new(),
        }
    }

    fn split_segment(&mut self, input: &mut PeekableReader) -> Option<Bytes> {
        while self.output.len() < self.limits.get_max_bytes(self.has_several_blocks)
            && self.convert_next(input)
        {
            if matches!(self.state, State::BlockHeaderOrIndex)
                && self.output.len() >= self.limits.min_bytes
            {
                return Some(mem::take(&mut self.output).into());
            }
        }
        None
    }

    fn get_compressed_size(segment: &Bytes) -> usize {
        segment.len()
    }

    fn open_segment(segment: &Bytes) -> io::Result<BoxedReader> {
        let input = open_bytes(segment.clone());
        Ok(create_sequential_decoder::<XzDecompressor>(input))
    }

    fn resume(self, segments: Vec<Bytes>, input: PeekableReader) -> io::Result<BoxedReader> {
        let remainder = PeekableReader::new(Box::new(ConvertingReader {
            splitter: self,
            input,
            position: 0,
        }));
        let input = prepend_parts(&segments, remainder);
        Ok(create_sequential_decoder::<XzDecompressor>(input))
    }
}

impl XzSplitter {
    /// Converts the next header, chunk or index of `input`. Returns false in a final state.
    fn convert_next(&mut self, input: &mut PeekableReader) -> bool {
        let next_state = match self.state {
            State::StreamHeader => self.read_stream_header(input),
            State::BlockHeaderOrIndex => self
                .read_block_header_or_index(input)
                .unwrap_or_else(|error| Some(State::Failed(error.into()))),
            State::Chunk {
                compressed_size,
                text_size,
            } => self.copy_chunk(input, compressed_size, text_size),
            State::Passthrough | State::Failed(_) => return false,
        };
        self.state = next_state.unwrap_or(State::Passthrough);
        true
    }

    fn read_stream_header(&mut self, input: &mut PeekableReader) -> Option<State> {
        let bytes = input.peek_at_least(STREAM_HEADER_BYTES + 1);
        if bytes.starts_with(&[0; 4]) {
            input.consume(4);
            return Some(State::StreamHeader);
        }
        // The decoder verifies the header with each block, so there must be one.
        let (header, [1..=255, ..]) = bytes.split_first_chunk::<STREAM_HEADER_BYTES>()? else {
            return None;
        };
        (self.stream_header, self.index) = (*header, Index::default());
        header.starts_with(MAGIC).then(|| {
            input.consume(STREAM_HEADER_BYTES);
            State::BlockHeaderOrIndex
        })
    }

    fn read_block_header_or_index(
        &mut self,
        input: &mut PeekableReader,
    ) -> io::Result<Option<State>> {
        let header_length = match input.fill_buf()?.first().ok_or(Error::Truncated)? {
            0 => {
                self.index.verify(input, &self.stream_header)?;
                return Ok(Some(State::StreamHeader));
            }
            &size_byte => 4 * (usize::from(size_byte) + 1),
        };
        self.output.extend(self.stream_header);
        Ok(self.copy_bytes(input, header_length).map(|()| {
            let flags = self.output[self.output.len() - header_length + 1];
            self.has_several_blocks |= flags & HAS_COMPRESSED_SIZE != 0;
            State::Chunk {
                compressed_size: header_length as u64,
                text_size: 0,
            }
        }))
    }

    fn copy_chunk(
        &mut self,
        input: &mut PeekableReader,
        compressed_size: u64,
        text_size: u64,
    ) -> Option<State> {
        let decode_size = |high, low| usize::from(u16::from_be_bytes([high, low])) + 1;
        let (chunk_length, text_length) = match *input.peek_at_least(5) {
            [0, ..] => return self.finish_block(input, compressed_size + 1, text_size),
            [1 | 2, high, low, ..] => (3 + decode_size(high, low), decode_size(high, low)),
            // From 0xc0, a byte of properties follows the sizes.
            [control @ 0x80..=0xff, text_high, text_low, high, low, ..] => (
                5 + usize::from(control >= 0xc0) + decode_size(high, low),
                (usize::from(control & 0x1f) << 16) + decode_size(text_high, text_low),
            ),
            _ => return None,
        };
        self.copy_bytes(input, chunk_length)?;
        Some(State::Chunk {
            compressed_size: compressed_size + chunk_length as u64,
            text_size: text_size + text_length as u64,
        })
    }

    /// Copies the block's end marker, padding and check, and appends an index for this block alone.
    fn finish_block(
        &mut self,
        input: &mut PeekableReader,
        compressed_size: u64,
        text_size: u64,
    ) -> Option<State> {
        let check_size = match self.stream_header[7] & 0xf {
            0 => 0,
            check_type => 4 << ((check_type - 1) / 3),
        };
        let padding_size = compressed_size.wrapping_neg() % 4;
        self.copy_bytes(input, (1 + padding_size + check_size) as usize)?;
        let record = [compressed_size + check_size, text_size]
            .map(encode_varint)
            .concat();
        let mut block_index = Index::default();
        block_index.add_record(&record);
        self.index.add_record(&record);
        self.output.extend(block_index.encode_prefix());
        self.output.extend(record);
        self.output
            .extend(block_index.encode_suffix(&self.stream_header));
        self.has_several_blocks = true;
        Some(State::BlockHeaderOrIndex)
    }

    /// Moves `length` bytes from `input` to the output, or none if it has fewer.
    fn copy_bytes(&mut self, input: &mut PeekableReader, length: usize) -> Option<()> {
        self.output
            .extend_from_slice(input.peek_at_least(length).get(..length)?);
        input.consume(length);
        Some(())
    }
}

/// A digest of the records of a stream's index, in constant memory.
#[derive(Default)]
struct Index {
    record_count: u64,
    records_length: u64,
    records_hasher: Hasher,
}

impl Index {
    fn add_record(&mut self, record: &[u8]) {
        self.record_count += 1;
        self.records_length += record.len() as u64;
        self.records_hasher.update(record);
    }

    /// Returns the bytes before the records.
    fn encode_prefix(&self) -> Vec<u8> {
        [vec![0], encode_varint(self.record_count)].concat()
    }

    /// Returns the bytes after the records: padding, the index's CRC and the stream footer.
    fn encode_suffix(&self, stream_header: &[u8]) -> Vec<u8> {
        let prefix = self.encode_prefix();
        let length = prefix.len() as u64 + self.records_length;
        let padding = &[0; 3][..(length.wrapping_neg() % 4) as usize];
        let mut hasher = Hasher::new();
        hasher.update(&prefix);
        hasher.combine(&self.records_hasher);
        hasher.update(padding);
        let backward_size = (length.div_ceil(4) as u32).to_le_bytes();
        let footer_fields = [&backward_size[..], &stream_header[6..8]].concat();
        [
            padding,
            &hasher.finalize().to_le_bytes(),
            &crc32fast::hash(&footer_fields).to_le_bytes(),
            &footer_fields,
            b"YZ",
        ]
        .concat()
    }

    /// Consumes the index and the stream footer in `input`, and fails if they are not as expected.
    fn verify(&self, input: &mut PeekableReader, stream_header: &[u8]) -> io::Result<()> {
        verify_bytes(input, &self.encode_prefix())?;
        let mut records = flate2::CrcReader::new(input.by_ref().take(self.records_length));
        if io::copy(&mut records, &mut io::sink())? < self.records_length {
            return Err(Error::Truncated.into());
        }
        if records.crc().sum() != self.records_hasher.clone().finalize() {
            return Err(convert_error(stream::Error::Data).into());
        }
        verify_bytes(input, &self.encode_suffix(stream_header))
    }
}

fn verify_bytes(input: &mut PeekableReader, expected: &[u8]) -> io::Result<()> {
    let mut actual = vec![0; expected.len()];
    input.read_exact(&mut actual)?;
    if actual != expected {
        return Err(convert_error(stream::Error::Data).into());
    }
    Ok(())
}

fn encode_varint(mut value: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    while value >= 0x80 {
        bytes.push(value as u8 | 0x80);
        value >>= 7;
    }
    bytes.push(value as u8);
    bytes
}

/// Reads the remainder of the splitter's output, whatever the size of its blocks.
struct ConvertingReader {
    splitter: XzSplitter,
    input: PeekableReader,
    /// The number of bytes of the splitter's `output` that have been read.
    position: usize,
}

impl Read for ConvertingReader {
    fn read(&mut self, output: &mut [u8]) -> io::Result<usize> {
        while self.position == self.splitter.output.len() {
            (self.splitter.output, self.position) = (Vec::new(), 0);
            if let State::Failed(error) = &self.splitter.state {
                return Err(error.clone().into());
            }
            if !self.splitter.convert_next(&mut self.input) {
                return self.input.read(output);
            }
        }
        let byte_count = (&self.splitter.output[self.position..]).read(output)?;
        self.position += byte_count;
        Ok(byte_count)
    }
}
