//! YAML as a tree that remembers where each part stood, and a reader that gathers every mistake in it.

use std::ops::Range;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Value as Json;
use serde_saphyr::Spanned;

use super::keys::Key;
use super::template::Template;
use super::value;
use crate::files::lookalike;
use crate::text::{self, Name};

/// The largest swarm or script file.
const LARGEST: usize = 4 << 20;

/// A range of bytes in a file.
#[derive(Clone, Debug, Default)]
pub struct Place {
    pub file: Name,
    pub bytes: Range<usize>,
}

#[derive(Clone, Debug)]
pub struct Mistake {
    pub at: Place,
    pub message: String,
}

impl Mistake {
    /// The message with its file, its line and a snippet of `source`, which is that file's text.
    pub fn render(&self, file: &str, source: &str) -> String {
        let start = source.floor_char_boundary(self.at.bytes.start);
        let line_end = source[start..].find('\n').map_or(source.len(), |length| start + length);
        let end = source.floor_char_boundary(self.at.bytes.end.clamp(start, line_end));
        let snippet = Snippet::source(source).path(file).annotation(AnnotationKind::Primary.span(start..end));
        Renderer::plain().render(&[Level::ERROR.primary_title(&self.message).element(snippet)])
    }
}

#[derive(Debug)]
pub enum Yaml {
    Scalar(Json),
    List(Vec<Node>),
    Map(Vec<(Node, Node)>),
}

#[derive(Debug)]
pub struct Node {
    pub yaml: Yaml,
    pub bytes: Range<usize>,
    /// It came by an alias or a merge, so its text is shared with another place.
    pub borrowed: bool,
}

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Spanned { value, defined, referenced } = Spanned::<Yaml>::deserialize(deserializer)?;
        let span = defined.span();
        let start = span.byte_offset().unwrap_or_default() as usize;
        let bytes = start..start + span.byte_len().unwrap_or_default() as usize;
        Ok(Self { yaml: value, bytes, borrowed: referenced.span().offset() != span.offset() })
    }
}

impl<'de> Deserialize<'de> for Yaml {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(AnyYaml)
    }
}

struct AnyYaml;

macro_rules! scalars {
    ($($method:ident: $kind:ty),*) => {$(
        fn $method<E>(self, value: $kind) -> Result<Yaml, E> {
            Ok(Yaml::Scalar(value.into()))
        }
    )*};
}

impl<'de> Visitor<'de> for AnyYaml {
    type Value = Yaml;

    fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("a value")
    }

    scalars!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str);

    fn visit_u128<E>(self, digits: u128) -> Result<Yaml, E> {
        Ok(Yaml::Scalar(digits.to_string().into()))
    }

    fn visit_unit<E>(self) -> Result<Yaml, E> {
        Ok(Yaml::Scalar(Json::Null))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Yaml, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose()).collect::<Result<_, _>>().map(Yaml::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Yaml, A::Error> {
        std::iter::from_fn(|| entries.next_entry().transpose()).collect::<Result<_, _>>().map(Yaml::Map)
    }
}

impl Node {
    pub fn as_str(&self) -> Option<&str> {
        if let Yaml::Scalar(scalar) = &self.yaml { scalar.as_str() } else { None }
    }

    /// The key and the value of a map's entry.
    pub fn entry(&self, key: &str) -> Option<&(Node, Node)> {
        let Yaml::Map(entries) = &self.yaml else { return None };
        entries.iter().find(|(name, _)| name.as_str() == Some(key))
    }

    pub fn get(&self, key: &str) -> Option<&Node> {
        self.entry(key).map(|(_, value)| value)
    }

    pub fn to_json(&self) -> Json {
        let key = |node: &Node| node.as_str().map_or_else(|| node.to_json().to_string(), str::to_owned);
        match &self.yaml {
            Yaml::Scalar(scalar) => scalar.clone(),
            Yaml::List(items) => items.iter().map(Node::to_json).collect(),
            Yaml::Map(entries) => entries.iter().map(|(name, value)| (key(name), value.to_json())).collect(),
        }
    }
}

/// `007` and `02134` are codes, and would lose their meaning as numbers.
fn keep_leading_zeros(node: &mut Node, source: &str) {
    match (&mut node.yaml, source.get(node.bytes.clone())) {
        (Yaml::Scalar(number @ Json::Number(_)), Some(typed))
            if matches!(typed.as_bytes(), [b'0', b'0'..=b'9', ..]) =>
        {
            *number = typed.into()
        }
        (Yaml::List(items), _) => items.iter_mut().for_each(|item| keep_leading_zeros(item, source)),
        (Yaml::Map(entries), _) => entries.iter_mut().for_each(|(_, value)| keep_leading_zeros(value, source)),
        (Yaml::Scalar(_), _) => {}
    }
}

const UNQUOTED: &str = "a value that starts with `{{` must be in quotes, as in \"{{ name }}\"";

/// Reads the nodes of one file. A method that meets a mistake notes it and gives a harmless value, so reading goes on.
pub struct Reader<'a> {
    file: Name,
    source: &'a str,
    pub mistakes: Vec<Mistake>,
}

impl<'a> Reader<'a> {
    pub fn new(file: &str, source: &'a str) -> Self {
        Self { file: file.into(), source, mistakes: Vec::new() }
    }

    pub fn parse(&mut self) -> Option<Node> {
        if self.source.len() > LARGEST {
            return self.note(0..0, format!("the file is over the limit of {} MiB", LARGEST >> 20));
        }
        let options = serde_saphyr::options! { strict_booleans: true, with_snippet: false };
        let error = match serde_saphyr::from_str_with_options(self.source, options) {
            Ok(mut root) => {
                keep_leading_zeros(&mut root, self.source);
                return Some(root);
            }
            Err(error) => error,
        };
        let said = error.without_snippet().render_with_formatter(&serde_saphyr::UserMessageFormatter);
        let said = match error.without_snippet() {
            serde_saphyr::Error::Budget { .. } => {
                "the file is over a limit on its nesting, its nodes, or what its aliases expand to"
            }
            _ => said.split(" at line ").next().unwrap_or_default(),
        };
        let number = error.location().map_or(1, |location| location.line().max(1) as usize);
        let lines = self.source.split_inclusive('\n').scan(0, |end, line| {
            *end += line.len();
            Some((*end - line.len()..*end, line))
        });
        let lines: Vec<_> = lines.take(number).collect();
        // The parser often notices a slip only on the line after it.
        let written = lines.iter().rev().enumerate().filter(|(back, (_, line))| *back == 0 || !line.trim().is_empty());
        match written.take(2).find_map(|(_, (bytes, line))| Some((bytes, slip(line)?))) {
            Some((bytes, cause)) => self.note(bytes.clone(), format!("{cause} ({said})")),
            None => self.note(lines.last().map_or(0..0, |(bytes, _)| bytes.clone()), said),
        }
    }

    fn note<T>(&mut self, bytes: Range<usize>, message: impl Into<String>) -> Option<T> {
        self.mistakes.push(Mistake { at: Place { file: self.file.clone(), bytes }, message: message.into() });
        None
    }

    pub fn place(&self, node: &Node) -> Place {
        Place { file: self.file.clone(), bytes: node.bytes.clone() }
    }

    pub fn refuse<T>(&mut self, node: &Node, message: impl Into<String>) -> Option<T> {
        self.note(node.bytes.clone(), message)
    }

    pub fn complain(&mut self, node: &Node, message: impl Into<String>) {
        self.refuse::<()>(node, message);
    }

    pub fn accept<T>(&mut self, node: &Node, result: Result<T, String>) -> Option<T> {
        result.map_or_else(|why| self.refuse(node, why), Some)
    }

    fn expected<T>(&mut self, node: &Node, what: &str) -> Option<T> {
        let cause = if self.starts_with_braces(node) { Some(UNQUOTED) } else { node.as_str().and_then(lookalike) };
        self.refuse(node, cause.map_or_else(|| format!("expected {what}"), |cause| format!("expected {what}: {cause}")))
    }

    fn starts_with_braces(&self, node: &Node) -> bool {
        self.source.get(node.bytes.start..).is_some_and(|rest| rest.starts_with("{{"))
    }

    /// The entries of a map. An empty value counts as an empty map.
    pub fn entries<'n>(&mut self, node: Option<&'n Node>) -> Vec<(Name, &'n Node, &'n Node)> {
        match node.map(|node| (node, &node.yaml)) {
            None | Some((_, Yaml::Scalar(Json::Null))) => Vec::new(),
            Some((_, Yaml::Map(entries))) => {
                entries.iter().filter_map(|(key, value)| Some((self.text(key)?.into(), key, value))).collect()
            }
            Some((node, _)) => self.expected(node, "a map of `key: value`").unwrap_or_default(),
        }
    }

    /// Requires a map that has no keys but `allowed`.
    pub fn only(&mut self, node: &Node, allowed: &[Key]) {
        for (name, key, value) in self.entries(Some(node)) {
            let follows_a_comma =
                self.source.get(..key.bytes.start).is_some_and(|before| before.trim_end().ends_with(','));
            if allowed.iter().any(|known| known.name == &*name) {
                continue;
            } else if follows_a_comma && matches!(value.yaml, Yaml::Scalar(Json::Null)) {
                self.complain(
                    key,
                    format!("`{name}` reads as a key: inside {{ }} a comma ends a value, so put that text in quotes"),
                );
            } else {
                let usual = text::unknown("key", &name, allowed.iter().map(|known| known.name));
                self.complain(key, lookalike(&name).map_or(usual, |cause| format!("`{name}` is not a key: {cause}")));
            }
        }
    }

    pub fn list<'n>(&mut self, node: Option<&'n Node>) -> &'n [Node] {
        match node.map(|node| (node, &node.yaml)) {
            None => &[],
            Some((_, Yaml::List(items))) => items,
            Some((node, _)) => self.expected(node, "a list, such as [a, b]").unwrap_or_default(),
        }
    }

    /// Text. A number or a boolean stays as it was typed.
    pub fn text(&mut self, node: &Node) -> Option<String> {
        match &node.yaml {
            Yaml::Scalar(Json::String(text)) => Some(text.clone()),
            Yaml::Scalar(Json::Number(_) | Json::Bool(_)) => self.source.get(node.bytes.clone()).map(str::to_owned),
            _ => self.expected(node, "text"),
        }
    }

    pub fn texts(&mut self, node: Option<&Node>) -> Vec<String> {
        self.list(node).iter().filter_map(|item| self.text(item)).collect()
    }

    /// A name for a step, an agent or a key.
    pub fn name(&mut self, node: &Node) -> Option<Name> {
        let name = self.text(node)?;
        if !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || c == '_' || c == '-') {
            return Some(name.into());
        }
        let cause = lookalike(&name).unwrap_or("use letters in any script, digits, `_` and `-`");
        self.refuse(node, format!("`{name}` cannot be a name: {cause}"))
    }

    /// Text that `read` turns into a value.
    pub fn parsed<T>(&mut self, node: Option<&Node>, read: impl FnOnce(&str) -> Result<T, String>) -> Option<T> {
        let text = self.text(node?)?;
        self.accept(node?, read(&text))
    }

    pub fn count(&mut self, node: Option<&Node>, least: u32) -> Option<u32> {
        self.parsed(node, |text| {
            let count = text.replace('_', "").parse().ok().filter(|count| *count >= least);
            count.ok_or_else(|| format!("expected a whole number, {least} or more, not `{text}`"))
        })
    }

    pub fn word(&mut self, node: Option<&Node>, words: &[&'static str]) -> Option<&'static str> {
        self.parsed(node, |text| {
            let known = words.iter().copied().find(|word| word.eq_ignore_ascii_case(text));
            known.ok_or_else(|| format!("expected one of {}, not `{text}`", text::listing(words)))
        })
    }

    pub fn flag(&mut self, node: Option<&Node>) -> bool {
        self.word(node, &["true", "false"]) == Some("true")
    }

    /// Milliseconds, from `300s`, `1.5m` or a number of seconds.
    pub fn duration(&mut self, node: Option<&Node>) -> Option<u64> {
        self.parsed(node, |text| {
            let with_unit = if text.parse::<f64>().is_ok() { format!("{text}s") } else { text.to_owned() };
            let ms = humantime::parse_duration(&with_unit).ok().map(|time| time.as_millis().min(1 << 40) as u64);
            ms.filter(|ms| *ms > 0).ok_or_else(|| format!("expected a length of time, such as `300s`, not `{text}`"))
        })
    }

    fn placed(&mut self, node: &Node, compiled: Result<Template, String>) -> Option<Template> {
        let mut template = self.accept(node, compiled)?;
        template.at = self.place(node);
        Some(template)
    }

    pub fn template(&mut self, node: Option<&Node>) -> Option<Template> {
        let source = self.text(node?)?;
        let quoted = source.strip_prefix('“').and_then(|rest| rest.strip_suffix('”'));
        let bare = self.source.get(node?.bytes.clone()) == Some(&source);
        if bare && quoted.is_some_and(|inner| !inner.contains('”')) {
            return self.refuse(node?, "curly quotes do not quote: type straight ones, or put these inside them");
        }
        let after = self.source.get(node?.bytes.end..).and_then(|rest| rest.trim_start_matches(' ').strip_prefix('#'));
        if bare && after.is_some_and(|comment| comment.starts_with(|c: char| c.is_ascii_digit())) {
            return self.refuse(
                node?,
                "` #` starts a comment, so the rest of this line would be lost: put the text in quotes",
            );
        }
        self.placed(node?, Template::text(&source))
    }

    /// An expression, or data written out in YAML.
    pub fn expression(&mut self, node: Option<&Node>) -> Option<Template> {
        match node?.as_str() {
            Some(source) => self.placed(node?, Template::expression(source)),
            None => self.data(node),
        }
    }

    /// Any value, whose texts are templates.
    pub fn data(&mut self, node: Option<&Node>) -> Option<Template> {
        let node = node?;
        let whole = match &node.yaml {
            _ if self.starts_with_braces(node) && node.as_str().is_none() => return self.refuse(node, UNQUOTED),
            Yaml::Scalar(Json::String(_)) => return self.template(Some(node)),
            Yaml::Scalar(other) => Template::constant(value::from_json(other)),
            Yaml::List(items) => Template::list(items.iter().filter_map(|item| self.data(Some(item))).collect()),
            Yaml::Map(_) => {
                let fields = self.entries(Some(node)).into_iter();
                Template::map(fields.filter_map(|(key, _, value)| Some((key, self.data(Some(value))?))).collect())
            }
        };
        self.placed(node, Ok(whole))
    }

    /// A list of templates that each give text, or one template that gives the whole list.
    pub fn words(&mut self, node: Option<&Node>) -> Option<Template> {
        let Yaml::List(items) = &node?.yaml else {
            let whole = self.template(node)?;
            return if whole.literal().is_some() {
                self.expected(node?, "a list, such as [a, b]")
            } else {
                Some(whole)
            };
        };
        if let [only] = &items[..]
            && only
                .as_str()
                .is_some_and(|text| text.contains('，') && self.source.get(only.bytes.clone()) == Some(text))
        {
            return self.refuse(only, "`，` is a full-width comma, so this is one item: type `,`, or put it in quotes");
        }
        let parts = items.iter().filter_map(|item| self.template(Some(item))).collect();
        self.placed(node?, Ok(Template::list(parts)))
    }
}

/// Names a slip of typing that would keep `line` from parsing.
fn slip(line: &str) -> Option<&'static str> {
    let indent = &line[..line.len() - line.trim_start().len()];
    let starts_value =
        |opening: &str| [": ", "- ", ", ", "["].iter().any(|before| line.contains(&format!("{before}{opening}")));
    let key = line.split(": ").next().unwrap_or_default();
    if indent.contains('\t') {
        Some("this line is indented with a tab: use spaces")
    } else if let Some(cause) = lookalike(key) {
        Some(cause)
    } else if starts_value("“") || starts_value("‘") {
        lookalike("“")
    } else if starts_value("{{") {
        Some(UNQUOTED)
    } else if line.contains("{{") && !line.contains(['"', '\'']) {
        Some("put a value that holds `{{ }}` in quotes")
    } else if line.matches(": ").count() > 1 && !line.contains(['{', '"', '\'']) {
        Some("put a value that holds `: ` in quotes")
    } else {
        line.contains(['{', '[']).then(|| lookalike(line)).flatten()
    }
}
