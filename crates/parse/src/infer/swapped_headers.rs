//! Follows a change in which the user agent and another header swap columns.
//!
//! Such lines still match the layout of their file, so only their values reveal the change. One request
//! of each block is probed, and the whole chunk is examined only if one of those is swapped. A client
//! can swap its own headers too, so a few swapped requests between others are read as they are.

use crawltally_model::iter_set_bits;
use foldhash::HashSet;

use super::values;
use crate::block::Block;
use crate::field::{Field, FieldSet};
use crate::value::ValueDecoder;

type ValuePredicate = fn(&[u8]) -> bool;

/// The headers that may be in the user agent's column, each with the test for its values.
const HEADERS: [(Field, ValuePredicate); 3] = [
    (Field::Referrer, values::is_url),
    (Field::ForwardedFor, values::is_address_chain),
    (Field::Host, values::is_host_name),
];
/// The swapped requests of a chunk confirm a change if they have this many clients.
const MIN_CLIENTS: usize = 3;
/// So do this many from any clients, because one crawler may fill a chunk.
const MIN_REQUESTS: usize = 64;
/// The number of requests in which one probe searches for a recognisable user agent.
const MAX_PROBED_REQUESTS: usize = 4;

/// The index of a block, and a lane of it.
type Position = (usize, usize);

/// Moves the user agents of `blocks` that are in another header's column to their own. Returns those
/// headers.
pub(crate) fn restore_swapped_headers(decoder: &ValueDecoder, blocks: &mut [Block]) -> FieldSet {
    let requests = ChunkRequests { decoder, blocks };
    let mut swapped_fields = FieldSet::default();
    if !requests.probe_blocks() {
        return swapped_fields;
    }
    let agent_columns = Vec::from_iter(
        (0..requests.blocks.len())
            .flat_map(|index| requests.iter_positions(index))
            .map(|position| (position, requests.find_agent_column(position))),
    );
    let swapped = Vec::from_iter(
        (agent_columns.iter()).filter(|(_, column)| column.is_some_and(is_other_header)),
    );
    let get_client = |position| {
        [Field::Address, Field::ForwardedFor].map(|field| requests.get_value(position, field))
    };
    let clients = HashSet::from_iter(swapped.iter().map(|(position, _)| get_client(*position)));
    let is_confirmed = clients.len() >= MIN_CLIENTS || swapped.len() >= MIN_REQUESTS;
    drop(clients);

    let runs = Vec::from_iter(agent_columns.split(|(_, column)| *column == Some(Field::UserAgent)));
    for (run_index, run) in runs.iter().enumerate() {
        let Some(run_column) = run.iter().find_map(|(_, column)| *column) else {
            continue;
        };
        // A run at either end of the chunk may continue in the adjacent one.
        if !(is_confirmed || run_index == 0 || run_index + 1 == runs.len()) {
            continue;
        }
        for &(position @ (index, lane), column) in *run {
            let field = column.unwrap_or(run_column);
            if column.is_some() || requests.is_improved_by_swap(position, field) {
                let [agents, others] =
                    requests.blocks[index].columns_mut([Field::UserAgent, field]);
                std::mem::swap(&mut agents[lane], &mut others[lane]);
                swapped_fields.insert(field);
            }
        }
    }
    swapped_fields
}

fn is_other_header(field: Field) -> bool {
    field != Field::UserAgent
}

struct ChunkRequests<'a, 'decoder> {
    decoder: &'a ValueDecoder<'decoder>,
    blocks: &'a mut [Block],
}

impl ChunkRequests<'_, '_> {
    fn get_value(&self, (index, lane): Position, field: Field) -> &[u8] {
        self.blocks[index][field][lane].resolve(self.decoder.chunk, self.decoder.rewritten)
    }

    fn iter_positions(&self, index: usize) -> impl Iterator<Item = Position> + use<> {
        iter_set_bits(self.blocks[index].requests).map(move |lane| (index, lane))
    }

    /// Whether the start of any block or the end of the chunk has a swapped request.
    fn probe_blocks(&self) -> bool {
        let iter_reversed = |index: usize| {
            let lanes = iter_set_bits(self.blocks[index].requests.reverse_bits());
            lanes.map(move |lane| (index, u64::BITS as usize - 1 - lane))
        };
        let mut indexes = 0..self.blocks.len();
        self.probe_requests(indexes.clone().rev().flat_map(iter_reversed))
            || indexes.any(|index| self.probe_requests(self.iter_positions(index)))
    }

    fn probe_requests(&self, positions: impl Iterator<Item = Position>) -> bool {
        (positions.take(MAX_PROBED_REQUESTS))
            .find_map(|position| self.find_agent_column(position))
            .is_some_and(is_other_header)
    }

    /// Returns the field in which the request at `position` has a recognisable user agent.
    fn find_agent_column(&self, position: Position) -> Option<Field> {
        let agent = self.get_value(position, Field::UserAgent);
        if agent.starts_with(b"Mozilla/") || values::is_user_agent(agent) {
            return Some(Field::UserAgent);
        }
        let has_agent = |&(field, is_valid): &(Field, ValuePredicate)| {
            let value = self.get_value(position, field);
            // A peer that is not an IP address may have been cut from the forwarded chain.
            value.contains(&b'/')
                && values::is_user_agent(value)
                && !is_valid(value)
                && (field != Field::ForwardedFor
                    || values::is_address(self.get_value(position, Field::Address)))
        };
        let (field, _) = HEADERS.into_iter().find(has_agent)?;
        Some(field)
    }

    /// Whether the user agent at `position` is a valid value of `field`, and that field's is not.
    fn is_improved_by_swap(&self, position: Position, field: Field) -> bool {
        let [agent, other] = [Field::UserAgent, field].map(|field| self.get_value(position, field));
        HEADERS.iter().any(|&(header, is_valid)| {
            header == field
                && !is_valid(other)
                && (is_valid(agent) || (values::is_absent(agent) && !values::is_absent(other)))
        })
    }
}
