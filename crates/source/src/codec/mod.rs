//! Decompression of gzip, zstd, bzip2 and xz: sequentially, or with the help of idle threads.

mod bzip2;
mod decode_pool;
mod gzip;
mod parallel;
mod segment_queue;
mod sequential;
mod splitter;
#[cfg(test)]
mod tests;
mod xz;
mod zstd;

use std::io;

use self::bzip2::{Bzip2Decompressor, Bzip2Splitter};
pub(crate) use self::decode_pool::DecodePool;
use self::gzip::{GzipDecompressor, GzipSplitter};
use self::parallel::create_parallel_decoder;
use self::sequential::create_sequential_decoder;
use self::splitter::SegmentLimits;
use self::xz::{XzDecompressor, XzSplitter};
use self::zstd::{ZstdDecompressor, ZstdSplitter};
use crate::buffer::{BoxedReader, PeekableReader};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Codec {
    Gzip,
    Zstd,
    Bzip2,
    Xz,
}

impl Codec {
    /// Identifies the codec by the magic number at the start of `prefix`.
    pub fn detect(prefix: &[u8]) -> Option<Self> {
        match prefix {
            [0x1f, 0x8b, ..] => Some(Self::Gzip),
            // The output of pzstd begins with a skippable frame.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Some(Self::Zstd),
            [b'B', b'Z', b'h', b'1'..=b'9', 0x31 | 0x17, ..] => Some(Self::Bzip2),
            [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Some(Self::Xz),
            _ => None,
        }
    }

    /// The decoder reads all the concatenated members, frames or streams in `input`.
    pub fn create_decoder(self, input: PeekableReader) -> BoxedReader {
        match self {
            Self::Gzip => create_sequential_decoder::<GzipDecompressor>(input),
            Self::Zstd => create_sequential_decoder::<ZstdDecompressor>(input),
            Self::Bzip2 => create_sequential_decoder::<Bzip2Decompressor>(input),
            Self::Xz => create_sequential_decoder::<XzDecompressor>(input),
        }
    }

    /// Like `create_decoder`, but the threads that serve `pool` decode ahead of the reader.
    /// `input_index` is the stream's [`StreamId::input`](crate::StreamId::input).
    pub fn create_parallel_decoder(
        self,
        input: PeekableReader,
        pool: &DecodePool,
        input_index: usize,
    ) -> io::Result<BoxedReader> {
        self.create_decoder_with_limits(input, pool, input_index, SegmentLimits::default())
    }

    fn create_decoder_with_limits(
        self,
        input: PeekableReader,
        pool: &DecodePool,
        input_index: usize,
        limits: SegmentLimits,
    ) -> io::Result<BoxedReader> {
        let create_decoder = match self {
            Self::Gzip => create_parallel_decoder::<GzipSplitter>,
            Self::Zstd => create_parallel_decoder::<ZstdSplitter>,
            Self::Bzip2 => create_parallel_decoder::<Bzip2Splitter>,
            Self::Xz => create_parallel_decoder::<XzSplitter>,
        };
        create_decoder(input, pool, input_index, limits)
    }
}
