//! A model server on loopback that answers as a test says.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use swarm_tui::config::{Protocol, Usage};
use swarm_tui::run::Reply;

use super::request::Request;

pub enum Response {
    Reply(Reply),
    /// A status line and headers, then parts of a body with a pause between them.
    Raw(&'static str, Vec<Vec<u8>>),
    /// Sends this much of a stream and falls silent.
    Hang(String),
    /// Closes the connection without a word.
    Close,
}

pub const STREAM: &str = "200 OK\r\ncontent-type: text/event-stream";

impl Response {
    pub fn raw(head: &'static str, body: &str) -> Self {
        Self::Raw(head, vec![body.into()])
    }
}

/// One Chat Completions event with some text.
pub fn chunk(text: &str, finish: Option<&str>) -> String {
    format!(
        "data: {}\n\n",
        serde_json::json!({ "choices": [{ "delta": { "content": text }, "finish_reason": finish }] })
    )
}

type Answer = Arc<dyn Fn(&Request) -> Response + Send + Sync>;

#[derive(Clone)]
pub struct Server {
    pub url: String,
    requests: Arc<Mutex<Vec<Request>>>,
    answer: Arc<Mutex<Answer>>,
}

impl Server {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let counting: Answer = Arc::new(|request| Response::Reply(super::reviews(request, 2)));
        let server = Self {
            url: format!("http://{}", listener.local_addr().unwrap()),
            requests: Arc::default(),
            answer: Arc::new(Mutex::new(counting)),
        };
        let serving = server.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let server = serving.clone();
                std::thread::spawn(move || server.serve(stream));
            }
        });
        server
    }

    pub fn responds(&self, answer: impl Fn(&Request) -> Response + Send + Sync + 'static) {
        *self.answer.lock().unwrap() = Arc::new(answer);
    }

    pub fn replies(&self, answer: impl Fn(&Request) -> Reply + Send + Sync + 'static) {
        self.responds(move |request| Response::Reply(answer(request)));
    }

    pub fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }

    pub fn agents(&self) -> Vec<String> {
        self.requests().into_iter().map(|request| request.agent).collect()
    }

    fn serve(&self, mut stream: TcpStream) -> std::io::Result<()> {
        let (mut reader, mut head) = (BufReader::new(stream.try_clone()?), String::new());
        while !head.ends_with("\r\n\r\n") {
            if reader.read_line(&mut head)? == 0 {
                return Ok(());
            }
        }
        let length = head
            .to_lowercase()
            .lines()
            .find_map(|line| line.strip_prefix("content-length: ")?.parse().ok())
            .unwrap_or(0);
        let mut body = vec![0; length];
        reader.read_exact(&mut body)?;
        let protocols = [Protocol::Anthropic, Protocol::Chat, Protocol::Responses];
        let Some(protocol) = protocols.into_iter().find(|protocol| head.contains(&format!("{} HTTP", protocol.path())))
        else {
            return write!(
                stream,
                "HTTP/1.1 418 Teapot\r\nx-seen: {}\r\ncontent-length: 3\r\nconnection: close\r\n\r\ntea",
                head.lines().next().unwrap()
            );
        };
        let request = {
            let mut requests = self.requests.lock().unwrap();
            let request = Request { headers: head, ..Request::new(std::str::from_utf8(&body).unwrap(), &requests) };
            requests.push(request.clone());
            request
        };
        let answer = self.answer.lock().unwrap().clone();
        let (head, parts, hangs) = match answer(&request) {
            Response::Reply(mut reply) => {
                reply
                    .tools
                    .iter_mut()
                    .enumerate()
                    .for_each(|(index, call)| call.id = format!("id{}x{index}", request.results.len()));
                let usage = Usage { input: 1000, cache_read: 2000, output: 500, ..Usage::default() };
                (
                    STREAM,
                    vec![
                        swarm_tui::tap::playback::body(
                            protocol,
                            request.body["stream"] == true,
                            "m",
                            "1",
                            &reply,
                            &usage,
                        )
                        .1
                        .into(),
                    ],
                    false,
                )
            }
            Response::Close => return Ok(()),
            Response::Raw(head, parts) => (head, parts, false),
            Response::Hang(start) => (STREAM, vec![start.into()], true),
        };
        write!(stream, "HTTP/1.1 {head}\r\nconnection: close\r\n\r\n")?;
        for (index, part) in parts.iter().enumerate() {
            std::thread::sleep(Duration::from_millis(if index == 0 { 0 } else { 80 }));
            stream.write_all(part)?;
        }
        if hangs { reader.read_to_end(&mut Vec::new()).map(drop) } else { Ok(()) }
    }
}
