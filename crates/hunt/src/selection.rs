//! Selects the suspects that a filter asks for. Detection never sees this filter, because a client
//! looks like a scraper once its assets or its referrers are hidden.

use std::cmp::Reverse;
use std::iter::zip;

use crawltally_pipeline::{Filter, Scan};
use crawltally_source::Input;

use crate::Error;
use crate::measure::{SuspectDraft, count_hits};

/// The id that selects every suspect.
const ALL_SUSPECTS: &str = "all";

/// Keeps the `drafts` that `selection.suspect_ids` names, and that have a request which meets the
/// other conditions of `selection`. Reads `inputs` only if `scan.filter` lacks one of those.
pub fn select_drafts(
    mut drafts: Vec<SuspectDraft>,
    selection: &Filter,
    scan: &Scan,
    inputs: &[Input],
) -> Result<Vec<SuspectDraft>, Error> {
    let ids = &selection.suspect_ids;
    let is_known =
        |id: &String| id == ALL_SUSPECTS || drafts.iter().any(|draft| draft.suspect.id == *id);
    if let Some(id) = ids.iter().find(|id| !is_known(id)) {
        drafts.sort_by_key(|draft| Reverse(draft.page_views));
        return Err(Error::UnknownSuspect {
            id: id.clone(),
            known_ids: Vec::from_iter(drafts.into_iter().map(|draft| draft.suspect.id)),
        });
    }
    if !ids.is_empty() && !ids.iter().any(|id| id == ALL_SUSPECTS) {
        drafts.retain(|draft| ids.contains(&draft.suspect.id));
    }
    let filter = &Filter {
        suspect_ids: Vec::new(),
        ..selection.clone()
    };
    if filter != scan.filter && !drafts.is_empty() {
        let hits = count_hits(
            &Scan {
                filter,
                ..scan.clone()
            },
            inputs,
            &drafts,
        );
        for (draft, hits) in zip(&mut drafts, hits) {
            draft.suspect.matching_hits = Some(hits);
        }
        drafts.retain(|draft| draft.suspect.matching_hits != Some(0));
    }
    Ok(drafts)
}
