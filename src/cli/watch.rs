//! The launcher, `replay` and `attach`: screens that start no run of their own.

use std::io::IsTerminal;

use clap::CommandFactory;

use super::Exit;
use super::drive::screen;
use crate::recording;
use crate::tui::Start;

#[derive(clap::Args)]
pub struct Watch {
    run: String,
}

impl Watch {
    pub fn replay(self) -> Exit {
        screen(Start::Replay(recording::locate(&self.run)?))
    }

    pub fn attach(self) -> Exit {
        screen(Start::Attach(recording::locate(&self.run)?))
    }
}

pub fn launcher() -> Exit {
    if std::io::stdout().is_terminal() {
        screen(Start::Launcher)
    } else {
        super::output::print([super::Arguments::command().render_help().to_string()])
    }
}
