//! The one command language of the keys, the palette, `-x` and `ctl`.

use serde::{Deserialize, Serialize};

use crate::text;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verb {
    Pause,
    Continue,
    Step,
    Next,
    Interrupt,
    System,
    Prompt,
    Model,
    Assign,
    Forget,
    Reroute,
    Set,
    Send,
    Drop,
    Answer,
    Approve,
    Deny,
    Retry,
    Skip,
    Reply,
    Limit,
    Print,
    History,
    Break,
    Watch,
    Delete,
    Save,
    Reload,
    Rename,
    Stop,
}

/// Each command with its usage and what it does. The usage is also its grammar.
pub const COMMANDS: [(Verb, &str, &str); 30] = [
    (Verb::Pause, "pause [WHO]", "Starts nothing new; calls in flight finish and are kept"),
    (Verb::Continue, "continue [WHO]", "Goes on after a pause, a breakpoint or an interrupt"),
    (Verb::Step, "step", "Lets one model or tool call through"),
    (Verb::Next, "next", "Lets one step finish"),
    (Verb::Interrupt, "interrupt [WHO]", "Cuts the call or program in flight now, and holds it"),
    (Verb::System, "system WHO TEXT", "Replaces the system prompt of requests not yet sent"),
    (Verb::Prompt, "prompt WHO TEXT", "Replaces a step's template for requests not yet sent"),
    (Verb::Model, "model WHO MODEL", "Uses another model"),
    (Verb::Assign, "assign STEP AGENT", "Gives a step to another agent"),
    (Verb::Forget, "forget AGENT", "Empties a kept conversation"),
    (Verb::Reroute, "reroute STEP", "Sends that step's flow there next, or to its `end`"),
    (Verb::Set, "set KEY JSON", "Writes the blackboard"),
    (Verb::Send, "send AGENT TEXT", "Puts mail on the bus"),
    (Verb::Drop, "drop MESSAGE", "Takes waiting mail off the bus, by its number"),
    (Verb::Answer, "answer TEXT", "Answers the one open question"),
    (Verb::Approve, "approve [WHO]", "Lets a shell command run"),
    (Verb::Deny, "deny [WHO]", "Refuses a shell command"),
    (Verb::Retry, "retry [WHO]", "Tries a held task again"),
    (Verb::Skip, "skip [WHO]", "Gives a held task up, with null as its value"),
    (Verb::Reply, "reply WHO TEXT", "Supplies a held task's value, checked as a model's would be"),
    (Verb::Limit, "limit [WHO] NAME VALUE", "Changes a limit; what it held goes on"),
    (Verb::Print, "print EXPR", "Evaluates an expression"),
    (Verb::History, "history KEY", "Lists a key's versions with writer, readers and differences"),
    (Verb::Break, "break WHO [if EXPR]", "Pauses before a step, an agent or a tool starts"),
    (Verb::Watch, "watch KEY [if EXPR]", "Pauses after a key is written, before the route is chosen"),
    (Verb::Delete, "delete N", "Removes a breakpoint or a watch"),
    (Verb::Save, "save", "Writes the edits to the swarm file, keeping its layout"),
    (Verb::Reload, "reload", "Takes the swarm file's changes into the run"),
    (Verb::Rename, "rename AGENT NAME", "Renames an agent of a tapped program"),
    (Verb::Stop, "stop", "Ends the process; the run can be resumed"),
];

impl Verb {
    pub fn usage(self) -> &'static str {
        COMMANDS[self as usize].1
    }

    pub fn word(self) -> &'static str {
        self.usage().split(' ').next().unwrap_or_default()
    }

    /// It changes nothing, so it works on any recording.
    pub fn only_reads(self) -> bool {
        matches!(self, Self::Print | Self::History)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Command {
    pub verb: Verb,
    /// The agent, step, task or key that it names, if any.
    pub who: Option<String>,
    /// Whatever follows.
    pub rest: String,
}

fn first_word(text: &str) -> (&str, &str) {
    let text = text.trim_start();
    text.split_once(char::is_whitespace).unwrap_or((text, ""))
}

impl Command {
    pub fn new(verb: Verb, who: Option<&str>, rest: &str) -> Self {
        Self { verb, who: who.map(str::to_owned), rest: rest.to_owned() }
    }

    pub fn parse(line: &str) -> Result<Self, String> {
        let (word, after) = first_word(line.trim().trim_start_matches([':', '：']));
        let verbs = COMMANDS.iter().map(|(verb, ..)| *verb);
        let verb = verbs.clone().find(|verb| verb.word() == word);
        let verb = verb.ok_or_else(|| text::unknown("command", word, verbs.map(Verb::word)))?;
        let (first, rest) = first_word(after);
        let (who, rest) = match verb {
            Verb::Answer | Verb::Print => ("", after.trim()),
            Verb::Limit if after.split_whitespace().count() < 3 => ("", after.trim()),
            _ => (first, rest.trim()),
        };
        let fits = match verb {
            Verb::Answer | Verb::Print => !rest.is_empty(),
            Verb::Limit => rest.split_whitespace().count() == 2,
            Verb::Break | Verb::Watch => !who.is_empty() && (rest.is_empty() || first_word(rest).0 == "if"),
            _ => match verb.usage().split(' ').skip(1).collect::<Vec<_>>()[..] {
                [] => who.is_empty(),
                ["[WHO]"] => rest.is_empty(),
                [_] => !who.is_empty() && rest.is_empty(),
                _ => !rest.is_empty(),
            },
        };
        if !fits {
            return Err(format!("usage: {}", verb.usage()));
        }
        Ok(Self::new(verb, Some(who).filter(|who| !who.is_empty()), rest))
    }

    /// The file that its text stands for, if that is `@file`.
    pub fn file(&self) -> Option<&str> {
        let takes_text = self.verb.usage().ends_with("TEXT") || self.verb == Verb::Set;
        self.rest.strip_prefix('@').filter(|path| takes_text && !path.is_empty() && !path.contains('\n'))
    }

    pub fn name(&self) -> &str {
        self.who.as_deref().unwrap_or_default()
    }
}

impl std::fmt::Display for Command {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        let parts = [self.verb.word(), self.name(), &self.rest];
        out.write_str(&parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(" "))
    }
}
