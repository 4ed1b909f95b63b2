//! Parses up to 64 JSON records into the columns of a block.

use crawltally_model::{LANES, iter_set_bits, lanes_where};
use fearless_simd::{Level, dispatch};

use crate::block::Block;
use crate::field::{Field, FieldSet};
use crate::json::parser::RecordBatch;
use crate::keys::{KeyMap, MatchedKeys};
use crate::lines::Line;
use crate::record::{MAX_RECORD_BYTES, Span};
use crate::rejection::Rejection;
use crate::scalar_parser::ScalarParser;
use crate::vectorized::cursors::{Aligned, GatherSource};

/// Resets `block` and fills it with the requests among `lines` that are in the format `map`.
pub(crate) fn parse_json_block(
    level: Level,
    parser: &mut ScalarParser,
    map: &KeyMap,
    lines: &[Line],
    block: &mut Block,
) {
    block.clear(FieldSet::default());
    let Some(text) = GatherSource::new(parser.decoder.chunk) else {
        return;
    };
    let mut bodies = [Span::EMPTY; LANES];
    for (body, line) in bodies.iter_mut().zip(lines) {
        *body = match line.body.len() <= MAX_RECORD_BYTES {
            true => line.body,
            false => line.body.subspan(0, 0),
        };
    }
    let batch = RecordBatch {
        map,
        text: parser.decoder.chunk,
        bodies: &bodies[..lines.len()],
    };
    let mut results = [Err(Rejection::InvalidJson); LANES];
    block.filled = (parser.json_parser).parse_batch(level, batch, block.spans_mut(), &mut results);

    let (mut lanes, mut escaped_lanes, mut fields) = (0, 0, FieldSet::default());
    let mut escapes = Aligned::<Span>::default();
    let mut address_source = None;
    for (lane, result) in results[..lines.len()].iter().enumerate() {
        if let Ok(parsed) = result
            && parsed.keys.describes_request()
            && let source = get_address_source(parsed.keys.fields)
            && *address_source.get_or_insert(source) == source
        {
            lanes |= 1 << lane;
            escaped_lanes |= u64::from(!parsed.escapes.is_empty()) << lane;
            fields = fields | parsed.keys.fields;
            escapes.0[lane] = parsed.escapes;
            block.duration_formats[lane] = parsed.keys.duration_format;
        }
    }
    if lanes == 0 {
        return;
    }
    let keys = MatchedKeys {
        fields,
        ..MatchedKeys::default()
    };
    let (options, decoder) = (
        parser.context.options_for_json(map, keys),
        &mut parser.decoder,
    );
    dispatch!(level, simd => {
        if escaped_lanes != 0 {
            for field in fields.iter() {
                let spans = &mut block[field];
                let overlapping = lanes_where!(|lane| {
                    (spans[lane].start < escapes.0[lane].end)
                        & (escapes.0[lane].start < spans[lane].end)
                });
                for lane in iter_set_bits(overlapping) {
                    decoder.decode_span(&mut spans[lane], b'\\');
                }
            }
        }
        block.requests = decoder.decode_block((simd, text), block, &options, lanes, 0);
    });
}

/// The fields that decide how the peer's IP address is derived. Records are decoded together only if
/// they agree in these. For any other field, an absent key is decoded like an empty value.
#[inline(always)]
fn get_address_source(fields: FieldSet) -> FieldSet {
    let sources = match fields.contains(Field::Address) {
        true => FieldSet::from_slice(&[Field::Address]),
        false => FieldSet::ADDRESSES | FieldSet::from_slice(&[Field::AddressWithPort]),
    };
    sources.difference(fields)
}
