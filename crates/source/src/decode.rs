//! Detects an entry's compression, container and text encoding from its first bytes, and decodes it.

use std::io::{self, Read};
use std::sync::Arc;

use encoding_rs_io::DecodeReaderBytes;
use memchr::memchr;

use crate::archive::Archive;
use crate::blob::{Blob, BlobReader, DiskFile};
use crate::buffer::{PeekableReader, REFILL_BYTES};
use crate::codec::{Codec, DecodePool};
use crate::entry::{Entry, EntryMetadata, StoredBytes};
use crate::opener::InputOpener;
use crate::parquet::{ParquetJsonReader, ParquetTable};
use crate::{Error, Input};

/// Double compression happens by accident, and a crafted file can decompress to itself.
const MAX_COMPRESSION_LAYERS: usize = 3;
/// Zip and Parquet files have their index at the end, so one that is not seekable is read into
/// memory, up to this size.
const MAX_IN_MEMORY_BYTES: u64 = 64 << 20;
/// The offset of `ustar` in a tar header.
const TAR_MAGIC_OFFSET: usize = 257;

pub(crate) enum Content {
    Text(TextStream),
    Archive(Archive),
}

pub(crate) struct TextStream {
    pub reader: PeekableReader,
    /// The file, if its bytes need no decoding, so that the text can be read at any offset.
    pub plain_file: Option<Arc<DiskFile>>,
    /// Whether the stream cannot grow.
    pub is_immutable: bool,
    pub is_pipe: bool,
    /// The Parquet file whose rows are the text.
    pub parquet_table: Option<Arc<ParquetTable>>,
}

/// With a `pool`, its threads decompress ahead of the reader where the codec allows.
pub(crate) fn decode_entry(
    entry: Entry,
    pool: Option<&DecodePool>,
) -> (EntryMetadata, Result<Content, Error>) {
    let Entry {
        metadata,
        stored_bytes,
    } = entry;
    let content =
        stored_bytes.and_then(|stored_bytes| decode_content(stored_bytes, &metadata, pool));
    (metadata, content)
}

fn decode_content(
    stored_bytes: StoredBytes,
    metadata: &EntryMetadata,
    pool: Option<&DecodePool>,
) -> Result<Content, Error> {
    let is_pipe = matches!(stored_bytes, StoredBytes::Pipe(_));
    let mut is_immutable =
        metadata.archive_depth > 0 || matches!(stored_bytes, StoredBytes::Object(_));
    let (mut plain_file, mut blob): (_, Option<Arc<dyn Blob>>) = match &stored_bytes {
        StoredBytes::File(file) => (Some(file.clone()), Some(file.clone())),
        StoredBytes::Object(download) => (None, Some(download.clone())),
        StoredBytes::Pipe(_) | StoredBytes::ArchiveMember(_) => (None, None),
    };
    let mut reader = PeekableReader::new(stored_bytes.into_reader());
    for _ in 0..=MAX_COMPRESSION_LAYERS {
        // Stops at a newline: none precedes a signature, and a live pipe may send only one line.
        let prefix = reader
            .peek_until(|prefix| prefix.len() >= TAR_MAGIC_OFFSET + 6 || prefix.contains(&b'\n'));
        if let Some(codec) = Codec::detect(prefix) {
            reader = PeekableReader::new(match pool {
                Some(pool) => codec.create_parallel_decoder(reader, pool, metadata.id.input)?,
                None => codec.create_decoder(reader),
            });
            (plain_file, blob, is_immutable) = (None, None, true);
            continue;
        }
        if is_tar_header(prefix) {
            return Archive::open_tar(metadata, reader, plain_file).map(Content::Archive);
        }
        let mut parquet_table = None;
        match prefix {
            [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => {
                return Archive::open_zip(metadata, || make_seekable(blob, reader))
                    .map(Content::Archive);
            }
            // A page header or the footer follows the magic number, and both start with a control byte.
            [b'P', b'A', b'R', b'1', 0..0x20, ..] => {
                let table = Arc::new(ParquetTable::open(
                    make_seekable(blob, reader)?,
                    &metadata.name,
                )?);
                reader = PeekableReader::new(Box::new(ParquetJsonReader::new(table.clone())));
                parquet_table = Some(table);
                (plain_file, is_immutable) = (None, true);
            }
            // A UTF-16 byte order mark.
            [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => {
                reader = PeekableReader::new(Box::new(DecodeReaderBytes::new(reader)));
                plain_file = None;
            }
            _ => {}
        }
        let prefix =
            reader.peek_until(|prefix| prefix.len() >= REFILL_BYTES || prefix.contains(&b'\n'));
        if has_cr_line_endings(prefix) {
            reader = PeekableReader::new(Box::new(CrToLfReader(reader)));
            plain_file = None;
        }
        return Ok(Content::Text(TextStream {
            reader,
            plain_file,
            is_immutable,
            is_pipe,
            parquet_table,
        }));
    }
    Err(Error::NestedTooDeep)
}

fn is_tar_header(prefix: &[u8]) -> bool {
    matches!(
        prefix.get(TAR_MAGIC_OFFSET..),
        Some([b'u', b's', b't', b'a', b'r', 0 | b' ', ..])
    ) && prefix[..TAR_MAGIC_OFFSET].contains(&0)
}

/// Ignores a carriage return at the end of `prefix`, which may be half of a CRLF.
fn has_cr_line_endings(prefix: &[u8]) -> bool {
    memchr(b'\n', prefix).is_none()
        && memchr(b'\r', prefix).is_some_and(|index| index + 1 < prefix.len())
}

/// Replaces carriage returns with newlines. Some Mac spreadsheets end lines with CR alone.
struct CrToLfReader(PeekableReader);

impl Read for CrToLfReader {
    fn read(&mut self, output: &mut [u8]) -> io::Result<usize> {
        let byte_count = self.0.read(output)?;
        for byte in &mut output[..byte_count] {
            *byte = if *byte == b'\r' { b'\n' } else { *byte };
        }
        Ok(byte_count)
    }
}

/// Returns `blob` if there is one, and otherwise reads `reader` into memory.
fn make_seekable(
    blob: Option<Arc<dyn Blob>>,
    reader: PeekableReader,
) -> Result<Arc<dyn Blob>, Error> {
    if let Some(blob) = blob {
        return Ok(blob);
    }
    let mut bytes = Vec::new();
    if reader
        .take(MAX_IN_MEMORY_BYTES + 1)
        .read_to_end(&mut bytes)? as u64
        > MAX_IN_MEMORY_BYTES
    {
        let limit_mib = MAX_IN_MEMORY_BYTES >> 20;
        return Err(Error::Unsupported(format!(
            "a zip or Parquet file larger than {limit_mib} MiB cannot be read from a pipe, an archive or a compressed file"
        )));
    }
    Ok(Arc::new(bytes))
}

/// Opens the decoded text of a stream at `start_offset`, including any byte order mark and NULs.
///
/// `member` is the stream's [`StreamId::member`](crate::StreamId::member). A plain file is read
/// from the offset; anything else is decoded from its start. An offset past the end gives no text.
pub fn open_decoded_text(
    input: &Input,
    member: usize,
    start_offset: u64,
) -> Result<impl Read + Send + use<>, Error> {
    if input.is_pipe() {
        return Err(Error::Io("a pipe can be read only once".into()));
    }
    let mut entry = InputOpener::open_single(input);
    let mut text = loop {
        match decode_entry(entry, None) {
            (_, Err(error)) => return Err(error),
            (_, Ok(Content::Archive(archive))) => {
                entry = archive.find_entry(member).ok_or(Error::NotFound)?
            }
            (metadata, Ok(Content::Text(text))) if metadata.id.member == member => break text,
            _ => return Err(Error::NotFound),
        }
    };
    if let Some(file) = text.plain_file {
        return Ok(PeekableReader::new(Box::new(BlobReader::starting_at(
            file,
            start_offset,
        ))));
    }
    io::copy(
        &mut text.reader.by_ref().take(start_offset),
        &mut io::sink(),
    )?;
    Ok(text.reader)
}
