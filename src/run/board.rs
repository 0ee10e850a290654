//! The blackboard: every version of every key.

use std::sync::Arc;

use minijinja::value::{Enumerator, Object, ObjectRepr};

use super::state::interned;
use super::task::put;
use super::{Moment, State, TaskId, VersionId};
use crate::swarm::{Value, value};
use crate::text::Name;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Writer {
    /// An input, an item or a sibling's value.
    Given,
    Person,
    Task(TaskId),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Version {
    /// The task whose key it is.
    pub scope: TaskId,
    pub key: Name,
    pub value: Value,
    pub number: u32,
    pub previous: Option<VersionId>,
    pub writer: Writer,
    /// The agents whose work is in it.
    pub authors: Arc<[Name]>,
    pub at: Moment,
}

/// A list that shares its items with the version before it.
#[derive(Debug)]
struct Appended(imbl::Vector<Value>);

impl Object for Appended {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Seq
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        self.0.get(key.as_usize()?).cloned()
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Seq(self.0.len())
    }
}

pub(super) type Authors = smallvec::SmallVec<[Name; 4]>;

pub(super) fn union<'a>(groups: impl IntoIterator<Item = &'a [Name]>) -> Authors {
    let mut names = Authors::new();
    for name in groups.into_iter().flatten() {
        if !names.contains(name) {
            names.push(name.clone());
        }
    }
    names
}

impl State {
    pub(super) fn write(&mut self, scope: TaskId, key: &Name, value: Value, writer: Writer, authors: Authors) {
        let previous = self.tasks[scope].key(key);
        let number = previous.map_or(1, |previous| self.versions[previous].number + 1);
        let (key, authors) = (self.shared(key), self.shared_authors(authors));
        let version = Version { scope, key: key.clone(), value, number, previous, writer, authors, at: self.now };
        let id = self.versions.push(version);
        put(&mut self.tasks[scope].group_mut().keys, &key, id);
    }

    pub(super) fn append(&mut self, scope: TaskId, key: &Name, item: Value, writer: TaskId) {
        let before = self.tasks[scope].key(key).map(|id| &self.versions[id]);
        let mut list =
            before.map_or_else(imbl::Vector::new, |before| match before.value.downcast_object_ref::<Appended>() {
                Some(shared) => shared.0.clone(),
                None => value::items(&before.value).unwrap_or_default().into(),
            });
        list.push_back(item);
        let authors = union(before.map(|before| &*before.authors).into_iter().chain([self.authors(writer)]));
        self.write(scope, key, Value::from_object(Appended(list)), Writer::Task(writer), authors);
    }

    /// The agents whose work is in a task's value.
    pub fn authors(&self, task: TaskId) -> &[Name] {
        let task = &self.tasks[task];
        if task.agent.is_some() { task.agent.as_slice() } else { task.deed.as_ref().map_or(&[], |deed| &deed.authors) }
    }

    pub(super) fn authors_of(&self, read: &[VersionId]) -> Authors {
        union(read.iter().map(|id| &*self.versions[*id].authors))
    }

    /// The one copy of a list of authors, since most versions have the same few.
    pub(super) fn shared_authors(&mut self, authors: Authors) -> Arc<[Name]> {
        interned(&mut self.author_lists, &authors[..], || authors[..].into())
    }

    /// A key's versions, newest first.
    pub fn lineage(&self, newest: VersionId) -> impl Iterator<Item = VersionId> {
        std::iter::successors(Some(newest), |id| self.versions[*id].previous)
    }
}
