//! `fork`.

use std::path::PathBuf;

use super::drive::Driving;
use super::{Exit, setup};
use crate::recording;
use crate::runtime::{self, Files};

#[derive(clap::Args)]
pub struct Fork {
    run: String,
    /// An event number, or STEP#N: just before the Nth start of that step
    #[arg(long, value_name = "POINT")]
    at: String,
    /// Go on with this edited swarm file
    #[arg(long, value_name = "FILE")]
    swarm: Option<PathBuf>,
    /// Call the models again even where a request has not changed
    #[arg(long)]
    fresh: bool,
    /// Put back the files that agents wrote after that point
    #[arg(long, conflicts_with = "keep_files")]
    restore_files: bool,
    /// Leave those files as they are now
    #[arg(long)]
    keep_files: bool,
    /// Go on from a recording that was made elsewhere
    #[arg(long)]
    trust: bool,
    /// Where to record; never overwrites
    #[arg(long, value_name = "FILE")]
    record: Option<PathBuf>,
    #[command(flatten)]
    driving: Driving,
}

impl Fork {
    pub fn run(self) -> Exit {
        let files = match (self.restore_files, self.keep_files) {
            (true, _) => Files::Restore,
            (_, true) => Files::Keep,
            _ => Files::Ask,
        };
        let fork = runtime::Fork {
            at: self.at,
            swarm: self.swarm,
            fresh: self.fresh,
            files,
            trust: self.trust,
            record: self.record,
        };
        let (session, aftermath) = runtime::fork(&recording::locate(&self.run)?, fork, setup()?)?;
        self.driving.drive(session, Some(aftermath).filter(|said| !said.is_empty()))
    }
}
