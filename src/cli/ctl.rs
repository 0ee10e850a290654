//! `ctl`.

use super::Exit;
use super::output::print_line;
use crate::runtime::{read_command, socket};
use crate::{insight, recording};

#[derive(clap::Args)]
pub struct Ctl {
    run: String,
    /// The command, as one argument or several. `print` and `history` work on any recording
    #[arg(required = true, trailing_var_arg = true, allow_hyphen_values = true)]
    command: Vec<String>,
}

impl Ctl {
    pub fn run(self) -> Exit {
        let (recording, command) = (recording::locate(&self.run)?, read_command(&self.command.join(" "))?);
        let from_the_file = command.verb.only_reads() && !recording.is_live();
        print_line(&if from_the_file {
            insight::query(&recording.load()?, &command)?
        } else {
            socket::send(&recording, &command)?
        })
    }
}

pub fn help() -> String {
    let commands: String =
        crate::run::COMMANDS.iter().map(|(_, usage, about)| format!("  {usage:<24}{about}\n")).collect();
    format!(
        "Commands:\n{commands}\nExamples:\n  swarm-tui ctl last pause\n  swarm-tui ctl last 'print review.comments'"
    )
}
