//! The attributes of a page view and its client that the search for cohorts reads repeatedly.

use crate::clients::Client;
use crate::page_view::PageView;

#[derive(Clone, Copy)]
pub enum Flag {
    ExistingPage,
    WebPage,
    Popular,
    Trap,
    HasAddress,
    LoadsAssets,
    Outdated,
    Cloud,
    /// The client has three or more page views.
    LongSession,
}

/// A fifth of the size of a [`Client`] and its [`PageView`], and read without an indirection. With
/// millions of clients, the search is limited by cache misses.
#[derive(Clone, Copy)]
pub struct ViewSummary {
    pub time: u32,
    pub section: u16,
    pub referrer: u16,
    flags: u16,
}

impl ViewSummary {
    #[inline]
    pub fn new(client: &Client, view: &PageView) -> Self {
        let to_bit = |flag: Flag, is_set: bool| u16::from(is_set) << flag as u16;
        Self {
            time: view.time,
            section: view.section,
            referrer: view.referrer,
            flags: to_bit(Flag::ExistingPage, view.is_existing_page)
                | to_bit(Flag::WebPage, view.is_web_page)
                | to_bit(Flag::Popular, view.is_popular)
                | to_bit(Flag::Trap, view.is_trap)
                | to_bit(Flag::HasAddress, client.key.has_address())
                | to_bit(Flag::LoadsAssets, client.loads_assets)
                | to_bit(Flag::Outdated, client.is_outdated)
                | to_bit(Flag::Cloud, client.is_in_cloud)
                | to_bit(Flag::LongSession, client.view_count >= 3),
        }
    }

    #[inline]
    pub fn has(self, flag: Flag) -> bool {
        self.flags & 1 << flag as u16 != 0
    }
}
