//! A model server on loopback that answers at once. Its path says how: `/DELTAS/PAUSE_MS/WORDS/v1/…`.

use std::io::BufRead;
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpSocket, TcpStream};

/// With `tools` as its words, the mock calls a tool this many times in a turn.
pub const TOOL_TURNS: usize = 500;

/// Serves in a process of its own, since a child's peak memory counts its parent's. It ends when its stdin does.
static SERVER: LazyLock<(String, Child)> = LazyLock::new(|| {
    let mut command = Command::new(std::env::current_exe().unwrap());
    let mut server = command.arg("mock").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    (std::io::BufReader::new(server.stdout.take().unwrap()).lines().next().unwrap().unwrap(), server)
});

pub fn run() {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    std::thread::spawn(move || {
        tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
            let listener = socket.listen(8192).unwrap();
            println!("{}", listener.local_addr().unwrap());
            loop {
                tokio::spawn(serve(listener.accept().await.unwrap().0));
            }
        })
    });
    std::io::stdin().lines().for_each(drop);
}

pub fn url(deltas: usize, pause_ms: u64, words: &str) -> String {
    format!("http://{}/{deltas}/{pause_ms}/{words}/v1", SERVER.0)
}

fn frame(data: &str) -> String {
    format!("{:x}\r\ndata: {data}\n\n\r\n", data.len() + 8)
}

/// The events that open a reply, one that carries `WORD`, and those that close it.
fn events(endpoint: &str, calls_a_tool: bool, deltas: usize) -> (Vec<String>, String, Vec<String>) {
    static SERIAL: AtomicU64 = AtomicU64::new(0);
    let serial = SERIAL.fetch_add(1, Ordering::Relaxed);
    let chunk = |rest: &str| {
        format!(
            r#"{{"id":"chatcmpl-{serial:012}","created":1,"model":"mock","object":"chat.completion.chunk","choices":{rest}}}"#
        )
    };
    let choice =
        |delta: &str, finish: &str| chunk(&format!(r#"[{{"index":0,"delta":{delta},"finish_reason":{finish}}}]"#));
    let usage = format!(r#""usage":{{"input_tokens":10,"output_tokens":{deltas}}}"#);
    match endpoint {
        "messages" => (
            vec![r#"{"type":"content_block_start","index":0,"content_block":{"type":"text","text":""}}"#.into()],
            r#"{"type":"content_block_delta","index":0,"delta":{"type":"text_delta","text":"WORD"}}"#.into(),
            vec![format!(r#"{{"type":"message_delta","delta":{{"stop_reason":"end_turn"}},{usage}}}"#), r#"{"type":"message_stop"}"#.into()],
        ),
        "responses" => (
            Vec::new(),
            r#"{"type":"response.output_text.delta","item_id":"msg_1","output_index":0,"content_index":0,"delta":"WORD"}"#.into(),
            vec![format!(r#"{{"type":"response.completed","response":{{{usage}}}}}"#)],
        ),
        _ => {
            let call = format!(r#"{{"tool_calls":[{{"index":0,"id":"c{serial}","function":{{"name":"board_write","arguments":"{{\"key\":\"k\",\"value\":{serial}}}"}}}}]}}"#);
            let usage = chunk(&format!(r#"[],"usage":{{"prompt_tokens":10,"completion_tokens":{deltas},"total_tokens":{}}}"#, deltas + 10));
            let last = choice(if calls_a_tool { &call } else { "{}" }, r#""stop""#);
            (vec![choice(r#"{"role":"assistant","content":""}"#, "null")], choice(r#"{"content":"WORD"}"#, "null"), vec![last, usage, "[DONE]".into()])
        }
    }
}

async fn serve(stream: TcpStream) -> std::io::Result<()> {
    stream.set_nodelay(true)?;
    let mut stream = BufReader::new(stream);
    loop {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            if stream.read_line(&mut head).await? == 0 {
                return Ok(());
            }
        }
        let mut body = vec![
            0;
            head.to_lowercase()
                .lines()
                .find_map(|line| line.strip_prefix("content-length: ")?.parse().ok())
                .unwrap_or(0)
        ];
        stream.read_exact(&mut body).await?;
        let path: Vec<&str> = head.split(' ').nth(1).unwrap().split('/').collect();
        let (deltas, pause): (usize, u64) = (path[1].parse().unwrap(), path[2].parse().unwrap());
        let calls_a_tool = path[3] == "tools" && memchr::memmem::find_iter(&body, b"tool_call_id").count() < TOOL_TURNS;
        let (opening, delta, closing) = events(path[5], calls_a_tool, deltas);
        let words: Vec<String> = match path[3] {
            "chinese" => ["狐狸", "跑得", "很远", "，挖", "了一", "个洞。"].map(String::from).into(),
            "json" => vec![r#"{\"passed\":false,\"faults\":[\"no source\"]}"#.to_owned()],
            "varied" => (0..deltas)
                .map(|_| (0..fastrand::u8(2..7)).map(|_| fastrand::lowercase()).chain([' ']).collect())
                .collect(),
            _ => ["the ", "fox ", "ran ", "far ", "and ", "dug "].map(String::from).into(),
        };
        let words: Vec<String> = words.iter().map(|word| frame(&delta.replace("WORD", word))).collect();
        let mut out =
            "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n".to_owned();
        out.extend(opening.iter().map(|event| frame(event)));
        for word in words.iter().cycle().take(deltas) {
            out.push_str(word);
            if pause > 0 {
                stream.write_all(std::mem::take(&mut out).as_bytes()).await?;
                tokio::time::sleep(Duration::from_millis(pause)).await;
            }
        }
        out.extend(closing.iter().map(|event| frame(event)).chain(["0\r\n\r\n".to_owned()]));
        stream.write_all(out.as_bytes()).await?;
    }
}
