//! Sends a request to its provider over HTTP.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use reqwest::Url;
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use tokio::sync::Semaphore;
use tokio::time::timeout;

use super::{Decoder, faults, stream};
use crate::config::{Config, Environment, Protocol, Secrets};
use crate::http::{Clients, Unanswered};
use crate::run::{Delta, Ending, Fault, FaultKind, ModelCall};

const LONGEST_ERROR: usize = 64 << 10;

struct Route {
    protocol: Protocol,
    url: Url,
    headers: HeaderMap,
}

pub struct Transport {
    routes: HashMap<String, Result<Route, String>>,
    clients: Clients,
    secrets: Arc<Secrets>,
    /// Calls beyond what the limit on open files allows wait here.
    sockets: Semaphore,
}

impl Transport {
    pub fn new(config: &Config, env: &Environment, secrets: Arc<Secrets>, most_sockets: usize) -> Self {
        let route = |provider: &crate::config::Provider| {
            let endpoint = provider.endpoint(env)?;
            let mut headers = HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static("application/json"))]);
            headers.insert("user-agent", HeaderValue::from_static(concat!("swarm-tui/", env!("CARGO_PKG_VERSION"))));
            let (name, prefix) = if provider.protocol == Protocol::Anthropic {
                headers.insert("anthropic-version", HeaderValue::from_static("2023-06-01"));
                (HeaderName::from_static("x-api-key"), "")
            } else {
                (AUTHORIZATION, "Bearer ")
            };
            if let Some(key) = endpoint.key {
                let mut value = HeaderValue::try_from(format!("{prefix}{key}")).map_err(|error| error.to_string())?;
                value.set_sensitive(true);
                headers.insert(name, value);
            }
            Ok(Route { protocol: provider.protocol, url: endpoint.url, headers })
        };
        let routes = config.providers.iter().map(|(name, provider)| (name.clone(), route(provider))).collect();
        Self { routes, clients: Clients::default(), secrets, sockets: Semaphore::new(most_sockets) }
    }

    pub async fn call(&self, call: &ModelCall, pass_on: impl FnMut(Delta)) -> Ending {
        let refused = |kind, message: &str| Ending::refused(Fault::new(kind, self.secrets.blanked(message)));
        let route = self.routes.get(crate::config::provider_name(&call.model)).map(Result::as_ref);
        let route = route.unwrap_or(Err(&format!("`{}` has no provider", call.model))).map_err(Clone::clone);
        let route = match route {
            Ok(route) => route,
            Err(why) => return refused(FaultKind::Account, &why),
        };
        let _socket = self.sockets.acquire().await;
        let silence = Duration::from_millis(call.silence_ms);
        let mut request = reqwest::Request::new(reqwest::Method::POST, route.url.clone());
        (*request.headers_mut(), *request.body_mut()) = (route.headers.clone(), Some(call.body.to_string().into()));
        let response = match timeout(silence, self.clients.send(request)).await {
            Ok(Ok(response)) => response,
            Ok(Err(Unanswered::Unsent(why))) => return refused(FaultKind::Passing, &why),
            // A cut counts against no limit on retries.
            Ok(Err(Unanswered::Stale)) => {
                let fault = Fault::new(FaultKind::Cut, "the server had closed a kept connection");
                return Ending::refused(Fault { retry_after_ms: Some(0), ..fault });
            }
            // The request may have been taken, so these two are charged an estimate.
            Ok(Err(Unanswered::Broken(why))) => return Ending { usage: None, ..refused(FaultKind::Passing, &why) },
            Err(_) => return Ending { usage: None, ..Ending::refused(stream::silent(silence)) },
        };
        if response.status().is_success() {
            return stream::read_response(
                response.bytes_stream(),
                Decoder::new(route.protocol, false),
                silence,
                &self.secrets,
                pass_on,
            )
            .await;
        }
        let (status, headers, mut body) = (response.status().as_u16(), response.headers().clone(), Vec::new());
        let mut chunks = response.bytes_stream();
        while body.len() < LONGEST_ERROR
            && let Ok(Some(Ok(chunk))) = timeout(silence, chunks.next()).await
        {
            body.extend_from_slice(&chunk);
        }
        let mut fault =
            faults::from_status(status, &headers, self.secrets.blanked(&String::from_utf8_lossy(&body)).as_bytes());
        self.secrets.blank(&mut fault.message);
        Ending::refused(fault)
    }
}
