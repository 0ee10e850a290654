//! Model providers: for each protocol a pure encoder and a pure decoder, over one transport. A script is one too.

mod anthropic;
mod chat;
mod decoder;
mod faults;
mod part;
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

#[cfg(test)]
mod tests;
