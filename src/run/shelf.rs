//! How texts lie in memory. Most are a few bytes and a few references, so those of many texts share an allocation.

use std::sync::Arc;

use super::{Id, TextId};

const TEXTS_IN_A_PAGE: usize = 64;
/// A literal of this length keeps its own allocation, which a reply or a value may share.
const LONG: usize = 64;
/// So does a list of this many stretches, so that a copy of a page stays small.
const MANY: usize = 16;

/// A stretch of a text: where it ends, and where its bytes start in another text or, for the text's own id, in its literal.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Stretch {
    pub end: u32,
    pub text: TextId,
    pub start: u32,
}

#[derive(Clone, Copy)]
pub(super) struct Shelved<'s> {
    /// Its literal pieces, end to end.
    pub literal: &'s str,
    long: Option<&'s Arc<str>>,
    /// None, when the literal is the whole text.
    pub stretches: &'s [Stretch],
}

impl Shelved<'_> {
    pub fn shared_literal(&self) -> Arc<str> {
        self.long.cloned().unwrap_or_else(|| self.literal.into())
    }

    pub fn length(&self) -> usize {
        self.stretches.last().map_or(self.literal.len(), |last| last.end as usize)
    }

    /// The place of the stretch that holds a byte.
    pub fn place_of(&self, offset: usize) -> usize {
        self.stretches.partition_point(|stretch| stretch.end as usize <= offset)
    }

    /// Where the stretch at a place begins.
    pub fn beginning(&self, place: usize) -> usize {
        place.checked_sub(1).map_or(0, |before| self.stretches[before].end as usize)
    }
}

/// How much of each of a page's lists its texts take, up to and with one of them.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Ends {
    short: u16,
    few: u16,
    long: u8,
    many: u8,
}

#[derive(Clone, Debug, Default, PartialEq)]
struct Page {
    ends: Vec<Ends>,
    short: String,
    long: Vec<Arc<str>>,
    few: Vec<Stretch>,
    many: Vec<Arc<[Stretch]>>,
}

/// A copy shares its pages.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Shelf {
    pages: imbl::Vector<Arc<Page>>,
    length: usize,
}

impl Shelf {
    pub fn next_id(&self) -> TextId {
        self.length.into()
    }

    pub fn push(&mut self, literal: &Arc<str>, stretches: &[Stretch]) -> TextId {
        if self.length.is_multiple_of(TEXTS_IN_A_PAGE) {
            self.pages.push_back(Arc::default());
        }
        let page = Arc::make_mut(&mut self.pages[self.length / TEXTS_IN_A_PAGE]);
        if literal.len() < LONG {
            page.short.push_str(literal)
        } else {
            page.long.push(literal.clone())
        }
        if stretches.len() < MANY {
            page.few.extend(stretches)
        } else {
            page.many.push(stretches.into())
        }
        let (short, few, long, many) = (page.short.len(), page.few.len(), page.long.len(), page.many.len());
        page.ends.push(Ends { short: short as u16, few: few as u16, long: long as u8, many: many as u8 });
        if page.ends.len() == TEXTS_IN_A_PAGE {
            // A copy has no spare room.
            *page = page.clone();
        }
        self.length += 1;
        (self.length - 1).into()
    }

    pub fn get(&self, id: TextId) -> Shelved<'_> {
        let (page, place) = (&self.pages[id.index() / TEXTS_IN_A_PAGE], id.index() % TEXTS_IN_A_PAGE);
        let (from, to) = (place.checked_sub(1).map_or(Ends::default(), |before| page.ends[before]), page.ends[place]);
        let long = page.long[from.long.into()..to.long.into()].first();
        let many = page.many[from.many.into()..to.many.into()].first();
        Shelved {
            literal: long.map_or(&page.short[from.short.into()..to.short.into()], Arc::as_ref),
            long,
            stretches: many.map_or(&page.few[from.few.into()..to.few.into()], Arc::as_ref),
        }
    }
}
