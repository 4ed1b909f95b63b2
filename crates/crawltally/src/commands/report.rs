//! `crawltally report`: builds and writes the report, from logs or from a store.

use std::path::PathBuf;

use anyhow::{Context, Result};
use crawltally_report::{ReportSource, create_report};

use crate::alerts::AlertArgs;
use crate::allocator::release_large_allocations;
use crate::final_verdicts::prepare_scan;
use crate::outcome::{Outcome, check_scan};
use crate::settings::config::{Config, apply_default, apply_default_list};
use crate::settings::filter::{FilterArgs, ensure_supported_by_store};
use crate::settings::output::OutputArgs;
use crate::settings::scan::ScanArgs;
use crate::settings::store_pipeline::{IngestFlags, build_query_pipeline};

/// Report on the bots in access logs (the default command)
///
/// Shows which bots made requests, whether they were genuine, how much bandwidth they used and
/// whether they obeyed robots.txt, with findings that suggest what to change. The log format is
/// detected automatically.
#[derive(clap::Args)]
pub struct Args {
    /// Read this store, written by `ingest`, instead of logs
    #[arg(long, value_name = "FILE", conflicts_with = "paths")]
    store: Option<PathBuf>,
    #[command(flatten)]
    scan: ScanArgs,
    #[command(flatten)]
    filter: FilterArgs,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    alerts: AlertArgs,
}

impl Args {
    fn apply_config(&mut self, config: &Config) {
        // The configured inputs are set even with a store: findings suggest commands that use them.
        if self.store.is_some() || !config.are_logs_overridden(&self.scan.paths) {
            if self.store.is_none() && (config.store.is_some() || !config.inputs.is_empty()) {
                config.record_use_of_logs();
            }
            apply_default(&mut self.store, &config.store);
            apply_default_list(&mut self.scan.paths, &config.inputs);
        }
        self.scan.apply_config_except_inputs(config);
        self.output.apply_config(config);
        self.alerts.apply_config(config);
    }

    pub fn run(mut self, config: &Config) -> Result<Outcome> {
        let flags = IngestFlags::from_args(&self.scan);
        self.apply_config(config);
        self.scan.start_thread_pool()?;
        let store_path = self.store.take();
        if store_path.is_none() {
            release_large_allocations();
        }
        let mut alerter = self
            .alerts
            .build_alerter(store_path.as_deref(), &self.filter)?;
        let open_store = |path| anyhow::Ok((alerter.open_store(path)?, path));
        let store = store_path.as_deref().map(open_store).transpose()?;
        let mut pipeline = match &store {
            Some((store, path)) => build_query_pipeline(&mut self.scan, store, path, &flags)?,
            None => self.scan.build_pipeline()?,
        };
        let verification = &self.scan.verification;
        let filter = self.filter.build_filter(&pipeline, verification)?;
        if store.is_some() {
            ensure_supported_by_store(&filter, &pipeline)?;
        }
        let mut plan =
            self.output
                .build_plan(&self.scan, store_path.as_deref(), &pipeline, filter)?;
        let mut dns = verification.build_dns_resolver();
        let (created, outcome) = match store {
            // The report names the inputs that failed, but only `ingest` exits with 3 for them.
            Some((mut store, path)) => {
                let source = ReportSource::Store(&mut store);
                let created = create_report(&mut pipeline, dns.as_mut(), source, &plan.request);
                let mut created = created.with_context(|| path.display().to_string())?;
                alerter.record_new_findings(store, &mut created.report.findings)?;
                (created, Outcome::Success)
            }
            None => {
                let (mut inputs, excluded_count) = self
                    .scan
                    .discover_inputs_in_period(&plan.request.build_scan_filter())?;
                if plan.request.filter.needs_final_verdicts() {
                    let mut filter = plan.request.build_scan_filter();
                    let inference =
                        prepare_scan(&mut pipeline, verification, &mut inputs, &mut filter)?;
                    plan.request.inference = Some(inference);
                    plan.request.filter.suspect_predicate = filter.suspect_predicate;
                    // The verifier already has the DNS answers.
                    dns = None;
                }
                let source = ReportSource::Logs(&inputs);
                let created = create_report(&mut pipeline, dns.as_mut(), source, &plan.request)?;
                let outcome = check_scan(&created.summary, excluded_count)?;
                plan.ensure_not_log(&created.summary)?;
                (created, outcome)
            }
        };
        plan.write(&created.report)?;
        let outcome = outcome.max(alerter.send_alerts(&created.report.findings)?);
        // The process is about to exit, which frees these faster than dropping them would.
        std::mem::forget((created, pipeline));
        Ok(outcome)
    }
}
