//! Tests compressed files and archives: intact, nested, truncated and corrupt.

use std::io::{Cursor, Read, Write};

use crawltally_source::{Error, ReadOptions, open_decoded_text};
use fastrand::Rng;

use crate::recorder::{RecordingConsumer, TestDirectory, compress_gzip, generate_numbered_lines};

type CompressFn = fn(&[u8]) -> Vec<u8>;
const COMPRESSORS: [CompressFn; 4] = [compress_gzip, compress_zstd, compress_bzip2, compress_xz];

fn compress_zstd(bytes: &[u8]) -> Vec<u8> {
    zstd::encode_all(bytes, 1).unwrap()
}

fn compress_bzip2(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = bzip2::write::BzEncoder::new(Vec::new(), bzip2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn compress_xz(bytes: &[u8]) -> Vec<u8> {
    liblzma::encode_all(bytes, 0).unwrap()
}

fn build_tar(members: &[(&str, &[u8])]) -> Vec<u8> {
    let mut builder = tar::Builder::new(Vec::new());
    for (name, content) in members {
        let mut header = tar::Header::new_gnu();
        header.set_size(content.len() as u64);
        header.set_entry_type(if name.ends_with('/') {
            tar::EntryType::Directory
        } else {
            tar::EntryType::Regular
        });
        builder.append_data(&mut header, name, *content).unwrap();
    }
    builder.into_inner().unwrap()
}

fn build_zip(members: &[(&str, &[u8])]) -> Vec<u8> {
    let mut writer = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (index, (name, content)) in members.iter().enumerate() {
        let method = [
            zip::CompressionMethod::Deflated,
            zip::CompressionMethod::Stored,
        ][index % 2];
        writer
            .start_file(
                *name,
                zip::write::SimpleFileOptions::default().compression_method(method),
            )
            .unwrap();
        writer.write_all(content).unwrap();
    }
    writer.finish().unwrap().into_inner()
}

#[test]
fn concatenated_streams_are_all_read() {
    let skippable_frame = b"\x50\x2a\x4d\x18\x01\0\0\0x";
    let mut files = COMPRESSORS
        .map(|compress| [compress(b"one\ntw"), compress(b""), compress(b"o\n")].concat())
        .to_vec();
    files.push([&files[0][..], &[0; 700]].concat());
    files.push([&skippable_frame[..], &files[1]].concat());
    files.push(compress_gzip(&files[0]));
    for file in files {
        let stream = TestDirectory::with_files(&[("a", &file)])
            .read_streams()
            .remove(0);
        assert_eq!(
            (stream.text().as_str(), stream.end.is_finished),
            ("one\ntwo\n", true)
        );
    }
}

#[test]
fn files_with_many_members_are_read_alike_by_any_number_of_threads() {
    let mut rng = Rng::with_seed(11);
    let text: String = (0..30_000)
        .map(|_| format!("{:x}\n", rng.u64(..)))
        .collect();
    let tar = build_tar(&[("a", text.as_bytes()), ("b", b"last\n")]);
    for compress in COMPRESSORS {
        let compress_parts =
            |bytes: &[u8]| -> Vec<u8> { bytes.chunks(110_000).flat_map(compress).collect() };
        let file = compress_parts(text.as_bytes());
        let directory = TestDirectory::with_files(&[
            ("1", &file),
            ("2", &file[..file.len() * 3 / 4]),
            ("3", &compress_parts(&tar)),
        ]);
        let read_files = |thread_count, in_order| -> Vec<_> {
            let options = ReadOptions {
                in_order,
                ..ReadOptions::default()
            };
            RecordingConsumer::default()
                .read_directory(&directory, thread_count, &options)
                .into_iter()
                .map(|stream| (stream.text(), stream.end.offset, stream.end.error))
                .collect()
        };
        let expected = read_files(1, false);
        assert!(expected[0].0 == text && expected[2].0 == text && expected[1].2.is_some());
        assert!(read_files(5, false) == expected && read_files(4, true) == expected);
    }
}

#[test]
fn truncated_stream_delivers_complete_lines_and_an_error() {
    let text = generate_numbered_lines(20_000);
    let mut files = COMPRESSORS
        .map(|compress| compress(text.as_bytes()))
        .to_vec();
    files.extend([
        build_tar(&[("log", text.as_bytes())]),
        compress_gzip(&build_tar(&[("log", text.as_bytes())])),
    ]);
    for (index, file) in files.iter().enumerate() {
        let streams =
            TestDirectory::with_files(&[("a", &file[..file.len() * 3 / 4])]).read_streams();
        let [stream] = &streams[..] else {
            panic!("{index}: {} streams", streams.len())
        };
        let delivered = stream.text();
        assert!(
            delivered.len() > text.len() / 2
                && delivered.ends_with('\n')
                && text.starts_with(&delivered),
            "{index}"
        );
        assert_eq!(
            (stream.end.is_finished, stream.end.offset),
            (false, delivered.len() as u64)
        );
        assert!(
            matches!(&stream.end.error, Some(Error::IncompleteLastLine { cause, .. }) if **cause == Error::Truncated),
            "{index}: {:?}",
            stream.end.error
        );
    }
}

#[test]
fn text_after_gzip_stream_is_reported_as_trailing_data() {
    for trailing_text in [
        "\n",
        "\0\0x",
        "a line that was appended to the wrong file\n",
    ] {
        let file = [&compress_gzip(b"one\n"), trailing_text.as_bytes()].concat();
        let stream = TestDirectory::with_files(&[("a", &file)])
            .read_streams()
            .remove(0);
        assert_eq!(stream.text(), "one\n");
        assert_eq!(stream.end.error, Some(Error::TrailingData));
    }
}

#[test]
fn corruption_is_reported_unless_the_text_is_intact() {
    let text = generate_numbered_lines(300);
    let member = [("log", text.as_bytes())];
    let mut rng = Rng::with_seed(7);
    for file in [
        compress_gzip(text.as_bytes()),
        compress_bzip2(text.as_bytes()),
        compress_xz(text.as_bytes()),
        build_zip(&member),
        compress_gzip(&build_tar(&member)),
    ] {
        for _ in 0..40 {
            let mut file = file.clone();
            let offset = rng.usize(8..file.len());
            if rng.bool() {
                file.truncate(offset)
            } else {
                file[offset] ^= 1 << rng.u8(..8)
            }
            let directory = TestDirectory::with_files(&[("a", &file)]);
            let streams = directory.read_streams();
            assert!(
                streams.iter().any(|stream| stream.end.error.is_some())
                    || streams[0].text() == text
            );
        }
    }
}

#[test]
fn members_of_nested_archives_have_expected_names_and_text() {
    let (large_text, long_name) = (generate_numbered_lines(60_000), "n".repeat(150));
    let too_deep_tar = build_tar(&[("lost", b"lost\n")]);
    let inner_tar = build_tar(&[
        ("large", large_text.as_bytes()),
        ("deep.tar", &too_deep_tar),
        ("b.gz", &compress_gzip(b"b\n")),
    ]);
    let refused_text = "refuse\n".to_owned() + &large_text;
    let first_tar = build_tar(&[
        ("logs/", b""),
        ("./a", b"a"),
        ("refused", refused_text.as_bytes()),
        ("inner.tar", &inner_tar),
        (&long_name, b"n\n"),
    ]);
    let appended_tar = build_tar(&[(
        "c.zip",
        &build_zip(&[("c", b"c\n"), ("d", &compress_zstd(b"d\n"))]),
    )]);
    let directory = TestDirectory::with_files(&[
        ("1.tgz", &compress_gzip(&[first_tar, appended_tar].concat())),
        (
            "2.zip",
            &build_zip(&[
                ("large", large_text.as_bytes()),
                ("empty", b""),
                ("e.tar", &build_tar(&[("e", b"e\n")])),
            ]),
        ),
        ("3.zip", &build_zip(&[])),
        ("4", b"last\n"),
    ]);
    let expected = [
        ("1.tgz/a", "a"),
        ("1.tgz/refused", ""),
        ("1.tgz/inner.tar/large", &large_text),
        ("1.tgz/inner.tar/deep.tar", ""),
        ("1.tgz/inner.tar/b.gz", "b\n"),
        (&format!("1.tgz/{long_name}"), "n\n"),
        ("1.tgz/c.zip/c", "c\n"),
        ("1.tgz/c.zip/d", "d\n"),
        ("2.zip/large", &large_text),
        ("2.zip/empty", ""),
        ("2.zip/e.tar/e", "e\n"),
        ("3.zip", ""),
        ("4", "last\n"),
    ];
    for (thread_count, in_order) in [(1, false), (1, true), (2, false), (5, true), (5, false)] {
        let streams = RecordingConsumer::default().read_directory(
            &directory,
            thread_count,
            &ReadOptions {
                in_order,
                ..ReadOptions::default()
            },
        );
        assert_eq!(
            streams
                .iter()
                .map(|stream| stream.name())
                .collect::<Vec<_>>(),
            expected.map(|(name, _)| name)
        );
        for (stream, (name, text)) in streams.iter().zip(expected) {
            assert!(stream.text() == text, "{name}");
            assert_eq!(
                stream.end.error,
                name.ends_with("deep.tar").then_some(Error::NestedTooDeep)
            );
        }
    }
    let inputs = directory.discover_inputs();
    for stream in directory
        .read_streams()
        .iter()
        .filter(|stream| !stream.text().is_empty())
    {
        let mut remaining_text = String::new();
        open_decoded_text(&inputs[stream.end.id.input], stream.end.id.member, 1)
            .unwrap()
            .read_to_string(&mut remaining_text)
            .unwrap();
        assert!(remaining_text == stream.text()[1..], "{}", stream.name());
    }
}

#[test]
fn large_members_of_plain_tar_are_read_by_offset() {
    let (large_text, long_name) = (generate_numbered_lines(60_001), "n".repeat(150));
    let members = [
        ("logs/", &b""[..]),
        (&long_name, large_text.as_bytes()),
        ("small", b"small\n"),
        ("second", &large_text.as_bytes()[1..]),
    ];
    let file = [
        build_tar(&members),
        build_tar(&[("appended", large_text.as_bytes())]),
    ]
    .concat();
    let streams =
        TestDirectory::with_files(&[("a", &file), ("truncated", &file[..file.len() - 5_000])])
            .read_streams();
    let expected = [&large_text, "small\n", &large_text[1..], &large_text];
    assert_eq!(streams.len(), 2 * expected.len());
    for (stream, text) in streams[..7].iter().zip(expected.iter().cycle()) {
        assert!(
            stream.text() == *text && stream.end.is_finished,
            "{}",
            stream.name()
        );
    }
    assert!(large_text.starts_with(&streams[7].text()) && streams[7].end.error.is_some());

    let directory = TestDirectory::with_files(&[("a", &build_tar(&[("inner.tar", &file)]))]);
    for mmap in [false, true] {
        let options = ReadOptions {
            mmap,
            ..ReadOptions::default()
        };
        let streams = RecordingConsumer::default().read_directory(&directory, 3, &options);
        assert!(streams.iter().map(|stream| stream.text()).eq(expected));
    }
}

#[test]
fn excess_compression_layers_and_large_windows_are_rejected() {
    let four_gzip_layers = (0..4).fold(b"text\n".to_vec(), |bytes, _| compress_gzip(&bytes));
    // A zstd frame header that requires a window of 2 GiB, and an empty last block.
    let large_window_frame = b"\x28\xb5\x2f\xfd\x00\xa8\x01\x00\x00";
    let streams = TestDirectory::with_files(&[("a", &four_gzip_layers), ("b", large_window_frame)])
        .read_streams();
    assert_eq!(streams[0].end.error, Some(Error::NestedTooDeep));
    assert!(
        streams[1]
            .end
            .error
            .as_ref()
            .unwrap()
            .to_string()
            .contains("too much memory")
    );
}
