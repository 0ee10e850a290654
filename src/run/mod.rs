//! The words that every part shares, and a run's [`State`], which is a fold over its [`Event`]s.

mod board;
mod bus;
mod call;
mod command;
mod control;
mod effect;
mod event;
mod fold;
mod fold_calls;
mod fold_control;
mod fold_tasks;
mod names;
mod offer;
mod sight;
mod spend;
mod state;
mod table;
mod task;
mod texts;

pub use board::*;
pub use bus::*;
pub use call::*;
pub use command::*;
pub use control::*;
pub use effect::*;
pub use event::*;
pub use fold::DEEPEST_TASK;
pub use fold_control::field_in_file;
pub use names::*;
pub use offer::*;
pub use sight::*;
pub use spend::*;
pub use state::*;
pub use table::*;
pub use task::*;
pub use texts::*;
