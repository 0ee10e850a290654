//! What a call used, and what that costs.

use serde::{Deserialize, Serialize};

fn is_zero(count: &u64) -> bool {
    *count == 0
}

/// The four token counts are disjoint.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Usage {
    pub input: u64,
    #[serde(skip_serializing_if = "is_zero")]
    pub cache_read: u64,
    #[serde(skip_serializing_if = "is_zero")]
    pub cache_write: u64,
    pub output: u64,
    #[serde(skip_serializing_if = "is_zero")]
    pub searches: u64,
}

impl Usage {
    /// The whole prompt, cached or not.
    pub fn prompt(&self) -> u64 {
        self.input.saturating_add(self.cache_read).saturating_add(self.cache_write)
    }

    pub fn total(&self) -> u64 {
        self.prompt().saturating_add(self.output)
    }

    pub fn add(&mut self, other: &Self) {
        self.input = self.input.saturating_add(other.input);
        self.cache_read = self.cache_read.saturating_add(other.cache_read);
        self.cache_write = self.cache_write.saturating_add(other.cache_write);
        self.output = self.output.saturating_add(other.output);
        self.searches = self.searches.saturating_add(other.searches);
    }
}

/// A model's prices in US dollars per million tokens, and its sizes.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Price {
    input: Option<f64>,
    output: Option<f64>,
    cache_read: Option<f64>,
    cache_write: Option<f64>,
    pub context: Option<u64>,
    pub max_output: Option<u32>,
    tier: Option<Tier>,
    /// Hours of Monday to Friday, in UTC, outside which everything costs half.
    peak_hours: Vec<[u64; 2]>,
}

/// A prompt over `above` tokens reprices the whole request by these factors.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Tier {
    above: u64,
    input: f64,
    output: f64,
}

const DOLLARS_A_SEARCH: f64 = 0.01;

impl Price {
    /// A person's entry, with what it leaves out taken from the built-in one.
    pub(super) fn over(&self, built_in: Option<&Self>) -> Result<Self, String> {
        let rates = [self.input, self.output, self.cache_read, self.cache_write];
        if rates.iter().flatten().any(|rate| !rate.is_finite() || *rate < 0.0) {
            return Err("a price is a number, 0 or more".to_owned());
        }
        let base = built_in.cloned().unwrap_or_default();
        let sizes = (self.context.or(base.context), self.max_output.or(base.max_output));
        let priced = match (self.input, self.output) {
            (Some(_), Some(_)) => self.clone(),
            _ if rates.iter().all(Option::is_none) => base,
            _ => return Err("a price needs both `input` and `output`".to_owned()),
        };
        Ok(Self { context: sizes.0, max_output: sizes.1, ..priced })
    }

    /// What `usage` costs at the peak rate.
    pub fn at_most(&self, usage: &Usage) -> Option<f64> {
        let (input, output) = (self.input?, self.output?);
        let tier = self.tier.as_ref().filter(|tier| usage.prompt() > tier.above);
        let prompt = usage.input as f64 * input
            + usage.cache_read as f64 * self.cache_read.unwrap_or(input)
            + usage.cache_write as f64 * self.cache_write.unwrap_or(input);
        let reply = usage.output as f64 * output;
        let tokens = tier.map_or(prompt + reply, |tier| prompt * tier.input + reply * tier.output);
        Some(tokens / 1e6 + usage.searches as f64 * DOLLARS_A_SEARCH)
    }

    /// What `usage` costs at a time, in milliseconds since 1970.
    pub fn cost(&self, usage: &Usage, unix_ms: u64) -> Option<f64> {
        let (day, hour) = (unix_ms / 86_400_000, unix_ms / 3_600_000 % 24);
        // 1 January 1970 was a Thursday.
        let is_weekday = (day + 3) % 7 < 5;
        let at_peak = is_weekday && self.peak_hours.iter().any(|[from, to]| (from..to).contains(&&hour));
        self.at_most(usage).map(|cost| if at_peak || self.peak_hours.is_empty() { cost } else { cost / 2.0 })
    }
}
