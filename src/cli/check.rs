//! `check`.

use super::Exit;
use crate::config::Config;
use crate::runtime;
use crate::text::counted;

#[derive(clap::Args)]
pub struct Check {
    /// A swarm file, or the name of a bundled swarm
    swarm: String,
}

impl Check {
    pub fn run(self) -> Exit {
        let (sources, path) = runtime::find_swarm(&self.swarm)?;
        let swarm = runtime::checked(&sources, path.as_deref(), &Config::load()?, false)?;
        super::output::print_line(&format!(
            "{}: no mistakes in {} and {}",
            self.swarm,
            counted(swarm.agents.len(), "agent"),
            counted(swarm.steps.len(), "step")
        ))
    }
}
