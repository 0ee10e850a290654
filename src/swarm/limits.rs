//! The limits that hold a task, and their defaults.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Limit {
    Cost,
    Tokens,
    Visits,
    Turns,
    Depth,
    Concurrency,
}

impl Limit {
    pub const ALL: [Self; 6] = [Self::Cost, Self::Tokens, Self::Visits, Self::Turns, Self::Depth, Self::Concurrency];

    pub fn name(self) -> &'static str {
        ["cost", "tokens", "visits", "turns", "depth", "concurrency"][self as usize]
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|limit| limit.name() == name)
    }

    pub fn default_value(self) -> f64 {
        [5.0, 5_000_000.0, 10.0, 25.0, 4.0, 16.0][self as usize]
    }

    /// Reads a value as people type it: `2.50`, `$2.50`, `1_000_000`.
    pub fn read(self, text: &str) -> Result<f64, String> {
        let number = text.trim_start_matches('$').replace('_', "").parse::<f64>().ok().filter(|n| n.is_finite());
        let least = if matches!(self, Self::Cost | Self::Tokens | Self::Depth) { 0.0 } else { 1.0 };
        let kind = if self == Self::Cost { "a number of dollars" } else { "a whole number" };
        number
            .filter(|n| *n >= least && (self == Self::Cost || n.fract() == 0.0))
            .ok_or_else(|| format!("`{}` takes {kind}, {least} or more, not `{text}`", self.name()))
    }
}

/// The limits that a file or a person has set. The rest are `None`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Limits([Option<f64>; 6]);

impl Limits {
    pub fn get(&self, limit: Limit) -> Option<f64> {
        self.0[limit as usize]
    }

    pub fn set(&mut self, limit: Limit, value: f64) {
        self.0[limit as usize] = Some(value);
    }
}
