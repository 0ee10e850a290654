//! Loads a swarm file and every file that it names, from disk, from the binary or from a recording.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::yaml::{Mistake, Node, Place, Reader};
use super::{Input, Kind, Limit, Limits, Shape, Swarm, SwarmFile, keys};
use crate::files::{self, SWARMS};
use crate::text::{self, Name};

const MOST_FILES: usize = 200;
const DEEPEST: usize = 16;

/// The text of a swarm and of each file that it names, by path from the main file's folder.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sources {
    pub main: String,
    pub files: BTreeMap<String, String>,
    /// Why each file that is there could not be taken as text.
    #[serde(skip)]
    unreadable: BTreeMap<String, String>,
}

type Fetch<'a> = &'a dyn Fn(&str) -> Result<String, String>;

impl Sources {
    /// Reads a swarm file from disk, with all that it names.
    pub fn read(path: &Path) -> Result<Self, String> {
        let folder = path.parent().unwrap_or(Path::new(""));
        let main = path.file_name().unwrap_or_default().to_string_lossy();
        Self::gather(&main, &|name| files::read_text(&folder.join(name)))
    }

    pub fn bundled(name: &str) -> Option<Self> {
        let fetch = |file: &str| files::bundled(&SWARMS, file).map(str::to_owned).ok_or_else(String::new);
        Self::gather(&format!("{name}.yaml"), &fetch).ok()
    }

    /// A swarm that is all in one text.
    pub fn single(text: &str) -> Self {
        Self {
            main: "swarm.yaml".to_owned(),
            files: [("swarm.yaml".to_owned(), text.to_owned())].into(),
            ..Self::default()
        }
    }

    fn gather(main: &str, fetch: Fetch) -> Result<Self, String> {
        let unreadable = std::cell::RefCell::new(BTreeMap::new());
        let noting = |name: &str| {
            fetch(name).inspect_err(|why| {
                unreadable.borrow_mut().extend(
                    (!why.is_empty() && !why.starts_with("cannot read")).then(|| (name.to_owned(), why.clone())),
                )
            })
        };
        let mut loader = Loader::new(&noting);
        loader.fetched.insert(main.to_owned(), fetch(main)?);
        loader.load(main);
        Ok(Self { main: main.to_owned(), files: loader.fetched, unreadable: unreadable.take() })
    }

    /// As much of the swarm as can be read, with the mistakes in its form.
    pub fn parse(&self) -> (Swarm, Vec<Mistake>) {
        let why_not = |name: &str| self.unreadable.get(name).cloned().unwrap_or_else(|| format!("cannot read {name}"));
        let fetch = |name: &str| self.files.get(name).cloned().ok_or_else(|| why_not(name));
        let mut loader = Loader::new(&fetch);
        if self.files.contains_key(&self.main) {
            loader.load(&self.main);
        }
        (loader.swarm, loader.mistakes)
    }

    /// The swarm, with every mistake in its form and in its names.
    pub fn check(&self) -> (Swarm, Vec<Mistake>) {
        let (swarm, mut mistakes) = self.parse();
        mistakes.extend(super::check::check(&swarm, self));
        (swarm, mistakes)
    }

    /// Mistakes in file order, each with a snippet. `folder` is where the person knows the main file to be.
    pub fn report(&self, mut mistakes: Vec<Mistake>, folder: &Path) -> String {
        mistakes.sort_by_key(|mistake| (mistake.at.file.clone(), mistake.at.bytes.start));
        mistakes.dedup_by(|a, b| a.message == b.message && a.at.bytes == b.at.bytes);
        let render = |mistake: &Mistake| {
            let source = self.files.get(&*mistake.at.file).map_or("", String::as_str);
            mistake.render(&folder.join(&*mistake.at.file).to_string_lossy(), source)
        };
        let more = (mistakes.len() > 100).then(|| format!("and {} more", mistakes.len() - 100));
        mistakes.iter().take(100).map(render).chain(more).collect::<Vec<_>>().join("\n\n")
    }

    /// Narrows a place to a word in it, so that a mistake in a long text is shown on its own line.
    pub fn pinpoint(&self, at: &Place, word: &str) -> Place {
        let rest = self.files.get(&*at.file).and_then(|source| source.get(at.bytes.start..)).unwrap_or_default();
        let in_word = |c: char| c.is_alphanumeric() || c == '_';
        let alone = |(start, _): &(usize, &str)| {
            !rest[..*start].ends_with(in_word) && !rest[start + word.len()..].starts_with(in_word)
        };
        let in_braces = |start: &usize| {
            let last = |marks: [&str; 2]| marks.iter().filter_map(|mark| rest[..*start].rfind(mark)).max();
            last(["{{", "{%"]) > last(["}}", "%}"])
        };
        let starts = || rest.match_indices(word).filter(alone).map(|(start, _)| start);
        let best = starts().take_while(|start| *start < at.bytes.len()).find(in_braces).or_else(|| starts().next());
        let bytes = best.map(|start| at.bytes.start + start..at.bytes.start + start + word.len());
        Place { file: at.file.clone(), bytes: bytes.unwrap_or(at.bytes.clone()) }
    }
}

pub(super) struct Loader<'a> {
    fetch: Fetch<'a>,
    fetched: BTreeMap<String, String>,
    /// Swarm files in the order of [`Swarm::files`], each with the default model of the file that named it.
    queue: Vec<(String, Option<Name>)>,
    mistakes: Vec<Mistake>,
    pub swarm: Swarm,
}

/// The file being read.
pub(super) struct Context<'a> {
    pub reader: Reader<'a>,
    pub index: usize,
    pub file: SwarmFile,
    pub model: Option<Name>,
    /// From a tool's name in this file to its key in [`Swarm::tools`].
    pub tools: IndexMap<Name, Name>,
    pub step_ids: std::collections::HashSet<Name>,
}

impl Context<'_> {
    /// `name`, unless another file has taken it.
    pub fn key_for<T>(&self, name: &Name, table: &IndexMap<Name, T>) -> Name {
        let qualified = [format!("{}.{name}", self.file.name), format!("{}{}.{name}", self.file.name, self.index)];
        let free = std::iter::once(name.clone()).chain(qualified.map(Name::from)).find(|key| !table.contains_key(key));
        free.unwrap_or_else(|| name.clone())
    }

    pub fn limits(&mut self, node: Option<&Node>) -> Limits {
        let mut limits = Limits::default();
        let Some(node) = node else { return limits };
        self.reader.only(node, keys::LIMITS);
        for limit in Limit::ALL {
            if let Some(value) = self.reader.parsed(node.get(limit.name()), |text| limit.read(text)) {
                limits.set(limit, value);
            }
        }
        limits
    }

    pub fn shape(&mut self, node: Option<&Node>) -> Option<Shape> {
        self.reader.accept(node?, Shape::short(&node?.to_json()))
    }

    pub fn description(&mut self, node: &Node) -> String {
        node.get("description").and_then(|text| self.reader.text(text)).unwrap_or_default()
    }

    pub fn model(&mut self, node: Option<&Node>) -> Option<Name> {
        self.reader.parsed(node, |name| crate::config::split_model(name).map(|_| name.into()))
    }

    /// A name that templates will read, so it cannot be one that they already know.
    pub fn key_name(&mut self, node: &Node) -> Option<Name> {
        let name = self.reader.name(node)?;
        if ["visits", "run"].contains(&&*name) {
            return self
                .reader
                .refuse(node, format!("`{name}` already has a meaning in templates; choose another name"));
        }
        Some(name)
    }

    fn inputs(&mut self, node: Option<&Node>) {
        for (_, key, node) in self.reader.entries(node) {
            self.reader.only(node, keys::INPUT);
            let mut input =
                Input { description: self.description(node), default: None, shape: self.shape(node.get("type")) };
            if let Some(default) = node.get("default") {
                let is_text =
                    node.get("type").and_then(Node::as_str) == Some("string") && default.to_json().is_number();
                let value = if is_text { self.reader.text(default).into() } else { default.to_json() };
                let value = Some(value).filter(|json| !json.is_null());
                let read = value.map_or(Ok(serde_json::Value::Null), |value| input.read(value));
                input.default = self.reader.accept(default, read);
            }
            let name = self.key_name(key);
            self.file.inputs.extend(name.map(|name| (name, input)));
        }
    }
}

impl<'a> Loader<'a> {
    fn new(fetch: Fetch<'a>) -> Self {
        Self { fetch, fetched: BTreeMap::new(), queue: Vec::new(), mistakes: Vec::new(), swarm: Swarm::default() }
    }

    fn load(&mut self, main: &str) {
        self.queue.push((main.to_owned(), None));
        while let Some((path, model)) = self.queue.get(self.swarm.files.len()).cloned() {
            let source = self.text(&path).unwrap_or_default();
            let stem = Path::new(&path).file_stem().unwrap_or_default().to_string_lossy();
            let mut context = Context {
                reader: Reader::new(&path, &source),
                index: self.swarm.files.len(),
                file: SwarmFile { path: path.as_str().into(), name: stem.into(), ..SwarmFile::default() },
                model,
                tools: IndexMap::new(),
                step_ids: Default::default(),
            };
            if let Some(root) = context.reader.parse() {
                self.file(&mut context, &root);
            }
            self.mistakes.append(&mut context.reader.mistakes);
            self.swarm.files.push(context.file);
        }
        let with_routes = self.swarm.steps.values().filter(|step| !step.next.is_empty());
        self.swarm.routed = with_routes.map(|step| (step.file, step.owner.clone())).collect();
        self.refuse_recursion(&mut vec![0], &mut vec![0; self.swarm.files.len()]);
    }

    fn file(&mut self, context: &mut Context, root: &Node) {
        context.reader.only(root, keys::SWARM);
        if let Some(name) = root.get("name").and_then(|name| context.reader.text(name)) {
            context.file.name = name.into();
        }
        context.file.description = context.description(root);
        context.model = context.model(root.get("model")).or(context.model.take());
        context.file.limits = context.limits(root.get("limits"));
        context.inputs(root.get("inputs"));
        self.tools(context, root.get("tools"));
        self.agents(context, root.get("agents"));
        context.file.flow = self.flow(context, root, None);
    }

    fn text(&mut self, path: &str) -> Result<String, String> {
        if let Some(text) = self.fetched.get(path) {
            return Ok(text.clone());
        }
        let text = (self.fetch)(path)?;
        self.fetched.insert(path.to_owned(), text.clone());
        Ok(text)
    }

    /// The path and the text of a file that the file being read names.
    pub fn named_file(&mut self, context: &Context, name: &str) -> Result<(String, String), String> {
        let mut path = PathBuf::new();
        for part in Path::new(&*context.file.path).with_file_name("").join(name).components() {
            match part {
                Component::CurDir => {}
                Component::ParentDir if path.file_name().is_some() => drop(path.pop()),
                part => path.push(part),
            }
        }
        let path = path.to_string_lossy().into_owned();
        self.text(&path).map(|text| (path, text))
    }

    /// The place in [`Swarm::files`] that a sub-swarm has or will have.
    pub fn sub_swarm(&mut self, context: &Context, name: &str) -> Result<usize, String> {
        let path = match (self.named_file(context, name), files::bundled(&SWARMS, &format!("{name}.yaml"))) {
            (Ok((path, _)), _) => path,
            (Err(_), Some(bundled)) => {
                let path = Path::new(&*context.file.path).with_file_name(name).to_string_lossy().into_owned();
                self.fetched.insert(path.clone(), bundled.to_owned());
                path
            }
            (Err(why), None) => return Err(why),
        };
        if let Some(index) = self.queue.iter().position(|(known, _)| *known == path) {
            return Ok(index);
        }
        if self.queue.len() == MOST_FILES {
            return Err(format!("a swarm may be made of at most {MOST_FILES} swarm files"));
        }
        self.queue.push((path, context.model.clone()));
        Ok(self.queue.len() - 1)
    }

    /// Cuts each sub-swarm step that closes a cycle or nests too deep, so that nothing later follows it.
    fn refuse_recursion(&mut self, trail: &mut Vec<usize>, deepest_seen: &mut [usize]) {
        let from = trail.last().copied().unwrap_or_default();
        for index in 0..self.swarm.steps.len() {
            let step = &mut self.swarm.steps[index];
            let Kind::Swarm { file, .. } = step.kind else { continue };
            if step.file != from {
                continue;
            }
            if trail.contains(&file) || trail.len() > DEEPEST {
                let chain = text::listing(trail.iter().chain([&file]).map(|file| &self.queue[*file].0));
                let message = format!("a swarm cannot include itself, or nest over {DEEPEST} deep: {chain}");
                self.mistakes.push(Mistake { at: step.at.clone(), message });
                step.kind = Kind::Parallel(Vec::new());
            } else if deepest_seen[file] < trail.len() {
                deepest_seen[file] = trail.len();
                trail.push(file);
                self.refuse_recursion(trail, deepest_seen);
                trail.pop();
            }
        }
    }
}
