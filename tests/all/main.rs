//! Every integration test, in one binary so that it links once. None needs a key or a network.

#![allow(clippy::unwrap_used, clippy::expect_used)]

mod debugger;
mod engine;
mod faults;
mod large;
mod parsers;
mod project;
mod properties;
mod screen;
mod support;
mod tap;
mod tools;
