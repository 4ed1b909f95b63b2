//! Writes one stream of requests in random layouts, and reads each without options.

use crawltally_parse::{Detector, DetectorOptions};
use fastrand::Rng;
use jiff::Timestamp;

use crate::support::{
    ParsedLog, TIMESTAMP, detect_format, options_with_format, parse_in_chunks,
    parse_with_scalar_parser,
};

const PROXY: &str = "10.1.2.3";
const AGENTS: [&str; 7] = [
    "Mozilla/5.0 (X11; Linux x86_64; rv:145.0) Gecko/20100101 Firefox/145.0",
    "Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/150.0.0.0 Safari/537.36",
    "Mozilla/5.0 AppleWebKit/537.36 (KHTML, like Gecko; compatible; GPTBot/1.3; +https://openai.com/gptbot)",
    "Mozilla/5.0 (compatible; Googlebot/2.1; +http://www.google.com/bot.html)",
    "curl/8.5.0",
    "Wget",
    "-",
];

struct Request {
    time: i64,
    client: String,
    host: &'static str,
    method: &'static str,
    target: String,
    status: u16,
    bytes: u64,
    referrer: &'static str,
    agent: &'static str,
}

fn generate_requests(count: i64) -> Vec<Request> {
    let mut rng = Rng::with_seed(1);
    let create_request = |index: i64| {
        let (page, client) = (rng.u64(..12), rng.u8(1..60));
        let status = [200, 200, 304, 200, 200, 301, 200, 200, 404][index as usize % 9];
        Request {
            time: TIMESTAMP + 7 * index,
            client: match client % 6 {
                0 => format!("2001:db8::{client}"),
                _ => format!("203.0.113.{client}"),
            },
            host: ["example.com", "shop.example.org"][rng.usize(..2)],
            method: if rng.u8(..10) == 0 { "POST" } else { "GET" },
            target: match page % 4 {
                0 => format!("/search?q={page}&lang=en"),
                _ => format!("/docs/{page}.html"),
            },
            status,
            bytes: match (status, page % 4) {
                (304, _) => 0,
                (200, 0) => rng.u64(5000..9000),
                (200, _) => 700 + 311 * page * page,
                _ => 162,
            },
            referrer: ["-", "-", "https://chatgpt.com/", "https://example.com/a"][rng.usize(..4)],
            agent: AGENTS[usize::from(client) % AGENTS.len()],
        }
    };
    (0..count).map(create_request).collect()
}

/// A column's label, and the function that writes its value.
type ColumnWriter = (&'static str, fn(&Request, &mut Rng) -> String);

fn format_time(request: &Request, pattern: &str) -> String {
    let zone = jiff::tz::offset(2).to_time_zone();
    let time = Timestamp::from_second(request.time).unwrap();
    match pattern.ends_with('z') {
        true => (jiff::ZonedDateTime::new(time, zone).strftime(pattern)).to_string(),
        false => time.strftime(pattern).to_string(),
    }
}

const TIME_COLUMNS: [ColumnWriter; 7] = [
    ("time", |request, _| format_time(request, "%d/%b/%Y:%T %z")),
    ("time", |request, _| format_time(request, "%FT%T%:z")),
    ("ts", |request, _| format_time(request, "%FT%T.250Z")),
    ("at", |request, _| format_time(request, "%F %T")),
    ("at", |request, _| format_time(request, "%F %T %z")),
    ("ts", |request, _| format!("{}.250", request.time)),
    ("ts", |request, _| request.time.to_string()),
];

/// Columns that no report uses, and that must not be mistaken for one that it does.
const OTHER_COLUMNS: [ColumnWriter; 18] = [
    ("took", |_, rng| format!("0.{:03}", rng.u32(..1000))),
    ("micros", |_, rng| rng.u32(90..900_000).to_string()),
    ("millis", |_, rng| rng.u32(..700).to_string()),
    ("received", |_, rng| rng.u32(150..900).to_string()),
    ("port", |_, rng| ["443", "443", "80"][rng.usize(..3)].into()),
    ("client_port", |_, rng| rng.u16(1024..).to_string()),
    ("pid", |_, rng| rng.u32(4100..4104).to_string()),
    ("id", |_, rng| format!("{:032x}", rng.u128(..))),
    ("tls", |_, _| "TLSv1.3".into()),
    ("scheme", |_, _| "https".into()),
    ("user", |_, _| "-".into()),
    ("language", |_, rng| {
        ["-", "en-GB", "de"][rng.usize(..3)].into()
    }),
    ("session", |_, rng| format!("s{:x}", rng.u32(..))),
    ("type", |_, rng| {
        ["text/html", "image/png"][rng.usize(..2)].into()
    }),
    ("upstream", |_, rng| format!("10.0.0.{}:8080", rng.u8(1..4))),
    ("ratio", |_, rng| ["-", "3.21"][rng.usize(..2)].into()),
    ("wire", |request, _| (request.bytes + 240).to_string()),
    ("origin_status", |request, _| match request.status {
        301 => "-".into(),
        status => status.to_string(),
    }),
];

struct RandomLayout {
    /// Each with its opening and closing text.
    columns: Vec<(ColumnWriter, [&'static str; 2])>,
    separator: &'static str,
    /// The text after each label. Empty if labels are not written.
    label_delimiter: &'static str,
    has_host: bool,
    has_referrer: bool,
    is_proxied: bool,
}

impl RandomLayout {
    fn new(rng: &mut Rng) -> Self {
        let (has_host, has_referrer, is_proxied) = (rng.bool(), rng.u8(..5) > 0, rng.u8(..4) == 0);
        let mut writers: Vec<ColumnWriter> = vec![
            *rng.choice(&TIME_COLUMNS).unwrap(),
            ("status", |request, _| request.status.to_string()),
            ("sent", |request, _| request.bytes.to_string()),
            ("browser", |request, _| request.agent.into()),
        ];
        if rng.bool() {
            writers.push(("req", |request, _| {
                format!("{} {} HTTP/1.1", request.method, request.target)
            }));
        } else {
            writers.push(("verb", |request, _| request.method.into()));
            writers.push(("path", |request, _| request.target.clone()));
        }
        if is_proxied {
            writers.push(("peer", |_, _| PROXY.into()));
            writers.push(("chain", |request, _| {
                format!("{}, 10.9.9.9", request.client)
            }));
        } else {
            writers.push(("peer", |request, _| request.client.clone()));
        }
        if has_host {
            writers.push(("site", |request, _| request.host.into()));
        }
        if has_referrer {
            writers.push(("from", |request, _| request.referrer.into()));
        }
        let other_count = rng.usize(..5);
        writers.extend(rng.choose_multiple(OTHER_COLUMNS, other_count));
        // The server's public IP address cannot be distinguished from a client's.
        if rng.u8(..50) == 0 {
            writers.push(("server", |_, _| "198.51.100.1".into()));
        }
        rng.shuffle(&mut writers);
        let syntaxes = [
            (" ", ""),
            (" ", ""),
            (" ", ""),
            ("\t", ""),
            ("|", ""),
            (" | ", ""),
            (",", ""),
            (";", ""),
            ("\t", ":"),
            (" ", "="),
        ];
        let (separator, label_delimiter) = *rng.choice(&syntaxes).unwrap();
        let choose_enclosure = |writer: ColumnWriter| {
            let (is_time, is_text) = (
                ["time", "ts", "at"].contains(&writer.0),
                ["browser", "req", "chain"].contains(&writer.0),
            );
            let enclosure = match rng.u8(..6) {
                _ if label_delimiter == "=" => ["", ""],
                _ if is_text && [" ", ",", ";"].contains(&separator) => ["\"", "\""],
                0..3 if is_time => ["[", "]"],
                0 => ["\"", "\""],
                _ => ["", ""],
            };
            (writer, enclosure)
        };
        Self {
            columns: writers.into_iter().map(choose_enclosure).collect(),
            separator,
            label_delimiter,
            has_host,
            has_referrer,
            is_proxied,
        }
    }

    fn write_log(&self, requests: &[Request], rng: &mut Rng) -> String {
        let write_line = |request| {
            let write_cell = |&((label, write), [opening, closing]): &(ColumnWriter, [&str; 2])| {
                let value = write(request, rng);
                match self.label_delimiter {
                    "" => format!("{opening}{value}{closing}"),
                    // logfmt quotes only the values that need it.
                    "=" if value.contains([' ', '=']) => format!("{label}=\"{value}\""),
                    delimiter => format!("{label}{delimiter}{opening}{value}{closing}"),
                }
            };
            Vec::from_iter(self.columns.iter().map(write_cell)).join(self.separator) + "\n"
        };
        requests.iter().map(write_line).collect()
    }

    /// Returns the first difference between `log` and `requests`.
    fn find_difference(&self, log: &ParsedLog, requests: &[Request]) -> Option<String> {
        if log.requests.len() != requests.len() {
            return Some(format!("{} requests", log.requests.len()));
        }
        log.requests
            .iter()
            .zip(requests)
            .find_map(|(read, written)| {
                let expected = (
                    (written.time, written.status, written.bytes),
                    [
                        written.method,
                        &written.target,
                        written.agent.trim_matches('-'),
                    ],
                    if self.has_host { written.host } else { "" },
                    if self.has_referrer {
                        written.referrer.trim_matches('-')
                    } else {
                        ""
                    },
                    match self.is_proxied {
                        true => format!("{}, 10.9.9.9", written.client),
                        false => written.client.clone(),
                    },
                );
                let actual = (
                    (read.time, read.status, read.bytes),
                    [&*read.method, &read.target, &read.agent],
                    &*read.host,
                    &*read.referrer,
                    match self.is_proxied && read.peer.starts_with("10.") {
                        true => read.forwarded_for.clone(),
                        false => [&*read.peer, &read.forwarded_for].concat(),
                    },
                );
                (actual != expected).then(|| format!("{actual:?} instead of {expected:?}"))
            })
    }
}

/// Reads `requests` in the layout for `seed`. Returns the message of a refusal that names its cause.
/// Any other refusal is an error, like a misread.
fn check_layout(
    detector: &Detector,
    requests: &[Request],
    seed: u64,
) -> Result<Option<String>, String> {
    const PASTED_LINE_COUNT: usize = 8;
    let mut rng = Rng::with_seed(seed);
    let layout = RandomLayout::new(&mut rng);
    let text = layout.write_log(requests, &mut rng);
    let first_line = text.lines().next().unwrap();
    let format = match detector.detect(text.as_bytes(), true) {
        Ok(format) => format,
        Err(error) if error.to_string().contains("could each be") => {
            return Ok(Some(format!("{first_line}\n  {error}")));
        }
        Err(error) => return Err(format!("{first_line}\n  {error}")),
    };
    let log = parse_in_chunks(&format, text.as_bytes(), usize::MAX);
    if let Some(difference) = layout.find_difference(&log, requests) {
        let caveats = format.caveats();
        return Err(format!(
            "{first_line}\n  {format:?} {caveats:?}\n  {difference}"
        ));
    }
    if let Some(format_string) = format.inferred_layout() {
        let head = String::from_iter(text.split_inclusive('\n').take(PASTED_LINE_COUNT));
        let pasted = detect_format(options_with_format(format_string), &head);
        let pasted_log = parse_with_scalar_parser(&pasted, head.as_bytes());
        assert_eq!(pasted_log.requests, log.requests[..PASTED_LINE_COUNT]);
    }
    Ok(None)
}

#[test]
fn random_layouts_are_read_correctly_or_refused_with_the_cause() {
    const LAYOUT_COUNT: u64 = 1000;
    const THREAD_COUNT: usize = 4;
    let requests = generate_requests(32);
    let detector = Detector::new(DetectorOptions::default()).unwrap();
    let check_layouts = |first_seed: usize| {
        let seeds = (first_seed as u64..LAYOUT_COUNT).step_by(THREAD_COUNT);
        Vec::from_iter(seeds.map(|seed| check_layout(&detector, &requests, seed)))
    };
    let results = std::thread::scope(|scope| {
        let threads: [_; THREAD_COUNT] =
            std::array::from_fn(|index| scope.spawn(move || check_layouts(index)));
        threads.map(|thread| thread.join().unwrap()).concat()
    });
    let refusals = Vec::from_iter(results.iter().flatten().flatten().cloned());
    let failures = Vec::from_iter(results.into_iter().filter_map(Result::err));
    println!("{} of {LAYOUT_COUNT} layouts were refused", refusals.len());
    assert!(
        failures.is_empty(),
        "{}\n{} failures",
        failures.join("\n"),
        failures.len()
    );
    assert!(
        20 * refusals.len() as u64 <= LAYOUT_COUNT,
        "{}",
        refusals.join("\n")
    );
}

/// The scalar parser gives the same result, so only this count reveals a slow layout.
#[test]
fn inferred_layouts_take_the_vectorized_path() {
    let requests = generate_requests(65);
    let detector = Detector::new(DetectorOptions::default()).unwrap();
    let (mut inferred_count, mut failures) = (0, Vec::new());
    for seed in 0..100 {
        let mut rng = Rng::with_seed(seed);
        let text = RandomLayout::new(&mut rng).write_log(&requests, &mut rng);
        let Ok(format) = detector.detect(text.as_bytes(), true) else {
            continue;
        };
        inferred_count += usize::from(format.name() == "inferred");
        let log = parse_in_chunks(&format, text.as_bytes(), usize::MAX);
        // The last line of a chunk is always left to the scalar parser.
        if log.vectorized_count + 1 < requests.len() as u64 {
            failures.push((log.vectorized_count, format.caveats()));
        }
    }
    assert!(inferred_count > 90 && failures.is_empty(), "{failures:#?}");
}
