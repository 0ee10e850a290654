//! Writing to stdout and stderr. Nothing that a terminal would obey gets through, and a closed pipe is no error.

use std::io::{BufWriter, ErrorKind, Write};

use super::Exit;
use crate::text::{inert, inert_json};

/// A line for the person, on stderr.
pub fn tell(line: &str) {
    // With stderr gone there is nobody left to tell.
    let _ = std::io::stderr().write_all(format!("{}\n", inert(line.trim_end())).as_bytes());
}

/// Writes to stdout exactly what `write` gives.
pub fn exactly(write: impl FnOnce(&mut dyn Write) -> std::io::Result<()>) -> Exit {
    let mut out = BufWriter::with_capacity(1 << 16, std::io::stdout().lock());
    match write(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            tell(&format!("error: cannot write the output: {error}"));
            Ok(1)
        }
        _ => Ok(0),
    }
}

pub fn print(pieces: impl IntoIterator<Item = impl AsRef<str>>) -> Exit {
    exactly(|out| pieces.into_iter().try_for_each(|piece| out.write_all(inert(piece.as_ref()).as_bytes())))
}

pub fn print_line(line: &str) -> Exit {
    print([line.trim_end(), "\n"])
}

/// serde_json writes a string in whole runs of characters, so each write can be escaped alone.
struct InertJson<'w>(&'w mut dyn Write);

impl Write for InertJson<'_> {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.write_all(inert_json(&String::from_utf8_lossy(bytes)).as_bytes()).map(|()| bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        self.0.flush()
    }
}

pub fn print_json(value: &impl serde::Serialize) -> Exit {
    exactly(|out| {
        serde_json::to_writer_pretty(InertJson(out), value).map_err(Into::into).and_then(|()| out.write_all(b"\n"))
    })
}

/// A path or an argument as it would be typed in a shell.
pub fn quoted(word: &str) -> String {
    shlex::try_quote(word).map_or_else(|_| word.to_owned(), Into::into)
}
