//! `each` and `parallel`: parts that start as soon as what they wait for has ended.

use std::collections::HashMap;

use super::{Engine, Progress, Queue};
use crate::run::{End, Event, Role, Stored, TaskId, TaskKind, Wait};
use crate::swarm::{self, Each, Kind, Limit, Step, Value, value};
use crate::text;

const MOST_ITEMS: usize = 1_000_000;
/// How many parts one look at a group may start.
const STARTS_A_LOOK: u32 = 256;

impl Engine {
    pub(super) fn group(&mut self, task: TaskId) -> Progress {
        let swarm = self.swarm();
        let step = self.step(&swarm, task)?;
        let is_each = self.state.tasks[task].kind == TaskKind::Each;
        match (self.state.tasks[task].plan(), &step.each, &step.kind) {
            (Some(_), ..) => {}
            (None, Some(each), _) if is_each => self.plan_items(task, each)?,
            (None, _, Kind::Parallel(branches)) => {
                let steps: Vec<&Step> = branches.iter().map(|key| &swarm.spec.steps[key]).collect();
                let place = |id: &text::Name| steps.iter().position(|step| step.id == *id).map(|place| place as u32);
                let needs = steps.iter().map(|step| step.after.iter().filter_map(place).collect()).collect();
                let parts = Stored::Value(branches.iter().map(|key| key.as_str()).collect());
                self.emit(Event::Planned { task, parts, item_name: None, needs, read: Vec::new() });
            }
            _ => return Err(Wait::error("its step has no parts").into()),
        }
        // Items that were held and have been mended go before new ones.
        if is_each && self.free_places(task) > 0 && self.queues.contains_key(&Queue::Items(task)) {
            self.thaw(Queue::Items(task));
            self.ready.push_back(task);
            return Ok(());
        }
        for _ in 0..STARTS_A_LOOK {
            let Some(plan) = self.state.tasks[task].plan() else { return Ok(()) };
            if self.state.tasks[task].progress().is_some_and(|(ended, all)| ended == all) {
                return self.finish(task, End::Done, Some(Stored::Parts), Vec::new());
            }
            let Some(index) = plan.next().filter(|_| !is_each || self.free_places(task) > 0) else {
                return Ok(());
            };
            if is_each {
                self.start_item(task, step, index);
            } else {
                let key = value::printed(&plan.parts[index as usize]);
                let branch = swarm
                    .spec
                    .steps
                    .get(&*key)
                    .ok_or_else(|| Wait::error(format!("`{key}` is not in the swarm file")))?;
                self.start_step(task, branch, Role::Branch(index));
            }
        }
        self.ready.push_back(task);
        Ok(())
    }

    fn start_item(&mut self, each: TaskId, step: &Step, index: u32) {
        let skipped_need = self.state.tasks[each].plan().and_then(|plan| {
            let mut needs = plan.needs.get(index as usize)?.iter().filter_map(|need| plan.tasks[*need as usize]);
            needs.find(|need| self.state.tasks[*need].end() != Some(&End::Done))
        });
        let item = self.start_step(each, step, Role::Item(index));
        if let Some(need) = skipped_need {
            self.give_up(item, &format!("it depends on {}, which was skipped", self.state.path(need)));
        }
    }

    /// How many more items of an `each` may run now.
    pub(super) fn free_places(&self, each: TaskId) -> u32 {
        let row = &self.state.tasks[each];
        let told = self.state.step_of(each).and_then(|step| step.each.as_ref()?.concurrency);
        let set_by_hand =
            self.state.identities(each).find_map(|who| self.state.control.limits.get(&(who, Limit::Concurrency)));
        let most = set_by_hand
            .map(|most| *most as u32)
            .or(told)
            .unwrap_or_else(|| self.count_limit(each, Limit::Concurrency).0 as u32);
        most.saturating_sub(row.open_children().saturating_sub(row.plan().map_or(0, |plan| plan.parked)))
    }

    fn plan_items(&mut self, task: TaskId, each: &Each) -> Progress {
        let list = self.state.evaluate(task, &each.items).map_err(|why| format!("in `each`: {why}"))?;
        let items = value::items(&list.value)
            .ok_or_else(|| format!("`each` needs a list, not {}", value::preview(&list.value, 80)))?;
        if items.len() > MOST_ITEMS {
            return Err(format!("`each` has {} items, over the limit of {MOST_ITEMS}", items.len()).into());
        }
        let needs = self.order(task, each, &items)?;
        let parts = self.store(&list.value);
        self.emit(Event::Planned { task, parts, item_name: Some(each.name.clone()), needs, read: list.read });
        Ok(())
    }

    /// For each item, the places of those that it waits for.
    fn order(&self, task: TaskId, each: &Each, items: &[Value]) -> Result<Vec<Vec<u32>>, String> {
        let Some(after) = &each.after else { return Ok(Vec::new()) };
        let id_of = |(index, item): (usize, &Value)| match item.get_attr("id") {
            Ok(id) if !id.is_undefined() && !id.is_none() => Ok(value::printed(&id).into_owned()),
            _ => Err(format!("with `after`, each item needs an `id`; item {index} is {}", value::preview(item, 80))),
        };
        let ids = items.iter().enumerate().map(id_of).collect::<Result<Vec<String>, _>>()?;
        let mut places = HashMap::new();
        if let Some((id, _)) = ids.iter().zip(0_u32..).find(|(id, place)| places.insert(id.as_str(), *place).is_some())
        {
            return Err(format!("the plan has two items with the id `{id}`"));
        }
        let needs_of = |(index, item): (usize, &Value)| {
            let own = |name: &str| {
                if name == &*each.name { Some(item.clone()) } else { (name == "index").then(|| index.into()) }
            };
            let blame = |why: String| format!("in the `after` of item `{}`: {why}", ids[index]);
            let wanted = self.state.evaluate_with(task, after, own).map_err(blame)?.value;
            let wanted =
                value::items(&wanted).unwrap_or_else(|| if wanted.is_none() { Vec::new() } else { vec![wanted] });
            let place = |id: &Value| {
                let id = value::printed(id);
                places.get(&*id).copied().ok_or_else(|| blame(text::unknown("item with the id", &id, &ids)))
            };
            wanted.iter().map(place).collect()
        };
        let needs = items.iter().enumerate().map(needs_of).collect::<Result<Vec<Vec<u32>>, String>>()?;
        match swarm::cycle(&needs) {
            Some(ring) => Err(format!(
                "these items wait for each other: {}",
                text::listing(ring.iter().map(|index| &ids[*index]))
            )),
            None => Ok(needs),
        }
    }
}
