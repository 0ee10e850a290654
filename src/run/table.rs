//! Typed ids, and the tables that they index. A copy of a table shares its rows, which is what makes snapshots cheap.

use std::marker::PhantomData;
use std::sync::Arc;

use nonmax::NonMaxU32;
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
        /// One number is left out, so that an `Option` of it takes no more room.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
        pub struct $name(NonMaxU32);

        impl $name {
            pub const FIRST: Self = Self(NonMaxU32::ZERO);
            pub const LAST: Self = Self(NonMaxU32::MAX);

            pub fn number(self) -> u32 {
                self.0.get()
            }
        }

        /// By its number, as recordings hold such hashes.
        impl std::hash::Hash for $name {
            fn hash<H: std::hash::Hasher>(&self, hasher: &mut H) {
                self.number().hash(hasher)
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
                self.0.fmt(out)
            }
        }

        impl From<usize> for $name {
            fn from(index: usize) -> Self {
                NonMaxU32::new(index as u32).map_or(Self::LAST, Self)
            }
        }

        impl Id for $name {
            const NOUN: &'static str = $noun;
            fn index(self) -> usize {
                self.number() as usize
            }
        }
    )*};
}

ids!(TaskId "task", CallId "call", TextId "text", VersionId "version", MessageId "message", OfferId "offer");

/// The task that runs the main flow.
pub const ROOT: TaskId = TaskId::FIRST;

/// A point in a run: how many events have happened, and the milliseconds since its start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C, packed(4))]
pub struct Moment {
    pub event: u32,
    pub ms: u64,
}

/// Rows are allocated, and copied on a write, in pages of at most this size, which as a power of two wastes no room.
const PAGE_BYTES: usize = 4096;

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
    const PAGE: usize = PAGE_BYTES / size_of::<T>();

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
        if self.length.is_multiple_of(Self::PAGE) {
            self.pages.push_back(Arc::default());
        }
        let page = Arc::make_mut(&mut self.pages[self.length / Self::PAGE]);
        // A page that was copied has no room to spare, and would double.
        page.reserve_exact(Self::PAGE - page.len());
        page.push(row);
        self.length += 1;
        (self.len() - 1).into()
    }

    pub fn get(&self, id: I) -> Option<&T> {
        self.pages.get(id.index() / Self::PAGE)?.get(id.index() % Self::PAGE)
    }

    /// Requires an id from an event to be known, so that indexing with it later is safe.
    pub(super) fn known(&self, id: I) -> Result<I, Damage> {
        if id.index() < self.len() { Ok(id) } else { Err(Damage(format!("there is no {} {}", I::NOUN, id.index()))) }
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (I, &T)> {
        let pages = self.pages.iter().enumerate();
        pages.flat_map(|(number, page)| {
            page.iter().enumerate().map(move |(place, row)| ((number * Self::PAGE + place).into(), row))
        })
    }
}

impl<I: Id, T: Clone> std::ops::Index<I> for Table<I, T> {
    type Output = T;

    fn index(&self, id: I) -> &T {
        &self.pages[id.index() / Self::PAGE][id.index() % Self::PAGE]
    }
}

impl<I: Id, T: Clone> std::ops::IndexMut<I> for Table<I, T> {
    fn index_mut(&mut self, id: I) -> &mut T {
        &mut Arc::make_mut(&mut self.pages[id.index() / Self::PAGE])[id.index() % Self::PAGE]
    }
}
