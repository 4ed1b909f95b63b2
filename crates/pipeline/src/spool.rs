//! Holds segments of bytes until the end of a scan: a few in memory, and the rest in a temporary
//! file.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::PathBuf;
use std::sync::Mutex;

const MAX_MEMORY_BYTES: usize = 2 << 20;

/// Shared by the threads of one scan.
pub struct Spool {
    directory: PathBuf,
    max_memory_bytes: usize,
    state: Mutex<SpoolState>,
}

#[derive(Default)]
struct SpoolState {
    memory_bytes: usize,
    /// Created by the first write. It has no name, so it disappears with the process.
    file: Option<File>,
    file_length: u64,
}

pub enum Segment {
    InMemory(Vec<u8>),
    InFile { offset: u64, length: usize },
}

impl Spool {
    pub fn new(directory: PathBuf) -> Self {
        Self::with_memory_limit(directory, MAX_MEMORY_BYTES)
    }

    pub(crate) fn with_memory_limit(directory: PathBuf, max_memory_bytes: usize) -> Self {
        Self {
            directory,
            max_memory_bytes,
            state: Mutex::default(),
        }
    }

    /// If the file cannot be written, the segment stays in memory: a full or read-only disk must
    /// not lose requests.
    pub fn store(&self, bytes: &[u8]) -> Segment {
        let mut state = self.state.lock().expect("mutex poisoned");
        if state.memory_bytes >= self.max_memory_bytes
            && !bytes.is_empty()
            && let Ok(segment) = self.append_to_file(&mut state, bytes)
        {
            return segment;
        }
        state.memory_bytes += bytes.len();
        Segment::InMemory(bytes.to_vec())
    }

    fn append_to_file(&self, state: &mut SpoolState, bytes: &[u8]) -> io::Result<Segment> {
        let file = match &mut state.file {
            Some(file) => file,
            none => none.insert(tempfile::tempfile_in(&self.directory)?),
        };
        let offset = file.seek(SeekFrom::Start(state.file_length))?;
        file.write_all(bytes)?;
        state.file_length += bytes.len() as u64;
        Ok(Segment::InFile {
            offset,
            length: bytes.len(),
        })
    }

    /// Replaces the content of `buffer` with that of `segment`.
    pub fn load(&self, segment: Segment, buffer: &mut Vec<u8>) -> io::Result<()> {
        match segment {
            Segment::InMemory(bytes) => *buffer = bytes,
            Segment::InFile { .. } => _ = self.read(&segment, buffer)?,
        }
        Ok(())
    }

    /// Returns the content of `segment`, which is in `buffer` if it had to be read from the file.
    pub fn read<'a>(&self, segment: &'a Segment, buffer: &'a mut Vec<u8>) -> io::Result<&'a [u8]> {
        match segment {
            Segment::InMemory(bytes) => Ok(bytes),
            &Segment::InFile { offset, length } => {
                buffer.resize(length, 0);
                let mut state = self.state.lock().expect("mutex poisoned");
                let file = state.file.as_mut().expect("`store` created the file");
                file.seek(SeekFrom::Start(offset))?;
                file.read_exact(buffer)?;
                Ok(buffer)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn segments_round_trip_with_and_without_a_writable_directory() {
        let directory = tempfile::tempdir().unwrap();
        for (path, expects_file) in [
            (directory.path().to_owned(), true),
            (directory.path().join("missing"), false),
        ] {
            let spool = Spool::new(path);
            let segments = Vec::from_iter((0..8).map(|byte| spool.store(&vec![byte; 1 << 20])));
            assert_eq!(matches!(segments[7], Segment::InFile { .. }), expects_file);
            let mut buffer = Vec::new();
            for (byte, segment) in segments.into_iter().enumerate().rev() {
                spool.load(segment, &mut buffer).unwrap();
                assert!(buffer == vec![byte as u8; 1 << 20]);
            }
        }
    }
}
