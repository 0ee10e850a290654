//! Reads a response's bytes into a decoder, passing on what arrives once a frame.

use std::pin::pin;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use bytes::Bytes;
use futures_util::{Stream, StreamExt, stream};
use sse_stream::SseByteStream;
use tokio::time::{Instant, sleep_until, timeout};

use super::{Decoder, faults};
use crate::config::Secrets;
use crate::run::{Delta, Ending, Fault, FaultKind};
use crate::text;

/// Deltas are merged for this long before they reach the engine.
const FRAME: Duration = Duration::from_millis(33);
/// The most bytes of one stream event, or of a reply that is not streamed.
pub const LARGEST_EVENT: usize = 16 << 20;
const LONGEST_REPLY: usize = 32 << 20;
const LONGEST_STREAM: usize = 256 << 20;

pub(super) fn silent(silence: Duration) -> Fault {
    Fault::new(FaultKind::Timeout, format!("nothing came for {}", text::span(silence.as_millis() as u64)))
}

fn dropped(error: &dyn std::error::Error) -> Fault {
    Fault::new(FaultKind::Passing, format!("the connection broke: {}", crate::http::describe(error)))
}

fn too_long(what: &str, limit: usize) -> Fault {
    Fault::new(FaultKind::Rejected, format!("{what} is over the limit of {} MiB", limit >> 20))
}

/// Reads the body of a successful response, whether or not it turns out to be a stream.
pub async fn read_response<E: std::error::Error + Send + Sync + 'static>(
    body: impl Stream<Item = Result<Bytes, E>>,
    mut decoder: Decoder,
    silence: Duration,
    secrets: &Secrets,
    mut pass_on: impl FnMut(Delta),
) -> Ending {
    let mut flush = |decoder: &mut Decoder| {
        let delta = decoder.release(secrets);
        let length = delta.text.len() + delta.thinking.len() + delta.calling.len();
        if length > 0 {
            pass_on(delta);
        }
        length
    };
    let outcome = read(body, &mut decoder, silence, &mut flush).await;
    if outcome.is_err() || !decoder.has_stopped() {
        flush(&mut decoder);
    }
    decoder.finish(outcome, secrets)
}

async fn read<E: std::error::Error + Send + Sync + 'static>(
    body: impl Stream<Item = Result<Bytes, E>>,
    decoder: &mut Decoder,
    silence: Duration,
    flush: &mut impl FnMut(&mut Decoder) -> usize,
) -> Result<(), Fault> {
    let mut body = pin!(body.fuse());
    let mut start = Vec::new();
    // Servers mislabel their replies, so the first character decides: only JSON and pages are read whole.
    while start.trim_ascii_start().first().is_none_or(|first| b"{[<".contains(first)) {
        match timeout(silence, body.next()).await.map_err(|_| silent(silence))? {
            Some(chunk) => start.extend_from_slice(&chunk.map_err(|error| dropped(&error))?),
            None if start.trim_ascii_start().starts_with(b"<") => {
                return Err(Fault::new(FaultKind::Passing, faults::page(&String::from_utf8_lossy(&start))));
            }
            None => return decoder.whole(&start),
        }
        if start.len() > LARGEST_EVENT {
            return Err(too_long("the reply", LARGEST_EVENT));
        }
    }
    read_events(stream::iter([Ok(Bytes::from(start))]).chain(body), decoder, silence, flush).await
}

async fn read_events<E: std::error::Error + Send + Sync + 'static>(
    body: impl Stream<Item = Result<Bytes, E>>,
    decoder: &mut Decoder,
    silence: Duration,
    flush: &mut impl FnMut(&mut Decoder) -> usize,
) -> Result<(), Fault> {
    let began = Instant::now();
    let (unparsed, heard_ms) = (AtomicUsize::new(0), AtomicU64::new(0));
    let metered = body.take_while(|chunk| {
        heard_ms.store(began.elapsed().as_millis() as u64, Relaxed);
        let held = unparsed.load(Relaxed) + chunk.as_ref().map_or(0, Bytes::len);
        unparsed.store(held, Relaxed);
        std::future::ready(held <= LARGEST_EVENT)
    });
    // The parser drops a last event that no blank line follows, and some servers send none.
    let mut events = pin!(SseByteStream::new(metered.chain(stream::iter([Ok(Bytes::from_static(b"\n\n"))]))));
    let mut timer = pin!(sleep_until(began + FRAME));
    let (mut is_framing, mut streamed, mut passed_on) = (true, 0, 0);
    loop {
        tokio::select! {
            biased;
            event = events.next() => {
                if unparsed.load(Relaxed) > LARGEST_EVENT {
                    return Err(too_long("one event of the stream", LARGEST_EVENT));
                }
                unparsed.store(0, Relaxed);
                let data = match event {
                    Some(Ok(event)) => event.data.unwrap_or_default(),
                    Some(Err(error)) if !decoder.has_stopped() => return Err(dropped(&error)),
                    Some(Err(_)) | None => return Ok(()),
                };
                decoder.event(&data)?;
                streamed += data.len();
                if decoder.is_done_early() {
                    return Ok(());
                } else if streamed > LONGEST_STREAM {
                    return Err(too_long("the stream", LONGEST_STREAM));
                } else if passed_on + decoder.pending() > LONGEST_REPLY {
                    return Err(too_long("the reply", LONGEST_REPLY));
                } else if !std::mem::replace(&mut is_framing, true) {
                    timer.as_mut().reset(Instant::now() + FRAME);
                }
            }
            () = &mut timer => {
                let deadline = began + Duration::from_millis(heard_ms.load(Relaxed)) + silence;
                let is_silent = Instant::now() >= deadline;
                if decoder.is_closed() || (is_silent && decoder.has_stopped()) {
                    return Ok(());
                } else if is_silent {
                    return Err(silent(silence));
                }
                passed_on += flush(decoder);
                is_framing = false;
                timer.as_mut().reset(deadline);
            }
        }
    }
}
