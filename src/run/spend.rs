//! Tokens and dollars, added up for the run and for each agent, model and step.

use indexmap::IndexMap;

use super::{Bill, Reservation, TaskId};
use crate::config::Usage;
use crate::text::{self, Name};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Totals {
    /// Attempts that were sent.
    pub calls: u64,
    pub usage: Usage,
    /// Of the calls with a known price.
    pub usd: f64,
    pub priced_calls: u64,
    pub unpriced_calls: u64,
    pub unpriced_tokens: u64,
    pub estimated_calls: u64,
    pub reused_calls: u64,
    pub retries: u64,
    pub cache_saved_usd: f64,
    pub reuse_saved_usd: f64,
    pub in_flight: u32,
    pub reserved_usd: f64,
    pub reserved_tokens: u64,
}

impl Totals {
    pub(super) fn open(&mut self, reserved: Reservation, is_retry: bool) {
        self.in_flight += 1;
        match reserved {
            Reservation::Reused => return self.reused_calls += 1,
            Reservation::Usd(usd) => self.reserved_usd += usd,
            Reservation::Tokens(tokens) => self.reserved_tokens = self.reserved_tokens.saturating_add(tokens),
        }
        self.calls += 1;
        self.retries += u64::from(is_retry);
    }

    pub(super) fn close(&mut self, reserved: Reservation, bill: &Bill) {
        self.in_flight = self.in_flight.saturating_sub(1);
        match reserved {
            Reservation::Reused => return self.reuse_saved_usd += bill.saved_usd,
            Reservation::Usd(usd) => self.reserved_usd -= usd,
            Reservation::Tokens(tokens) => self.reserved_tokens = self.reserved_tokens.saturating_sub(tokens),
        }
        if self.in_flight == 0 {
            // Rounding must not leave a crumb that looks like a call to wait for.
            self.reserved_usd = 0.0;
        }
        self.usage.add(&bill.usage);
        self.estimated_calls += u64::from(bill.estimated);
        self.cache_saved_usd += bill.saved_usd;
        match bill.usd {
            Some(usd) => (self.usd, self.priced_calls) = (self.usd + usd, self.priced_calls + 1),
            None => {
                self.unpriced_calls += 1;
                self.unpriced_tokens = self.unpriced_tokens.saturating_add(bill.usage.total());
            }
        }
    }

    pub fn absorb(&mut self, other: &Self) {
        self.calls += other.calls + other.reused_calls;
        self.usage.add(&other.usage);
        self.usd += other.usd;
        self.priced_calls += other.priced_calls;
        self.unpriced_calls += other.unpriced_calls;
        self.unpriced_tokens = self.unpriced_tokens.saturating_add(other.unpriced_tokens);
    }

    /// Unknown when no call had a price.
    pub fn cost(&self) -> Option<f64> {
        (self.priced_calls > 0 || self.unpriced_calls == 0).then_some(self.usd)
    }

    /// `41.3k`, with `~` when it holds an estimate.
    pub fn tokens_text(&self) -> String {
        format!("{}{}", if self.estimated_calls > 0 { "~" } else { "" }, text::quantity(self.usage.total()))
    }

    /// `$0.21`; with `~` when it holds an estimate, and `+?` when it leaves out calls with no price.
    pub fn cost_text(&self) -> String {
        let Some(usd) = self.cost() else { return "unknown".to_owned() };
        let (about, more) = (self.estimated_calls > 0, self.unpriced_calls > 0);
        format!("{}{}{}", if about { "~" } else { "" }, text::dollars(usd), if more { "+?" } else { "" })
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct AgentRecord {
    pub spend: Totals,
    pub latest_task: Option<TaskId>,
    pub latest_call: Option<super::CallId>,
    /// Whole replies, reused ones included.
    pub replies: u32,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct StepRecord {
    pub spend: Totals,
    pub starts: u32,
    pub latest_task: Option<TaskId>,
    /// How often its flow went from it to each step, or to the end.
    pub exits: IndexMap<Option<Name>, u32>,
}

/// What was charged in one second of the run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Second {
    pub second: u64,
    pub tokens: u64,
    pub usd: f64,
}

/// The row for `name`, added if it is new.
pub(super) fn row<'t, T: Default + Clone>(table: &'t mut std::sync::Arc<IndexMap<Name, T>>, name: &Name) -> &'t mut T {
    std::sync::Arc::make_mut(table).entry(name.clone()).or_default()
}
