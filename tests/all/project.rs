//! The project as a whole: its manual is true, its bundled swarms work, its folders keep their order, and old recordings open.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use clap::CommandFactory;
use serde_json::Value as Json;
use swarm_tui::config::Config;
use swarm_tui::swarm::Sources;
use swarm_tui::swarm::script::Script;

use crate::support::lab::Lab;

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn files(folder: &str, extension: &str) -> Vec<(PathBuf, String)> {
    let paths = ignore::Walk::new(root().join(folder)).flatten().map(ignore::DirEntry::into_path);
    paths
        .filter(|path| path.extension().is_some_and(|own| own == extension))
        .map(|path| (path.clone(), std::fs::read_to_string(path).unwrap()))
        .collect()
}

fn examples<'t>(page: &'t str, language: &str) -> Vec<&'t str> {
    page.split("```").skip(1).step_by(2).filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n')).collect()
}

#[test]
fn every_example_in_the_manual_is_valid() {
    let (config, mut count) = (Config::parse("", "").unwrap(), 0);
    for (path, page) in files("docs", "md") {
        for example in examples(&page, "yaml") {
            let checked = match example.starts_with("replies:") {
                true => Script::parse("example", example, None).map(drop),
                false => swarm_tui::runtime::checked(&Sources::single(example), None, &config, false).map(drop),
            };
            checked.unwrap_or_else(|why| panic!("{}: {why}", path.display()));
            count += 1;
        }
        examples(&page, "toml")
            .iter()
            .filter(|example| !example.starts_with("inherits"))
            .for_each(|example| drop(Config::parse("example", example).unwrap()));
        examples(&page, "json")
            .iter()
            .for_each(|example| drop(serde_json::from_str::<swarm_tui::run::Record>(example).unwrap()));
    }
    assert!(count >= 4);
}

#[test]
fn the_walk_through_mends_each_bundled_recording() {
    let (lab, page) = (Lab::new(), std::fs::read_to_string(root().join("docs/debugging.md")).unwrap());
    for line in examples(&page, "sh").concat().lines().map(|line| line.strip_prefix("swarm-tui ").unwrap()) {
        let out = lab.cli(line, 0).out;
        assert!(!out.is_empty() && (!line.starts_with("why") || out.contains("fix: ")), "{line}: {out}");
    }
    assert!(lab.server.requests().is_empty());
}

#[test]
fn the_tables_in_the_manual_come_from_the_code() {
    let table = |head: &str, rows: Vec<(String, String)>| {
        format!(
            "| {head} | |\n|---|---|\n{}",
            rows.iter().map(|(name, about)| format!("| {name} | {about} |\n")).collect::<String>()
        )
    };
    let keys = swarm_tui::tui::actions::BINDINGS
        .iter()
        .map(|binding| (format!("`{}`", binding.keys.replace(' ', "` `")), binding.about.to_owned()));
    let commands = swarm_tui::run::COMMANDS.iter().map(|(_, usage, about)| (format!("`{usage}`"), (*about).to_owned()));
    let program = swarm_tui::cli::Arguments::command();
    assert!(
        program.get_subcommands().all(|sub| sub
            .get_after_help()
            .unwrap()
            .to_string()
            .contains(&format!("swarm-tui {}", sub.get_name())))
    );
    let subcommands =
        program.get_subcommands().map(|sub| (format!("`{}`", sub.get_name()), sub.get_about().unwrap().to_string()));
    let path = root().join("docs/keys-and-commands.md");
    let (page, mut fresh) = (std::fs::read_to_string(&path).unwrap(), std::fs::read_to_string(&path).unwrap());
    for (mark, table) in [
        ("keys", table("Key", keys.collect())),
        ("commands", table("Command", commands.collect())),
        ("subcommands", table("Subcommand", subcommands.collect())),
    ] {
        let opening = format!("<!-- {mark} -->\n");
        let start = fresh.find(&opening).unwrap() + opening.len();
        fresh.replace_range(start..start + fresh[start..].find("<!-- end -->").unwrap(), &table);
    }
    if std::env::var_os("UPDATE").is_some() {
        std::fs::write(path, fresh).unwrap();
    } else {
        assert!(page == fresh, "run with UPDATE=1");
    }
}

#[test]
fn each_bundled_swarm_runs_on_its_script_and_is_sound_at_every_moment() {
    let schema = jsonschema::validator_for(&swarm_tui::swarm::keys::json_schema()).unwrap();
    let given = [
        ("blog", "topic"),
        ("review-loop", "topic"),
        ("competitors", "product"),
        ("architect", "task"),
        ("deep-work", "task"),
        ("summarise", "document"),
        ("vote", "question"),
        ("debate", "question"),
    ];
    for (name, input) in given {
        let lab = Lab::new();
        let text =
            if name == "summarise" { "A line of a long document.\n\n".repeat(6000) } else { "anything".to_owned() };
        std::fs::write(lab.home.path().join("input"), text).unwrap();
        assert!(
            lab.cli(&format!("run {name} -i {input}=@../input --script --record ../run"), 0).out.len() > 2,
            "{name}"
        );
        assert!(lab.server.requests().is_empty() && lab.path("").read_dir().unwrap().next().is_none(), "{name}");
        lab.cli(&format!("run {name} -i {input}=@../input --reuse ../run --offline"), 0);
        let timeline = swarm_tui::recording::Timeline::whole(
            swarm_tui::recording::Recording::open(&lab.home.path().join("run")).unwrap(),
        )
        .unwrap();

        let mut playhead = timeline.at_event(0);
        for event in 0..=timeline.head.now.event {
            playhead.advance(event, u64::MAX);
            assert_eq!(swarm_tui::insight::findings(&playhead.state, true), [], "{name} at {event}");
        }
        assert!(
            schema
                .is_valid(&serde_saphyr::from_str(&timeline.head.header.swarm.files[&format!("{name}.yaml")]).unwrap()),
            "{name}"
        );
    }
}

#[test]
fn a_folder_imports_only_from_below() {
    let rows: [&[&str]; 9] = [
        &["text", "files", "http"],
        &["swarm", "config"],
        &["run"],
        &["engine", "insight"],
        &["provider", "tool", "recording"],
        &["runtime"],
        &["tap"],
        &["tui"],
        &["cli"],
    ];
    let row = |name: &str| rows.iter().position(|row| row.contains(&name));
    let (import, impure) = (
        regex::Regex::new(r"\bcrate::(\w+)|use crate::\{([\w, ]+)\}").unwrap(),
        regex::Regex::new(r"tokio|reqwest|std::fs|std::net|::now\(\)").unwrap(),
    );
    for (path, code) in files("src", "rs") {
        let folder = Path::new(path.strip_prefix(root().join("src")).unwrap().iter().next().unwrap())
            .file_stem()
            .unwrap()
            .to_str()
            .unwrap();
        let Some(own) = row(folder) else { continue };
        for other in import
            .captures_iter(&code)
            .flat_map(|found| found.get(1).or(found.get(2)).unwrap().as_str().split(", ").collect::<Vec<_>>())
        {
            assert!(
                other == folder || row(other) < Some(own) || (own <= 1 && row(other) <= Some(own)),
                "{} imports {other}",
                path.display()
            );
        }
        assert!(
            !(["run", "engine", "insight"].contains(&folder) && impure.is_match(&code)),
            "{} does I/O",
            path.display()
        );
        assert!(folder == "tui" || !code.contains("ratatui::"), "{} uses ratatui", path.display());
    }
}

#[test]
fn recordings_of_format_1_open_as_they_always_did() {
    let (lab, mut kinds) = (Lab::new(), BTreeSet::new());
    for (path, text) in files("tests/data", "jsonl") {
        let events = text.lines().skip(1).map(|line| serde_json::from_str::<Json>(line).unwrap());
        kinds.extend(events.map(|event| event["e"].as_object().unwrap().keys().next().unwrap().clone()));
        lab.write("old.jsonl", text);
        let shown = lab.cli("show old.jsonl --json", 0).out + &lab.cli("show old.jsonl --calls", 0).out;
        insta::assert_snapshot!(path.file_stem().unwrap().to_str().unwrap(), shown);
    }
    let refusal = serde_json::from_str::<swarm_tui::run::Event>("\"none\"").unwrap_err().to_string();
    assert_eq!(
        kinds,
        refusal.split('`').skip(3).step_by(2).map(String::from).collect(),
        "every kind of event is covered"
    );
}

#[test]
fn only_one_package_has_a_binary_so_that_it_installs_from_git() {
    let programs = files("benches/peers", "rs").into_iter().filter(|(_, code)| code.contains("fn main"));
    assert!(programs.into_iter().all(|(path, _)| path.starts_with(root().join("benches/peers/examples"))));
}
