//! Recordings: JSON Lines with a header. How they are written, read, sought in, found and trusted.

mod catalogue;
mod reader;
mod timeline;
mod writer;

pub use catalogue::{Summary, is_trusted, locate, new_id, runs, spent_this_month};
pub use reader::{Position, Reader, Recording};
pub use timeline::{Playhead, Timeline};
pub use writer::{Syncer, Writer};
