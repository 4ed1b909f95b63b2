//! Opens and reads inputs whose size can change.

use std::io::{self, Read};
use std::sync::Arc;

use super::consumer::FollowError;
use crate::Input;
use crate::blob::{BlobReader, DiskFile};
use crate::decode::{Content, TextStream, decode_entry};
use crate::opener::InputOpener;

pub(super) fn open_text(input: &Input) -> Result<TextStream, FollowError> {
    // With a size, reads would stop there.
    let input = Input {
        size: None,
        ..input.clone()
    };
    match decode_entry(InputOpener::open_single(&input), None).1? {
        Content::Text(text) => Ok(text),
        Content::Archive(_) => Err(FollowError::Archive),
    }
}

/// Reads `length` bytes at `offset`, or fewer at the end of `file`.
pub(super) fn read_range(file: &Arc<DiskFile>, offset: u64, length: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let reader = BlobReader::starting_at(file.clone(), offset);
    reader.take(length as u64).read_to_end(&mut bytes)?;
    Ok(bytes)
}
