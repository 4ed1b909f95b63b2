//! Reads zip archives. Each member gets an independent reader, so all can be read concurrently.

use std::io::{self, BufReader, Read};
use std::sync::Arc;

use flate2::CrcReader;
use zip::result::ZipError;
use zip::{CompressionMethod, ZipArchive};

use super::member::ArchiveMember;
use crate::Error;
use crate::blob::{Blob, BlobReader};
use crate::buffer::{BoxedReader, PeekableReader};
use crate::codec::Codec;
use crate::entry::StoredBytes;

pub(super) struct ZipMembers {
    blob: Arc<dyn Blob>,
    archive: ZipArchive<BufReader<BlobReader>>,
    next_index: usize,
}

impl ZipMembers {
    pub fn new(blob: Arc<dyn Blob>) -> Result<Self, Error> {
        let mut archive =
            ZipArchive::new(BufReader::new(BlobReader::starting_at(blob.clone(), 0)))?;
        // Zip bombs use overlapping members to expand a small file almost without limit.
        if archive.has_overlapping_files()? {
            return Err(Error::Corrupt("zip members overlap".into()));
        }
        Ok(Self {
            blob,
            archive,
            next_index: 0,
        })
    }

    pub fn next_member(&mut self) -> Result<Option<ArchiveMember>, Error> {
        while self.next_index < self.archive.len() {
            let file = self.archive.by_index_raw(self.next_index)?;
            self.next_index += 1;
            if !file.is_file() {
                continue;
            }
            let path = String::from_utf8_lossy(file.name_raw()).into_owned();
            if file.encrypted() {
                let stored_bytes = Err(Error::Unsupported("encrypted zip member".into()));
                return Ok(Some(ArchiveMember { path, stored_bytes }));
            }
            let start_offset = file.data_start().ok_or(Error::Truncated)?;
            let end_offset = start_offset.saturating_add(file.compressed_size());
            let compressed = BlobReader::new(self.blob.clone(), start_offset, end_offset);
            let expected_crc = file.crc32();
            let stored_bytes = create_decoder(file.compression(), compressed).map(|decoder| {
                StoredBytes::ArchiveMember(Box::new(CrcVerifyingReader {
                    inner: CrcReader::new(decoder),
                    expected_crc,
                }))
            });
            return Ok(Some(ArchiveMember { path, stored_bytes }));
        }
        Ok(None)
    }
}

/// The zip crate's own decoders borrow the archive, which would allow only one member at a time.
fn create_decoder(method: CompressionMethod, compressed: BlobReader) -> Result<BoxedReader, Error> {
    let input = PeekableReader::new(Box::new(compressed));
    Ok(match method {
        CompressionMethod::STORE => Box::new(input),
        CompressionMethod::DEFLATE => Box::new(flate2::bufread::DeflateDecoder::new(input)),
        // Windows uses Deflate64 for files larger than 2 GB.
        CompressionMethod::DEFLATE64 => Box::new(deflate64::Deflate64Decoder::with_buffer(input)),
        CompressionMethod::BZIP2 => Codec::Bzip2.create_decoder(input),
        CompressionMethod::ZSTD => Codec::Zstd.create_decoder(input),
        CompressionMethod::XZ => Codec::Xz.create_decoder(input),
        _ => {
            return Err(Error::Unsupported(format!(
                "unsupported zip compression method {method}"
            )));
        }
    })
}

/// Fails at the end of the data if its CRC-32 is not `expected_crc`.
struct CrcVerifyingReader {
    inner: CrcReader<BoxedReader>,
    expected_crc: u32,
}

impl Read for CrcVerifyingReader {
    fn read(&mut self, output: &mut [u8]) -> io::Result<usize> {
        let byte_count = self.inner.read(output)?;
        if byte_count == 0 && !output.is_empty() && self.inner.crc().sum() != self.expected_crc {
            return Err(Error::Corrupt("checksum mismatch".into()).into());
        }
        Ok(byte_count)
    }
}

impl From<ZipError> for Error {
    fn from(error: ZipError) -> Self {
        match error {
            ZipError::Io(error) => error.into(),
            ZipError::UnsupportedArchive(reason) => Self::Unsupported(reason.into()),
            _ => Self::Corrupt(format!("possibly truncated: {error}")),
        }
    }
}
