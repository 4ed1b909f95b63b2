//! `crawltally block`: generates firewall and web server rules from logs.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};

use crawltally_blocklist::{BlockGoals, BlocklistBuilder, RateLimit, Target};
use crawltally_bots::Catalogue;
use crawltally_model::Verdict;
use crawltally_pipeline::{Filter, VerdictMode};
use crawltally_source::SpooledInputs;
use strum::VariantArray;

use crate::destination::Destination;
use crate::evidence::create_evidence_writer;
use crate::final_verdicts::prepare_final_verdicts;
use crate::outcome::{Outcome, check_scan};
use crate::settings::config::Config;
use crate::settings::filter::{FilterArgs, find_bots};
use crate::settings::scan::ScanArgs;
use crate::stderr;
use crate::suspects::resolve_suspects;

/// Generate rules that block or rate-limit bots, scrapers, IP addresses or user agents
///
/// Select what to block with --verdict spoofed, --violations, --suspect or --outside-list, which
/// the other filters narrow. Without those, --address, --agent and --bot are blocked as given. Each
/// rule reports its collateral: the other requests in the logs that it would have blocked. The
/// rules are only written out, never installed.
#[derive(clap::Args)]
pub struct Args {
    /// The rule syntax
    #[arg(long = "for", value_name = "TARGET", default_value = "cidr", value_parser = build_target_parser())]
    target: Target,
    /// Block this bot's user agent outside its published IP ranges
    ///
    /// Repeatable.
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    outside_list: Vec<String>,
    /// Reject only the requests above this rate, such as 60/m or 2/s, with status 429
    ///
    /// For nginx, cloudflare and aws-waf. Without a value, the rate is 60/m.
    #[arg(long, value_name = "RATE", num_args = 0..=1, default_missing_value = "60/m")]
    rate_limit: Option<RateLimit>,
    /// Save each rule's log lines in this directory
    ///
    /// A summary and a manifest are written too.
    #[arg(long, value_name = "DIR")]
    evidence: Option<PathBuf>,
    /// Do not block IP addresses that also sent other requests
    ///
    /// By default, only those that sent more other requests than offending ones are left out.
    #[arg(long = "spare-shared", hide_short_help = true)]
    exclude_shared_addresses: bool,
    /// Block a suspect's user agent or path only if other clients sent at most this percentage of
    /// its requests
    #[arg(long, value_name = "PERCENT", default_value = "1", value_parser = parse_percentage, hide_short_help = true)]
    max_collateral: f64,
    /// Keep only the N prefixes with the most requests
    ///
    /// Default: 1000 for cloudflare, 10000 for aws-waf, and no limit otherwise.
    #[arg(long, value_name = "N", hide_short_help = true)]
    max_prefixes: Option<usize>,
    /// Write to this file instead of standard output
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    scan: ScanArgs,
    #[command(flatten)]
    filter: FilterArgs,
}

impl Args {
    pub fn run(mut self, config: &Config) -> Result<Outcome> {
        self.scan.apply_config(config);
        self.scan.start_thread_pool()?;
        let mut pipeline = self.scan.build_pipeline()?;
        let verification = &self.scan.verification;
        let mut filter = self.filter.build_filter(&pipeline, verification)?;
        let mut goals = self.build_goals(&filter, pipeline.verifier.catalogue())?;
        let inputs = self.scan.discover_inputs()?;
        let output = Destination::new(self.output.as_deref(), self.scan.input_paths())?;
        let evidence = create_evidence_writer(self.evidence.as_deref(), &self.scan, &inputs)?;
        let spooled = SpooledInputs::new(inputs)?;
        let inputs = spooled.inputs();
        let dns = self.scan.verification.build_dns_resolver();
        let inference;
        let verdict_mode = if dns.is_some() || filter.needs_final_verdicts() {
            inference = prepare_final_verdicts(&mut pipeline, dns, inputs, &Filter::default())?;
            goals.suspects =
                resolve_suspects(&mut filter, &pipeline, &inference, &spooled, verification)?;
            VerdictMode::Final(&inference)
        } else {
            VerdictMode::Provisional
        };
        // These conditions select goals, each of which applies its own.
        (filter.verdicts, filter.violations, filter.suspect_ids) = Default::default();
        let (plan, summary) = BlocklistBuilder {
            scan: &pipeline
                .scan(inputs, &filter)
                .with_verdict_mode(verdict_mode),
            inputs,
            target: self.target,
            max_prefixes: self.max_prefixes,
            max_collateral: self.max_collateral,
            exclude_shared_addresses: self.exclude_shared_addresses,
            rate_limit: self.rate_limit,
            evidence: evidence.as_ref(),
        }
        .build(&goals)?;
        let outcome = check_scan(&summary, 0)?;

        output.ensure_not_log(&summary)?;
        output.write_text(&plan.render()?)?;
        // Repeat the summary comments where they are not visible: in a file, or in a CIDR list,
        // which has none.
        if !self.scan.quiet && (output.path().is_some() || self.target == Target::Cidr) {
            plan.summary_lines()
                .for_each(|line| stderr::print_escaped(&line));
        }
        Ok(outcome)
    }

    fn build_goals(&self, filter: &Filter, catalogue: &Catalogue) -> Result<BlockGoals> {
        let (spoofed, other_verdicts): (Vec<Verdict>, Vec<_>) = filter
            .verdicts
            .iter()
            .partition(|&&verdict| verdict == Verdict::Spoofed);
        ensure!(
            other_verdicts
                .iter()
                .all(|verdict| filter.violations && verdict.is_accountable()),
            "only --verdict spoofed selects requests to block; verified and unverifiable can restrict --violations"
        );
        let has_detected_goal = filter.violations
            || !(spoofed.is_empty()
                && filter.suspect_ids.is_empty()
                && self.outside_list.is_empty());
        let names_clients = !(filter.networks.is_empty()
            && filter.user_agents.is_empty()
            && filter.bots.is_empty());
        ensure!(
            has_detected_goal || names_clients,
            "nothing to block; pass --verdict spoofed, --violations, --suspect ID, --outside-list NAME, --address CIDR, --agent TEXT or --bot NAME"
        );
        ensure!(
            filter.suspect_ids.is_empty() || filter.bots.is_empty() && filter.purposes.is_empty(),
            "--suspect cannot be used with --bot or --purpose, because a suspect matches no bot"
        );
        Ok(BlockGoals {
            spoofed_addresses: !spoofed.is_empty(),
            violations: if filter.violations && other_verdicts.is_empty() {
                Verdict::VARIANTS
                    .iter()
                    .copied()
                    .filter(|verdict| verdict.is_accountable())
                    .collect()
            } else {
                other_verdicts
            },
            suspects: Vec::new(),
            selection: !has_detected_goal,
            outside_list: find_bots(&self.outside_list, catalogue)?,
        })
    }
}

fn build_target_parser() -> impl TypedValueParser<Value = Target> {
    PossibleValuesParser::new(Target::VARIANTS.iter().map(Target::into_str))
        .try_map(|name| name.parse::<Target>())
}

/// Parses a percentage as a fraction from 0 to 1.
fn parse_percentage(text: &str) -> Result<f64, &'static str> {
    let percent = text.trim_end_matches('%').parse::<f64>().ok();
    let percent = percent.filter(|percent| (0.0..=100.0).contains(percent));
    percent
        .map(|percent| percent / 100.0)
        .ok_or("expected a percentage from 0 to 100")
}
