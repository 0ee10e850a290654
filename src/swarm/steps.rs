//! Reads the `steps` of a swarm file.

use super::load::{Context, Loader};
use super::yaml::{Node, Yaml};
use super::{AgentStep, Each, Flow, Kind, Route, Rule, Shape, Step, Template, keys};
use crate::text::{self, Name};

/// The key that makes each kind of step, and the keys that only such a step may have.
const KINDS: [(&str, &[&str]); 9] = [
    ("agent", &["prompt", "output", "schema", "validate", "scope", "model"]),
    ("run", &["stdin", "env", "timeout"]),
    ("ask", &["choices"]),
    ("value", &[]),
    ("fail", &[]),
    ("parallel", &[]),
    ("steps", &["result"]),
    ("swarm", &["with"]),
    ("team", &["prompt", "until"]),
];

impl Loader<'_> {
    /// The `steps` and `result` of `node`.
    pub fn flow(&mut self, context: &mut Context, node: &Node, owner: Option<&Name>) -> Flow {
        let steps = self.steps(context, node, "steps", owner);
        for pair in steps.windows(2) {
            self.swarm.steps[&pair[0]].below = Some(pair[1].clone());
        }
        Flow { steps, result: context.reader.data(node.get("result")) }
    }

    fn steps(&mut self, context: &mut Context, parent: &Node, key: &str, owner: Option<&Name>) -> Vec<Name> {
        let already = context.reader.mistakes.len();
        let nodes = context.reader.list(parent.get(key));
        if nodes.is_empty() && context.reader.mistakes.len() == already {
            context.reader.complain(parent.get(key).unwrap_or(parent), format!("`{key}` needs at least one step"));
        }
        nodes.iter().filter_map(|node| self.step(context, node, owner, key == "parallel")).collect()
    }

    fn step(&mut self, context: &mut Context, node: &Node, owner: Option<&Name>, is_branch: bool) -> Option<Name> {
        context.reader.only(node, keys::STEP);
        let id_node = node.get("id").or_else(|| context.reader.refuse(node, "a step needs an `id`"))?;
        let id = context.key_name(id_node)?;
        if &*id == "end" {
            return context.reader.refuse(id_node, "`end` is where a flow ends, so no step can have that id");
        }
        if !context.step_ids.insert(id.clone()) {
            return context.reader.refuse(id_node, format!("the id `{id}` is used twice in this file"));
        }
        if let (Some(_), Some(append)) = (node.get("save"), node.get("append")) {
            context.reader.complain(append, "a step has `save` or `append`, not both");
        }
        if let Some((next, _)) = node.entry("next").filter(|_| is_branch) {
            context.reader.complain(next, "a branch is in no flow, so it has no `next`; put it inside `steps`");
        }
        let key = context.key_for(&id, &self.swarm.steps);
        let written = node.get("save").or(node.get("append")).and_then(|name| context.key_name(name));
        let (each, after) = context.order(node, is_branch);
        let step = Step {
            key: key.clone(),
            file: context.index,
            owner: owner.cloned(),
            below: None,
            // A step whose kind has a mistake stays, so that what names it is not reported too.
            kind: Kind::Parallel(Vec::new()),
            condition: context.reader.expression(node.get("if")),
            each,
            after,
            writes: written.unwrap_or(id.clone()),
            appends: node.get("append").is_some(),
            next: context.routes(node.get("next").filter(|_| !is_branch)),
            deadline_ms: context.reader.duration(node.get("deadline")),
            skips_errors: context.reader.word(node.get("on_error"), &["hold", "skip"]) == Some("skip"),
            at: context.reader.place(id_node),
            id,
        };
        self.swarm.steps.insert(key.clone(), step);
        if let Some(kind) = self.kind(context, node, &key) {
            self.swarm.steps[&key].kind = kind;
        }
        Some(key)
    }

    fn kind(&mut self, context: &mut Context, node: &Node, key: &Name) -> Option<Kind> {
        let present: Vec<_> = KINDS.iter().filter(|(word, _)| node.get(word).is_some()).collect();
        let [(word, own_keys)] = present[..] else {
            let all = text::listing(KINDS.map(|(word, _)| word));
            return context.reader.refuse(node.get("id")?, format!("a step needs exactly one of: {all}"));
        };
        for (other, other_keys) in KINDS {
            let misplaced = other_keys.iter().filter(|name| !own_keys.contains(name));
            for (name, (key_node, _)) in misplaced.filter_map(|name| Some((name, node.entry(name)?))) {
                context.reader.complain(key_node, format!("`{name}` goes with `{other}`, not with `{word}`"));
            }
        }
        let main = node.get(word);
        Some(match *word {
            "agent" => Kind::Agent(Box::new(context.agent_step(node)?)),
            "run" => Kind::Run(context.program(node)?),
            "ask" => Kind::Ask {
                choices: context.reader.words(node.get("choices")),
                question: context.reader.template(main)?,
            },
            "value" => Kind::Value(context.reader.expression(main)?),
            "fail" => Kind::Fail(context.reader.template(main)?),
            "parallel" => Kind::Parallel(self.steps(context, node, word, Some(key))),
            "steps" => Kind::Flow(self.flow(context, node, Some(key))),
            "swarm" => {
                let name = context.reader.text(main?)?;
                let file = self.sub_swarm(context, &name);
                context.reader.entries(node.get("with"));
                let with = context.reader.data(node.get("with")).unwrap_or_else(|| Template::map(Vec::new()));
                Kind::Swarm { file: context.reader.accept(main?, file)?, with }
            }
            _ => context.team(node)?,
        })
    }
}

impl Context<'_> {
    fn prompt(&mut self, node: &Node) -> Option<Template> {
        let prompt = node.get("prompt").or_else(|| self.reader.refuse(node.get("id")?, "this step needs a `prompt`"));
        self.reader.template(prompt)
    }

    fn agent_step(&mut self, node: &Node) -> Option<AgentStep> {
        let agent = self.reader.template(node.get("agent"));
        if agent.as_ref().is_some_and(|agent| agent.literal().is_some()) {
            self.agent(node.get("agent")?);
        }
        let shape = match (node.get("output"), node.get("schema")) {
            (Some(_), Some(schema)) => self.reader.refuse(schema, "a step has `output` or `schema`, not both"),
            (None, Some(schema)) => self.reader.accept(schema, Shape::full(schema.to_json())),
            (output, None) => self.shape(output),
        };
        let rules = self.reader.list(node.get("validate")).iter().filter_map(|rule| self.rule(rule)).collect();
        if let Some(scope) = node.get("scope").filter(|scope| scope.as_str().is_none()) {
            self.reader.only(scope, keys::SCOPE);
        }
        let model = self.reader.template(node.get("model"));
        if model.as_ref().is_some_and(|model| model.literal().is_some()) {
            self.model(node.get("model"));
        }
        let (prompt, scope) = (self.prompt(node), self.reader.data(node.get("scope")));
        Some(AgentStep { agent: agent?, prompt: prompt?, shape, rules, scope, model })
    }

    fn rule(&mut self, node: &Node) -> Option<Rule> {
        self.reader.only(node, keys::RULE);
        let that = node.get("that").or_else(|| self.reader.refuse(node, "a rule needs `that`"));
        Some(Rule { otherwise: self.reader.template(node.get("else")), that: self.reader.expression(that)? })
    }

    fn team(&mut self, node: &Node) -> Option<Kind> {
        let listed = self.reader.list(node.get("team"));
        let members: Vec<Name> = listed.iter().filter_map(|member| self.agent(member)).collect();
        if listed.is_empty() || (1..members.len()).any(|index| members[..index].contains(&members[index])) {
            self.reader.complain(node.get("team")?, "a team needs one or more members, each named once");
        }
        Some(Kind::Team { members, until: self.reader.expression(node.get("until")), prompt: self.prompt(node)? })
    }

    /// What a step runs for, and what it waits for.
    fn order(&mut self, node: &Node, is_branch: bool) -> (Option<Each>, Vec<Name>) {
        let has_each = node.get("each").is_some();
        let names_siblings = |after: &&Node| is_branch && (!has_each || after.as_str().is_none());
        let siblings = self.reader.list(node.get("after").filter(names_siblings));
        let after = siblings.iter().filter_map(|id| self.reader.name(id)).collect();
        let item_order = node.get("after").filter(|after| !names_siblings(after));
        if !has_each {
            for (key, _) in ["as", "concurrency"].iter().filter_map(|name| node.entry(name)) {
                self.reader.complain(key, "this key goes with `each`");
            }
            item_order
                .inspect(|after| self.reader.complain(after, "`after` goes with `each`, or on a branch of `parallel`"));
        }
        let name = node.get("as").and_then(|name| self.key_name(name)).unwrap_or_else(|| "item".into());
        let concurrency = self.reader.count(node.get("concurrency"), 1);
        let waits = self.reader.expression(item_order.filter(|_| has_each));
        // An `each` with a mistake still provides its item's name, so that uses of it are not reported too.
        let items = self.reader.expression(node.get("each")).or(has_each.then(|| Template::list(Vec::new())));
        (items.map(|items| Each { items, name, concurrency, after: waits }), after)
    }

    fn routes(&mut self, node: Option<&Node>) -> Vec<Route> {
        match node.map(|node| (node, &node.yaml)) {
            None => Vec::new(),
            Some((_, Yaml::List(routes))) => routes.iter().filter_map(|route| self.route(route)).collect(),
            Some((node, Yaml::Map(_))) if node.get("to").is_some() => self.route(node).into_iter().collect(),
            Some(_) => self.reader.template(node).map(|to| Route { condition: None, to }).into_iter().collect(),
        }
    }

    fn route(&mut self, node: &Node) -> Option<Route> {
        self.reader.only(node, keys::ROUTE);
        let to = node.get("to").or_else(|| self.reader.refuse(node, "a route needs `to`"));
        Some(Route { condition: self.reader.expression(node.get("if")), to: self.reader.template(to)? })
    }
}
