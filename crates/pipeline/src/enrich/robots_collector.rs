//! Collects one thread's evidence about the robots.txt that each host served.

use std::ops::Range;

use crawltally_model::{PaddedBytes, is_served};
use crawltally_robots::RobotsFetches;
use crawltally_source::StreamId;

use super::bot_request::BotRequest;
use super::hosts::Host;
use crate::hostless_log::HostlessRequests;
use crate::pipeline::Pipeline;
use crate::robots_evidence::CollectedRobotsEvidence;

pub(super) struct RobotsEvidenceCollector<'a> {
    pipeline: &'a Pipeline,
    times: Range<i64>,
    pub collected: CollectedRobotsEvidence,
    /// By host index, whether an unserved and whether a served request has been recorded.
    recorded_hosts: Vec<[bool; 2]>,
}

impl<'a> RobotsEvidenceCollector<'a> {
    /// Requests outside `times` are ignored.
    pub fn new(pipeline: &'a Pipeline, times: Range<i64>) -> Self {
        Self {
            pipeline,
            times,
            collected: CollectedRobotsEvidence::default(),
            recorded_hosts: Vec::new(),
        }
    }

    /// Must be called when host indexes are reassigned.
    pub fn reset_host_indexes(&mut self) {
        self.recorded_hosts.clear();
    }

    pub fn add_batch(&mut self, bot_requests: &[BotRequest], hosts: &[Host], stream_id: StreamId) {
        self.recorded_hosts.resize(hosts.len(), [false; 2]);
        let mut hostless = HostlessRequests::EMPTY;
        for bot_request in bot_requests {
            let (request, host_index) = (&bot_request.request, usize::from(bot_request.host_index));
            let time = request.time();
            if !self.times.contains(&time) {
                continue;
            }
            if host_index == 0 {
                hostless.first_time = hostless.first_time.min(time);
                hostless.last_time = hostless.last_time.max(time);
            }
            let recorded = &mut self.recorded_hosts[host_index];
            // Once a host has served a request, later ones add nothing.
            if !recorded[1] {
                let is_served = is_served(request.status(), request.is_challenged());
                if !std::mem::replace(&mut recorded[usize::from(is_served)], true) {
                    self.collected
                        .evidence
                        .add_request(&hosts[host_index].name, is_served);
                }
            }
            if is_robots_path(bot_request.path()) {
                let is_given_file = self.add_fetch(bot_request, &hosts[host_index]);
                hostless.has_given_file |= is_given_file && host_index == 0;
            }
        }
        // With a default host, the user has stated which site these logs belong to.
        if self.pipeline.default_host.is_none() {
            self.collected.add_hostless_requests(stream_id, hostless);
        }
    }

    /// Returns whether the response has the size of a file that was given for `host`.
    #[cold]
    fn add_fetch(&mut self, bot_request: &BotRequest, host: &Host) -> bool {
        let (request, day, evidence) = (
            &bot_request.request,
            bot_request.day,
            &mut self.collected.evidence,
        );
        let fetches = RobotsFetches {
            bot: bot_request.annotation.id,
            day,
            status: request.status(),
            is_challenged: request.is_challenged(),
            hits: 1,
        };
        evidence.add_fetches(&host.name, fetches);
        if request.status() != 200 || request.method() == b"HEAD" {
            return false;
        }
        evidence.add_size(&host.name, day, request.bytes(), 1);
        let history = &self.pipeline.robots_history;
        host.rules
            .is_some_and(|rules| history.has_file_of_size(rules, request.bytes()))
    }
}

/// It is branch-free, because many other paths have the same length.
#[inline(always)]
fn is_robots_path(path: PaddedBytes) -> bool {
    const ROBOTS_PATH: &[u8] = b"/robots.txt";
    (path.len() == ROBOTS_PATH.len()) & path.window().starts_with(ROBOTS_PATH)
}
