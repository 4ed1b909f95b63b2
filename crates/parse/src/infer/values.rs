//! Tests whether one logged value has the form of a field.

use std::net::{IpAddr, SocketAddr};

use crate::server_message::starts_with_pattern;
use crate::value::number;

pub(super) fn is_absent(value: &[u8]) -> bool {
    matches!(value, b"" | b"-")
}

pub(super) fn is_integer(value: &[u8]) -> bool {
    number::parse_u64(value).is_some()
}

pub(super) fn is_decimal(value: &[u8]) -> bool {
    matches!(number::split_digits(value), ([_, ..], [b'.', fraction @ ..]) if is_integer(fraction))
}

pub(super) fn is_number(value: &[u8]) -> bool {
    is_integer(value) || is_decimal(value)
}

/// Whether `value` is a final status code that servers or CDNs log. Port 443 is not one. A
/// spreadsheet may have saved it as `200.0`.
pub(super) fn is_status(value: &[u8]) -> bool {
    let is_assigned = |status| {
        matches!(
            status,
            101 | 200..=208 | 226 | 300..=308 | 400..=431 | 444 | 451 | 460 | 494..=511 | 520..=530
        )
    };
    matches!(value, [b'1'..=b'5', _, _, ..]) && number::parse_size(value).is_some_and(is_assigned)
}

pub(super) fn is_time_of_day(value: &[u8]) -> bool {
    starts_with_pattern(value, "99:99:99")
}

pub(super) fn has_time_of_day(value: &[u8]) -> bool {
    value.windows(8).any(is_time_of_day)
}

/// Parses an IP address, with or without a port. An IPv6 address with a port may lack brackets.
pub(super) fn parse_address(value: &[u8]) -> Option<IpAddr> {
    let text = str::from_utf8(value).ok().filter(|text| text.len() < 64)?;
    let parse_with_port = || text.parse().ok().map(|socket: SocketAddr| socket.ip());
    let parse_without_brackets = || {
        let (address, port) = text.rsplit_once(':')?;
        port.parse::<u16>().ok().and(address.parse().ok())
    };
    let address = (text.parse().ok().or_else(parse_with_port)).or_else(parse_without_brackets)?;
    Some(address.to_canonical())
}

pub(super) fn is_address(value: &[u8]) -> bool {
    parse_address(value).is_some()
}

/// Whether a client on the internet can have `address`.
pub(super) fn is_public(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => {
            let is_shared = matches!(address.octets(), [100, 64..128, ..]);
            !(is_shared || address.is_private() || address.is_loopback() || address.is_link_local())
        }
        IpAddr::V6(address) => {
            !(address.is_loopback() || address.is_unique_local() || address.is_unicast_link_local())
        }
    }
}

pub(super) fn is_public_address(value: &[u8]) -> bool {
    parse_address(value).is_some_and(is_public)
}

/// The entries of a comma-separated list.
pub(super) fn split_entries(value: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> {
    value.split(|&byte| byte == b',').map(<[u8]>::trim_ascii)
}

/// Only the last entry is tested, because the client chooses the others.
pub(super) fn is_address_chain(value: &[u8]) -> bool {
    split_entries(value).next_back().is_some_and(is_address)
}

/// Whether `value` is a chain with a public IP address. An upstream server's has a port.
pub(super) fn is_public_chain(value: &[u8]) -> bool {
    let is_public_entry =
        |entry| str::from_utf8(entry).is_ok_and(|text| text.parse().is_ok_and(is_public));
    is_address_chain(value) && split_entries(value).any(is_public_entry)
}

/// Whether `value` is `localhost` or a domain name, with or without a port.
pub(super) fn is_host_name(value: &[u8]) -> bool {
    let name = match value.iter().position(|&byte| byte == b':') {
        Some(colon) if is_integer(&value[colon + 1..]) => &value[..colon],
        _ => value,
    };
    let is_name_byte = |byte: &u8| byte.is_ascii_alphanumeric() || b".-_".contains(byte);
    let has_top_level_domain = memchr::memrchr(b'.', name).is_some_and(|dot| {
        let domain = &name[dot + 1..];
        let is_word = domain.len() > 1 && domain.iter().all(u8::is_ascii_alphabetic);
        dot > 0 && (is_word || domain.starts_with(b"xn--"))
    });
    name == b"localhost" || (has_top_level_domain && name.iter().all(is_name_byte))
}

pub(super) fn is_method(value: &[u8]) -> bool {
    const METHODS: [&str; 11] = [
        "GET", "POST", "HEAD", "PUT", "DELETE", "PATCH", "OPTIONS", "CONNECT", "TRACE", "PROPFIND",
        "PURGE",
    ];
    METHODS.iter().any(|method| value == method.as_bytes())
}

pub(super) fn is_protocol(value: &[u8]) -> bool {
    value.starts_with(b"HTTP/")
}

pub(super) fn is_request_line(value: &[u8]) -> bool {
    memchr::memchr(b' ', value).is_some_and(|space| is_method(&value[..space]))
}

pub(super) fn is_path(value: &[u8]) -> bool {
    value.starts_with(b"/")
}

pub(super) fn is_url(value: &[u8]) -> bool {
    ["https://", "http://", "android-app://"]
        .iter()
        .any(|scheme| value.starts_with(scheme.as_bytes()))
}

/// Whether `value` has a product token such as `curl/8.5`, or a bot's name.
pub(super) fn is_user_agent(value: &[u8]) -> bool {
    const OTHER_PREFIXES: [&str; 7] = [
        "HTTP/", "TLSv", "text/", "image/", "video/", "audio/", "unix:",
    ];
    let has_version = || {
        let is_version =
            |pair: &[u8]| pair[0] == b'/' && pair[1].is_ascii_digit() && pair[2] == b'.';
        value.windows(3).any(is_version)
    };
    let has_bot_name =
        || !is_host_name(value) && (value.windows(3)).any(|word| word.eq_ignore_ascii_case(b"bot"));
    let is_other_field = is_url(value)
        || is_request_line(value)
        || (OTHER_PREFIXES.iter()).any(|prefix| value.starts_with(prefix.as_bytes()));
    value.first().is_some_and(u8::is_ascii_alphabetic)
        && !is_other_field
        && (has_version() || has_bot_name())
}

/// Whether the unquoted user agent `value` was neither split at a separator nor joined to the next
/// column.
pub(super) fn is_whole_user_agent(value: &[u8]) -> bool {
    let count_byte = |byte| memchr::memchr_iter(byte, value).count();
    let last_word = value.rsplit(|&byte| byte == b' ').next().unwrap_or(value);
    let is_other_field = is_absent(last_word)
        || is_number(last_word)
        || is_address(last_word)
        || is_host_name(last_word)
        || is_path(last_word)
        || (is_url(last_word) && !last_word.ends_with(b")"));
    count_byte(b'(') == count_byte(b')') && (last_word.len() == value.len() || !is_other_field)
}

pub(super) fn is_cache_status(value: &[u8]) -> bool {
    const STATUSES: [&str; 7] = [
        "HIT",
        "MISS",
        "BYPASS",
        "EXPIRED",
        "STALE",
        "UPDATING",
        "REVALIDATED",
    ];
    (STATUSES.iter()).any(|status| value.eq_ignore_ascii_case(status.as_bytes()))
}
