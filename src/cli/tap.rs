//! `tap`.

use std::path::PathBuf;

use super::drive::Driving;
use super::run::Reusing;
use super::{Exit, setup};
use crate::runtime::{self, NewRun};

#[derive(clap::Args)]
pub struct Tap {
    #[command(flatten)]
    reusing: Reusing,
    /// Where to record; never overwrites
    #[arg(long, value_name = "FILE")]
    record: Option<PathBuf>,
    #[command(flatten)]
    driving: Driving,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    words: Vec<String>,
}

impl Tap {
    pub fn run(self) -> Exit {
        let setup = setup()?;
        let tap = crate::tap::Tap::new(self.words.clone(), self.driving.has_screen(), &setup)?;
        let mut session =
            runtime::start(NewRun { tap: Some(self.words), ..self.reusing.new_run(self.record)? }, setup)?;
        session.relay = Some(Box::new(tap));
        self.driving.drive(session, None)
    }
}
