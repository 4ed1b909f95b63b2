//! Tests the delivery of selected Parquet columns.

use std::fmt::Write;
use std::ops::ControlFlow;
use std::sync::{Arc, Mutex};

use crawltally_source::{
    Chunk, ColumnBatch, Consumer, Framing, ReadOptions, Span, StreamEnd, StreamHead, StreamPlan,
    read_inputs,
};
use parquet::data_type::{ByteArray, ByteArrayType, Int64Type};
use parquet::file::properties::{WriterProperties, WriterVersion};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;

use crate::recorder::{RecordSyntax, TestDirectory, create_pool};

/// The first row group is long enough to be split.
const ROW_GROUP_LENGTHS: [i64; 3] = [270_000, 0, 1_500];
/// One batch in this many is requested as JSON lines.
const JSON_BATCH_INTERVAL: u64 = 37;

fn get_name(row_index: i64) -> Option<String> {
    (row_index % 5 > 0).then(|| format!("é{}", row_index / 3))
}

fn build_file(version: WriterVersion) -> Vec<u8> {
    let schema = "message log { required int64 id; optional binary name (STRING); }";
    let properties = WriterProperties::builder()
        .set_writer_version(version)
        .set_data_page_row_count_limit(7_000)
        .set_write_batch_size(700)
        .set_dictionary_page_size_limit(100_000);
    let schema = Arc::new(parse_message_type(schema).unwrap());
    let mut writer =
        SerializedFileWriter::new(Vec::new(), schema, Arc::new(properties.build())).unwrap();
    let mut indexes = 0..;
    for length in ROW_GROUP_LENGTHS {
        let ids = Vec::from_iter(indexes.by_ref().take(length as usize));
        let names = ids.iter().map(|&id| get_name(id));
        let levels = Vec::from_iter(names.clone().map(|name| i16::from(name.is_some())));
        let names = Vec::from_iter(names.flatten().map(|name| ByteArray::from(&*name)));
        let mut row_group = writer.next_row_group().unwrap();
        let mut column = row_group.next_column().unwrap().unwrap();
        (column.typed::<Int64Type>().write_batch(&ids, None, None)).unwrap();
        column.close().unwrap();
        let mut column = row_group.next_column().unwrap().unwrap();
        (column
            .typed::<ByteArrayType>()
            .write_batch(&names, Some(&levels), None))
        .unwrap();
        column.close().unwrap();
        row_group.close().unwrap();
    }
    writer.into_inner().unwrap()
}

fn append_json_line(id: &str, name: Option<&str>, text: &mut String) {
    let name = name.map_or("null".to_owned(), |name| format!("\"{name}\""));
    writeln!(text, r#"{{"id":{id},"name":{name},"site":"a"}}"#).unwrap();
}

/// Records each batch as JSON lines, with its index.
#[derive(Default)]
struct BatchRecorder(Mutex<Vec<(u64, String)>>);

impl Consumer for BatchRecorder {
    type Worker = ();
    type Stream = ();
    type Framer = RecordSyntax;

    fn create_worker(&self) {}

    fn open_stream(&self, _: &mut (), _: &StreamHead) -> Option<StreamPlan<(), RecordSyntax>> {
        Some(StreamPlan {
            stream: (),
            framing: Framing::Lines,
            span: Span::default(),
        })
    }

    fn select_columns(&self, _: &mut (), column_names: &[String]) -> Option<Vec<usize>> {
        assert_eq!(column_names, ["id", "name", "site"]);
        Some(vec![0, 1])
    }

    fn consume_columns(&self, _: &mut (), _: &(), batch: &ColumnBatch) -> Option<ControlFlow<()>> {
        if batch.index % JSON_BATCH_INTERVAL == 1 {
            return None;
        }
        let get_value = |span @ [start, end]: [u32; 2]| {
            let bytes = &batch.text[start as usize..end as usize];
            (span != ColumnBatch::NULL_SPAN).then(|| str::from_utf8(bytes).unwrap())
        };
        let mut text = String::new();
        for (&id, &name) in batch.get_spans(0).iter().zip(batch.get_spans(1)) {
            append_json_line(get_value(id).unwrap(), get_value(name), &mut text);
        }
        self.0.lock().unwrap().push((batch.index, text));
        Some(ControlFlow::Continue(()))
    }

    fn consume_chunk(&self, _: &mut (), _: &(), chunk: Chunk<()>) -> ControlFlow<()> {
        assert_eq!(chunk.index % JSON_BATCH_INTERVAL, 1);
        let text = String::from_utf8(chunk.text.to_vec()).unwrap();
        self.0.lock().unwrap().push((chunk.index, text));
        ControlFlow::Continue(())
    }

    fn close_stream(&self, _: &mut (), _: Option<()>, end: StreamEnd) {
        assert_eq!((end.is_finished, end.error), (true, None));
    }
}

#[test]
fn split_row_groups_deliver_each_row_once_as_columns_or_json() {
    let mut expected = String::new();
    for id in 0..ROW_GROUP_LENGTHS.iter().sum() {
        append_json_line(&id.to_string(), get_name(id).as_deref(), &mut expected);
    }
    for version in [WriterVersion::PARQUET_1_0, WriterVersion::PARQUET_2_0] {
        let directory = TestDirectory::with_files(&[("site=a/a", &build_file(version))]);
        let (inputs, recorder) = (directory.discover_inputs(), BatchRecorder::default());
        create_pool(3).install(|| read_inputs(&inputs, &ReadOptions::default(), &recorder));
        let mut batches = recorder.0.into_inner().unwrap();
        batches.sort();
        let (indexes, text): (Vec<u64>, String) = batches.into_iter().unzip();
        assert!(indexes.iter().copied().eq(0..indexes.len() as u64));
        assert!(text == expected, "{version:?}");
    }
}
