//! `--fail-on`, `--only-new` and `--webhook`: which findings raise an alert, and their delivery.

use std::collections::HashSet;
use std::env;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use crawltally_fetch::Webhook;
use crawltally_model::Severity;
use crawltally_render::escape::escape_terminal;
use crawltally_report::model::Finding;
use crawltally_report::{Alert, format_webhook_message};
use crawltally_store::{AnnouncedEpisode, AnnouncedFinding, PendingAlert, Store};
use serde_json::{Value, json};

use crate::outcome::Outcome;
use crate::settings::config::{Config, apply_default};
use crate::settings::filter::FilterArgs;
use crate::settings::store::StoreContext;
use crate::settings::values::VariantParser;
use crate::stderr;

const WEBHOOK_ENV_VAR: &str = "CRAWLTALLY_WEBHOOK";
/// Keeps a message far below the size that receivers refuse.
const MAX_ALERTS_PER_MESSAGE: usize = 100;

#[derive(clap::Args)]
#[command(next_help_heading = "Output")]
pub struct AlertArgs {
    /// Exit with 1 on a finding of info, warning or critical level
    ///
    /// More severe findings count too.
    #[arg(long, value_name = "SEVERITY", value_parser = VariantParser::<Severity>::new(), hide_possible_values = true)]
    fail_on: Option<Severity>,
    /// Apply --fail-on and --webhook only to new findings, and print them to standard error
    ///
    /// A finding is new until a run with the same filters and --fail-on has announced it.
    /// Requires --store, which records the findings.
    #[arg(long, hide_short_help = true)]
    only_new: bool,
    /// Post the findings that reach --fail-on to this URL, as JSON that Slack and Mattermost accept
    ///
    /// Without --fail-on, warnings and critical findings are posted. Other users of the machine can
    /// read a command line, so prefer $CRAWLTALLY_WEBHOOK or the configuration key.
    #[arg(long, value_name = "URL", hide_short_help = true)]
    webhook: Option<String>,
}

/// The validated [`AlertArgs`].
pub struct Alerter<'a> {
    fail_on: Option<Severity>,
    webhook: Option<Webhook>,
    /// `Some` with `--only-new`.
    history: Option<AlertHistory<'a>>,
}

/// The findings that earlier runs with the same flags have announced, or have failed to.
struct AlertHistory<'a> {
    store_path: &'a Path,
    scope: String,
    /// The open store and its pending alerts, once the new findings are recorded.
    pending: Option<(Store, Vec<PendingAlert>)>,
}

impl AlertArgs {
    pub fn apply_config(&mut self, config: &Config) {
        apply_default(&mut self.fail_on, &config.fail_on);
        let from_env = env::var(WEBHOOK_ENV_VAR).ok().filter(|url| !url.is_empty());
        apply_default(&mut self.webhook, &from_env);
        apply_default(&mut self.webhook, &config.webhook);
    }

    pub fn build_alerter<'a>(
        &self,
        store_path: Option<&'a Path>,
        filter: &FilterArgs,
    ) -> Result<Alerter<'a>> {
        ensure!(
            !self.only_new
                || store_path.is_some() && (self.fail_on.is_some() || self.webhook.is_some()),
            "--only-new needs --fail-on or --webhook, and a --store to record the findings in"
        );
        let scope = [json!(self.fail_on)]
            .into_iter()
            .chain(filter.to_json_values())
            // A run without the webhook must not count as its delivery.
            .chain(self.webhook.as_ref().map(|_| json!("webhook")));
        let scope = Value::from_iter(scope).to_string();
        Ok(Alerter {
            fail_on: self.fail_on,
            webhook: self.webhook.as_deref().map(Webhook::new).transpose()?,
            history: (store_path.filter(|_| self.only_new)).map(|store_path| AlertHistory {
                store_path,
                scope,
                pending: None,
            }),
        })
    }
}

impl Alerter<'_> {
    /// Opens the store for the report, and with `--only-new` also for writing.
    pub fn open_store(&self, path: &Path) -> Result<Store> {
        let store = match self.history {
            Some(_) => Store::open(path).and_then(|store| store.begin_read().map(|()| store)),
            None => Store::open_for_reading(path),
        };
        store.store_context(path)
    }

    /// With `--only-new`, saves the new findings as pending alerts, and sets [`Finding::is_new`].
    /// Otherwise it closes `store`, which must come from [`Self::open_store`].
    pub fn record_new_findings(
        &mut self,
        mut store: Store,
        findings: &mut [Finding],
    ) -> Result<()> {
        let Some(mut history) = self.history.take() else {
            return Ok(());
        };
        let (store_path, scope) = (history.store_path, &history.scope);
        let alerting_findings = findings
            .iter_mut()
            .filter(|finding| self.raises_alert(finding));
        let mut alerting_findings = Vec::from_iter(alerting_findings);
        let entries = alerting_findings.iter_mut().map(|finding| {
            finding.is_new = Some(true);
            let alert = PendingAlert {
                key: format_alert_key(finding),
                json: json!(Alert::new(finding)).to_string(),
            };
            (to_announced_finding(finding), alert)
        });
        let entries = Vec::from_iter(entries);
        store
            .record_announced(scope, &entries)
            .store_context(store_path)?;
        let pending_alerts = store.list_pending_alerts(scope).store_context(store_path)?;
        let pending_keys = HashSet::<_>::from_iter(pending_alerts.iter().map(|alert| &alert.key));
        for finding in alerting_findings {
            finding.is_new = Some(pending_keys.contains(&format_alert_key(finding)));
        }
        history.pending = Some((store, pending_alerts));
        self.history = Some(history);
        Ok(())
    }

    /// With `--only-new`, sends the pending alerts instead of `findings`.
    pub fn send_alerts(mut self, findings: &[Finding]) -> Result<Outcome> {
        let alert_count = match self.history.take() {
            Some(history) => self.send_pending_alerts(history)?,
            None => {
                let findings = findings.iter().filter(|finding| self.raises_alert(finding));
                let alerts = Vec::from_iter(findings.map(Alert::new));
                (alerts.chunks(MAX_ALERTS_PER_MESSAGE))
                    .try_for_each(|batch| self.post_alerts(batch))?;
                alerts.len()
            }
        };
        Ok(Outcome::Findings.only_if(self.fail_on.is_some() && alert_count > 0))
    }

    /// Returns the number of alerts.
    fn send_pending_alerts(
        &self,
        AlertHistory {
            store_path,
            scope,
            pending,
        }: AlertHistory,
    ) -> Result<usize> {
        let (mut store, pending_alerts) = pending.expect("record_new_findings is called first");
        for batch in pending_alerts.chunks(MAX_ALERTS_PER_MESSAGE) {
            let alerts = batch.iter().map(|alert| serde_json::from_str(&alert.json));
            let alerts: Vec<Alert> = (alerts.collect::<Result<_, _>>()).with_context(|| {
                format!("{}: corrupt row in pending_alerts", store_path.display())
            })?;
            alerts.iter().for_each(print_alert);
            self.post_alerts(&alerts)
                .context("the next run will send the new findings again")?;
            store
                .delete_pending_alerts(&scope, batch)
                .store_context(store_path)?;
        }
        Ok(pending_alerts.len())
    }

    fn post_alerts(&self, alerts: &[Alert]) -> Result<()> {
        if let Some(webhook) = &self.webhook {
            webhook.post(&format_webhook_message(alerts))?;
        }
        Ok(())
    }

    fn raises_alert(&self, finding: &Finding) -> bool {
        let threshold = self
            .fail_on
            .or(self.webhook.as_ref().map(|_| Severity::Warning));
        threshold.is_some_and(|threshold| finding.severity >= threshold)
    }
}

fn format_alert_key(finding: &Finding) -> String {
    let start = finding.key.episode.map(|episode| episode.from);
    json!([finding.severity, finding.title(), start]).to_string()
}

fn to_announced_finding(finding: &Finding) -> AnnouncedFinding {
    AnnouncedFinding {
        severity: finding.severity,
        id: finding.key.id.to_string(),
        bot: finding.key.bot.clone(),
        host: finding.key.host.clone(),
        episode: finding.key.episode.map(|episode| AnnouncedEpisode {
            start_time: episode.from.as_second(),
            end_time: episode.until.as_second(),
            client: episode.client,
        }),
    }
}

fn print_alert(alert: &Alert) {
    stderr::print_escaped(&escape_terminal(&alert.heading));
    for line in [&alert.message, &alert.advice]
        .into_iter()
        .chain(&alert.command)
    {
        stderr::print_escaped(&format!("  {}", escape_terminal(line)));
    }
}
