//! Finds the columns of the user agent, the referrer, the host and the cache status.

use super::assignment::{Assignment, prefer};
use super::error::InferenceError;
use super::values;
use crate::field::Field;

impl Assignment<'_> {
    pub fn assign_user_agent(&mut self) -> Result<(), InferenceError> {
        let columns = self.columns;
        let mut candidates = self.list_hinted(Field::UserAgent);
        if candidates.is_empty() {
            candidates = self.list_candidates(Field::UserAgent, |column| {
                column.count(values::is_user_agent) > 0
            });
        }
        if candidates.is_empty() {
            // No sampled user agent is recognisable: use the order of the combined format.
            let quoted = self.list_candidates(Field::UserAgent, |column| {
                column.is_quoted() && !column.has_present_share(50, values::is_address_chain)
            });
            let is_second = |index: &&usize| quoted.iter().any(|other| other + 1 == **index);
            candidates.extend(quoted.iter().find(is_second));
        }
        let rank = |&index: &usize| {
            let is_other_field = |value: &[u8]| {
                values::is_absent(value)
                    || values::is_url(value)
                    || values::is_number(value)
                    || values::is_host_name(value)
            };
            (
                self.count_votes(index, values::is_user_agent),
                !columns[index].has_share(100, is_other_field),
            )
        };
        self.assign(Field::UserAgent, candidates.into_iter().max_by_key(rank));
        match self.find_column(Field::UserAgent) {
            Some(column)
                if column.opening.is_empty()
                    && !column.has_share(75, values::is_whole_user_agent) =>
            {
                Err(InferenceError::UnquotedUserAgent)
            }
            _ => Ok(()),
        }
    }

    pub fn assign_referrer(&mut self) {
        let (columns, agent_index) = (self.columns, self.find_index(Field::UserAgent));
        let is_before_agent = |index: usize| {
            agent_index == Some(index + 1)
                && columns[index].label.is_empty()
                && columns[index].is_quoted()
                && columns[index].has_share(50, |value| {
                    values::is_absent(value) || values::is_url(value)
                })
        };
        let mut candidates = self.list_hinted(Field::Referrer);
        if candidates.len() != 1 {
            candidates = self.list_candidates(Field::Referrer, |_| true);
            candidates.retain(|&index| {
                is_before_agent(index) || columns[index].count(values::is_url) > 0
            });
            self.prefer_hinted(Field::Referrer, &mut candidates);
        }
        // A referrer is absent from some requests, unlike the URL of an upstream server.
        prefer(&mut candidates, |index| {
            columns[index].count(values::is_url) > 0 && columns[index].count(values::is_absent) > 0
                || is_before_agent(index)
        });
        let rank = |&index: &usize| {
            (
                self.count_votes(index, values::is_url).0,
                is_before_agent(index),
            )
        };
        self.assign(
            Field::Referrer,
            candidates.into_iter().rev().max_by_key(rank),
        );
    }

    /// Every request has a host, so most clients' lines must have one in the column.
    pub fn assign_host(&mut self) {
        let columns = self.columns;
        // The host and the user agent may swap columns within the sample.
        let may_have_agents = self.hints.is_none()
            && (self.find_column(Field::UserAgent))
                .is_some_and(|agents| agents.has_share(10, values::is_host_name));
        let is_host = |value: &[u8]| {
            values::is_host_name(value)
                || values::is_address(value)
                || value == b"_"
                || (may_have_agents && values::is_user_agent(value))
        };
        let mut candidates = self.list_candidates(Field::Host, |column| {
            column.has_share(10, values::is_host_name)
        });
        candidates.retain(|&index| {
            4 * self.count_votes(index, is_host).0 >= 3 * self.count_votes(index, |_| true).0
                && columns[index].has_share(50, is_host)
        });
        self.prefer_hinted(Field::Host, &mut candidates);
        // The machine's name is constant.
        prefer(&mut candidates, |index| columns[index].count_distinct() > 1);
        let is_hinted_host = |&index: &usize| columns[index].has_share(100, is_host);
        let hinted = self
            .list_hinted(Field::Host)
            .into_iter()
            .find(is_hinted_host);
        self.assign(Field::Host, candidates.first().copied().or(hinted));
    }

    pub fn assign_cache_status(&mut self) {
        let candidates = self.list_candidates(Field::Cache, |column| {
            column.has_share(50, values::is_cache_status)
                && column.has_present_share(90, values::is_cache_status)
        });
        self.assign(Field::Cache, candidates.first().copied());
    }
}
