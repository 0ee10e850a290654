//! `new`.

use std::io::Write;
use std::path::Path;

use super::Exit;
use crate::files::{self, SWARMS};
use crate::text;

const SCHEMA_FILE: &str = "swarm.schema.json";

#[derive(clap::Args)]
pub struct New {
    /// A bundled swarm or, with --from, a name of your own
    name: String,
    /// The bundled swarm to start from
    #[arg(long, value_name = "SWARM")]
    from: Option<String>,
}

impl New {
    pub fn run(self) -> Exit {
        let (name, from) = (self.name.trim_end_matches(".yaml"), self.from.as_deref().unwrap_or(&self.name));
        let bundled = |suffix: &str| files::bundled(&SWARMS, &format!("{from}.{suffix}"));
        let (swarm, script) = bundled("yaml").zip(bundled("script.yaml")).ok_or_else(|| {
            format!(
                "{}\nFor a name of your own: swarm-tui new NAME --from SWARM",
                text::unknown("bundled swarm", from, files::bundled_names(&SWARMS, "yaml"))
            )
        })?;
        let title = Path::new(name).file_name().unwrap_or_default().to_string_lossy();
        let title = if title.chars().all(|c| c.is_alphanumeric() || "_-".contains(c)) {
            title.into_owned()
        } else {
            serde_json::Value::from(title).to_string()
        };
        let swarm = format!(
            "# yaml-language-server: $schema={SCHEMA_FILE}\n{}",
            swarm.replacen(&format!("name: {from}\n"), &format!("name: {title}\n"), 1)
        );
        let (swarm_file, script_file) = (format!("{name}.yaml"), format!("{name}.script.yaml"));
        if let Some(taken) = [&swarm_file, &script_file].into_iter().find(|file| Path::new(file).exists()) {
            return Err(format!("{taken} already exists, and nothing was changed").into());
        }
        let schema_file = Path::new(name).with_file_name(SCHEMA_FILE);
        let schema = (!schema_file.exists()).then(|| (schema_file, super::schema()));
        for (path, text) in [(swarm_file.clone().into(), swarm), (script_file.clone().into(), script.to_owned())]
            .into_iter()
            .chain(schema)
        {
            let written = std::fs::File::create_new(&path).and_then(|mut file| file.write_all(text.as_bytes()));
            written.map_err(|error| format!("cannot write {}: {error}", path.display()))?;
        }
        let spec = crate::swarm::Sources::bundled(from).unwrap_or_default().parse().0;
        let required =
            spec.files.iter().take(1).flat_map(|file| &file.inputs).filter(|(_, input)| input.default.is_none());
        let inputs: String = required.map(|(name, _)| format!(" -i {name}=TEXT")).collect();
        let swarm_file = super::output::quoted(&swarm_file);
        super::output::print_line(&format!(
            "Wrote {swarm_file} and {script_file}. Try it with no key:\n  swarm-tui run {swarm_file}{inputs} --script"
        ))
    }
}
