//! Reads fields from requests. This is the only code of the crate that runs for each request.

use crawltally_aggregate::{SECONDS_PER_HOUR, SECONDS_PER_MINUTE, floor_time, hash_shape};
use crawltally_bots::encode_address;
use crawltally_model::{
    Column, ContentKind, Day, NhHasher, PaddedBytes, ParameterNames, RobotsStatus, get_section,
    iter_set_bits, strip_query, write_url_pattern,
};
use crawltally_parse::Field as LogField;
use crawltally_pipeline::{EnrichedBatch, HostDayPartition, get_url_host};
use fearless_simd::Simd;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::field::Field;
use crate::group::{ABSENT_WORD, Claim, append_text, append_word};

/// UTC offsets change only at multiples of this.
const OFFSET_PERIOD_SECONDS: i64 = 900;

/// Requests with the same host and day, and the batch that they belong to.
#[derive(Clone, Copy)]
pub(crate) struct Requests<'r, 'a> {
    pub batch: &'r EnrichedBatch<'a>,
    pub partition: &'r HostDayPartition<'a>,
}

enum FieldValue<'a> {
    Word(u128),
    Padded(PaddedBytes<'a>),
    /// Text that usually needs several SIMD vectors.
    LongPadded(PaddedBytes<'a>),
    Text(&'a [u8]),
}

/// One thread's scratch space for reading fields.
pub(crate) struct FieldReader {
    timezone: TimeZone,
    /// The index of the last period of [`OFFSET_PERIOD_SECONDS`], and its UTC offset in seconds.
    cached_offset: (i64, i64),
    text_buffer: Vec<u8>,
    shape_buffer: [u8; PaddedBytes::WINDOW_BYTES],
}

impl FieldReader {
    pub fn new(timezone: TimeZone) -> Self {
        Self {
            timezone,
            cached_offset: (i64::MIN, 0),
            text_buffer: Vec::new(),
            shape_buffer: [0; _],
        }
    }

    /// Mixes the value of `field` into the hash of each of `lanes`.
    #[inline(always)]
    pub fn hash_lanes(
        &mut self,
        simd: impl Simd,
        field: Field,
        requests: Requests,
        lanes: u64,
        hashes: &mut Column<u64>,
    ) {
        let hasher = NhHasher::global();
        // Each loop has a constant field, so that it contains only that field's code.
        macro_rules! hash_each_lane {
            ($($name:ident)*) => {
                match field {$(
                    Field::$name => for lane in iter_set_bits(lanes) {
                        let value = self.read_field(simd, Field::$name, requests, lane);
                        hashes[lane] = mix_value(simd, hasher, hashes[lane], value);
                    },
                )*}
            };
        }
        hash_each_lane!(
            Client Bot Claim ProvisionalAddress Agent Address Asn Country Ja4 Host Path Section
            Pattern Params Method Status Content Cache Referrer Day Hour Minute
        );
    }

    /// Appends the encoded `fields` of the request in `lane` to `group_key`.
    #[inline(always)]
    pub fn write_group_key(
        &mut self,
        simd: impl Simd,
        fields: &[Field],
        requests: Requests,
        lane: usize,
        group_key: &mut Vec<u8>,
    ) {
        for &field in fields {
            let request = requests.partition.block.request(lane);
            match field {
                Field::Agent => append_text(&request.decode_user_agent(), group_key),
                Field::Address => append_word(resolve_address(requests, lane), group_key),
                Field::Pattern => {
                    self.text_buffer.clear();
                    write_url_pattern(request.target(), &mut self.text_buffer);
                    append_text(&self.text_buffer, group_key);
                }
                _ => match self.read_field(simd, field, requests, lane) {
                    FieldValue::Word(word) => append_word(word, group_key),
                    FieldValue::Text(text) => append_text(text, group_key),
                    FieldValue::Padded(text) | FieldValue::LongPadded(text) => {
                        append_text(text.bytes(), group_key)
                    }
                },
            }
        }
    }

    /// Returns the sorted parameter names of `target`, whose path has `path_len` bytes.
    #[inline(always)]
    fn format_parameter_names(&mut self, target: &[u8], path_len: usize) -> &[u8] {
        self.text_buffer.clear();
        if path_len < target.len() {
            ParameterNames::from_target(target).write_query(&mut self.text_buffer);
        }
        &self.text_buffer
    }

    /// `Agent`, `Address` and `Pattern` are slow to compute, so for them it returns a value that only
    /// identifies theirs.
    #[inline(always)]
    fn read_field<'s, 'a: 's>(
        &'s mut self,
        simd: impl Simd,
        field: Field,
        Requests { batch, partition }: Requests<'_, 'a>,
        lane: usize,
    ) -> FieldValue<'s> {
        use FieldValue::{LongPadded, Padded, Text, Word};

        let request = partition.block.request(lane);
        // Macros, because a closure that is not inlined would lose the SIMD level.
        macro_rules! enriched {
            () => {
                batch.get_request(partition.block, partition.columns, lane)
            };
        }
        macro_rules! path {
            () => {
                strip_query(simd, request.padded_field(LogField::Target))
            };
        }
        let encode_signed = |number: i64| Word(number.cast_unsigned().into());
        match field {
            Field::Client => Word(enriched!().client_category() as u128),
            Field::Bot => Word(enriched!().bot.map_or(ABSENT_WORD, |bot| bot.id.0.into())),
            Field::Claim => Word(enriched!().bot.map_or(ABSENT_WORD, |bot| {
                let claim = Claim {
                    verification: bot.verification,
                    utc_day: match bot.is_provisional {
                        true => Day::from_utc_time(request.time()),
                        false => Day::default(),
                    },
                    can_be_violation: matches!(bot.robots_status, RobotsStatus::Disallowed(_)),
                };
                claim.to_word()
            })),
            Field::ProvisionalAddress => {
                let bot = enriched!().bot.filter(|bot| bot.is_provisional);
                Word(
                    bot.and_then(|bot| bot.client.address())
                        .map_or(ABSENT_WORD, encode_address),
                )
            }
            Field::Agent => LongPadded(request.padded_field(LogField::UserAgent)),
            Field::Address if !request.is_forwarded() => {
                Padded(request.padded_field(LogField::Address))
            }
            Field::Address => Word(resolve_address(Requests { batch, partition }, lane)),
            Field::Asn => Word(request.asn().map_or(ABSENT_WORD, u128::from)),
            Field::Country => Padded(request.padded_field(LogField::Country)),
            Field::Ja4 => Padded(request.padded_field(LogField::Ja4)),
            Field::Host => Text(partition.host.name.as_bytes()),
            Field::Path => LongPadded(path!()),
            Field::Section => Padded(get_section(simd, path!())),
            Field::Pattern => {
                let (path, hasher) = (path!(), NhHasher::global());
                let path_hash = hasher.hash_padded::<3, _>(simd, path);
                let shape_hash = hash_shape(simd, path, path_hash, &mut self.shape_buffer);
                let names = self.format_parameter_names(request.target(), path.len());
                let names_hash = xxh3_64_with_seed(names, hasher.seed());
                Word(u128::from(shape_hash.unwrap_or(path_hash)) << 64 | u128::from(names_hash))
            }
            Field::Params => Text(self.format_parameter_names(request.target(), path!().len())),
            Field::Method => Padded(request.padded_field(LogField::Method)),
            Field::Status => Word(request.status().into()),
            Field::Content => Word(ContentKind::from_padded_path(path!()) as u128),
            Field::Cache => Word(request.cache_status() as u128),
            Field::Referrer => Text(get_url_host(request.referrer())),
            Field::Day => encode_signed(partition.day.0.into()),
            Field::Hour => encode_signed(self.truncate_to_local_hour(request.time())),
            Field::Minute => encode_signed(floor_time(request.time(), SECONDS_PER_MINUTE)),
        }
    }

    #[inline(always)]
    fn truncate_to_local_hour(&mut self, time: i64) -> i64 {
        let period = time.div_euclid(OFFSET_PERIOD_SECONDS);
        if period != self.cached_offset.0 {
            std::hint::cold_path();
            let offset = Timestamp::from_second(time).map(|time| self.timezone.to_offset(time));
            self.cached_offset = (period, offset.map_or(0, |offset| offset.seconds().into()));
        }
        time - (time + self.cached_offset.1).rem_euclid(SECONDS_PER_HOUR)
    }
}

/// Returns the encoded IP address of the client in `lane`.
#[inline]
fn resolve_address(Requests { batch, partition }: Requests, lane: usize) -> u128 {
    let enriched = batch.get_request(partition.block, partition.columns, lane);
    (enriched.resolve_client().address()).map_or(ABSENT_WORD, encode_address)
}

/// Returns a hash of `value` and of the earlier fields, whose hash is `hash`.
#[inline(always)]
fn mix_value(simd: impl Simd, hasher: &NhHasher, hash: u64, value: FieldValue) -> u64 {
    let mix = |hash: u64, word: u64| {
        let product = u128::from(hash ^ word) * u128::from(hasher.seed());
        (product ^ product >> 64) as u64
    };
    match value {
        FieldValue::Word(word) => mix(mix(hash, (word >> 64) as u64), word as u64),
        FieldValue::Padded(text) => mix(hash, hasher.hash_padded::<1, _>(simd, text)),
        FieldValue::LongPadded(text) => mix(hash, hasher.hash_padded::<3, _>(simd, text)),
        FieldValue::Text(text) => mix(hash, xxh3_64_with_seed(text, hasher.seed())),
    }
}
