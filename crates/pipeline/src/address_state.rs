//! The evidence about client addresses that the threads of one scan share.
//!
//! Whether an address is a scanner, a proxy or anonymised depends on the whole input. A scan
//! therefore either leaves some verdicts provisional, or is given the conclusions of an earlier one.

use std::collections::BTreeSet;
use std::sync::{Mutex, RwLock};
use std::time::Instant;

use crawltally_bots::{AddressEvidence, AddressInference, BrowserSample, DayEvidence, InputNumber};
use crawltally_model::Day;
use crawltally_source::StreamId;

use crate::robots_evidence::CollectedRobotsEvidence;

/// An incremental scan spends at most one part in this many of its time on drawing conclusions.
const UPDATE_TIME_RATIO: u32 = 10;

/// How a scan treats the verdicts that depend on the whole input.
#[derive(Clone, Copy, Default)]
pub enum VerdictMode<'a> {
    /// The sink receives them marked as [provisional](crate::BotAnnotation::is_provisional), and
    /// revises them with the scan's result. The filter must not select by verdict.
    #[default]
    Provisional,
    /// They are final, by the conclusions of an earlier scan of the same inputs.
    Final(&'a AddressInference),
    /// They use the requests that have been read so far. For an input that can be read only once.
    Incremental,
}

#[derive(Default)]
pub(crate) struct AddressState {
    collected: Mutex<CollectedEvidence>,
    /// Used only in [`VerdictMode::Incremental`].
    pub incremental_inference: RwLock<AddressInference>,
    pub robots_evidence: Mutex<CollectedRobotsEvidence>,
}

#[derive(Default)]
struct CollectedEvidence {
    evidence: AddressEvidence,
    /// The days whose evidence has changed since `incremental_inference` was updated.
    changed_days: BTreeSet<Day>,
    next_update: Option<Instant>,
}

impl AddressState {
    pub fn add_evidence(&self, evidence: &AddressEvidence) {
        let mut collected = self.collected.lock().expect("mutex poisoned");
        collected.changed_days.extend(evidence.days().keys());
        for (&day, evidence) in evidence.days() {
            (collected.evidence).update_day(day, |target| target.merge(evidence));
        }
    }

    /// Returns the day's new [`DayEvidence::max_browser_rank`].
    pub fn add_browser_samples(
        &self,
        day: Day,
        samples: impl Iterator<Item = BrowserSample>,
    ) -> u32 {
        let mut collected = self.collected.lock().expect("mutex poisoned");
        collected.changed_days.insert(day);
        collected.evidence.update_day(day, |evidence| {
            evidence.add_browsers(samples);
            evidence.max_browser_rank()
        })
    }

    pub fn get_max_browser_rank(&self, day: Day) -> u32 {
        let collected = self.collected.lock().expect("mutex poisoned");
        (collected.evidence.days().get(&day)).map_or(u32::MAX, DayEvidence::max_browser_rank)
    }

    /// Draws the conclusions about the changed days again, unless that was done very recently.
    pub fn update_inference(&self) {
        let mut collected = self.collected.lock().expect("mutex poisoned");
        let start = Instant::now();
        let is_due = collected.next_update.is_none_or(|time| start >= time);
        let CollectedEvidence {
            evidence,
            changed_days,
            next_update,
        } = &mut *collected;
        let has_conclusions = |day: &Day| {
            self.incremental_inference
                .read()
                .expect("lock poisoned")
                .has_day(*day)
        };
        if !is_due && changed_days.iter().all(has_conclusions) {
            return;
        }
        let mut inference = self.incremental_inference.write().expect("lock poisoned");
        for day in std::mem::take(changed_days) {
            inference.update_days(evidence.days(), &[day]);
        }
        *next_update = Some(start + start.elapsed() * UPDATE_TIME_RATIO);
    }

    pub fn into_evidence(self) -> AddressEvidence {
        self.collected
            .into_inner()
            .expect("mutex poisoned")
            .evidence
    }
}

pub(crate) fn get_input_number(id: StreamId) -> InputNumber {
    (id.input as u32, id.member as u32)
}
