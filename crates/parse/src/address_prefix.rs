//! Removes a collector's prefix from an IP address field. A prefix that begins after the head of a
//! file is not a wrapper, and becomes part of the next field unless it ends in a space.

use std::net::Ipv4Addr;

use crawltally_model::iter_set_bits;
use fearless_simd::Simd;

use crate::block::Block;
use crate::field::Field;
use crate::record::Span;
use crate::vectorized::cursors::{Cursors, GatherSource};
use crate::wrapper::word::WordKind;

/// Returns the span `address` of `chunk` without a prefix or trailing spaces.
pub(crate) fn trim_address(chunk: &[u8], address: Span) -> Span {
    let Some(value) = chunk.get(address.range()) else {
        return address;
    };
    let value = value.trim_ascii_end();
    let after_tab = value.rsplit(|&byte| byte == b'\t').next().unwrap_or(value);
    let trimmed = strip_prefix(after_tab).unwrap_or(after_tab);
    address.subspan(value.len() - trimmed.len(), value.len())
}

/// Returns the IP address that follows a delimiter in `value`, unless `value` is one itself.
fn strip_prefix(value: &[u8]) -> Option<&[u8]> {
    let is_address = |text: &[u8]| WordKind::classify(text) == WordKind::Address;
    let is_delimiter = |byte: &u8| b"|;]>) ".contains(byte);
    if !value.iter().any(|byte| *byte == b':' || is_delimiter(byte)) || is_address(value) {
        return None;
    }
    let rest = value.rsplit(is_delimiter).next()?;
    if is_address(rest) {
        return Some(rest);
    }
    // Hexadecimal digits before a colon may be a group of an anonymised IPv6 address.
    let (name, after_name) = str::from_utf8(rest).ok()?.split_once(':')?;
    if !name.bytes().all(|byte| byte.is_ascii_hexdigit()) && is_address(after_name.as_bytes()) {
        return Some(after_name.as_bytes());
    }
    let last = after_name.rsplit(':').next()?;
    last.parse::<Ipv4Addr>().is_ok().then_some(last.as_bytes())
}

/// Applies [`trim_address`] to the requests of `block`, except where the field has only the bytes of
/// an IPv4 or an IPv6 address.
#[inline(always)]
pub(crate) fn trim_addresses<S: Simd>(
    (simd, text): (S, GatherSource),
    chunk: &[u8],
    block: &mut Block,
) {
    let mut cursors = Cursors::new(simd, text, &block[Field::Address]);
    cursors.skip_bytes_in([(b'.', b'9')]);
    let mut lanes = block.requests & !cursors.at_end();
    if lanes != 0 {
        let mut cursors = Cursors::new(simd, text, &block[Field::Address]);
        for _ in 0..2 {
            cursors.skip_bytes_in([(b'0', b':'), (b'a', b'f')]);
        }
        lanes &= !cursors.at_end();
    }
    for lane in iter_set_bits(lanes) {
        block[Field::Address][lane] = trim_address(chunk, block[Field::Address][lane]);
    }
}
