//! Makes the bundled recordings again from `recordings/sources`: `cargo run --example recordings`.

use std::error::Error;
use std::path::Path;
use std::time::Duration;

use swarm_tui::config::{Config, Environment};
use swarm_tui::run::{Header, Paths};
use swarm_tui::runtime::{self, Cause, NewRun};
use swarm_tui::swarm::Sources;

/// The hung delegate is stopped after this long, as a person would stop it.
const PATIENCE: Duration = Duration::from_secs(26);

fn main() -> Result<(), Box<dyn Error>> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("recordings");
    let scratch = tempfile::tempdir()?;
    for name in ["endless-review", "tool-loop", "hung-delegate"] {
        let (path, record) = (folder.join(format!("sources/{name}.yaml")), scratch.path().join(name));
        let sources = Sources::read(&path)?;
        let script = Some(runtime::script_beside(&sources, Some(&path))?);
        let run = NewRun { sources, script, record: Some(record.clone()), ..NewRun::default() };
        let session = runtime::start(run, swarm_tui::cli::setup_with(Config::parse("", "")?, Environment::default()))?;
        let handle = session.handle();
        std::thread::spawn(move || {
            std::thread::sleep(PATIENCE);
            handle.end(Cause::Stopped);
        });
        session.run();
        // The paths of the machine that made a recording mean nothing on any other.
        let made = std::fs::read_to_string(record)?;
        let (header, events) = made.split_once('\n').ok_or("the recording is empty")?;
        let header = Header { paths: Paths::default(), ..serde_json::from_str(header)? };
        std::fs::write(folder.join(format!("{name}.jsonl")), format!("{}\n{events}", serde_json::to_string(&header)?))?;
    }
    Ok(())
}
