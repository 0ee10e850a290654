//! The swarm file: what it describes, how it is read and checked, and its template language.

mod agents;
mod check;
pub mod compact;
mod filters;
mod jinja;
pub mod keys;
mod limits;
mod load;
pub mod rewrite;
pub mod script;
mod shape;
mod spec;
mod steps;
mod template;
pub mod value;
mod yaml;

pub use check::{Sight, cycle};
pub use limits::{Limit, Limits};
pub use load::Sources;
pub use shape::Shape;
pub use spec::*;
pub use template::{Evaluated, Template};
pub use value::Value;
pub use yaml::{Mistake, Place};

#[cfg(test)]
mod tests;
