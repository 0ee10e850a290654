//! Replies from another recording that a run may use in place of a call. It records them all at its start, so it stands alone.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Bill, Damage, KeptReply, OfferId, State, is_default};
use crate::text::Name;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Offer {
    /// Of the task that asked.
    pub path: Name,
    pub model: Name,
    /// Of the request that it answers.
    pub digest: u64,
    /// Of the requests to other models that had failed before this one was made.
    #[serde(default, skip_serializing_if = "is_default")]
    pub failed: Vec<u64>,
    /// The event at which it came.
    pub event: u32,
    pub reply: KeptReply,
    pub bill: Bill,
}

impl State {
    pub fn unused_offers(&self) -> impl Iterator<Item = (OfferId, &Arc<Offer>)> {
        self.offers.iter().filter_map(|(id, offer)| Some((id, offer.as_ref()?)))
    }

    pub(super) fn use_offer(&mut self, offer: OfferId, bill: &Bill) -> Result<(), Damage> {
        let offer = self.offers.known(offer)?;
        self.offers[offer] = None;
        self.carried.usd += bill.saved_usd;
        self.carried.usage.add(&bill.usage);
        Ok(())
    }
}
