//! Recognises with SIMD instructions the ordinary paths, which contain no secret.

use fearless_simd::{Level, dispatch};

use super::token::{MIN_TOKEN_BYTES, UUID_LAST_GROUP_BYTES};
use crate::lanes::low_bits_mask;
use crate::padded_bytes::load_zero_padded;
use crate::path_masks::{PathMasks, find_runs};

/// If this is false, redaction leaves `path` unchanged.
pub(crate) fn may_contain_secret(path: &[u8]) -> bool {
    // The blocks overlap, so that the shortest token is wholly within one of them.
    let mut offsets = (0..path.len()).step_by(64 - MIN_TOKEN_BYTES);
    offsets.any(|offset| {
        let (block, content) = (
            load_zero_padded(path, offset),
            low_bits_mask(path.len() - offset),
        );
        let masks = dispatch!(Level::baseline(), simd => PathMasks::new(simd, &block, content));
        // Base64 needs upper case, and every other rule needs a delimiter or an escape sequence.
        masks.other_bytes
            | find_runs(masks.digits | masks.letters, MIN_TOKEN_BYTES)
            | find_runs(masks.digits | masks.hex_letters, UUID_LAST_GROUP_BYTES)
            != 0
    })
}

#[cfg(test)]
mod tests {
    use super::super::field::redact_unfiltered_path;
    use super::*;

    #[test]
    fn prefilter_passes_every_path_that_redaction_changes() {
        let parts = "/ / - _ . x7q9z2k 0a1b2c3d 123456789 news Xq = ? @ : %3D token \
                     123e4567-e89b-12d3-a456- 426614174000";
        let parts = Vec::from_iter(parts.split(' '));
        // The longer paths span several blocks.
        for (max_part_count, min_skipped_count) in [(7, 2_000), (20, 1_000)] {
            let (mut rng, mut skipped_count) = (fastrand::Rng::with_seed(8), 0);
            for _ in 0..20_000 {
                let path = String::from_iter(
                    (0..rng.usize(..max_part_count)).map(|_| *rng.choice(&parts).unwrap()),
                );
                if !may_contain_secret(path.as_bytes()) {
                    assert_eq!(
                        redact_unfiltered_path(path.as_bytes()),
                        path.as_bytes(),
                        "{path}"
                    );
                    skipped_count += 1;
                }
            }
            assert!(skipped_count > min_skipped_count, "{skipped_count}");
        }
    }
}
