//! Decodes Parquet values of each type, and formats them as text.

use std::io::Write;

use parquet::basic::{ConvertedType, LogicalType, TimeUnit};
use parquet::column::reader::{ColumnReader, ColumnReaderImpl, get_column_reader};
use parquet::data_type::DataType;
use parquet::errors::Result;
use parquet::schema::types::{ColumnDescPtr, ColumnDescriptor};

use super::fragments::{Fragments, write_json};
use super::pages::PageSlot;
use super::strings::write_strings;
use super::time::{TimeFormatter, write_date, write_time};

/// Reads at most the given number of rows, and returns the number read. It appends a definition
/// level for each row, unless the column is required, and a fragment for each non-null value.
pub(super) type ValueDecoder =
    Box<dyn FnMut(usize, &mut Vec<i16>, &mut Fragments) -> Result<usize> + Send>;

pub(super) fn create_value_decoder(
    descriptor: ColumnDescPtr,
    page_slot: &PageSlot,
) -> ValueDecoder {
    let integer_type = IntegerType::from_descriptor(&descriptor);
    let mut time_formatter = TimeFormatter::default();
    let (is_decimal, scale) = (is_decimal(&descriptor), descriptor.type_scale());
    match get_column_reader(descriptor, Box::new(page_slot.clone())) {
        ColumnReader::ByteArrayColumnReader(reader) if is_decimal => {
            create_scalar_decoder(reader, move |value, output| {
                write_decimal(parse_big_endian(value.data()), scale, output)
            })
        }
        // Fixed-length columns other than decimals are skipped before this point.
        ColumnReader::FixedLenByteArrayColumnReader(reader) => {
            create_scalar_decoder(reader, move |value, output| {
                write_decimal(parse_big_endian(value.data()), scale, output)
            })
        }
        ColumnReader::ByteArrayColumnReader(reader) => create_batch_decoder(reader, write_strings),
        ColumnReader::Int32ColumnReader(reader) => {
            create_scalar_decoder(reader, move |&value, output| {
                let value = match integer_type {
                    IntegerType::Unsigned => value.cast_unsigned().into(),
                    _ => value.into(),
                };
                integer_type.write_value(value, &mut time_formatter, output);
            })
        }
        ColumnReader::Int64ColumnReader(reader) => {
            create_scalar_decoder(reader, move |&value, output| {
                integer_type.write_value(value, &mut time_formatter, output)
            })
        }
        // `INT96` is a legacy timestamp type.
        ColumnReader::Int96ColumnReader(reader) => {
            create_scalar_decoder(reader, move |value, output| {
                time_formatter.write_instant(value.to_micros(), 1_000, true, output)
            })
        }
        ColumnReader::BoolColumnReader(reader) => create_scalar_decoder(reader, write_json),
        ColumnReader::FloatColumnReader(reader) => create_scalar_decoder(reader, write_json),
        ColumnReader::DoubleColumnReader(reader) => create_scalar_decoder(reader, write_json),
    }
}

pub(super) fn is_decimal(descriptor: &ColumnDescriptor) -> bool {
    descriptor.converted_type() == ConvertedType::DECIMAL
}

fn create_batch_decoder<T: DataType>(
    mut reader: ColumnReaderImpl<T>,
    mut write: impl FnMut(&[T::T], &mut Fragments) + Send + 'static,
) -> ValueDecoder {
    let mut values = Vec::new();
    Box::new(move |max_rows, levels, fragments| {
        let (row_count, ..) = reader.read_records(max_rows, Some(levels), None, &mut values)?;
        write(&values, fragments);
        values.clear();
        Ok(row_count)
    })
}

fn create_scalar_decoder<T: DataType>(
    reader: ColumnReaderImpl<T>,
    mut write: impl FnMut(&T::T, &mut Vec<u8>) + Send + 'static,
) -> ValueDecoder {
    create_batch_decoder(reader, move |values, fragments| {
        for value in values {
            fragments.push_json(|output| write(value, output));
        }
    })
}

/// The logical type of an integer column.
#[derive(Clone, Copy)]
enum IntegerType {
    Signed,
    Unsigned,
    Decimal { scale: i32 },
    Date,
    Time { unit_nanos: i64 },
    Instant { unit_nanos: i64, is_utc: bool },
}

impl IntegerType {
    fn from_descriptor(descriptor: &ColumnDescriptor) -> Self {
        let to_nanoseconds = |unit_nanos: &TimeUnit| match unit_nanos {
            TimeUnit::MILLIS => 1_000_000,
            TimeUnit::MICROS => 1_000,
            TimeUnit::NANOS => 1,
        };
        match (descriptor.logical_type_ref(), descriptor.converted_type()) {
            (Some(LogicalType::Timestamp(parameters)), _) => Self::Instant {
                unit_nanos: to_nanoseconds(&parameters.unit),
                is_utc: parameters.is_adjusted_to_u_t_c,
            },
            (Some(LogicalType::Time(parameters)), _) => Self::Time {
                unit_nanos: to_nanoseconds(&parameters.unit),
            },
            (_, ConvertedType::TIMESTAMP_MILLIS) => Self::Instant {
                unit_nanos: 1_000_000,
                is_utc: true,
            },
            (_, ConvertedType::TIMESTAMP_MICROS) => Self::Instant {
                unit_nanos: 1_000,
                is_utc: true,
            },
            (_, ConvertedType::TIME_MILLIS) => Self::Time {
                unit_nanos: 1_000_000,
            },
            (_, ConvertedType::TIME_MICROS) => Self::Time { unit_nanos: 1_000 },
            (_, ConvertedType::DATE) => Self::Date,
            (_, ConvertedType::DECIMAL) => Self::Decimal {
                scale: descriptor.type_scale(),
            },
            (_, ConvertedType::UINT_32 | ConvertedType::UINT_64) => Self::Unsigned,
            _ => Self::Signed,
        }
    }

    #[inline]
    fn write_value(self, value: i64, time_formatter: &mut TimeFormatter, output: &mut Vec<u8>) {
        match self {
            Self::Signed => write_json(&value, output),
            Self::Unsigned => write_json(&value.cast_unsigned(), output),
            Self::Decimal { scale } => write_decimal(Some(value.into()), scale, output),
            Self::Date => write_date(value, output),
            Self::Time { unit_nanos } => write_time(value, unit_nanos, output),
            Self::Instant { unit_nanos, is_utc } => {
                time_formatter.write_instant(value, unit_nanos, is_utc, output)
            }
        }
    }
}

/// Parses a two's complement integer of any width. Returns `None` if it overflows `i128`.
fn parse_big_endian(bytes: &[u8]) -> Option<i128> {
    let (first_byte, remaining) = bytes.split_first()?;
    remaining.iter().try_fold(
        first_byte.cast_signed().into(),
        |accumulator: i128, &byte| Some(accumulator.checked_mul(256)? | i128::from(byte)),
    )
}

/// Writes `unscaled / 10^scale` exactly, without trailing zeros. Writes `null` if it overflows 128
/// bits (38 digits), which no log field needs.
fn write_decimal(unscaled: Option<i128>, scale: i32, output: &mut Vec<u8>) {
    let (Some(unscaled), Some(divisor)) = (unscaled, 10u128.checked_pow(scale.cast_unsigned()))
    else {
        return write_json(&(), output);
    };
    if unscaled < 0 {
        output.push(b'-');
    }
    let magnitude = unscaled.unsigned_abs();
    write_json(&(magnitude / divisor), output);
    if let fraction @ 1.. = magnitude % divisor {
        let _ = write!(output, ".{fraction:0width$}", width = scale as usize);
        while output.pop_if(|digit| *digit == b'0').is_some() {}
    }
}
