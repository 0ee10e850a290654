//! Long texts, kept as literal pieces and references to earlier texts, so that what is re-sent is stored once.

use std::sync::{Arc, Mutex, PoisonError};

use serde::de::{Deserializer, Error, SeqAccess, Visitor};
use serde::{Deserialize, Serialize};

use super::shelf::{Shelf, Stretch};
use super::{Damage, TextId};

/// The most that one text may expand to.
pub const LONGEST_TEXT: usize = 64 << 20;
/// The most references that are followed to expand one text.
const MOST_STEPS: usize = 4 << 20;

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Piece {
    Literal(Arc<str>),
    /// A text, a byte offset in it and a length.
    Earlier(TextId, u32, u32),
}

impl Piece {
    pub fn length(&self) -> usize {
        match self {
            Self::Literal(text) => text.len(),
            Self::Earlier(_, _, length) => *length as usize,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Packed {
    Literal(Arc<str>),
    Pieces(Vec<Piece>),
}

/// Reads a string or a list in one pass; a derived reader for an untagged enum would buffer it and try each form.
macro_rules! string_or_list {
    ($kind:ident, $list:ident => $from_list:expr) => {
        impl<'de> Deserialize<'de> for $kind {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                struct Either;

                impl<'de> Visitor<'de> for Either {
                    type Value = $kind;

                    fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
                        formatter.write_str("text, or pieces of text")
                    }

                    fn visit_str<E: Error>(self, text: &str) -> Result<$kind, E> {
                        Ok($kind::Literal(text.into()))
                    }

                    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<$kind, A::Error> {
                        let $list = items;
                        $from_list
                    }
                }

                deserializer.deserialize_any(Either)
            }
        }
    };
}

string_or_list!(Piece, parts => {
    let (text, start, length) = Deserialize::deserialize(serde::de::value::SeqAccessDeserializer::new(parts))?;
    Ok(Piece::Earlier(text, start, length))
});
string_or_list!(Packed, list => {
    let mut list = list;
    let pieces: Vec<Piece> = std::iter::from_fn(|| list.next_element().transpose()).take(MOST_STEPS).collect::<Result<_, _>>()?;
    if pieces.len() < MOST_STEPS { Ok(Packed::Pieces(pieces)) } else { Err(Error::custom("a text has too many pieces")) }
});

/// About the memory that a value takes once its text is read.
fn weight(text: &str, is_json: bool) -> usize {
    text.len() + if is_json { 64 * memchr::memchr3_iter(b'[', b'{', b',', text.as_bytes()).count() } else { 0 }
}

/// Every text of a run, numbered in the order of the events that carry one.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Texts {
    stored: Shelf,
    literal_bytes: usize,
    /// What has been expanded to stay in memory, as values are.
    kept_bytes: usize,
}

impl Texts {
    pub fn next_id(&self) -> TextId {
        self.stored.next_id()
    }

    pub(super) fn add(&mut self, packed: &Packed) -> Result<TextId, Damage> {
        let (literal, stretches) = match packed {
            Packed::Literal(text) => (text.clone(), Vec::new()),
            Packed::Pieces(pieces) => self.join(pieces)?,
        };
        self.literal_bytes += literal.len();
        Ok(self.stored.push(&literal, &stretches))
    }

    fn join(&self, pieces: &[Piece]) -> Result<(Arc<str>, Vec<Stretch>), Damage> {
        let (mut literals, mut stretches) = (Vec::new(), Vec::with_capacity(pieces.len()));
        let (mut end, mut literal_end) = (0, 0);
        for piece in pieces {
            end += piece.length();
            if end > LONGEST_TEXT {
                return Err(Damage(format!("a text expands past the limit of {} MiB", LONGEST_TEXT >> 20)));
            }
            let (text, start) = match piece {
                Piece::Literal(text) => {
                    literals.push(text);
                    literal_end += text.len();
                    (self.next_id(), (literal_end - text.len()) as u32)
                }
                Piece::Earlier(text, ..) if *text >= self.next_id() => {
                    return Err(Damage(format!("there is no text {text}")));
                }
                Piece::Earlier(text, start, _) if *start as usize + piece.length() > self.length(*text) => {
                    return Err(Damage(format!("a reference runs past the end of text {text}")));
                }
                Piece::Earlier(text, start, _) => (*text, *start),
            };
            stretches.push(Stretch { end: end as u32, text, start });
        }
        let literal = match literals[..] {
            [] => Arc::default(),
            [only] => only.clone(),
            _ => literals.into_iter().map(|text| &**text).collect::<String>().into(),
        };
        Ok((literal, stretches))
    }

    /// Whether a value with this text may still be stored by reference, which costs a reader memory that the file does not show.
    pub fn may_keep(&self, text: &str, is_json: bool) -> bool {
        self.kept_bytes + weight(text, is_json) <= (128 << 20) + 16 * self.literal_bytes
    }

    /// Adds a text and expands it for good.
    pub(super) fn keep(&mut self, packed: &Packed, is_json: bool) -> Result<Arc<str>, Damage> {
        let id = self.add(packed)?;
        let text = self.get(id);
        if let Packed::Pieces(_) = packed {
            if !self.may_keep(&text, is_json) {
                return Err(Damage("values expand to far more than the recording holds".to_owned()));
            }
            self.kept_bytes += weight(&text, is_json);
        }
        Ok(text)
    }

    pub fn length(&self, id: TextId) -> usize {
        self.stored.get(id).length()
    }

    /// The pieces that make up a range of a text, cut to fit. A literal one comes as a reference to the text itself.
    pub fn pieces(
        &self,
        id: TextId,
        start: usize,
        end: usize,
    ) -> impl DoubleEndedIterator<Item = (TextId, usize, usize)> {
        let stored = self.stored.get(id);
        let last = stored.stretches.partition_point(|stretch| (stretch.end as usize) < end);
        let cut = move |place: usize| {
            let (stretch, begins) = (stored.stretches[place], stored.beginning(place));
            let (from, to) = (start.max(begins), end.min(stretch.end as usize));
            let there = |here: usize| if stretch.text == id { here } else { stretch.start as usize + here - begins };
            (stretch.text, there(from), there(to))
        };
        let whole = stored.stretches.is_empty().then_some((id, start, end));
        (stored.place_of(start)..stored.stretches.len().min(last + 1)).map(cut).chain(whole)
    }

    pub fn get(&self, id: TextId) -> Arc<str> {
        let stored = self.stored.get(id);
        if stored.stretches.is_empty() {
            return stored.shared_literal();
        }
        let mut bytes = Vec::with_capacity(stored.length());
        let mut pending = vec![(id, 0, stored.length())];
        for _ in 0..MOST_STEPS {
            let Some((text, start, end)) = pending.pop() else { return String::from_utf8_lossy(&bytes).into() };
            match self.literal(text, start, end) {
                Some(literal) => bytes.extend_from_slice(literal),
                None => pending.extend(self.pieces(text, start, end).rev().filter(|(_, from, to)| from < to)),
            }
        }
        "[this text has more references than a recording may hold]".into()
    }

    /// A range that lies within one literal piece.
    fn literal(&self, id: TextId, start: usize, end: usize) -> Option<&[u8]> {
        let stored = self.stored.get(id);
        if start == end || stored.stretches.is_empty() {
            return Some(stored.literal.as_bytes().get(start..end).unwrap_or_default());
        }
        let place = stored.place_of(start);
        let stretch =
            stored.stretches.get(place).filter(|stretch| stretch.text == id && end <= stretch.end as usize)?;
        let from = stretch.start as usize + start - stored.beginning(place);
        stored.literal.as_bytes().get(from..from + end - start)
    }
}

/// Text that is still arriving. Snapshots share one buffer and each keeps only its length, so none copies the text.
#[derive(Clone, Debug, Default)]
pub struct Growing {
    buffer: Arc<Mutex<String>>,
    length: usize,
}

impl Growing {
    pub(super) fn push(&mut self, more: &str) {
        let mut buffer = self.buffer.lock().unwrap_or_else(PoisonError::into_inner);
        if buffer.len() == self.length {
            buffer.push_str(more);
        } else if !buffer[self.length..].starts_with(more) {
            let own = [&buffer[..self.length], more].concat();
            drop(buffer);
            self.buffer = Arc::new(Mutex::new(own));
        }
        self.length += more.len();
    }

    pub fn read<T>(&self, reader: impl FnOnce(&str) -> T) -> T {
        reader(&self.buffer.lock().unwrap_or_else(PoisonError::into_inner)[..self.length])
    }
}

impl PartialEq for Growing {
    fn eq(&self, other: &Self) -> bool {
        let own = self.read(str::to_owned);
        other.read(|text| text == own)
    }
}
