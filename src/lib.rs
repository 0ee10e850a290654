//! swarm-tui: a terminal observatory and debugger for live swarms of LLM agents.
//!
//! A run is a log of [`run::Event`]s, and its [`run::State`] is a fold over that log. Everything else reads one or the
//! other. `docs/architecture.md` has the map.

pub mod cli;
pub mod config;
pub mod engine;
pub mod files;
pub mod http;
pub mod insight;
pub mod provider;
pub mod recording;
pub mod run;
pub mod runtime;
pub mod swarm;
pub mod tap;
pub mod text;
pub mod tool;
pub mod tui;
