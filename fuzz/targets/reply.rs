//! A provider's reply. The first byte picks the wire format, status and content type, the second
//! the size of a chunk.

#![no_main]

use std::io;
use std::sync::{LazyLock, Mutex};

use agent_core::Gemini;
use agent_core::prelude::*;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::{Builder, Runtime};

const KEY: &str = "sk-proj-Zq81hTr0Lm44wXyA9b2C";
const STREAM: (u16, &str) = (200, "text/event-stream");
const WHOLE: (u16, &str) = (200, "application/json");
const HEADS: [(u16, &str); 4] = [STREAM, WHOLE, (400, "application/json"), (429, "text/html")];

static RESPONSE: Mutex<Vec<u8>> = Mutex::new(Vec::new());
static READ: Mutex<Option<Result<Reply, ModelError>>> = Mutex::new(None);
static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| Builder::new_current_thread().enable_all().build().unwrap());
static MODELS: LazyLock<[AnyModel; 4]> = LazyLock::new(|| {
    let listener = RUNTIME.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    RUNTIME.spawn(async move {
        loop {
            tokio::spawn(serve(listener.accept().await.unwrap().0));
        }
    });
    let openai = OpenAi::new("m").base_url(&url).api_key(KEY).streaming(true);
    let claude = Anthropic::new("m").base_url(&url).api_key(KEY);
    let gemini = Gemini::new("m").base_url(&url).api_key(KEY);
    [
        AnyModel::new(Tap(openai.clone())),
        AnyModel::new(Tap(claude.streaming(true))),
        AnyModel::new(Tap(openai.responses())),
        AnyModel::new(Tap(gemini.streaming(true))),
    ]
});

async fn serve(socket: TcpStream) -> io::Result<()> {
    socket.set_nodelay(true)?;
    // Abandoned connections would otherwise use up the machine's ports.
    socket.set_zero_linger()?;
    let (mut socket, mut line, mut length) = (BufReader::new(socket), String::new(), 0);
    while socket.read_line(&mut line).await? > 0 {
        if let Some(number) = line.strip_prefix("content-length:") {
            length = number.trim().parse().unwrap();
        } else if line == "\r\n" {
            socket.read_exact(&mut vec![0; length]).await?;
            let response = RESPONSE.lock().unwrap().clone();
            socket.write_all(&response).await?;
        }
        line.clear();
    }
    Ok(())
}

/// Keeps what the model gave, before the loop acts on it.
struct Tap<M>(M);

impl<M: Model> Model for Tap<M> {
    async fn complete(&self, request: Request<'_>) -> Result<Reply, ModelError> {
        let read = self.0.complete(request).await;
        *READ.lock().unwrap() = Some(read);
        Ok(Reply::text("done"))
    }
}

/// Checks what holds of any reply, and returns all that was read of it.
fn read(wire: usize, (status, content_type): (u16, &str), body: &[u8], chunk: usize) -> String {
    let head = format!(
        "HTTP/1.1 {status} X\r\ncontent-type: {content_type}\r\ntransfer-encoding: chunked\r\n\r\n"
    );
    let frame =
        |piece: &[u8]| [format!("{:x}\r\n", piece.len()).as_bytes(), piece, b"\r\n"].concat();
    let chunks: Vec<_> = body.chunks(chunk).chain([&[][..]]).map(frame).collect();
    *RESPONSE.lock().unwrap() = [head.into_bytes(), chunks.concat()].concat();

    let agent: Agent<&str, String> = agent! { model MODELS[wire].clone() };
    let mut events = agent
        .events()
        .only([EventKind::MessageUpdate])
        .capacity(1 << 20);
    RUNTIME.block_on(async { agent.run("go").await }).unwrap();
    let mut streamed = String::new();
    while let Some(Payload::MessageUpdate { delta, .. }) =
        events.try_recv().as_ref().map(Event::payload)
    {
        streamed.push_str(delta.text());
    }

    let read = READ.lock().unwrap().take().unwrap();
    // On the other wires, a whole item or an abandoned block can differ from its deltas.
    let shows_its_answer = matches!(wire, 0 | 3);
    match &read {
        Ok(reply) => {
            assert_eq!(status, 200);
            assert!(!shows_its_answer || reply.message().content().text() == streamed);
        }
        Err(error) => {
            let partial = error.partial_text().unwrap_or_default();
            assert!(
                !shows_its_answer || partial == streamed || partial.contains("[redacted]"),
                "{partial:?} is not {streamed:?}"
            );
            let shown = format!(
                "{error} {} {:?} {partial}",
                error.message(),
                error.request_id()
            );
            assert!(!shown.contains(&KEY[8..]), "the key shows: {shown}");
            assert!(
                error.message().chars().count() < 1200,
                "the quote is not cut: {shown}"
            );
        }
    }
    format!("{read:?}")
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let [choice, size, body @ ..] = data else {
        return;
    };
    let (wire, head) = (usize::from(choice % 4), HEADS[usize::from(choice / 4 % 4)]);
    let plain = read(wire, head, body, usize::MAX);
    // A few dozen chunks at most, which keeps long bodies quick.
    let chunk = usize::from(*size).max(body.len() / 32).max(1);
    assert_eq!(
        read(wire, head, body, chunk),
        plain,
        "chunks of {chunk} bytes"
    );
    if head == STREAM && !body.contains(&b'\r') {
        let ending = ["\r\n", "\r", "\n: comment\n"][usize::from(size % 3)];
        let lines: Vec<_> = agent_core_fuzz::lines(body).collect();
        assert_eq!(
            read(wire, head, &lines.join(ending.as_bytes()), chunk),
            plain,
            "lines that end in {ending:?}"
        );
    }
});
