//! The loopback server: it checks the secret path, and tells model requests from everything else.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::{HeaderMap, Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::serve::ListenerExt;
use bytes::Bytes;
use futures_util::{StreamExt, stream};

use super::exchange::Exchange;
use super::{Shared, Upstream, request};
use crate::config::Protocol;
use crate::http::Unanswered;
use crate::runtime::Handle;

/// A larger request is forwarded and not recorded.
const LARGEST_OBSERVED: usize = 32 << 20;
/// The header that names a request's agent. It is for the tap alone.
const AGENT_HEADER: &str = "x-swarm-agent";
const HOP_BY_HOP: [&str; 8] = [
    "connection",
    "keep-alive",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
];

pub(super) fn serve(shared: Arc<Shared>, handle: Handle) -> std::io::Result<u16> {
    let socket = tokio::net::TcpSocket::new_v4()?;
    socket.bind((std::net::Ipv4Addr::LOCALHOST, 0).into())?;
    let port = socket.local_addr()?.port();
    let listener = socket.listen(4096)?.tap_io(|connection| drop(connection.set_nodelay(true)));
    tokio::spawn(async move {
        axum::serve(listener, axum::Router::new().fallback(route).with_state((shared, handle))).await
    });
    Ok(port)
}

/// An error in a form that every SDK reads.
pub(super) fn refusal(status: StatusCode, message: &str) -> Response {
    let body = serde_json::json!({ "type": "error", "error": { "type": "swarm_tui_tap", "message": format!("swarm-tui tap: {message}") } });
    (status, [(header::CONTENT_TYPE, "application/json")], body.to_string()).into_response()
}

fn end_to_end(mut headers: HeaderMap) -> HeaderMap {
    HOP_BY_HOP.iter().for_each(|name| drop(headers.remove(*name)));
    headers
}

/// A request on its way upstream.
pub(super) struct Outbound {
    method: Method,
    url: reqwest::Url,
    pub headers: HeaderMap,
}

impl Outbound {
    /// The error says whether the request may have arrived.
    pub async fn send(self, shared: &Shared, body: reqwest::Body) -> Result<reqwest::Response, (String, bool)> {
        let mut request = reqwest::Request::new(self.method, self.url);
        (*request.headers_mut(), *request.body_mut()) = (self.headers, Some(body));
        let spare = request.try_clone();
        let sent = match (shared.clients.send(request).await, spare) {
            // The kept connection was the tap's, so its failure is no business of the program's.
            (Err(Unanswered::Stale), Some(spare)) => shared.clients.send(spare).await,
            (sent, _) => sent,
        };
        sent.map_err(|unanswered| match unanswered {
            Unanswered::Unsent(why) => (why, false),
            Unanswered::Stale => ("the server had closed a kept connection".to_owned(), false),
            Unanswered::Broken(why) => (why, true),
        })
    }
}

/// The upstream's status and headers, around a body.
pub(super) fn like(response: &reqwest::Response) -> impl FnOnce(Body) -> Response + use<> {
    let (status, headers) = (response.status(), end_to_end(response.headers().clone()));
    move |body| {
        let mut response = Response::new(body);
        (*response.status_mut(), *response.headers_mut()) = (status, headers);
        response
    }
}

async fn pass(shared: &Shared, outbound: Outbound, body: reqwest::Body) -> Response {
    match outbound.send(shared, body).await {
        Ok(response) => like(&response)(Body::from_stream(response.bytes_stream())),
        Err((why, _)) => refusal(StatusCode::BAD_GATEWAY, &why),
    }
}

/// The name that a model is priced under: that of a known provider at the same address, if it has the price.
fn priced_name(shared: &Shared, upstream: &Upstream, model: &str) -> String {
    let is_there =
        |base: &str| base.trim_end_matches('/').trim_end_matches("/v1") == upstream.base.trim_end_matches("/v1");
    let names = shared
        .config
        .providers
        .values()
        .filter(|provider| is_there(&provider.base_url))
        .map(|provider| format!("{}/{model}", provider.name));
    names
        .into_iter()
        .find(|name| shared.config.price(name).is_some())
        .unwrap_or_else(|| format!("{}/{model}", upstream.name))
}

async fn route(State((shared, handle)): State<(Arc<Shared>, Handle)>, request: Request) -> Response {
    let (parts, body) = request.into_parts();
    let target = parts
        .uri
        .path_and_query()
        .and_then(|path| path.as_str().strip_prefix('/')?.strip_prefix(&shared.token)?.strip_prefix('/'));
    let found = target.and_then(|target| {
        shared.upstreams.iter().find_map(|upstream| Some((upstream, target.strip_prefix(upstream.name)?)))
    });
    let url = found
        .filter(|(_, rest)| rest.starts_with('/'))
        .and_then(|(upstream, rest)| Some((upstream, format!("{}{rest}", upstream.base).parse().ok()?)));
    let Some((upstream, url)) = url else { return StatusCode::NOT_FOUND.into_response() };
    let mut outbound = Outbound { method: parts.method, url, headers: end_to_end(parts.headers) };
    outbound.headers.remove(header::HOST);
    let named = outbound.headers.remove(AGENT_HEADER).map(|name| String::from_utf8_lossy(name.as_bytes()).into_owned());
    let path = outbound.url.path();
    let is_call = |protocol: &Protocol| {
        path.ends_with(protocol.path()) && (*protocol != Protocol::Anthropic || upstream.name == "anthropic")
    };
    let protocol = [Protocol::Anthropic, Protocol::Chat, Protocol::Responses]
        .into_iter()
        .find(is_call)
        .filter(|_| outbound.method == Method::POST);

    let (mut chunks, mut bytes) = (body.into_data_stream(), Vec::new());
    while let Some(chunk) = chunks.next().await {
        let Ok(chunk) = chunk else { return StatusCode::BAD_REQUEST.into_response() };
        bytes.extend_from_slice(&chunk);
        if bytes.len() > LARGEST_OBSERVED {
            return pass(
                &shared,
                outbound,
                reqwest::Body::wrap_stream(stream::iter([Ok(Bytes::from(bytes))]).chain(chunks)),
            )
            .await;
        }
    }
    let secrets = {
        let mut ledger = shared.ledger();
        let keys = ["authorization", "x-api-key", "api-key"]
            .into_iter()
            .filter_map(|name| outbound.headers.get(name)?.to_str().ok()?.rsplit(' ').next());
        keys.filter(|key| !ledger.secrets.appear_in(key))
            .collect::<Vec<_>>()
            .into_iter()
            .for_each(|key| Arc::make_mut(&mut ledger.secrets).add(key));
        ledger.secrets.clone()
    };
    let read = protocol.zip(std::str::from_utf8(&bytes).ok()).and_then(|(protocol, text)| {
        let recorded: Arc<str> = secrets.blanked(text).into();
        Some((protocol, request::inspect(protocol, &recorded)?, recorded))
    });
    let Some((protocol, inspected, recorded)) = read else { return pass(&shared, outbound, bytes.into()).await };
    let model = priced_name(&shared, upstream, &inspected.model).into();
    Exchange { shared: shared.clone(), handle, secrets, protocol, model, original: bytes.into(), recorded }
        .serve(outbound, named, inspected)
        .await
}
