//! Typed ids, and the tables that they index. A copy of a table shares its rows, which is what makes snapshots cheap.

use std::marker::PhantomData;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// An event that does not fit the events before it.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Damage(pub String);

pub trait Id: Copy + From<usize> {
    const NOUN: &'static str;
    fn index(self) -> usize;
}

macro_rules! ids {
    ($($name:ident $noun:literal),*) => {$(
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub struct $name(pub u32);

        impl From<usize> for $name {
            fn from(index: usize) -> Self {
                Self(index as u32)
            }
        }

        impl Id for $name {
            const NOUN: &'static str = $noun;
            fn index(self) -> usize {
                self.0 as usize
            }
        }
    )*};
}

ids!(TaskId "task", CallId "call", TextId "text", VersionId "version", MessageId "message", OfferId "offer");

/// The task that runs the main flow.
pub const ROOT: TaskId = TaskId(0);

/// A point in a run: how many events have happened, and the milliseconds since its start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Moment {
    pub event: u32,
    pub ms: u64,
}

/// Rows are allocated, and copied on a write, this many at a time.
const PAGE: usize = 16;

#[derive(Debug, PartialEq)]
pub struct Table<I, T> {
    pages: imbl::Vector<Arc<Vec<T>>>,
    length: usize,
    ids: PhantomData<I>,
}

impl<I, T> Default for Table<I, T> {
    fn default() -> Self {
        Self { pages: imbl::Vector::new(), length: 0, ids: PhantomData }
    }
}

impl<I, T> Clone for Table<I, T> {
    fn clone(&self) -> Self {
        Self { pages: self.pages.clone(), length: self.length, ids: PhantomData }
    }
}

impl<I: Id, T: Clone> Table<I, T> {
    pub fn len(&self) -> usize {
        self.length
    }

    pub fn is_empty(&self) -> bool {
        self.length == 0
    }

    /// The id that the next row will have.
    pub fn next_id(&self) -> I {
        self.len().into()
    }

    pub(super) fn push(&mut self, row: T) -> I {
        if self.length.is_multiple_of(PAGE) {
            self.pages.push_back(Arc::new(Vec::with_capacity(PAGE)));
        }
        Arc::make_mut(&mut self.pages[self.length / PAGE]).push(row);
        self.length += 1;
        (self.len() - 1).into()
    }

    pub fn get(&self, id: I) -> Option<&T> {
        self.pages.get(id.index() / PAGE)?.get(id.index() % PAGE)
    }

    /// Requires an id from an event to be known, so that indexing with it later is safe.
    pub(super) fn known(&self, id: I) -> Result<I, Damage> {
        if id.index() < self.len() { Ok(id) } else { Err(Damage(format!("there is no {} {}", I::NOUN, id.index()))) }
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (I, &T)> {
        let pages = self.pages.iter().enumerate();
        pages.flat_map(|(number, page)| {
            page.iter().enumerate().map(move |(place, row)| ((number * PAGE + place).into(), row))
        })
    }
}

impl<I: Id, T: Clone> std::ops::Index<I> for Table<I, T> {
    type Output = T;

    fn index(&self, id: I) -> &T {
        &self.pages[id.index() / PAGE][id.index() % PAGE]
    }
}

impl<I: Id, T: Clone> std::ops::IndexMut<I> for Table<I, T> {
    fn index_mut(&mut self, id: I) -> &mut T {
        &mut Arc::make_mut(&mut self.pages[id.index() / PAGE])[id.index() % PAGE]
    }
}
