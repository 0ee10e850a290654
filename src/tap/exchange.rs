//! One model request of a tapped program: it waits for the engine's word, goes upstream, and is read on its way back.

use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use async_compression::tokio::bufread::{BrotliDecoder, GzipDecoder, ZlibDecoder, ZstdDecoder};
use axum::body::Body;
use axum::http::{StatusCode, header};
use axum::response::Response;
use bytes::Bytes;
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use tokio::io::AsyncRead;
use tokio::sync::mpsc::{UnboundedReceiver, channel, unbounded_channel};
use tokio::sync::{Mutex, OwnedMutexGuard, oneshot};
use tokio_util::io::{ReaderStream, StreamReader};

use super::proxy::{Outbound, like, refusal};
use super::request::Inspected;
use super::{Shared, Slot, playback};
use crate::config::{Protocol, Secrets};
use crate::provider::{self, Decoder};
use crate::run::{CallId, Effect, Ending, Fault, FaultKind, Intercept, ModelCall, Outcome, TaskId};
use crate::runtime::Handle;
use crate::text::Name;

/// The program has its own timeouts, and the tap adds none.
const NEVER: Duration = Duration::from_secs(365 * 86_400);

type Orders = OwnedMutexGuard<UnboundedReceiver<Effect>>;
type Chunks<'a> = Pin<Box<dyn Stream<Item = std::io::Result<Bytes>> + Send + 'a>>;

pub(super) struct Exchange {
    pub shared: Arc<Shared>,
    pub handle: Handle,
    pub secrets: Arc<Secrets>,
    pub protocol: Protocol,
    pub model: Name,
    pub original: Bytes,
    /// The body with any key blanked.
    pub recorded: Arc<str>,
}

/// A call that has gone upstream. However its work is dropped, the engine hears that it has ended.
struct InFlight {
    shared: Arc<Shared>,
    handle: Handle,
    task: TaskId,
    call: Option<CallId>,
}

impl InFlight {
    fn end(&mut self, ending: Ending) {
        self.call
            .take()
            .into_iter()
            .for_each(|call| self.handle.outcome(Outcome::Called(call, Box::new(ending.clone()))));
    }
}

impl Drop for InFlight {
    fn drop(&mut self) {
        self.end(Ending { result: Err(Fault::new(FaultKind::Cut, "the program hung up")), usage: None, charged: None });
        self.shared.ledger().slots.remove(&self.task);
    }
}

/// What the decoders read: the bytes that the program gets, with any compression undone.
fn decoded<'a>(encoding: &str, chunks: Chunks<'a>) -> Chunks<'a> {
    let reader: Pin<Box<dyn AsyncRead + Send + 'a>> = match encoding {
        "gzip" => Box::pin(GzipDecoder::new(StreamReader::new(chunks))),
        "deflate" => Box::pin(ZlibDecoder::new(StreamReader::new(chunks))),
        "br" => Box::pin(BrotliDecoder::new(StreamReader::new(chunks))),
        "zstd" => Box::pin(ZstdDecoder::new(StreamReader::new(chunks))),
        _ => return chunks,
    };
    Box::pin(ReaderStream::new(reader))
}

async fn order(orders: &mut Orders, is_it: fn(&Effect) -> bool) {
    while orders.recv().await.is_some_and(|effect| !is_it(&effect)) {}
}

impl Exchange {
    /// The task for this request: a held one whose client timed out and has come back, or else a new one.
    async fn claim(
        &self,
        agent: &Name,
        handoffs: Vec<(Name, Arc<str>)>,
        inspected: Inspected,
    ) -> Option<(TaskId, Orders)> {
        let digest = Some(xxhash_rust::xxh3::xxh3_128(&self.original));
        let abandoned = |(task, slot): (&TaskId, &Slot)| {
            Some((*task, (slot.digest == digest).then(|| slot.orders.clone().try_lock_owned().ok())??))
        };
        if let Some(found) = self.shared.ledger().slots.iter().find_map(abandoned) {
            return Some(found);
        }
        let (sender, receiver) = unbounded_channel();
        let orders = Arc::new(Mutex::new(receiver));
        let (held, (told, task)) = (orders.clone().try_lock_owned().ok()?, oneshot::channel());
        let (agent, model, body, shared) =
            (agent.clone(), self.model.clone(), self.recorded.clone(), self.shared.clone());
        let request = Intercept {
            agent,
            protocol: self.protocol,
            model,
            body,
            gist: inspected.gist,
            prompt: inspected.prompt,
            results: inspected.results,
            handoffs,
        };
        self.handle.with_engine(move |engine, now| {
            let task = engine.intercept(now, request);
            shared.ledger().slots.insert(task, Slot { sender, orders, digest });
            // The client may have gone already, which leaves the request for its retry.
            let _ = told.send(task);
        });
        Some((task.await.ok()?, held))
    }

    pub async fn serve(self, mut outbound: Outbound, named: Option<String>, inspected: Inspected) -> Response {
        let (agent, handoffs) = self.shared.ledger().agents.identify(named.as_deref(), &inspected);
        let (model, streams) = (inspected.model.clone(), inspected.streams);
        let stopping = || refusal(StatusCode::SERVICE_UNAVAILABLE, "the tap is stopping");
        let Some((task, mut orders)) = self.claim(&agent, handoffs, inspected).await else { return stopping() };
        let first = orders.recv().await;
        self.shared.ledger().slots.entry(task).and_modify(|slot| slot.digest = None);
        let mut flight = InFlight { shared: self.shared.clone(), handle: self.handle.clone(), task, call: None };
        let call = match first {
            Some(Effect::Call(call)) => call,
            Some(Effect::Answer { answer: Ok((reply, usage)), .. }) => {
                self.shared.ledger().agents.hear(&agent, &reply.text, &reply);
                return playback::response(self.protocol, streams, &model, task, &reply, &usage);
            }
            Some(Effect::Answer { answer: Err(why), .. }) => return refusal(StatusCode::BAD_REQUEST, &why),
            _ => return stopping(),
        };
        flight.call = Some(call.call);
        let body = if call.body == self.recorded {
            self.original.clone()
        } else {
            outbound.headers.remove(header::CONTENT_LENGTH);
            call.body.to_string().into()
        };
        let sent = tokio::select! {
            sent = outbound.send(&self.shared, body.into()) => sent,
            () = order(&mut orders, |effect| matches!(effect, Effect::Cancel(_))) => Err(("a person interrupted this request".to_owned(), true)),
        };
        match sent {
            Ok(response) => self.relay(agent, call, flight, orders, response),
            Err((why, may_have_arrived)) => {
                let refused = Ending::refused(Fault::new(FaultKind::Passing, &why));
                flight.end(Ending { usage: refused.usage.filter(|_| !may_have_arrived), ..refused });
                refusal(StatusCode::BAD_GATEWAY, &why)
            }
        }
    }

    /// Passes each chunk to the program as it comes, and reads it at the same time.
    fn relay(
        self,
        agent: Name,
        call: ModelCall,
        mut flight: InFlight,
        mut orders: Orders,
        response: reqwest::Response,
    ) -> Response {
        let (to_program, mut from_upstream) =
            channel::<std::io::Result<Bytes>>(if call.withholds { 1 << 24 } else { 64 });
        let (release, released) = oneshot::channel::<()>();
        let (around, status, headers, withholds) =
            (like(&response), response.status(), response.headers().clone(), call.withholds);
        tokio::spawn(async move {
            let mut chunks = Box::pin(
                response
                    .bytes_stream()
                    .map_err(std::io::Error::other)
                    .then(async |chunk: std::io::Result<Bytes>| {
                        let copy = chunk
                            .as_ref()
                            .map(Bytes::clone)
                            .map_err(|error| std::io::Error::other(crate::http::describe(error)));
                        // A program that has hung up is noticed below.
                        let _ = to_program.send(chunk).await;
                        copy
                    })
                    .fuse(),
            );
            let work = async {
                let encoding = headers
                    .get(header::CONTENT_ENCODING)
                    .and_then(|encoding| encoding.to_str().ok())
                    .unwrap_or_default();
                let ending =
                    self.read(&agent, call.call, status, &headers, decoded(encoding, Box::pin(&mut chunks))).await;
                flight.end(ending);
                while chunks.next().await.is_some() {}
            };
            let mut is_released = !withholds;
            let cancelled = async {
                while let Some(effect) = orders.recv().await.filter(|effect| !matches!(effect, Effect::Cancel(_))) {
                    is_released |= matches!(effect, Effect::Release(_));
                }
            };
            tokio::select! {
                biased;
                () = work => {}
                () = cancelled => return drop(to_program.try_send(Err(std::io::Error::other("interrupted")))),
                () = to_program.closed() => return,
            }
            if !is_released {
                order(&mut orders, |effect| matches!(effect, Effect::Release(_))).await;
            }
            drop(release);
        });
        let gate = stream::once(async move { drop(if withholds { released.await } else { Ok(()) }) });
        let mut rest = Some(stream::poll_fn(move |context| from_upstream.poll_recv(context)));
        around(Body::from_stream(gate.flat_map(move |()| stream::iter(rest.take()).flatten())))
    }

    async fn read(
        &self,
        agent: &Name,
        call: CallId,
        status: StatusCode,
        headers: &header::HeaderMap,
        mut chunks: Chunks<'_>,
    ) -> Ending {
        if !status.is_success() {
            let mut body = Vec::new();
            while body.len() < 1 << 16
                && let Some(Ok(chunk)) = chunks.next().await
            {
                body.extend_from_slice(&chunk);
            }
            return Ending::refused(provider::from_status(
                status.as_u16(),
                headers,
                self.secrets.blanked(&String::from_utf8_lossy(&body)).as_bytes(),
            ));
        }
        let mut said = String::new();
        let pass_on = |delta: crate::run::Delta| {
            said.push_str(&delta.text);
            self.handle.outcome(Outcome::Streamed(call, delta));
        };
        let ending =
            provider::read_response(chunks, Decoder::new(self.protocol, true), NEVER, &self.secrets, pass_on).await;
        ending
            .result
            .iter()
            .for_each(|reply| self.shared.ledger().agents.hear(agent, &format!("{said}{}", reply.text), reply));
        ending
    }
}
