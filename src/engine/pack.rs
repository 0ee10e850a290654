//! Writes a text as references to what was recorded before, so that a recording grows with what was said.

use std::collections::HashMap;
use std::sync::Arc;

use crate::run::{Packed, Piece, TaskId, TextId, Texts};
use crate::text::Name;

/// A shorter match is not worth a reference.
const SHORTEST_MATCH: usize = 48;
/// The rolling hash sees this many bytes.
const WINDOW: usize = 32;
/// A shared start or end of more pieces than this is one reference, so that a growing conversation's list stays short.
const MOST_COPIED_PIECES: usize = 4;

/// A series of texts in which each is likely to start and end as the last one did.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Thread {
    Turn(TaskId),
    Bodies(Name),
    Prompts(Name),
}

struct Literal {
    text: TextId,
    offset: usize,
    bytes: Arc<str>,
}

#[derive(Default)]
pub struct Packer {
    literals: Vec<Literal>,
    /// From the hash of a window to a literal and the end of that window in it.
    anchors: HashMap<u32, (u32, u32)>,
    latest: HashMap<Thread, (TextId, Arc<str>)>,
}

/// The next position after `from` that its content picks out, with the hash of the window that ends there.
///
/// About one in 32 is picked. Text that repeats may have none, so after a long gap every position is, for a while.
fn anchors(bytes: &[u8], from: usize) -> impl Iterator<Item = (usize, u32)> {
    let (mut hash, mut gap) = (0_u64, 0_usize);
    bytes[from..].iter().enumerate().filter_map(move |(index, byte)| {
        hash = (hash << (64 / WINDOW)).wrapping_add((u64::from(*byte) + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15));
        let mixed = (hash.wrapping_mul(0xff51_afd7_ed55_8ccd) >> 32) as u32;
        gap = if mixed >> 27 == 0 { 0 } else { gap + 1 };
        (index >= WINDOW - 1 && (gap == 0 || (160..416).contains(&gap))).then_some((from + index + 1, mixed))
    })
}

fn shared_start(a: &[u8], b: &[u8]) -> usize {
    let blocks = a.chunks_exact(64).zip(b.chunks_exact(64)).take_while(|(a, b)| a == b).count() * 64;
    blocks + a[blocks..].iter().zip(&b[blocks..]).take_while(|(a, b)| a == b).count()
}

fn shared_end(a: &[u8], b: &[u8]) -> usize {
    let blocks = a.rchunks_exact(64).zip(b.rchunks_exact(64)).take_while(|(a, b)| a == b).count() * 64;
    blocks
        + a[..a.len() - blocks].iter().rev().zip(b[..b.len() - blocks].iter().rev()).take_while(|(a, b)| a == b).count()
}

fn refer(texts: &Texts, text: TextId, start: usize, end: usize, pieces: &mut Vec<Piece>) {
    let reference =
        |(text, start, end): (TextId, usize, usize)| Piece::Earlier(text, start as u32, (end - start) as u32);
    let origins: Vec<Piece> = texts.pieces(text, start, end).take(MOST_COPIED_PIECES + 1).map(reference).collect();
    if origins.len() > MOST_COPIED_PIECES { pieces.push(reference((text, start, end))) } else { pieces.extend(origins) }
}

impl Packer {
    /// Packs the text that will be the next in `texts`. The first of `threads` that has a text is compared with it.
    pub fn pack(&mut self, texts: &Texts, text: &Arc<str>, threads: &[Thread]) -> Packed {
        let id = texts.next_id();
        let (mut pieces, mut start, mut end) = (Vec::new(), 0, text.len());
        let mut tail = Vec::new();
        if let Some((last_id, last)) = threads.iter().find_map(|thread| self.latest.get(thread)) {
            let head = text.floor_char_boundary(shared_start(text.as_bytes(), last.as_bytes()));
            if head >= SHORTEST_MATCH {
                refer(texts, *last_id, 0, head, &mut pieces);
                start = head;
            }
            let foot = text.ceil_char_boundary(end - shared_end(&text.as_bytes()[start..], last.as_bytes()));
            if end - foot >= SHORTEST_MATCH {
                refer(texts, *last_id, last.len() - (end - foot), last.len(), &mut tail);
                end = foot;
            }
        }
        while let Some((from, to, piece)) = self.find(&text[..end], start) {
            pieces.extend((start < from).then(|| Piece::Literal(text[start..from].into())));
            pieces.push(piece);
            start = to;
        }
        self.latest.extend(threads.iter().map(|thread| (thread.clone(), (id, text.clone()))));
        if pieces.is_empty() && tail.is_empty() {
            self.learn(id, 0, text);
            return Packed::Literal(text.clone());
        }
        pieces.extend((start < end).then(|| Piece::Literal(text[start..end].into())));
        pieces.append(&mut tail);
        let mut offset = 0;
        for piece in &pieces {
            if let Piece::Literal(bytes) = piece {
                self.learn(id, offset, bytes);
            }
            offset += piece.length();
        }
        Packed::Pieces(pieces)
    }

    /// The first stretch of `text` after `start` that was recorded before.
    fn find(&self, text: &str, start: usize) -> Option<(usize, usize, Piece)> {
        let bytes = text.as_bytes();
        anchors(bytes, start).find_map(|(at, hash)| {
            let &(literal, there) = self.anchors.get(&hash)?;
            let Literal { text: source, offset, bytes: known } = &self.literals[literal as usize];
            let (before, after) = known.as_bytes().split_at(there as usize);
            let from = text.ceil_char_boundary(at - shared_end(&bytes[start..at], before));
            let to = text.floor_char_boundary(at + shared_start(&bytes[at..], after));
            (to >= from + SHORTEST_MATCH).then(|| {
                (from, to, Piece::Earlier(*source, (offset + there as usize + from - at) as u32, (to - from) as u32))
            })
        })
    }

    /// Makes bytes that stand at `offset` in a recorded text findable.
    pub fn learn(&mut self, text: TextId, offset: usize, bytes: &Arc<str>) {
        let (literal, known) = (self.literals.len() as u32, self.anchors.len());
        for (at, hash) in anchors(bytes.as_bytes(), 0) {
            self.anchors.entry(hash).or_insert((literal, at as u32));
        }
        if self.anchors.len() > known {
            self.literals.push(Literal { text, offset, bytes: bytes.clone() });
        }
    }

    pub fn forget(&mut self, task: TaskId) {
        self.latest.remove(&Thread::Turn(task));
    }
}
