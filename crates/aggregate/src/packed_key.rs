//! A compact encoding of [`GroupKey`] for use in hash tables.

use std::hash::{Hash, Hasher};

use crawltally_bots::BotId;
use crawltally_model::{
    CacheStatus, ContentKind, Reason, RobotsStatus, TrainingPreference, Verdict, VerificationResult,
};
use crawltally_pipeline::Assistant;
use strum::VariantArray;

use crate::group_key::{ClientKind, GroupKey, HostId, RuleKey};

/// A [`GroupKey`] as two words, which are much faster to hash and compare than seven fields.
#[derive(Clone, Copy, Debug, PartialEq, Eq, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(transparent)]
pub struct PackedGroupKey([u64; 2]);

impl PackedGroupKey {
    #[inline(always)]
    pub(crate) fn host(self) -> HostId {
        HostId((self.0[1] >> 48) as u16)
    }
}

impl Hash for PackedGroupKey {
    #[inline(always)]
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        hasher.write_u128(u128::from(self.0[0]) << 64 | u128::from(self.0[1]));
    }
}

impl From<GroupKey> for PackedGroupKey {
    #[inline(always)]
    fn from(key: GroupKey) -> Self {
        let (client, client_id, verdict, reason) = match key.client {
            ClientKind::Bot(bot, VerificationResult { verdict, reason }) => (
                0,
                bot.0,
                verdict as u8,
                reason.map_or(u8::MAX, |reason| reason as u8),
            ),
            ClientKind::Referred(assistant) => (1, assistant.0.into(), 0, 0),
            ClientKind::Browser => (2, 0, 0, 0),
            ClientKind::Automated => (3, 0, 0, 0),
            ClientKind::EmptyUserAgent => (4, 0, 0, 0),
            ClientKind::UserAgentNotLogged => (5, 0, 0, 0),
        };
        let robots_status = match key.robots_status {
            RobotsStatus::NoRules => 0,
            RobotsStatus::Allowed(_) => 1,
            RobotsStatus::AllowedByOverride(_) => 2,
            RobotsStatus::DisallowedExempt(_) => 3,
            RobotsStatus::Disallowed(_) => 4,
        };
        let rule = key
            .robots_status
            .disallowing_rule()
            .map_or(0, |rule| rule.0);
        let (content_kind, cache_status) = (key.content_kind as u8, key.cache_status as u8);
        let byte_fields = [
            client,
            verdict,
            reason,
            robots_status,
            content_kind,
            cache_status,
            key.is_challenged.into(),
            key.robots_status
                .training_preference()
                .map_or(0, |preference| preference as u8),
        ];
        let u16_fields = [key.host.0, client_id, key.status, rule];
        let u16_fields = u16_fields
            .into_iter()
            .fold(0, |word, field| word << 16 | u64::from(field));
        Self([u64::from_le_bytes(byte_fields), u16_fields])
    }
}

impl From<PackedGroupKey> for GroupKey {
    #[inline(always)]
    fn from(PackedGroupKey([byte_fields, u16_fields]): PackedGroupKey) -> Self {
        let [
            client,
            verdict,
            reason,
            robots_status,
            content_kind,
            cache_status,
            is_challenged,
            preference,
        ] = byte_fields.to_le_bytes().map(usize::from);
        let [host, client_id, status, rule] =
            [48, 32, 16, 0].map(|shift| (u16_fields >> shift) as u16);
        let verification = VerificationResult {
            verdict: Verdict::VARIANTS[verdict],
            reason: Reason::VARIANTS.get(reason).copied(),
        };
        let client = match client {
            0 => ClientKind::Bot(BotId(client_id), verification),
            1 => ClientKind::Referred(Assistant(client_id as u8)),
            2 => ClientKind::Browser,
            3 => ClientKind::Automated,
            4 => ClientKind::EmptyUserAgent,
            _ => ClientKind::UserAgentNotLogged,
        };
        Self {
            host: HostId(host),
            client,
            status,
            content_kind: ContentKind::VARIANTS[content_kind],
            robots_status: list_robots_statuses(
                RuleKey(rule),
                TrainingPreference::VARIANTS[preference],
            )[robots_status],
            cache_status: [CacheStatus::Unknown, CacheStatus::Hit, CacheStatus::Miss][cache_status],
            is_challenged: is_challenged == 1,
        }
    }
}

/// Every variant, in declaration order.
#[inline]
fn list_robots_statuses(
    rule: RuleKey,
    preference: TrainingPreference,
) -> [RobotsStatus<RuleKey>; 5] {
    use RobotsStatus::*;
    [
        NoRules,
        Allowed(preference),
        AllowedByOverride(preference),
        DisallowedExempt(rule),
        Disallowed(rule),
    ]
}

impl Hash for GroupKey {
    #[inline]
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        PackedGroupKey::from(*self).hash(hasher);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn packed_key_round_trips() {
        let mut rng = fastrand::Rng::with_seed(5);
        for _ in 0..2_000 {
            let verification = VerificationResult {
                verdict: rng.choice(Verdict::VARIANTS.iter().copied()).unwrap(),
                reason: rng
                    .choice(Reason::VARIANTS.iter().copied())
                    .filter(|_| rng.u8(..9) > 0),
            };
            let (bot, rule) = (
                ClientKind::Bot(BotId(rng.u16(..)), verification),
                RuleKey(rng.u16(..)),
            );
            let referred = ClientKind::Referred(Assistant(rng.u8(..)));
            let clients = [
                bot,
                bot,
                referred,
                ClientKind::Browser,
                ClientKind::Automated,
                ClientKind::EmptyUserAgent,
                ClientKind::UserAgentNotLogged,
            ];
            let preference = *rng.choice(TrainingPreference::VARIANTS).unwrap();
            let key = GroupKey {
                host: HostId(rng.u16(..)),
                client: rng.choice(clients).unwrap(),
                status: rng.u16(..1_000),
                content_kind: rng.choice(ContentKind::VARIANTS.iter().copied()).unwrap(),
                robots_status: rng.choice(list_robots_statuses(rule, preference)).unwrap(),
                cache_status: rng
                    .choice([CacheStatus::Unknown, CacheStatus::Hit, CacheStatus::Miss])
                    .unwrap(),
                is_challenged: rng.bool(),
            };
            assert_eq!(GroupKey::from(PackedGroupKey::from(key)), key);
        }
    }
}
