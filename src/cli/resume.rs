//! `resume`.

use super::drive::Driving;
use super::{Exit, setup};
use crate::{recording, runtime};

#[derive(clap::Args)]
pub struct Resume {
    run: String,
    /// Go on from a recording that was made elsewhere
    #[arg(long)]
    trust: bool,
    #[command(flatten)]
    driving: Driving,
}

impl Resume {
    pub fn run(self) -> Exit {
        let session = runtime::resume(&recording::locate(&self.run)?, self.trust, setup()?)?;
        let is_stale = runtime::file_has_changed(session.state())
            && !self.driving.commands.iter().any(|line| line.trim() == "reload");
        self.driving.drive(
            session,
            is_stale.then(|| "the swarm file has changed since this run read it; `reload` takes it in".to_owned()),
        )
    }
}
