//! Tools that touch the world: files, programs and MCP servers.

mod files;
mod mcp;
mod program;

use std::path::PathBuf;
use std::sync::Arc;

pub use files::restore;
pub use program::{Group, exit_code};

use crate::config::{Environment, Secrets};
use crate::run::{Job, JobResult, ToolSpec};
use crate::swarm::McpServer;
use crate::text::Name;

pub struct Toolbox {
    /// The working folder.
    folder: PathBuf,
    env: Arc<Environment>,
    secrets: Arc<Secrets>,
    servers: mcp::Servers,
}

impl Toolbox {
    pub fn new(folder: PathBuf, env: Arc<Environment>, secrets: Arc<Secrets>) -> Self {
        Self { folder, env, secrets, servers: mcp::Servers::default() }
    }

    /// Carries a job out. No key is left in what it gives back.
    pub async fn work(self: Arc<Self>, job: Job) -> JobResult {
        let mut result = match job {
            Job::Program(launch) => self.run(&launch).await,
            Job::Mcp { name, server, tool, input } => self.call_server(&name, &server, tool, input).await,
            Job::File { job, scopes } => {
                let toolbox = self.clone();
                let done =
                    tokio::task::spawn_blocking(move || files::work(&toolbox.folder, &toolbox.secrets, &scopes, job))
                        .await;
                done.unwrap_or_else(|error| Err(error.to_string())).unwrap_or_else(JobResult::Failed)
            }
        };
        match &mut result {
            JobResult::Text(text) | JobResult::Cut(text) | JobResult::Failed(text) => self.secrets.blank(text),
            JobResult::Exited { stdout, stderr, .. } => {
                [stdout, stderr].into_iter().for_each(|text| self.secrets.blank(text))
            }
            JobResult::Inspected { .. } => {}
        }
        result
    }

    /// Starts an MCP server and asks what it offers.
    pub async fn list(&self, name: &Name, server: &McpServer) -> Result<Vec<ToolSpec>, String> {
        let mut tools = self.list_server(name, server).await.map_err(|why| self.secrets.blanked(&why).into_owned())?;
        for tool in &mut tools {
            self.secrets.blank(&mut tool.description);
            self.secrets.blank_json(&mut tool.input);
        }
        Ok(tools)
    }
}
