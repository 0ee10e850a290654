//! Answers questions about a run. Everything here only reads a [`State`](crate::run::State).

mod diff;
mod findings;
pub mod graph;
mod html;
mod json;
pub mod lanes;
mod markdown;
mod query;
mod reach;
pub mod transcript;
mod waits;

pub use diff::diff;
pub use findings::{Finding, findings};
pub use html::html;
pub use json::{call_json, summary_json, why_json};
pub use markdown::markdown;
pub use query::{history, query};
pub use reach::{aftermath, reach};
pub use waits::{causes, headline, remedies, state_word, waiting_for, why};
