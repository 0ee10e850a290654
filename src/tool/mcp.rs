//! MCP servers, over stdio or HTTP. Each is started when first needed, and again after it has died.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use futures_util::StreamExt;
use rmcp::model::CallToolRequestParams;
use rmcp::service::{Peer, RoleClient, RunningService, ServiceError, serve_client};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use serde_json::Value as Json;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::ChildStdout;
use tokio::time::timeout;
use tokio_util::io::{ReaderStream, StreamReader};

use super::{Group, Toolbox};
use crate::run::{JobResult, ToolSpec};
use crate::swarm::{McpAddress, McpServer};
use crate::text::{self, Name};

/// `npx` may have to download the server first.
const LONGEST_START_MS: u64 = 120_000;
const STDERR_KEPT: usize = 4096;
/// What a server may send between one request and the next. A message counts a little extra, for the work that it makes.
const MOST_OUTPUT: usize = 128 << 20;
const A_MESSAGE: usize = 1024;

/// The end of what a server wrote to stderr, which goes into errors and never to the terminal.
type Stderr = Arc<Mutex<Vec<u8>>>;

struct Connection {
    service: RunningService<RoleClient, ()>,
    stderr: Stderr,
    sent: Arc<AtomicUsize>,
    _process: Option<(Group, tokio::process::Child)>,
}

#[derive(Default)]
pub(super) struct Servers(Mutex<HashMap<Name, Arc<tokio::sync::Mutex<Option<Connection>>>>>);

async fn last_words(stderr: &Stderr) -> String {
    // A dying server's pipe for answers may close before its last complaint has been read.
    tokio::time::sleep(Duration::from_millis(50)).await;
    let bytes = stderr.lock().unwrap_or_else(PoisonError::into_inner);
    let said = String::from_utf8_lossy(&bytes);
    // The first line of a full buffer is cut, and may hold the end of a key.
    let whole_lines: Vec<&str> = said.trim().lines().skip(usize::from(bytes.len() >= STDERR_KEPT)).collect();
    if whole_lines.is_empty() {
        String::new()
    } else {
        format!("; it wrote: {}", whole_lines[whole_lines.len().saturating_sub(6)..].join(" | "))
    }
}

/// A server's output, which ends if the server floods it.
fn metered(output: ChildStdout, sent: Arc<AtomicUsize>, stderr: Stderr) -> impl AsyncRead + Unpin {
    StreamReader::new(ReaderStream::new(output).take_while(move |chunk| {
        let weight =
            chunk.as_ref().map_or(0, |chunk| chunk.len() + A_MESSAGE * memchr::memchr_iter(b'\n', chunk).count());
        let is_a_flood = sent.fetch_add(weight, Relaxed) > MOST_OUTPUT;
        if is_a_flood {
            let said = format!("output over the limit of {} MiB for one request", MOST_OUTPUT >> 20);
            *stderr.lock().unwrap_or_else(PoisonError::into_inner) = said.into();
        }
        std::future::ready(!is_a_flood)
    }))
}

impl Toolbox {
    async fn start(&self, server: &McpServer, stderr: &Stderr) -> Result<Connection, String> {
        let sent = Arc::<AtomicUsize>::default();
        let (service, process) = match &server.address {
            McpAddress::Url(url) => {
                let client = crate::http::Clients::default()
                    .for_url(&url.parse().map_err(|_| format!("`{url}` is no address"))?)?
                    .clone();
                let transport = StreamableHttpClientTransport::with_client(
                    client,
                    StreamableHttpClientTransportConfig::with_uri(url.as_str()),
                );
                (serve_client((), transport).await, None)
            }
            McpAddress::Command(words) => {
                let (group, mut child) = self.spawn(words, &server.env)?;
                let (Some(output), Some(input), Some(mut complaints)) =
                    (child.stdout.take(), child.stdin.take(), child.stderr.take())
                else {
                    return Err("it has no pipes".to_owned());
                };
                let kept = stderr.clone();
                tokio::spawn(async move {
                    let mut chunk = [0; 1024];
                    while let Ok(length @ 1..) = complaints.read(&mut chunk).await {
                        let mut kept = kept.lock().unwrap_or_else(PoisonError::into_inner);
                        kept.extend_from_slice(&chunk[..length]);
                        let excess = kept.len().saturating_sub(STDERR_KEPT);
                        kept.drain(..excess);
                    }
                });
                (serve_client((), (metered(output, sent.clone(), stderr.clone()), input)).await, Some((group, child)))
            }
        };
        let service = service.map_err(|error| crate::http::describe(&error))?;
        Ok(Connection { service, stderr: stderr.clone(), sent, _process: process })
    }

    fn slot(&self, name: &Name) -> Arc<tokio::sync::Mutex<Option<Connection>>> {
        self.servers.0.lock().unwrap_or_else(PoisonError::into_inner).entry(name.clone()).or_default().clone()
    }

    async fn peer(&self, name: &Name, server: &McpServer) -> Result<(Peer<RoleClient>, Stderr), String> {
        let slot = self.slot(name);
        let mut slot = slot.lock().await;
        let connection = match slot.take().filter(|connection| !connection.service.is_transport_closed()) {
            Some(connection) => connection,
            None => {
                let (stderr, patience) = (Stderr::default(), server.timeout_ms.min(LONGEST_START_MS));
                let started = timeout(Duration::from_millis(patience), self.start(server, &stderr)).await;
                match started.unwrap_or_else(|_| Err(format!("it did not answer within {}", text::span(patience)))) {
                    Ok(connection) => connection,
                    Err(why) => {
                        return Err(format!("MCP server `{name}` did not start: {why}{}", last_words(&stderr).await));
                    }
                }
            }
        };
        let connection = slot.insert(connection);
        connection.sent.store(0, Relaxed);
        Ok((connection.service.peer().clone(), connection.stderr.clone()))
    }

    pub(super) async fn list_server(&self, name: &Name, server: &McpServer) -> Result<Vec<ToolSpec>, String> {
        let (peer, stderr) = self.peer(name, server).await?;
        let listed =
            timeout(Duration::from_millis(server.timeout_ms.min(LONGEST_START_MS)), peer.list_all_tools()).await;
        let spec = |tool: rmcp::model::Tool| ToolSpec {
            name: tool.name.into_owned(),
            description: tool.description.unwrap_or_default().into_owned(),
            input: Json::Object((*tool.input_schema).clone()),
        };
        match listed
            .map_err(|_| "it did not answer".to_owned())
            .and_then(|listed| listed.map_err(|error| error.to_string()))
        {
            Ok(tools) => Ok(tools.into_iter().map(spec).collect()),
            Err(why) => Err(format!("MCP server `{name}` did not list its tools: {why}{}", last_words(&stderr).await)),
        }
    }

    pub(super) async fn call_server(&self, name: &Name, server: &McpServer, tool: String, input: Json) -> JobResult {
        let (peer, stderr) = match self.peer(name, server).await {
            Ok(found) => found,
            Err(why) => return JobResult::Failed(why),
        };
        let request = CallToolRequestParams::new(tool).with_arguments(input.as_object().cloned().unwrap_or_default());
        let result = match timeout(Duration::from_millis(server.timeout_ms), peer.call_tool(request)).await {
            Ok(Ok(result)) => serde_json::to_value(result).unwrap_or_default(),
            Ok(Err(ServiceError::McpError(error))) => return JobResult::Failed(error.message.into_owned()),
            Ok(Err(error)) => {
                return JobResult::Failed(format!(
                    "MCP server `{name}` died or broke off: {error}{}",
                    last_words(&stderr).await
                ));
            }
            Err(_) => {
                self.slot(name).lock().await.take();
                return JobResult::Cut(format!("it passed its timeout of {}", text::span(server.timeout_ms)));
            }
        };
        let part = |part: &Json| {
            let said = [&part["text"], &part["resource"]["text"], &part["uri"]].into_iter().find_map(Json::as_str);
            said.map_or_else(
                || format!("[{} content, which is not passed on]", part["type"].as_str().unwrap_or("other")),
                str::to_owned,
            )
        };
        let parts: Vec<String> = result["content"].as_array().into_iter().flatten().map(part).collect();
        let text = result
            .get("structuredContent")
            .filter(|_| parts.is_empty())
            .map_or_else(|| parts.join("\n"), Json::to_string);
        if result["isError"] == true { JobResult::Failed(text) } else { JobResult::Text(text) }
    }
}
