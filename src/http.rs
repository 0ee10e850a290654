//! HTTP clients that follow no redirect, and send nothing local through a proxy.

use std::sync::OnceLock;
use std::time::Duration;

use reqwest::{Client, Url};

/// An error's first cause, which is where HTTP libraries say what happened.
pub fn describe(error: &dyn std::error::Error) -> String {
    let causes = std::iter::successors(Some(error), |error| error.source());
    causes.last().map(ToString::to_string).unwrap_or_default()
}

/// HTTP clients, each built when it is first needed, since loading the system's certificates is slow.
#[derive(Default)]
pub struct Clients([OnceLock<Result<Client, String>>; 3]);

impl Clients {
    pub fn for_url(&self, url: &Url) -> Result<&Client, String> {
        let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
        let is_local = host == "localhost" || host.parse().is_ok_and(|address: std::net::IpAddr| address.is_loopback());
        let is_plain = is_local && url.scheme() == "http";
        let build = || {
            // A redirect could carry the key to another host.
            let builder =
                Client::builder().redirect(reqwest::redirect::Policy::none()).connect_timeout(Duration::from_secs(15));
            let builder = if is_local { builder.no_proxy() } else { builder };
            let builder = if is_plain { builder.tls_certs_only([]) } else { builder };
            builder.build().map_err(|error| format!("cannot set up HTTP: {}", describe(&error)))
        };
        self.0[usize::from(is_local) + usize::from(is_plain)].get_or_init(build).as_ref().map_err(Clone::clone)
    }
}
