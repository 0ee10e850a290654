//! HTTP clients that follow no redirect, and send nothing local through a proxy.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use reqwest::{Client, Url};

/// An error's first cause, which is where HTTP libraries say what happened.
pub fn describe(error: &dyn std::error::Error) -> String {
    let causes = std::iter::successors(Some(error), |error| error.source());
    causes.last().map(ToString::to_string).unwrap_or_default()
}

/// HTTP clients, each built when it is first needed, since loading the system's certificates is slow.
#[derive(Default)]
pub struct Clients {
    built: [OnceLock<Result<Client, String>>; 6],
    has_connected: AtomicBool,
    avoids_reuse: AtomicBool,
}

/// Why a request got no response.
pub enum Unanswered {
    /// It never left.
    Unsent(String),
    /// It went down a kept connection that the server had closed, as llama.cpp does after each stream. None is kept again.
    Stale,
    /// It may have been taken.
    Broken(String),
}

impl Clients {
    pub fn for_url(&self, url: &Url) -> Result<&Client, String> {
        let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
        let is_local = host == "localhost" || host.parse().is_ok_and(|address: std::net::IpAddr| address.is_loopback());
        let is_plain = is_local && url.scheme() == "http";
        let avoids_reuse = self.avoids_reuse.load(Relaxed);
        let build = || {
            // A redirect could carry the key to another host.
            let builder =
                Client::builder().redirect(reqwest::redirect::Policy::none()).connect_timeout(Duration::from_secs(15));
            let builder = if is_local { builder.no_proxy() } else { builder };
            let builder = if is_plain { builder.tls_certs_only([]) } else { builder };
            let builder = if avoids_reuse { builder.pool_max_idle_per_host(0) } else { builder };
            builder.build().map_err(|error| format!("cannot set up HTTP: {}", describe(&error)))
        };
        let index = usize::from(is_local) + usize::from(is_plain) + 3 * usize::from(avoids_reuse);
        self.built[index].get_or_init(build).as_ref().map_err(Clone::clone)
    }

    pub async fn send(&self, request: reqwest::Request) -> Result<reqwest::Response, Unanswered> {
        let (began, url) = (Instant::now(), request.url().clone());
        let may_reuse = self.has_connected.load(Relaxed) && !self.avoids_reuse.load(Relaxed);
        let sent = self.for_url(&url).map_err(Unanswered::Unsent)?.execute(request).await;
        sent.inspect(|_| self.has_connected.store(true, Relaxed)).map_err(|error| {
            if error.is_connect() {
                let place = url.origin().ascii_serialization();
                Unanswered::Unsent(format!("cannot reach {place}: {}; check that it is up", describe(&error)))
            } else if may_reuse && began.elapsed() < Duration::from_millis(500) {
                self.avoids_reuse.store(true, Relaxed);
                Unanswered::Stale
            } else {
                Unanswered::Broken(format!("the connection broke: {}", describe(&error)))
            }
        })
    }
}
