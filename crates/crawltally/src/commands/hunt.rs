//! `crawltally hunt`: detects scrapers that use browser user agents.

use std::path::{Path, PathBuf};

use anyhow::Context;
use clap::ValueEnum;
use crawltally_hunt::{ScraperDetector, formats};
use crawltally_render::escape::quote_shell;
use crawltally_report::SelectionFormatter;
use crawltally_source::SpooledInputs;

use crate::destination::Destination;
use crate::evidence::create_evidence_writer;
use crate::outcome::{Outcome, check_scan};
use crate::selection::LinesCommand;
use crate::settings::config::Config;
use crate::settings::filter::{FilterArgs, ensure_supported};
use crate::settings::scan::ScanArgs;
use crate::suspects::build_detection_filter;

/// Find scrapers that use browser user agents
///
/// Analyzes the requests that match no known bot, and reports each suspect with its evidence.
/// Pass a suspect's ID to `crawltally block --suspect` to block it.
///
/// --since, --until, --host, --exclude-address and --exclude-agent choose the requests to analyze.
/// The other filters keep the suspects that have a matching request, and do not affect detection.
#[derive(clap::Args)]
pub struct Args {
    /// Save each suspect's log lines in this directory
    ///
    /// A summary and a manifest are written too.
    #[arg(long, value_name = "DIR")]
    evidence: Option<PathBuf>,
    /// The output format
    ///
    /// Default: the format for the output file's extension, or text.
    #[arg(long)]
    format: Option<Format>,
    /// Write to this file instead of standard output
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    scan: ScanArgs,
    #[command(flatten)]
    filter: FilterArgs,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    #[value(alias = "txt")]
    Text,
    Json,
    #[value(alias = "htm")]
    Html,
    #[value(alias = "md")]
    Markdown,
}

impl Format {
    fn from_path(path: &Path) -> Option<Self> {
        Self::from_str(path.extension()?.to_str()?, true).ok()
    }
}

impl Args {
    pub fn run(mut self, config: &Config) -> anyhow::Result<Outcome> {
        self.scan.apply_config(config);
        self.scan.start_thread_pool()?;
        let output = Destination::new(self.output.as_deref(), self.scan.input_paths())?;
        let format = self
            .format
            .or(output.path().map_or(Some(Format::Text), Format::from_path));
        let format = format
            .context("-o: unknown extension; use .txt, .json, .html or .md, or add --format")?;
        let pipeline = self.scan.build_pipeline()?;
        let filter = self
            .filter
            .build_filter(&pipeline, &self.scan.verification)?;
        ensure_supported(
            &filter,
            &filter.remove_bot_conditions(),
            &pipeline,
            "hunt examines only requests with a browser user agent, which have no bot, verdict or \
             robots.txt result; to list bots' requests, use `top` or `lines`",
        )?;
        let detection_filter = build_detection_filter(&filter);
        let verification = &self.scan.verification;
        let networks = verification.build_network_lookup()?;
        let (inputs, excluded_count) = self.scan.discover_inputs_in_period(&filter)?;
        let evidence = create_evidence_writer(self.evidence.as_deref(), &self.scan, &inputs)?;
        let inputs = SpooledInputs::new(inputs)?;
        let command = LinesCommand::new(&self.scan.paths, &self.scan.list_pipeline_flags());
        let (report, summary) = ScraperDetector {
            scan: &pipeline.scan(inputs.inputs(), &detection_filter),
            selection: &filter,
            inputs: &inputs,
            networks: &networks,
            filter_flags: &command.format_filter(&filter, &pipeline),
        }
        .run(evidence.as_ref())?;
        let outcome = check_scan(&summary, excluded_count)?;
        output.ensure_not_log(&summary)?;
        let text = match format {
            Format::Text => formats::render_text(&report),
            Format::Json => formats::render_json(&report),
            Format::Html => {
                // The first element is the program and its subcommand.
                let mut arguments = command
                    .format_command(&detection_filter, &pipeline)
                    .split_off(1);
                if let Some(path) = &verification.asn_db {
                    arguments.push(format!("--asn-db={}", quote_shell(&path.to_string_lossy())));
                }
                formats::render_html(&report, &arguments.join(" "))
            }
            Format::Markdown => formats::render_markdown(&report),
        };
        output.write_text(&text)?;
        Ok(outcome)
    }
}
