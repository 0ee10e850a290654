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
        self.driving.drive(runtime::resume(&recording::locate(&self.run)?, self.trust, setup()?)?, None)
    }
}
