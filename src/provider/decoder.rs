//! What the three decoders share: a reply as it builds up, and the way that it ends.

use std::sync::LazyLock;

use serde_json::value::RawValue;
use serde_json::{Value as Json, json};

use super::{anthropic, chat, responses};
use crate::config::{Protocol, Secrets, Usage};
use crate::run::{Delta, Ending, Fault, FaultKind, JsonText, Reply, Stop, ToolCall};

/// More parts than any real reply has.
pub(super) const MOST_PARTS: usize = 4096;

#[derive(Default)]
pub(super) struct Partial {
    /// What has not been passed on yet.
    pub delta: Delta,
    pub usage: Option<Usage>,
    pub charged: Option<f64>,
    pub stop: Option<Stop>,
    /// The protocol's last event has come.
    pub closed: bool,
    /// Keep the provider's own form even when the neutral one says it all, so that it can be played back.
    pub keeps_native: bool,
}

pub(super) trait Reading: Send {
    /// Takes the data of one stream event.
    fn event(&mut self, data: &str, partial: &mut Partial) -> Result<(), Fault>;
    /// Takes a reply that was not streamed.
    fn whole(&mut self, body: Json, partial: &mut Partial) -> Result<(), Fault>;
    /// The tool calls, and the provider's own form of the reply.
    fn finish(&mut self, keeps_native: bool) -> (Vec<ToolCall>, Option<JsonText>);
}

pub(super) fn unreadable(what: impl std::fmt::Display) -> Fault {
    Fault::new(FaultKind::Passing, format!("the reply cannot be read: {what}"))
}

pub(super) fn count(json: &Json) -> u64 {
    json.as_u64().unwrap_or(0).min(1 << 40)
}

pub(super) fn text_of(json: &Json) -> &str {
    json.as_str().unwrap_or_default()
}

/// Arguments as they were streamed. None at all, or `null`, is an empty object; what is not JSON stays as text.
pub(super) fn arguments(text: &str) -> Json {
    let is_shallow = |json: &Json| crate::swarm::value::plain(&crate::swarm::value::from_json(json)).is_ok();
    match serde_json::from_str(text).ok().filter(is_shallow) {
        Some(Json::Null) => json!({}),
        Some(parsed) => parsed,
        None if text.trim().is_empty() => json!({}),
        None => text.into(),
    }
}

/// The input of a call as it goes back in the history, where it must be an object.
pub(super) fn input_object(call: &ToolCall) -> &RawValue {
    static EMPTY: LazyLock<JsonText> = LazyLock::new(|| json!({}).into());
    if call.input.is_object() { call.input.raw() } else { EMPTY.raw() }
}

pub struct Decoder {
    reading: Box<dyn Reading>,
    partial: Partial,
}

impl Decoder {
    pub fn new(protocol: Protocol, keeps_native: bool) -> Self {
        let reading: Box<dyn Reading> = match protocol {
            Protocol::Anthropic => Box::<anthropic::Reader>::default(),
            Protocol::Chat => Box::<chat::Reader>::default(),
            Protocol::Responses => Box::<responses::Reader>::default(),
        };
        Self { reading, partial: Partial { keeps_native, ..Partial::default() } }
    }

    pub fn event(&mut self, data: &str) -> Result<(), Fault> {
        if data.trim_start().is_empty() { Ok(()) } else { self.reading.event(data, &mut self.partial) }
    }

    pub fn whole(&mut self, body: &[u8]) -> Result<(), Fault> {
        let body: Json = serde_json::from_slice(body).map_err(unreadable)?;
        if !body["error"].is_null() || !body[0]["error"].is_null() {
            return Err(super::faults::in_stream(&body));
        }
        self.reading.whole(body, &mut self.partial)
    }

    pub fn is_closed(&self) -> bool {
        self.partial.closed
    }

    /// Its caller passes the rest of the bytes on, and must know the reply before the program does.
    pub(super) fn is_done_early(&self) -> bool {
        self.partial.closed && self.partial.keeps_native
    }

    /// The provider has said why the model stopped.
    pub fn has_stopped(&self) -> bool {
        self.partial.stop.is_some()
    }

    /// How many bytes wait to be passed on.
    pub fn pending(&self) -> usize {
        let Delta { text, thinking, calling } = &self.partial.delta;
        text.len() + thinking.len() + calling.len()
    }

    /// Takes what has arrived, short of anything that may turn out to be a key.
    pub fn release(&mut self, secrets: &Secrets) -> Delta {
        let Delta { text, thinking, calling } = &mut self.partial.delta;
        Delta { text: secrets.release(text), thinking: secrets.release(thinking), calling: secrets.release(calling) }
    }

    /// Ends the reading. The reply holds only the text that was never released.
    pub fn finish(mut self, outcome: Result<(), Fault>, secrets: &Secrets) -> Ending {
        let Partial { delta, usage, charged, stop, keeps_native, .. } = self.partial;
        let stopped = stop.is_some();
        let ended = || Fault::new(FaultKind::Passing, "the stream ended before the reply did");
        let result = outcome.and_then(|()| stop.ok_or_else(ended)).and_then(|mut stop| {
            let (mut tools, mut native) = self.reading.finish(keeps_native);
            if tools.len() > MOST_PARTS {
                return Err(unreadable("it has too many tool calls"));
            }
            tools.iter_mut().for_each(|call| secrets.blank_json(&mut call.input));
            native.iter_mut().for_each(|native| secrets.blank_json(native));
            if let Stop::Refused(why) = &mut stop {
                secrets.blank(why);
            }
            let (text, thinking) = (secrets.blanked(&delta.text).into(), secrets.blanked(&delta.thinking).into());
            Ok(Reply { text, thinking, tools: tools.into(), native, stop })
        });
        let result = result.map_err(|fault| Fault { message: secrets.blanked(&fault.message).into(), ..fault });
        // Counts that came before the model stopped leave out most of its output.
        Ending { result, usage: usage.filter(|_| stopped), charged }
    }
}
