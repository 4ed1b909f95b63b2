//! Rules under construction, whose address sets can still be reduced, and the remarks on what they
//! omit.

use crawltally_bots::Catalogue;
use crawltally_render::units::{format_count, format_quantity};

use crate::addresses::{BlockedAddresses, ProtectedAddresses, retain_busiest_prefixes};
use crate::blocklist::Blocklist;
use crate::dry_run::{DryRunResult, Role};
use crate::goals::BlockCriterion;
use crate::offenders::SourceCounts;
use crate::rate_limit::RateLimit;
use crate::rule::{AddressCondition, Rule};
use crate::target::Target;

pub(crate) struct RuleDraft<'a> {
    pub criterion: BlockCriterion<'a>,
    pub rule: Rule,
    /// The addresses of an address rule. [`RuleDrafts::apply_addresses`] copies them to `rule`.
    addresses: Option<BlockedAddresses>,
}

#[derive(Default)]
pub(crate) struct RuleDrafts<'a> {
    pub rules: Vec<RuleDraft<'a>>,
    pub remarks: Vec<String>,
}

impl<'a> RuleDrafts<'a> {
    pub fn add_rule(&mut self, criterion: BlockCriterion<'a>, rule: Rule) {
        self.rules.push(RuleDraft {
            criterion,
            rule,
            addresses: None,
        });
    }

    /// Adds an address rule for the unprotected addresses in `source_counts`. Returns false if
    /// there are none.
    pub fn add_address_rule(
        &mut self,
        criterion: BlockCriterion<'a>,
        source_counts: &SourceCounts,
        protected: &ProtectedAddresses,
    ) -> bool {
        let (addresses, excluded_count) = protected.select_blockable(source_counts);
        if excluded_count > 0 {
            self.remarks.push(format!(
                "{}: no address rule covers {} from crawler, proxy, private, anonymised or unknown IP addresses.",
                describe_criterion(criterion),
                format_quantity(excluded_count, "request"),
            ));
        }
        if addresses.len() == 0 {
            return false;
        }
        if source_counts.forwarded_hits > 0 {
            self.remarks.push(format!(
                "{}: {} came through a proxy. An address rule blocks those only at the proxy, \
                 or in a server that restores the client's IP address.",
                describe_criterion(criterion),
                format_quantity(source_counts.forwarded_hits, "request"),
            ));
        }
        self.rules.push(RuleDraft {
            criterion,
            rule: Rule::default(),
            addresses: Some(addresses),
        });
        true
    }

    /// Removes the addresses that had more bystanders than offending requests in `dry_run`, or with
    /// `excludes_all_shared`, any collateral.
    pub fn exclude_shared_addresses(&mut self, dry_run: &DryRunResult, excludes_all_shared: bool) {
        let mut excluded_count = 0;
        for (draft, effect) in self.rules.iter_mut().zip(&dry_run.effects) {
            let other_hits = effect.count_by_source(|role| match excludes_all_shared {
                true => role.is_collateral(),
                false => role == Role::Bystander,
            });
            let is_excluded = |address, hits| {
                (other_hits.get(&address)).is_some_and(|&other| excludes_all_shared || other > hits)
            };
            if let Some(addresses) = &mut draft.addresses {
                excluded_count += addresses.remove_if(is_excluded);
            }
        }
        if excluded_count > 0 {
            let manner = if excludes_all_shared {
                "also"
            } else {
                "mostly"
            };
            self.remarks.push(format!(
                "Excluded {} that {manner} sent other requests.",
                format_quantity(excluded_count, "IP address")
            ));
        }
    }

    pub fn count_addresses(&self) -> u64 {
        self.rules
            .iter()
            .filter_map(|draft| draft.addresses.as_ref())
            .map(BlockedAddresses::len)
            .sum()
    }

    pub fn limit_prefixes(&mut self, limit: usize) {
        let mut groups: Vec<_> = self
            .rules
            .iter_mut()
            .filter_map(|draft| draft.addresses.as_mut())
            .collect();
        if let (removed_prefix_count @ 1.., removed_hits) =
            retain_busiest_prefixes(&mut groups, limit)
        {
            self.remarks.push(format!(
                "Only the busiest {} of {} prefixes are kept, which leaves {} unblocked; see --max-prefixes.",
                format_count(limit as u64),
                format_count(limit as u64 + removed_prefix_count),
                format_quantity(removed_hits, "request"),
            ));
        }
    }

    /// Copies each address rule's remaining addresses to its rule, and drops the rules that have
    /// none. Makes the same change to `dry_run`, which is empty before the first dry run.
    pub fn apply_addresses(&mut self, dry_run: &mut DryRunResult) {
        let mut effects = std::mem::take(&mut dry_run.effects).into_iter();
        self.rules.retain_mut(|draft| {
            let mut effect = effects.next().unwrap_or_default();
            if let Some(addresses) = &draft.addresses {
                if addresses.len() == 0 {
                    return false;
                }
                draft.rule.addresses = AddressCondition::In(addresses.to_set());
                effect.retain_matching(&draft.rule);
            }
            dry_run.effects.push(effect);
            true
        });
    }

    /// Adds each rule's result from `dry_run` to its comments, and returns the blocklist.
    pub fn into_blocklist(
        self,
        target: Target,
        rate_limit: Option<RateLimit>,
        dry_run: &DryRunResult,
        catalogue: &Catalogue,
    ) -> Blocklist {
        let (mut rules, mut remarks) = (Vec::new(), self.remarks);
        for (draft, effect) in self.rules.into_iter().zip(&dry_run.effects) {
            let (mut rule, criterion) = (draft.rule, draft.criterion);
            if let Some(addresses) = &draft.addresses {
                let addresses = format_quantity(addresses.len(), "IP address");
                rule.comments.push(format!(
                    "{}, blocked by address: {addresses}.",
                    describe_criterion(criterion)
                ));
            }
            rule.comments
                .extend(effect.describe(criterion, rate_limit.is_some(), catalogue));
            if draft.addresses.is_some() {
                rule.comments.extend(effect.describe_shared_addresses());
            }
            rule.comments
                .extend(rate_limit.map(|limit| effect.describe_rate(limit, target)));
            rules.push(rule);
        }
        if dry_run.hits_without_address > 0
            && rules.iter().any(|rule| rule.addresses.as_set().is_some())
        {
            remarks.push(format!(
                "The log lacks the client's IP address for {}; the figures for address rules exclude those.",
                format_quantity(dry_run.hits_without_address, "request")
            ));
        }
        if rules.is_empty() {
            remarks.push("No rules were generated, so this blocks nothing.".into());
        }
        Blocklist {
            target,
            rate_limit,
            rules,
            remarks,
        }
    }
}

fn describe_criterion(criterion: BlockCriterion) -> String {
    match criterion {
        BlockCriterion::Suspect(suspect) => format!("Suspect {}", suspect.id),
        _ => "Spoofed bots".into(),
    }
}
