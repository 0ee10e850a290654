//! `diff`.

use std::io::IsTerminal;

use super::Exit;
use crate::{insight, recording};

#[derive(clap::Args)]
pub struct Diff {
    #[arg(value_name = "RUN")]
    first: String,
    #[arg(value_name = "RUN")]
    second: String,
}

impl Diff {
    pub fn run(self) -> Exit {
        let (first, second) = (recording::locate(&self.first)?, recording::locate(&self.second)?);
        let loading = std::thread::spawn(move || second.load());
        let (first, second) = (first.load()?, loading.join().map_err(|_| "cannot read the second run".to_owned())??);
        let runs = std::mem::ManuallyDrop::new((first, second));
        let width = crossterm::terminal::size()
            .ok()
            .filter(|_| std::io::stdout().is_terminal())
            .map(|(columns, _)| columns.into());
        super::output::print([insight::diff(&runs.0, &runs.1, width)])
    }
}
