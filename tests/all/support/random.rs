//! Random nested swarms, each with the result that evaluating it one step after another gives.

use fastrand::Rng;
use serde_json::{Value as Json, json};
use swarm_tui::run::Reply;

use super::request::Request;
use super::{calls, says, swarm};

enum Kind {
    Agent,
    Delegate,
    Tools,
    Team,
    Value,
    Flow(Vec<Step>),
    /// With whether each branch waits for the one before it.
    Parallel(Vec<Step>, bool),
}

struct Step {
    id: String,
    kind: Kind,
    items: Option<usize>,
    laps: usize,
    /// A step that never runs stands before it.
    after_omitted: bool,
}

fn digest(text: &str) -> String {
    format!("{:08x}", xxhash_rust::xxh3::xxh3_64(text.as_bytes()) as u32)
}

/// Every reply depends on the request alone, so the order of calls cannot matter.
pub fn model(request: &Request) -> Reply {
    let own = digest(request.prompt().split("\n\n").next().unwrap());
    match (request.agent.as_str(), request.results.is_empty()) {
        ("boss", true) => {
            calls(&[0, 1].map(|n| ("delegate", json!({ "agent": "worker", "task": format!("{own}{n}") }))))
        }
        ("boss", false) => says(&request.results.concat()),
        ("clerk", true) => {
            calls(&[("read_file", json!({ "path": "none" })), ("board_read", json!({ "key": "start" }))])
        }
        ("chair", true) => calls(&[("send", json!({ "to": "all", "text": "views?" }))]),
        _ => says(&own),
    }
}

fn steps(rng: &mut Rng, depth: usize, count: &mut usize) -> Vec<Step> {
    let step = |_| {
        *count += 1;
        let id = format!("s{count}");
        let kind = match rng.usize(..if depth > 0 { 10 } else { 6 }) {
            0 | 1 => Kind::Agent,
            2 => Kind::Delegate,
            3 => Kind::Tools,
            4 => Kind::Team,
            5 => Kind::Value,
            6 | 7 => Kind::Flow(steps(rng, depth - 1, count)),
            _ => Kind::Parallel(steps(rng, depth - 1, count), rng.bool()),
        };
        Step {
            id,
            kind,
            items: (rng.usize(..4) == 0).then(|| rng.usize(..4)),
            laps: 1 + usize::from(rng.usize(..5) == 0),
            after_omitted: rng.usize(..6) == 0,
        }
    };
    (0..1 + depth.min(1) + usize::from(depth == 0)).map(step).collect()
}

impl Step {
    /// `input` is the name that it reads.
    fn json(&self, input: &str) -> Json {
        let (id, item) = (&self.id, format!("{}_item", self.id));
        let (input, prompt) =
            (if self.items.is_some() { &item } else { input }, |name| format!("{id} {{{{ {name} }}}}"));
        let mut step = match &self.kind {
            Kind::Agent => json!({ "agent": "worker", "prompt": prompt(input) }),
            Kind::Delegate => json!({ "agent": "boss", "prompt": prompt(input) }),
            Kind::Tools => json!({ "agent": "clerk", "prompt": prompt(input) }),
            Kind::Team => json!({ "team": ["chair", "worker", "clerk"], "prompt": prompt(input) }),
            Kind::Value => json!({ "value": format!("[{input}, '{id}']") }),
            Kind::Flow(steps) => json!({ "steps": flow_json(steps, input) }),
            Kind::Parallel(branches, chained) => {
                let branch = |(index, branch): (usize, &Step)| match index.checked_sub(1).filter(|_| *chained) {
                    Some(before) => with(branch.whole(&branches[before].id), "after", json!([branches[before].id])),
                    None => branch.whole(input),
                };
                json!({ "parallel": branches.iter().enumerate().map(branch).collect::<Json>() })
            }
        };
        step["id"] = id.as_str().into();
        step
    }

    fn whole(&self, input: &str) -> Json {
        let Some(count) = self.items else { return self.json(input) };
        let items: Vec<String> = (0..count).map(|index| format!("[{input}, {index}]")).collect();
        with(
            with(
                with(self.json(input), "each", format!("[{}]", items.join(", ")).into()),
                "as",
                format!("{}_item", self.id).into(),
            ),
            "concurrency",
            2.into(),
        )
    }

    fn evaluate(&self, input: &Json) -> Json {
        let once = |input: &Json| {
            let own =
                digest(&format!("{} {}", self.id, input.as_str().map_or_else(|| input.to_string(), str::to_owned)));
            match &self.kind {
                Kind::Agent | Kind::Tools | Kind::Team => own.into(),
                Kind::Delegate => [0, 1].map(|n| digest(&format!("{own}{n}"))).concat().into(),
                Kind::Value => json!([input, self.id]),
                Kind::Flow(steps) => flow_value(steps, input),
                Kind::Parallel(branches, chained) => {
                    let mut before = input.clone();
                    let branch = |branch: &Step| {
                        before = branch.evaluate(if *chained { &before } else { input });
                        (branch.id.clone(), before.clone())
                    };
                    branches.iter().map(branch).collect()
                }
            }
        };
        self.items.map_or_else(|| once(input), |count| (0..count).map(|index| once(&json!([input, index]))).collect())
    }
}

fn with(mut step: Json, key: &str, value: Json) -> Json {
    step[key] = value;
    step
}

/// A step with laps appends each to a list, which the next step reads.
fn flow_json(steps: &[Step], input: &str) -> Vec<Json> {
    let (mut all, mut input) = (Vec::new(), input.to_owned());
    for step in steps {
        let id = &step.id;
        all.extend(
            step.after_omitted
                .then(|| json!({ "id": format!("{id}_never"), "if": "false", "fail": "it ran", "next": "end" })),
        );
        all.push(step.whole(&input));
        input = id.clone();
        if step.laps > 1 {
            let again = json!([{ "if": format!("visits.{id} < {}", step.laps), "to": id }]);
            all.push(json!({ "id": format!("{id}_note"), "value": id, "append": format!("{id}_laps"), "next": again }));
            all.push(json!({ "id": format!("{id}_all"), "value": format!("{id}_laps") }));
            input = format!("{id}_all");
        }
    }
    all
}

fn flow_value(steps: &[Step], input: &Json) -> Json {
    steps.iter().fold(input.clone(), |input, step| {
        if step.laps > 1 { (0..step.laps).map(|_| step.evaluate(&input)).collect() } else { step.evaluate(&input) }
    })
}

/// A swarm file and its result.
pub fn generate(seed: u64) -> (String, Json) {
    let mut rng = Rng::with_seed(seed);
    let steps = steps(&mut rng, 2, &mut 0);
    let all: Json = [json!({ "id": "start", "value": "'go'" })].into_iter().chain(flow_json(&steps, "start")).collect();
    let agents = ["worker", "boss delegates: [worker]", "clerk tools: [read_file, board_read]", "chair"];
    let model = ["lab/big", "claude/any", "gpt/any"][rng.usize(..3)];
    let text = swarm(&agents, &format!("limits: {{ concurrency: {}, cost: 1000 }}\nsteps: {all}", rng.usize(1..6)));
    (text.replace("lab/big", model), flow_value(&steps, &"go".into()))
}
