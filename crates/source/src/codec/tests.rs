//! Compares parallel with sequential decoding, on segments of a few bytes.

use std::io::{self, Cursor, Read, Write};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use fastrand::Rng;
use liblzma::stream::{Check, Stream};

use super::splitter::{SegmentLimits, open_bytes};
use super::{Codec, DecodePool};
use crate::Error;
use crate::buffer::{BoxedReader, PeekableReader};

const CODECS: [Codec; 4] = [Codec::Gzip, Codec::Zstd, Codec::Bzip2, Codec::Xz];
const SMALL_LIMITS: SegmentLimits = SegmentLimits {
    min_bytes: 16,
    max_probe_bytes: 2_000,
    max_bytes: 4_000,
};

/// The text, and the error after it.
type Decoded = (Vec<u8>, Option<Error>);

/// Compresses each part as a gzip member, a zstd frame, or a block of one bzip2 or xz stream.
fn compress_parts(codec: Codec, parts: &[Vec<u8>]) -> Vec<u8> {
    let mut file = Vec::new();
    match codec {
        Codec::Gzip => parts.iter().for_each(|part| {
            // Level 0 stores the part, including any magic numbers in it.
            let level = flate2::Compression::new(part.len() as u32 % 2);
            let mut encoder = flate2::write::GzEncoder::new(&mut file, level);
            encoder.write_all(part).unwrap();
        }),
        Codec::Zstd => parts.iter().for_each(|part| {
            let mut encoder = zstd::Encoder::new(&mut file, 1).unwrap();
            encoder.include_checksum(true).unwrap();
            encoder.write_all(part).unwrap();
            encoder.finish().unwrap();
        }),
        Codec::Bzip2 => {
            let mut encoder = bzip2::write::BzEncoder::new(&mut file, bzip2::Compression::fast());
            write_blocks(&mut encoder, parts);
            encoder.finish().unwrap();
        }
        Codec::Xz => {
            let check = [Check::Crc32, Check::Crc64, Check::Sha256][parts.len() % 3];
            let stream = Stream::new_easy_encoder(0, check).unwrap();
            let mut encoder = liblzma::write::XzEncoder::new_stream(&mut file, stream);
            write_blocks(&mut encoder, parts);
            encoder.finish().unwrap();
        }
    }
    file
}

fn write_blocks(encoder: &mut impl Write, parts: &[Vec<u8>]) {
    for part in parts {
        encoder.write_all(part).unwrap();
        encoder.flush().unwrap();
    }
}

/// Returns text whose bzip2 block has a block magic number as its map of used bytes.
fn generate_false_bzip2_magic() -> Vec<u8> {
    let is_used = |byte: &u8| 0x3141_5926_5359_u64 >> (47 - *byte) & 1 == 1;
    (0..48).filter(is_used).collect()
}

fn generate_part(rng: &mut Rng, codec: Codec) -> Vec<u8> {
    let text: Vec<u8> = (0..600).map(|_| rng.u8(b'a'..=b'p')).collect();
    match rng.u8(..24) {
        0 => Vec::new(),
        // Exceeds the limit on a segment.
        1 => (0..5_000).map(|_| rng.u8(..)).collect(),
        2 if codec == Codec::Bzip2 => generate_false_bzip2_magic(),
        2 => compress_parts(codec, &[text.clone(), text]),
        _ => text[rng.usize(..text.len())..].to_vec(),
    }
}

/// Returns one or two concatenated streams, and their text.
fn generate_file(rng: &mut Rng, codec: Codec) -> (Vec<u8>, Vec<u8>) {
    let (mut file, mut text) = (Vec::new(), Vec::new());
    for _ in 0..rng.usize(1..=2) {
        let parts: Vec<_> = (0..rng.usize(1..7))
            .map(|_| generate_part(rng, codec))
            .collect();
        file.extend(compress_parts(codec, &parts));
        text.extend(parts.concat());
        if matches!(codec, Codec::Gzip | Codec::Xz) {
            file.resize(file.len() + 4 * rng.usize(..3), 0);
        }
    }
    (file, text)
}

/// Returns `file` in reads of random length, and then fails if `has_io_error`.
struct FragmentingReader {
    file: Cursor<Vec<u8>>,
    rng: Rng,
    has_io_error: bool,
}

impl Read for FragmentingReader {
    fn read(&mut self, output: &mut [u8]) -> io::Result<usize> {
        let length = self.rng.usize(1..200).min(output.len());
        match self.file.read(&mut output[..length])? {
            0 if self.has_io_error => Err(Error::PermissionDenied.into()),
            byte_count => Ok(byte_count),
        }
    }
}

fn open_file(rng: &mut Rng, file: &[u8], has_io_error: bool) -> PeekableReader {
    PeekableReader::new(Box::new(FragmentingReader {
        file: Cursor::new(file.to_vec()),
        rng: rng.fork(),
        has_io_error,
    }))
}

fn read_text(mut decoder: BoxedReader, mut get_read_size: impl FnMut() -> usize) -> Decoded {
    let mut text = Vec::new();
    loop {
        let mut buffer = vec![0; get_read_size()];
        match decoder.read(&mut buffer) {
            Ok(0) => return (text, None),
            Ok(byte_count) => text.extend(&buffer[..byte_count]),
            Err(error) => return (text, Some(error.into())),
        }
    }
}

/// Runs a random number of tasks between reads, so the schedule depends only on `rng`.
fn decode_in_parallel(rng: &mut Rng, codec: Codec, input: PeekableReader) -> Decoded {
    let pool = DecodePool::new(4, false);
    let decoder = codec.create_decoder_with_limits(input, &pool, 0, SMALL_LIMITS);
    let decoded = read_text(decoder.unwrap(), || {
        (0..rng.usize(..4)).for_each(|_| pool.run_task());
        rng.usize(1..700)
    });
    assert_eq!(pool.reserved_bytes(), 0);
    decoded
}

#[test]
fn intact_files_decode_to_their_text() {
    let mut rng = Rng::with_seed(1);
    for codec in CODECS {
        for case_index in 0..40 {
            let (file, text) = generate_file(&mut rng, codec);
            let input = open_file(&mut rng, &file, false);
            let decoded = decode_in_parallel(&mut rng, codec, input);
            assert_eq!(decoded.1, None, "{codec:?} {case_index}");
            assert!(decoded.0 == text, "{codec:?} {case_index}");
        }
    }
}

#[test]
fn damaged_files_decode_as_they_do_sequentially() {
    let mut rng = Rng::with_seed(2);
    for codec in CODECS {
        for case_index in 0..200 {
            let (mut file, text) = generate_file(&mut rng, codec);
            // Half of the damage is in the trailer or index.
            let start_offset = if rng.bool() {
                8
            } else {
                file.len().max(48) - 40
            };
            let offset = rng.usize(start_offset..file.len());
            let damage_kind = rng.u8(..7);
            match damage_kind {
                0 | 1 => file.truncate(offset),
                2 => file.resize(file.len() + rng.usize(1..20), 0),
                3 => file.extend(&b"appended line of text\n"[rng.usize(..20)..]),
                _ => file[offset] ^= 1 << rng.u8(..8),
            }
            let decoder = codec.create_decoder(open_file(&mut rng, &file, damage_kind == 1));
            let expected = read_text(decoder, || 1 << 18);
            let input = open_file(&mut rng, &file, damage_kind == 1);
            let actual = decode_in_parallel(&mut rng, codec, input);
            let label = format!("{codec:?} {case_index}, damage {damage_kind} at {offset}");
            assert_eq!(
                (actual.0.len(), &actual.1),
                (expected.0.len(), &expected.1),
                "{label}"
            );
            assert!(actual.0 == expected.0, "{label}");
            assert!(
                damage_kind == 0 || actual.1.is_some() || actual.0 == text,
                "{label}"
            );
        }
    }
}

#[test]
fn false_bzip2_magic_number_is_ignored_at_any_bit_offset() {
    let mut rng = Rng::with_seed(3);
    for length in 1..40 {
        let first_part = (0..length).map(|_| rng.u8(..)).collect();
        let parts = [first_part, generate_false_bzip2_magic(), b"last".to_vec()];
        let input = open_bytes(compress_parts(Codec::Bzip2, &parts));
        let decoded = decode_in_parallel(&mut rng, Codec::Bzip2, input);
        assert_eq!(decoded, (parts.concat(), None));
    }
}

#[test]
fn concurrent_tasks_preserve_the_order_of_the_text() {
    let parts: Vec<Vec<u8>> = (0..60)
        .map(|index| format!("part {index}\n").repeat(99).into())
        .collect();
    for codec in CODECS {
        let (pool, is_finished) = (DecodePool::new(4, false), AtomicBool::new(false));
        let input = open_bytes(compress_parts(codec, &parts));
        let decoder = codec
            .create_decoder_with_limits(input, &pool, 0, SMALL_LIMITS)
            .unwrap();
        assert!(pool.has_task(), "{codec:?}");
        let decoded = thread::scope(|scope| {
            for _ in 0..3 {
                scope.spawn(|| {
                    while !is_finished.load(Relaxed) {
                        pool.run_task();
                        thread::yield_now();
                    }
                });
            }
            let result = scope.spawn(|| read_text(decoder, || 500)).join();
            is_finished.store(true, Relaxed);
            result.unwrap()
        });
        assert!(decoded == (parts.concat(), None), "{codec:?}");
    }
}

#[test]
fn decompression_bomb_is_decoded_ahead_only_within_the_budget() {
    let member_length = 32 << 20;
    let file = compress_parts(Codec::Zstd, &[vec![0; member_length]]).repeat(3);
    let pool = DecodePool::new(2, false);
    let mut decoder = Codec::Zstd
        .create_decoder_with_limits(open_bytes(file), &pool, 0, SMALL_LIMITS)
        .unwrap();
    while pool.has_task() {
        pool.run_task();
    }
    assert!((15 << 20..=16 << 20).contains(&pool.reserved_bytes()));
    let text_length = io::copy(&mut decoder, &mut io::sink()).unwrap();
    assert_eq!(text_length, 3 * member_length as u64);
}
