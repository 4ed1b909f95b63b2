//! bzip2. Its blocks are independent, but start at any bit and can be found only by searching for
//! their magic numbers. Each block is decoded as a stream of its own.

use std::io::{self, BufRead, Cursor, Read};

use bytes::Bytes;
use bzip2::read::BzEncoder;
use bzip2::{Compression, Decompress, Status};

use super::sequential::{Decompressor, Step, create_sequential_decoder};
use super::splitter::{SegmentLimits, Splitter, open_bytes, prepend_parts, skip_output};
use crate::Error;
use crate::buffer::{BoxedReader, PeekableReader};

const BLOCK_MAGIC: u64 = 0x3141_5926_5359;
const END_MAGIC: u64 = 0x1772_4538_5090;
const MAGIC_BITS: usize = 48;
const CRC_BITS: usize = 32;
/// `BZh` and the level.
const STREAM_HEADER_BITS: usize = 32;
/// A block has up to 900 kB, unless run-length encoding expands it.
const MAX_BLOCK_TEXT_BYTES: u64 = 4 << 20;

/// Holds `None` between streams.
#[derive(Default)]
pub(super) struct Bzip2Decompressor(Option<Decompress>);

impl Decompressor for Bzip2Decompressor {
    fn begin_member(&mut self, input: &mut PeekableReader) -> io::Result<bool> {
        self.0 = None;
        Ok(!input.fill_buf()?.is_empty())
    }

    fn decompress(&mut self, input: &[u8], output: &mut [u8]) -> Step {
        let stream = self.0.get_or_insert_with(|| Decompress::new(false));
        let (total_in, total_out) = (stream.total_in(), stream.total_out());
        let result = match stream.decompress(input, output) {
            Ok(Status::MemNeeded) => Err(io::Error::from(io::ErrorKind::OutOfMemory).into()),
            Ok(status) => Ok(status == Status::StreamEnd),
            Err(error) => Err(Error::Corrupt(error.to_string())),
        };
        Step {
            consumed_bytes: (stream.total_in() - total_in) as usize,
            produced_bytes: (stream.total_out() - total_out) as usize,
            result,
        }
    }
}

/// The state of a decoder at the start of a block.
#[derive(Clone, Copy)]
struct BlockStart {
    /// The last byte of the stream header.
    level: u8,
    /// The combined CRC of the stream's earlier blocks.
    stream_crc: u32,
    /// The offset of the magic number from the first unconsumed byte: less than 8, or
    /// [`STREAM_HEADER_BITS`] for a stream's first block.
    bit_offset: usize,
}

#[derive(Clone)]
pub(super) struct Block {
    start: BlockStart,
    end_bit: usize,
    /// Includes the stream's header or trailer, if adjacent, and any byte shared with the next block.
    bytes: Bytes,
    /// The length of `bytes` without that shared byte.
    consumed_length: usize,
}

pub(super) struct Bzip2Splitter {
    max_block_bytes: usize,
    /// `None` between streams.
    next_start: Option<BlockStart>,
}

impl Splitter for Bzip2Splitter {
    type Segment = Block;
    const DECODER_BYTES: usize = 5 << 20;

    fn new(limits: SegmentLimits) -> Self {
        Self {
            max_block_bytes: limits.max_bytes,
            next_start: None,
        }
    }

    fn split_segment(&mut self, input: &mut PeekableReader) -> Option<Block> {
        let start = self.next_start.or_else(|| peek_first_block(input))?;
        let end_bit = self.find_block_end(input, start.bit_offset)?;
        let trailer_end = (end_bit + MAGIC_BITS + CRC_BITS).div_ceil(8);
        let bytes = input.peek_at_least(trailer_end).get(..trailer_end)?;
        let stream_crc = start.stream_crc.rotate_left(1) ^ read_crc(bytes, start.bit_offset);
        let consumed_length = if read_bits(bytes, end_bit, MAGIC_BITS) == BLOCK_MAGIC {
            self.next_start = Some(BlockStart {
                stream_crc,
                bit_offset: end_bit % 8,
                ..start
            });
            end_bit / 8
        } else if read_crc(bytes, end_bit) == stream_crc {
            self.next_start = None;
            trailer_end
        } else {
            return None;
        };
        let bytes = Bytes::copy_from_slice(&bytes[..consumed_length.max(end_bit.div_ceil(8))]);
        input.consume(consumed_length);
        Some(Block {
            start,
            end_bit,
            bytes,
            consumed_length,
        })
    }

    fn get_compressed_size(block: &Block) -> usize {
        block.bytes.len()
    }

    /// Verifies the whole block first, because a false magic number would alter its text.
    fn open_segment(block: &Block) -> io::Result<BoxedReader> {
        let mut text = Vec::with_capacity(1 << 20);
        let mut decoder = create_decoder(open_bytes(wrap_block(block))).take(MAX_BLOCK_TEXT_BYTES);
        decoder.read_to_end(&mut text)?;
        if decoder.limit() == 0 {
            return Err(io::ErrorKind::OutOfMemory.into());
        }
        Ok(Box::new(Cursor::new(text)))
    }

    fn resume(self, blocks: Vec<Block>, input: PeekableReader) -> io::Result<BoxedReader> {
        let start = blocks.first().map(|block| block.start).or(self.next_start);
        let parts: Vec<_> = blocks
            .iter()
            .map(|block| block.bytes.slice(..block.consumed_length))
            .collect();
        let mut input = prepend_parts(&parts, input);
        let Some(start) = start.filter(|start| start.bit_offset < 8) else {
            return Ok(create_decoder(input));
        };
        let (preamble, text_length) = build_preamble(start)?;
        // The preamble ends with the first byte of the block.
        input.read_exact(&mut [0])?;
        let decoder = create_decoder(prepend_parts(&[preamble.into()], input));
        skip_output(decoder, text_length as u64)
    }
}

impl Bzip2Splitter {
    /// Returns the bit offset of the next magic number after the one at `start_bit`.
    fn find_block_end(&self, input: &mut PeekableReader, start_bit: usize) -> Option<usize> {
        let mut start_index = (start_bit + MAGIC_BITS + CRC_BITS).div_ceil(8);
        while start_index < self.max_block_bytes {
            let bytes = input.peek_at_least(start_index + 8);
            if bytes.len() < start_index + 8 {
                break;
            }
            if let Some(bit_offset) = find_magic(&bytes[start_index..]) {
                return Some(8 * start_index + bit_offset);
            }
            start_index = bytes.len() - 7;
        }
        None
    }
}

fn create_decoder(input: PeekableReader) -> BoxedReader {
    create_sequential_decoder::<Bzip2Decompressor>(input)
}

fn peek_first_block(input: &mut PeekableReader) -> Option<BlockStart> {
    match input.peek_at_least(10) {
        bytes @ &[b'B', b'Z', b'h', level, ..]
            if read_bits(bytes, STREAM_HEADER_BITS, MAGIC_BITS) == BLOCK_MAGIC =>
        {
            Some(BlockStart {
                level,
                stream_crc: 0,
                bit_offset: STREAM_HEADER_BITS,
            })
        }
        _ => None,
    }
}

/// Reads up to 56 bits, most significant first. Bits past the end of `bytes` are zero.
fn read_bits(bytes: &[u8], bit_offset: usize, bit_count: usize) -> u64 {
    let (mut word, bytes) = ([0; 8], &bytes[bit_offset / 8..]);
    let length = bytes.len().min(8);
    word[..length].copy_from_slice(&bytes[..length]);
    (u64::from_be_bytes(word) << (bit_offset % 8)) >> (64 - bit_count)
}

/// Reads the CRC that follows the magic number at `magic_bit`.
fn read_crc(bytes: &[u8], magic_bit: usize) -> u32 {
    read_bits(bytes, magic_bit + MAGIC_BITS, CRC_BITS) as u32
}

/// Returns the bit offset of the first block or end magic number that starts at least 8 bytes
/// before the end of `bytes`.
fn find_magic(bytes: &[u8]) -> Option<usize> {
    /// For the second and third byte of a magic number, the shifts at which each value can occur.
    const SHIFT_MASKS: [[u8; 256]; 2] = {
        let (mut masks, mut index) = ([[0; 256]; 2], 0);
        while index < 16 {
            let shift = index % 8;
            let bytes = ([BLOCK_MAGIC, END_MAGIC][index / 8] << (16 - shift)).to_be_bytes();
            masks[0][bytes[1] as usize] |= 1 << shift;
            masks[1][bytes[2] as usize] |= 1 << shift;
            index += 1;
        }
        masks
    };
    bytes.windows(8).enumerate().find_map(|(index, window)| {
        if SHIFT_MASKS[0][window[1] as usize] & SHIFT_MASKS[1][window[2] as usize] == 0 {
            return None;
        }
        (0..8)
            .find(|&shift| {
                matches!(
                    read_bits(window, shift, MAGIC_BITS),
                    BLOCK_MAGIC | END_MAGIC
                )
            })
            .map(|shift| 8 * index + shift)
    })
}

/// Returns a stream that consists of `block`.
fn wrap_block(block: &Block) -> Vec<u8> {
    let Block { start, bytes, .. } = block;
    let mut stream = Vec::with_capacity(bytes.len() + 16);
    stream.extend([b'B', b'Z', b'h', start.level]);
    let mut bit_offset = start.bit_offset;
    while block.end_bit - bit_offset > 32 {
        stream.extend((read_bits(bytes, bit_offset, 32) as u32).to_be_bytes());
        bit_offset += 32;
    }
    // The CRC of a stream with one block equals that of the block.
    let tail_bits = block.end_bit - bit_offset;
    let tail = u128::from(read_bits(bytes, bit_offset, tail_bits)) << (MAGIC_BITS + CRC_BITS)
        | u128::from(END_MAGIC) << CRC_BITS
        | u128::from(read_crc(bytes, start.bit_offset));
    let bit_count = tail_bits + MAGIC_BITS + CRC_BITS;
    stream.extend(&(tail << (128 - bit_count)).to_be_bytes()[..bit_count.div_ceil(8)]);
    stream
}

/// Returns the start of a stream that leaves a decoder in the state `start`, and the length of its
/// text. The library cannot start within a stream, so this has one small block with the required
/// CRC and bit alignment, followed by the first bits of a block's magic number.
fn build_preamble(start: BlockStart) -> io::Result<(Vec<u8>, usize)> {
    // About one length in eight gives the required alignment.
    for text_length in 4..1024 {
        let (text, mut stream) = (forge_text(start.stream_crc, text_length), Vec::new());
        BzEncoder::new(&text[..], Compression::fast()).read_to_end(&mut stream)?;
        let end_bit = 8 * (stream.len() - 10) - (8 - start.bit_offset) % 8;
        if read_bits(&stream, end_bit, MAGIC_BITS) == END_MAGIC {
            stream[3] = start.level;
            stream.truncate(end_bit / 8 + 1);
            stream[end_bit / 8] &= !(0xff >> start.bit_offset);
            stream[end_bit / 8] |= (BLOCK_MAGIC >> 40) as u8 >> start.bit_offset;
            return Ok((stream, text_length));
        }
    }
    Err(io::Error::other("cannot resume within a bzip2 stream"))
}

/// Returns `length` bytes whose CRC is `crc`: four computed bytes, and then zeros.
fn forge_text(crc: u32, length: usize) -> Vec<u8> {
    const POLYNOMIAL: u32 = 0x04c1_1db7;
    // Runs the shift register backwards. Its initial and final values are inverted.
    let register = (0..8 * length).fold(!crc, |register, _| match register & 1 {
        0 => register >> 1,
        _ => (register ^ POLYNOMIAL) >> 1 | 1 << 31,
    });
    let mut text = (!register).to_be_bytes().to_vec();
    text.resize(length, 0);
    text
}
