//! Turns another program's model calls into the same events as a native run's.
//!
//! The program is pointed at a loopback proxy. Each request that can be read becomes a task, and goes upstream when the
//! engine says so; everything else passes through untouched.

mod agents;
mod exchange;
pub mod playback;
mod program;
mod proxy;
mod request;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

pub use request::{amend, editable};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender};

use crate::config::{Config, Secrets};
use crate::engine::Setup;
use crate::run::{Effect, Ending, Fault, FaultKind, Outcome, TaskId};
use crate::runtime::{Cause, Handle, Relay};

/// How long a released request waits for a client that timed out to come back with it.
const GRACE: Duration = Duration::from_secs(10);

/// The engine's effects for one request. Whoever holds the lock is serving it.
type Orders = Arc<tokio::sync::Mutex<UnboundedReceiver<Effect>>>;

struct Slot {
    sender: UnboundedSender<Effect>,
    orders: Orders,
    /// Of the request's body, until it goes upstream.
    digest: Option<u128>,
}

#[derive(Default)]
struct Ledger {
    slots: HashMap<TaskId, Slot>,
    agents: agents::Agents,
    /// Grows with each key that the program sends.
    secrets: Arc<Secrets>,
}

/// An address that requests may go to, by its name in the proxy's paths.
struct Upstream {
    name: &'static str,
    base: String,
    /// The variables that point a program at it.
    variables: &'static [&'static str],
}

struct Shared {
    upstreams: Vec<Upstream>,
    /// The unguessable first part of every path.
    token: String,
    config: Arc<Config>,
    clients: crate::http::Clients,
    ledger: Mutex<Ledger>,
}

impl Shared {
    fn ledger(&self) -> MutexGuard<'_, Ledger> {
        self.ledger.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub struct Tap {
    shared: Arc<Shared>,
    words: Vec<String>,
    /// The program's output goes to a pane, not to the terminal.
    captures: bool,
    running: Option<(Handle, program::Program)>,
}

impl Tap {
    pub fn new(words: Vec<String>, captures: bool, setup: &Setup) -> Result<Self, String> {
        // The program knows nothing of `config.toml`, so only the SDKs' own defaults and variables count.
        let defaults = Config::parse("", "")?;
        let upstream = |name: &'static str, variables: &'static [&'static str]| {
            let of_frameworks = variables[1..].iter().find_map(|variable| {
                setup.env.inherited().find(|(known, value)| known == variable && !value.is_empty())
            });
            let base = match of_frameworks {
                Some((_, base)) => base.clone(),
                None => defaults.providers[name].base(&setup.env)?.to_string(),
            };
            let base = base.trim_end_matches('/');
            // Anthropic's SDK adds the version to the path itself.
            let base =
                base.strip_suffix("/v1").filter(|_| name == "anthropic" && of_frameworks.is_none()).unwrap_or(base);
            Ok::<_, String>(Upstream { name, base: base.to_owned(), variables })
        };
        let upstreams = vec![
            upstream("openai", &["OPENAI_BASE_URL", "OPENAI_API_BASE"])?,
            upstream("anthropic", &["ANTHROPIC_BASE_URL", "ANTHROPIC_API_URL", "ANTHROPIC_API_BASE"])?,
        ];
        let mut token = [0; 16];
        let random = std::fs::File::open("/dev/urandom")
            .and_then(|mut source| std::io::Read::read_exact(&mut source, &mut token));
        random.map_err(|error| format!("cannot make a secret path: {error}"))?;
        program::find(&words)?;
        let ledger = Mutex::new(Ledger { secrets: setup.secrets.clone(), ..Ledger::default() });
        let token = format!("{:032x}", u128::from_le_bytes(token));
        let shared = Shared { upstreams, token, config: setup.config.clone(), clients: Default::default(), ledger };
        Ok(Self { shared: Arc::new(shared), words, captures, running: None })
    }
}

impl Relay for Tap {
    fn start(&mut self, handle: Handle) -> Result<(), String> {
        let port = proxy::serve(self.shared.clone(), handle.clone())
            .map_err(|error| format!("cannot listen on loopback: {error}"))?;
        let address = |upstream: &Upstream| format!("http://127.0.0.1:{port}/{}/{}", self.shared.token, upstream.name);
        let variables = self
            .shared
            .upstreams
            .iter()
            .flat_map(|upstream| upstream.variables.iter().map(|name| (*name, address(upstream))));
        let program = program::start(&self.words, variables, self.captures, self.shared.clone(), handle.clone())?;
        self.running = Some((handle, program));
        Ok(())
    }

    fn perform(&mut self, effect: Effect) {
        let (task, call) = match &effect {
            Effect::Call(call) => (call.task, Some(call.call)),
            Effect::Cancel(task) | Effect::Release(task) | Effect::Answer { task, .. } => (*task, None),
            Effect::Job { .. } | Effect::List { .. } => return,
        };
        let ledger = self.shared.ledger();
        let (Some(slot), Some((handle, _))) = (ledger.slots.get(&task), &self.running) else { return };
        // The slot keeps the receiver alive.
        let _ = slot.sender.send(effect);
        let (shared, handle, orders) = (self.shared.clone(), handle.clone(), slot.orders.clone());
        tokio::spawn(async move {
            tokio::time::sleep(GRACE).await;
            if orders.try_lock().is_ok()
                && shared.ledger().slots.remove(&task).is_some_and(|slot| slot.digest.is_some())
            {
                let ending = Box::new(Ending::refused(Fault::new(FaultKind::Cut, "the program gave the request up")));
                call.into_iter().for_each(|call| handle.outcome(Outcome::Called(call, ending.clone())));
            }
        });
    }

    fn forward(&mut self, cause: &Cause) -> bool {
        matches!((cause, &mut self.running), (Cause::Signal(signal), Some((_, program))) if program.signal(*signal))
    }
}
