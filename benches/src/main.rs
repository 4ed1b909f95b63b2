//! The generator's command line: writes logs, robots.txt, IP range lists and detection scores.

use std::fs;
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::{Args, Parser, ValueEnum, value_parser};
use crawltally_bench::{
    Format, LogWriter, Options, Scenario, Scraper, Shape, SmallSite, Traffic, Truth, Wrapper,
    print_scores, robots_txt, write_ranges,
};
use jiff::civil::Date;

/// Writes seeded access logs with known ground truth
#[derive(Parser)]
enum Command {
    /// Write a log to standard output
    Log(LogArgs),
    /// Write robots.txt to standard output
    Robots,
    /// Write the IP range snapshots that verify a log's bots
    Ranges {
        directory: PathBuf,
        #[command(flatten)]
        period: Period,
    },
    /// Write a log with scrapers, and legitimate traffic that resembles them, to standard output
    Scenario {
        #[arg(long, default_value_t = 1)]
        seed: u64,
        #[command(flatten)]
        size: ScenarioSize,
        scrapers: Vec<Scraper>,
    },
    /// Write the log of a small site with scanners, proxies or anonymised addresses to standard output
    Site {
        #[arg(long, default_value_t = 1)]
        seed: u64,
        /// Also write the site's profile and the sender of each line here, as JSON
        #[arg(long, value_name = "FILE")]
        truth: Option<PathBuf>,
    },
    /// Print the precision and recall of `crawltally hunt` on scenario logs
    Score {
        /// The crawltally binary
        binary: PathBuf,
        #[arg(long, default_value_t = 1)]
        first_seed: u64,
        /// How many logs to score for each row
        #[arg(long, default_value_t = 10)]
        runs: u64,
        #[command(flatten)]
        size: ScenarioSize,
    },
    /// Print the formats that crawltally can detect, the shapes and the wrappers, as JSON
    Formats,
}

#[derive(Args)]
struct Period {
    /// The first day
    #[arg(long, default_value_t = Options::default().start)]
    start: Date,
    #[arg(long, default_value_t = Options::default().days, value_parser = value_parser!(u32).range(1..=3660))]
    days: u32,
}

#[derive(Args)]
struct ScenarioSize {
    #[arg(long, default_value_t = 30, value_parser = value_parser!(u32).range(1..=3660))]
    days: u32,
    /// The total number of ordinary visits
    #[arg(long, default_value_t = 10_000)]
    visits: u32,
}

#[derive(Args)]
struct LogArgs {
    #[arg(long, default_value = "combined")]
    format: Format,
    /// Write a vendor's JSON as it is in production, instead of a format's fixed template
    #[arg(long, conflicts_with = "format")]
    shape: Option<Shape>,
    #[arg(long)]
    wrapper: Option<Wrapper>,
    #[arg(long, default_value_t = Options::default().requests)]
    requests: u64,
    /// Write about this many megabytes, instead of a number of requests
    #[arg(long, conflicts_with = "requests")]
    megabytes: Option<u64>,
    #[arg(long, default_value_t = Options::default().seed)]
    seed: u64,
    #[arg(long, default_value_t = Options::default().hosts)]
    hosts: u32,
    #[command(flatten)]
    period: Period,
    /// Make every user agent, address and path unique
    #[arg(long)]
    churn: bool,
    /// Generate no spoofed, disallowed or blocked requests
    #[arg(long)]
    healthy: bool,
    /// Mix in quotes, backslashes, non-ASCII text and percent-escapes
    #[arg(long)]
    awkward: bool,
    /// Give every client without an IP range list an address reserved for documentation
    #[arg(long)]
    documentation_addresses: bool,
    /// Also write the ground truth here, as JSON
    #[arg(long, value_name = "FILE")]
    truth: Option<PathBuf>,
}

fn main() -> Result<()> {
    match Command::parse() {
        Command::Log(log) => log.run(),
        Command::Robots => Ok(io::stdout().write_all(robots_txt().as_bytes())?),
        Command::Ranges { directory, period } => write_ranges(&directory, &period.to_options())
            .with_context(|| format!("cannot write {}", directory.display())),
        Command::Scenario {
            seed,
            size,
            scrapers,
        } => {
            let scenario = Scenario::new(seed, size.days, size.visits, &scrapers);
            Ok(io::stdout().write_all(&scenario.log(Format::Combined))?)
        }
        Command::Site { seed, truth } => {
            let site = SmallSite::generate(seed);
            if let Some(path) = truth {
                fs::write(&path, serde_json::to_vec(&site)?)
                    .with_context(|| format!("cannot write {}", path.display()))?;
            }
            Ok(io::stdout().write_all(&site.render_log())?)
        }
        Command::Score {
            binary,
            first_seed,
            runs,
            size,
        } => {
            let (seeds, size) = (first_seed..first_seed + runs, (size.days, size.visits));
            print_scores(&binary, seeds, size, &mut io::stdout(), &mut io::stderr())
        }
        Command::Formats => {
            let formats = list_value_names(
                Format::ALL
                    .iter()
                    .filter(|format| format.columns().is_none()),
            );
            let listing = serde_json::json!({
                "formats": formats,
                "shapes": list_value_names(Shape::ALL.iter()),
                "wrappers": list_value_names(Wrapper::ALL.iter()),
            });
            Ok(writeln!(io::stdout(), "{listing}")?)
        }
    }
}

fn list_value_names<'a, T: ValueEnum + 'a>(values: impl Iterator<Item = &'a T>) -> Vec<String> {
    values
        .filter_map(T::to_possible_value)
        .map(|value| value.get_name().to_owned())
        .collect()
}

impl Period {
    fn to_options(&self) -> Options {
        Options {
            start: self.start,
            days: self.days,
            ..Options::default()
        }
    }
}

impl LogArgs {
    fn run(&self) -> Result<()> {
        let mut options = Options {
            requests: self.requests,
            seed: self.seed,
            hosts: self.hosts,
            churn: self.churn,
            healthy: self.healthy,
            awkward: self.awkward,
            documentation_addresses: self.documentation_addresses,
            ..self.period.to_options()
        };
        if let Some(megabytes) = self.megabytes {
            // The requests are spread over the days, so estimate their number from a sample.
            options.requests = 50_000;
            let mut sample_log = Vec::new();
            self.write_log(&options, &mut sample_log)?;
            options.requests = megabytes * 1_000_000 * options.requests / sample_log.len() as u64;
        }
        let truth = self.write_log(
            &options,
            BufWriter::with_capacity(1 << 20, io::stdout().lock()),
        )?;
        if let Some(path) = &self.truth {
            fs::write(path, serde_json::to_vec(&truth)?)
                .with_context(|| format!("cannot write {}", path.display()))?;
        }
        Ok(())
    }

    fn write_log(&self, options: &Options, writer: impl Write) -> io::Result<Truth> {
        let mut log = match self.shape {
            Some(shape) => LogWriter::with_shape(shape, self.wrapper, writer)?,
            None => LogWriter::new(self.format, self.wrapper, writer)?,
        };
        let mut truth = Truth::default();
        for request in Traffic::new(options) {
            log.write(&request)?;
            truth.add(&request);
        }
        log.finish()?;
        Ok(truth)
    }
}
