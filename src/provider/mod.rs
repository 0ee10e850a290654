//! Model providers: for each protocol a pure encoder and a pure decoder, over one transport. A script is one too.

mod anthropic;
mod chat;
mod decoder;
mod faults;
mod responses;
pub mod scripted;
mod stream;
mod transport;

pub use decoder::Decoder;
pub use faults::from_status;
pub use stream::{LARGEST_EVENT, read_response};
pub use transport::Transport;

use crate::config::{Protocol, Provider};
use crate::run::Request;

/// The body of a streaming request.
pub fn encode(request: &Request, provider: &Provider) -> String {
    let model = request.model.split_once('/').map_or(&*request.model, |(_, name)| name);
    let body = match provider.protocol {
        Protocol::Anthropic => anthropic::encode(request, model),
        Protocol::Chat => chat::encode(request, model, provider),
        Protocol::Responses => responses::encode(request, model),
    };
    serde_json::to_string(&body).unwrap_or_default()
}

/// A JSON object of the fields that are not null. It moves its values, where `json!` would copy them.
fn object<'k>(fields: impl IntoIterator<Item = (&'k str, serde_json::Value)>) -> serde_json::Value {
    fields.into_iter().filter(|(_, value)| !value.is_null()).collect()
}

/// A list, or null for an empty one.
fn some(items: Vec<serde_json::Value>) -> serde_json::Value {
    (!items.is_empty()).then_some(items).into()
}

#[cfg(test)]
mod tests;
