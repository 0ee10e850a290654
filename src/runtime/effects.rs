//! Starts each effect as a tokio task, whose outcome goes back to the session.

use std::collections::HashMap;
use std::sync::Arc;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::sync::Semaphore;
use tokio::task::AbortHandle;

use super::{Cause, Handle};
use crate::engine::Setup;
use crate::provider::{Transport, scripted};
use crate::recording::Syncer;
use crate::run::{Effect, ModelCall, Outcome, State, TaskId};
use crate::swarm::script::Script;
use crate::tool::Toolbox;

enum Models {
    Providers(Box<Transport>),
    Script(Script, Option<u32>),
}

pub(super) struct Performer {
    models: Arc<Models>,
    toolbox: Arc<Toolbox>,
    /// Jobs beyond what the limit on open files allows wait here.
    job_places: Arc<Semaphore>,
    syncer: Option<Syncer>,
    handle: Handle,
    /// What each task has in flight, with the number of its call or job.
    running: HashMap<TaskId, (u32, AbortHandle)>,
}

/// Raises the limit on open files as far as it goes, and gives it.
fn open_file_limit() -> usize {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    // macOS reports no maximum, and refuses anything above the second of these.
    let wishes = [maximum.unwrap_or(u64::MAX).min(1 << 17), 10_240];
    let raised = wishes.into_iter().find(|wish| {
        current < Some(*wish) && setrlimit(Resource::Nofile, Rlimit { current: Some(*wish), maximum }).is_ok()
    });
    raised.or(current).unwrap_or(1 << 17).min(1 << 20) as usize
}

/// Grows the table of open files. Once a second thread exists, Linux stalls a process for each doubling of it.
pub fn make_room_for_connections() {
    let highest = open_file_limit().min(1 << 14) - 1;
    drop(rustix::io::fcntl_dupfd_cloexec(std::io::stderr(), highest as i32));
}

impl Performer {
    pub fn new(
        state: &State,
        setup: &Setup,
        pace: Option<u32>,
        syncer: Option<Syncer>,
        handle: Handle,
    ) -> Result<Self, String> {
        let files = open_file_limit().saturating_sub(24);
        let models = match &state.header.script {
            Some(script) => Models::Script(Script::parse("the script", script, None)?, pace),
            None => Models::Providers(Box::new(Transport::new(
                &setup.config,
                &setup.env,
                setup.secrets.clone(),
                (files / 2).max(1),
            ))),
        };
        Ok(Self {
            models: Arc::new(models),
            toolbox: Arc::new(Toolbox::new(state.paths.folder.clone(), setup.env.clone(), setup.secrets.clone())),
            // A program takes about eight descriptors while it starts.
            job_places: Arc::new(Semaphore::new((files / 24).max(1))),
            syncer,
            handle,
            running: HashMap::new(),
        })
    }

    pub fn perform(&mut self, effect: Effect) {
        let handle = self.handle.clone();
        match effect {
            Effect::Call(call) => {
                let (task, number) = (call.task, call.call.number());
                self.running
                    .insert(task, (number, tokio::spawn(call_model(self.models.clone(), call, handle)).abort_handle()));
            }
            Effect::Job { task, ticket, job } => {
                let (toolbox, places) = (self.toolbox.clone(), self.job_places.clone());
                let syncer = self.syncer.clone().filter(|_| job.has_side_effects());
                let work = async move {
                    let _place = places.acquire().await;
                    // After a power cut, the recording must still say that this may have happened.
                    if let Some(syncer) = syncer
                        && let Ok(Err(why)) = tokio::task::spawn_blocking(move || syncer.sync()).await
                    {
                        return handle.end(Cause::Broken(format!("cannot sync the recording: {why}")));
                    }
                    handle.outcome(Outcome::Worked { task, ticket, result: toolbox.work(job).await });
                };
                self.running.insert(task, (ticket, tokio::spawn(work).abort_handle()));
            }
            Effect::List { name, server } => {
                let toolbox = self.toolbox.clone();
                tokio::spawn(async move {
                    handle.outcome(Outcome::Listed(name.clone(), toolbox.list(&name, &server).await))
                });
            }
            Effect::Cancel(task) => self.running.remove(&task).into_iter().for_each(|(_, running)| running.abort()),
            Effect::Release(_) | Effect::Answer { .. } => {}
        }
    }

    /// Forgets the call or job that an outcome ends.
    pub fn note(&mut self, state: &State, outcome: &Outcome) {
        let (task, number) = match outcome {
            Outcome::Called(call, _) => (state.calls[*call].task, call.number()),
            Outcome::Worked { task, ticket, .. } => (*task, *ticket),
            Outcome::Streamed(..) | Outcome::Listed(..) => return,
        };
        if self.running.get(&task).is_some_and(|(running, _)| *running == number) {
            self.running.remove(&task);
        }
    }
}

async fn call_model(models: Arc<Models>, call: ModelCall, handle: Handle) {
    let pass_on = |delta| handle.outcome(Outcome::Streamed(call.call, delta));
    let ending = match &*models {
        Models::Providers(transport) => transport.call(&call, pass_on).await,
        Models::Script(script, pace) => scripted::call(script, *pace, &call, pass_on).await,
    };
    handle.outcome(Outcome::Called(call.call, Box::new(ending)));
}
