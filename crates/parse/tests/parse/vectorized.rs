//! Compares the vectorized parser with the scalar parser at every SIMD level that the CPU supports,
//! and checks that it matches well-formed lines instead of falling back.

use crawltally_bench::render;
use crawltally_model::LANES;
use crawltally_parse::{DetectorOptions, LogFormat, ParseMode, Parser};
use fastrand::Rng;
use fearless_simd::Level;
use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::generated_logs::{
    corrupt_text, generate_requests, get_detector_options, list_format_variants,
};
use crate::support::{
    COMBINED_LINE, ParsedLog, assert_logs_equal, detect_format, options_with_format,
    parse_in_chunks, parse_with_parser, parse_with_scalar_parser,
};

/// Returns every SIMD level that the CPU supports.
fn list_simd_levels() -> Vec<Level> {
    let highest = Level::new();
    #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
    if !highest.is_fallback() {
        let levels = [
            highest.as_sse2().map(Level::Sse2),
            highest.as_sse4_2().map(Level::Sse4_2),
            highest.as_avx2().map(Level::Avx2),
            highest.as_avx512().map(Level::Avx512),
        ];
        return levels.into_iter().flatten().collect();
    }
    vec![highest]
}

/// Creates one vectorized parser per SIMD level.
pub fn create_parsers() -> Vec<Parser> {
    let modes = list_simd_levels().into_iter().map(ParseMode::Vectorized);
    modes.map(Parser::with_mode).collect()
}

/// Asserts that each of `parsers` gives the scalar parser's result, and returns that result.
/// Callers reuse `parsers`, which checks that stale columns from earlier chunks have no effect.
#[track_caller]
pub fn assert_matches_scalar(parsers: &mut [Parser], format: &LogFormat, text: &[u8]) -> ParsedLog {
    let expected = parse_with_scalar_parser(format, text);
    assert_eq!(expected.vectorized_count, 0);
    assert_logs_equal(&parse_in_chunks(format, text, 1), &expected, text);
    for parser in parsers {
        for chunk_size in [usize::MAX, text.len() * 2 / 3] {
            assert_logs_equal(
                &parse_with_parser(parser, format, text, chunk_size),
                &expected,
                text,
            );
        }
    }
    expected
}

/// The scalar fallback keeps results correct when a pattern stops matching, so only this count
/// reveals the slowdown.
#[test]
fn vectorized_parser_matches_nearly_all_lines_of_every_format() {
    const MIN_MATCHED_PERCENT: u64 = 95;
    let requests = generate_requests(4 * LANES as u64, 6, false);
    let modes = list_simd_levels().into_iter().map(ParseMode::Vectorized);
    let mut failures = Vec::new();
    for (format, wrapper) in list_format_variants() {
        let text = render(format, wrapper, &requests);
        let detected = detect_format(get_detector_options(format), &text);
        let expected = parse_with_scalar_parser(&detected, &text);
        assert_eq!(
            expected.requests.len(),
            requests.len(),
            "{format:?} {wrapper:?}"
        );
        // `None` is the default parser, which the pipeline uses.
        for mode in modes.clone().map(Some).chain([None]) {
            let mut parser = mode.map_or_else(Parser::default, Parser::with_mode);
            let log = parse_with_parser(&mut parser, &detected, &text, usize::MAX);
            assert_logs_equal(&log, &expected, &text);
            let percent = 100 * log.vectorized_count / requests.len() as u64;
            if percent < MIN_MATCHED_PERCENT {
                failures.push(format!(
                    "{format:?} {wrapper:?} {mode:?}: {percent}% matched"
                ));
            }
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

/// Inserts or replaces one byte at a random digit or separator. The line often remains valid.
fn mutate_byte(text: &mut Vec<u8>, rng: &mut Rng) {
    let search_from = rng.usize(..text.len());
    let (targets, replacements): (&[u8], &[u8]) = match rng.bool() {
        true => (b"0123456789", b"0123456789-+."),
        false => (b"\",:;|\t []/", b"\" -0x%\\#?,\t"),
    };
    if let Some(offset) = text[search_from..]
        .iter()
        .position(|byte| targets.contains(byte))
    {
        let position = search_from + offset;
        let range = [
            position..position,
            position..position + 1,
            position + 1..position + 1,
        ][rng.usize(..3)]
        .clone();
        text.splice(range, rng.choice(replacements).copied());
    }
}

#[test]
fn parsers_agree_on_mutated_lines_of_every_format() {
    let (mut rng, mut parsers) = (Rng::with_seed(11), create_parsers());
    for (seed, awkward) in [(4, false), (5, true)] {
        let requests = generate_requests(2 * LANES as u64 + 9, seed, awkward);
        for (format, wrapper) in
            list_format_variants().filter(|(_, wrapper)| awkward || wrapper.is_none())
        {
            let mut text = render(format, wrapper, &requests);
            let detected = detect_format(get_detector_options(format), &text);
            // Keep the header intact: without it, no row is parsed.
            let mut rows = text.split_off(text.len() / 16);
            (0..60).for_each(|_| mutate_byte(&mut rows, &mut rng));
            (0..8).for_each(|_| corrupt_text(&mut rows, &mut rng));
            text.extend(rows);
            let log = assert_matches_scalar(&mut parsers, &detected, &text);
            assert!(log.requests.len() >= 8, "{format:?} {wrapper:?}");
        }
    }
}

#[test]
fn parsers_agree_on_quoted_and_unquoted_cells() {
    const CELLS: [&str; 16] = [
        "",
        "-",
        "/a",
        "\"/a\"",
        "\"\"",
        " /a",
        "/a ",
        "\" /a \"",
        "\"/a\" ",
        "\"/a\"x",
        "/a\"",
        "\"/a\"\"b\"",
        "\"/a,;\tb\"",
        "\"/a",
        "\"",
        "?b",
    ];
    let (mut rng, mut parsers) = (Rng::with_seed(12), create_parsers());
    for delimiter in [",", ";", "\t"] {
        for default_cell in ["/a", "\"/a\""] {
            let names = ["time", "status", "path", "other", "query", "agent"];
            let mut text = names.join(delimiter) + "\n";
            for row in 0..8 * LANES {
                let mut cells = [
                    "1796464801",
                    "200",
                    default_cell,
                    default_cell,
                    "-",
                    default_cell,
                ];
                if row > 0 && rng.bool() {
                    cells[rng.usize(2..6)] = CELLS[rng.usize(..CELLS.len())];
                }
                // A cell that follows a missing delimiter must not count as a column.
                let row = cells.join(delimiter) + "\n";
                text += &match rng.u8(..16) {
                    0 => row.replacen(&format!("\"{delimiter}"), "\"x", 1),
                    _ => row,
                };
            }
            let format = detect_format(DetectorOptions::default(), &text);
            let log = assert_matches_scalar(&mut parsers, &format, text.as_bytes());
            assert!(log.requests.len() > LANES && !log.rejected.is_empty());
        }
    }
}

/// Generates runs of timestamps in one format each, around midnight and Berlin's daylight saving
/// transitions.
fn generate_timestamps(rng: &mut Rng) -> Vec<String> {
    const TIME_PATTERNS: [&str; 13] = [
        "%d/%b/%Y:%T %z",
        "%d/%b/%Y:%T%.3f",
        "%FT%T%:z",
        "%FT%T%.f%:z",
        "%FT%T%.6fZ",
        "%F %T",
        "%F %T UTC",
        "%F %H:%M:60",
        "%F 2%u:%M:6%u%z",
        "%s",
        "%s%.f",
        "%s%3f",
        "%s%9f",
    ];
    const BASE_TIMES: [i64; 5] = [
        1_774_746_000,
        1_792_890_000,
        1_796_428_800,
        1_800_000_000,
        3600,
    ];
    let mut times = Vec::new();
    while times.len() < 12 * LANES {
        let pattern = TIME_PATTERNS[rng.usize(..TIME_PATTERNS.len())];
        let base_time = BASE_TIMES[rng.usize(..BASE_TIMES.len())];
        let zones =
            ["UTC", "Europe/Berlin", "Asia/Kolkata"].map(|name| TimeZone::get(name).unwrap());
        let zones = &zones[rng.usize(..zones.len())..];
        for _ in 0..rng.usize(1..LANES) {
            let millisecond = 1000 * base_time + rng.i64(-500_000..500_000) * 10;
            let time = Timestamp::from_millisecond(millisecond).unwrap();
            let zone = zones[rng.usize(..zones.len())].clone();
            times.push(
                jiff::ZonedDateTime::new(time, zone)
                    .strftime(pattern)
                    .to_string(),
            );
        }
    }
    times
}

#[test]
fn parsers_agree_on_mixed_timestamp_formats_and_zones() {
    type Writer = fn(&str) -> String;
    let with_separate_date: Writer = |time| {
        let (date, time_of_day) = time.split_at_checked(11).unwrap_or(("", time));
        format!(
            "{}\t{time_of_day}\t/a\t200\n",
            date.trim_end_matches(['T', ' '])
        )
    };
    let formats: [(&str, Writer); 4] = [
        ("", |time| {
            COMBINED_LINE.replace("05/Dec/2026:10:00:01 +0000", time) + "\n"
        }),
        ("", |time| {
            format!("{{\"time\":\"{time}\",\"path\":\"/a\",\"status\":200}}\n")
        }),
        ("time\tpath\tstatus\n", |time| format!("{time}\t/a\t200\n")),
        ("date\ttime\tpath\tstatus\n", with_separate_date),
    ];
    let (mut rng, mut parsers) = (Rng::with_seed(13), create_parsers());
    for timezone in [None, TimeZone::get("Europe/Berlin").ok()] {
        for (header, write) in formats {
            let mut text = header.to_owned() + &write("2026-12-05T10:00:01.000+00:00");
            let options = DetectorOptions {
                timezone: timezone.clone(),
                ..DetectorOptions::default()
            };
            let format = detect_format(options, &text);
            text.extend(generate_timestamps(&mut rng).iter().map(|time| write(time)));
            let log = assert_matches_scalar(&mut parsers, &format, text.as_bytes());
            assert!(log.requests.len() > LANES, "{header}");
        }
    }
}

#[test]
fn parsers_agree_on_unusual_values_in_every_lane() {
    let long_time = format!("2026-12-05T10:00:01.{}Z", "0".repeat(60));
    for (log_format, line) in [
        (
            r#""$http_x_forwarded_for" $remote_addr $msec "$request""#,
            r#""two words" 192.0.2.1 1796464801 "GET /a HTTP/1.1""#.to_owned(),
        ),
        (
            r#"$remote_addr $time_iso8601 "$request""#,
            format!(r#"192.0.2.1 {long_time} "GET /a HTTP/1.1""#),
        ),
    ] {
        let text = (line + "\n").repeat(LANES);
        let format = detect_format(options_with_format(log_format), &text);
        let log = assert_matches_scalar(&mut create_parsers(), &format, text.as_bytes());
        assert_eq!(log.requests.len(), LANES, "{log_format}");
    }
}

#[test]
fn parsers_agree_on_fixed_width_timestamp_containing_closing_bracket() {
    let line = |time| format!("192.0.2.1 - - [{time}] \"GET / HTTP/1.1\" 200 1 \"-\" \"x\"\n");
    let format = detect_format(
        DetectorOptions::default(),
        line("05/Dec/2026:10:00:00 +0000"),
    );
    let text = line("[05/Dec/2026:10:00:00 UTC]").repeat(4);
    let log = assert_matches_scalar(&mut create_parsers(), &format, text.as_bytes());
    assert_eq!(log.requests.len(), 4);
}
