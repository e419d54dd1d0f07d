//! A loopback HTTP server that sends exactly the bytes that a test wants.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use agent_core::Value;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

#[derive(Clone)]
pub struct Canned {
    status: u16,
    headers: Vec<(String, String)>,
    pub body: Vec<u8>,
    piece: usize,
    ending: Ending,
}

#[derive(Clone, Copy)]
pub enum Ending {
    Clean,
    /// The connection closes in the middle of the body.
    Cut,
    Silent,
    /// The body is sent over and over.
    Endless,
}

impl Canned {
    pub fn new(status: u16, content_type: &str, body: impl Into<Vec<u8>>) -> Self {
        let headers = vec![("content-type".to_owned(), content_type.to_owned())];
        Self {
            status,
            headers,
            body: body.into(),
            piece: usize::MAX,
            ending: Ending::Clean,
        }
    }

    pub fn json(status: u16, body: Value) -> Self {
        Self::new(status, "application/json", body.to_string())
    }

    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.to_owned(), value.to_owned()));
        self
    }

    /// Each byte is a chunk of its own, which the client's decoder hands on separately.
    pub fn bytewise(self) -> Self {
        Self { piece: 1, ..self }
    }

    pub fn ending(self, ending: Ending) -> Self {
        Self { ending, ..self }
    }
}

#[derive(Clone, Debug)]
pub struct Received {
    pub method: String,
    pub path: String,
    pub headers: HashMap<String, String>,
    pub text: String,
    pub body: Value,
}

pub struct Server {
    pub url: String,
    received: Arc<Mutex<Vec<Received>>>,
    task: tokio::task::JoinHandle<()>,
}

impl Server {
    /// Gives the replies in order, and then the last one again.
    pub async fn start(replies: impl Into<Vec<Canned>>) -> Self {
        let (replies, mut count) = (replies.into(), 0);
        Self::answering(move |_| {
            count += 1;
            replies[count.min(replies.len()) - 1].clone()
        })
        .await
    }

    pub async fn answering(answer: impl FnMut(&Received) -> Canned + Send + 'static) -> Self {
        Self::listening(TcpListener::bind("127.0.0.1:0").await.unwrap(), answer)
    }

    pub fn listening(
        listener: TcpListener,
        answer: impl FnMut(&Received) -> Canned + Send + 'static,
    ) -> Self {
        let answer = Arc::new(Mutex::new(answer));
        let url = format!("http://{}", listener.local_addr().unwrap());
        let received = Arc::<Mutex<Vec<Received>>>::default();
        let log = received.clone();
        let task = tokio::spawn(async move {
            loop {
                let (socket, _) = listener.accept().await.unwrap();
                tokio::spawn(serve(socket, answer.clone(), log.clone()));
            }
        });
        Self {
            url,
            received,
            task,
        }
    }

    pub fn requests(&self) -> Vec<Received> {
        self.received.lock().unwrap().clone()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.task.abort();
    }
}

/// A loopback port that refuses connections. The socket holds it, so that no other test's server
/// can take it.
pub fn dead_port() -> (String, tokio::net::TcpSocket) {
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    (format!("http://{}", socket.local_addr().unwrap()), socket)
}

async fn serve(
    socket: TcpStream,
    answer: Arc<Mutex<impl FnMut(&Received) -> Canned>>,
    log: Arc<Mutex<Vec<Received>>>,
) -> std::io::Result<()> {
    socket.set_nodelay(true)?;
    let mut socket = BufReader::new(socket);
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") && socket.read_line(&mut head).await? > 0 {}
    let fields = head.lines().filter_map(|line| line.split_once(": "));
    let headers: HashMap<_, _> = fields
        .map(|(name, value)| (name.to_lowercase(), value.to_owned()))
        .collect();
    let mut body = vec![
        0;
        headers
            .get("content-length")
            .map_or(0, |length| length.parse().unwrap())
    ];
    socket.read_exact(&mut body).await?;
    let [method, path] =
        [0, 1].map(|word| head.split(' ').nth(word).unwrap_or_default().to_owned());
    let text = String::from_utf8(body).unwrap();
    let body = serde_json::from_str(&text).unwrap_or_default();
    let request = Received {
        method,
        path,
        headers,
        text,
        body,
    };
    let reply = answer.lock().unwrap()(&request);
    log.lock().unwrap().push(request);

    let fields: String = reply
        .headers
        .iter()
        .map(|(name, value)| format!("{name}: {value}\r\n"))
        .collect();
    let head = format!(
        "HTTP/1.1 {} X\r\n{fields}connection: close\r\ntransfer-encoding: chunked\r\n\r\n",
        reply.status
    );
    let frame =
        |piece: &[u8]| [format!("{:x}\r\n", piece.len()).as_bytes(), piece, b"\r\n"].concat();
    let chunks: Vec<u8> = reply.body.chunks(reply.piece).flat_map(frame).collect();
    socket
        .write_all(&[head.as_bytes(), &chunks].concat())
        .await?;
    match reply.ending {
        Ending::Clean => socket.write_all(b"0\r\n\r\n").await,
        Ending::Cut => Ok(()),
        Ending::Silent => socket.read_u8().await.map(drop),
        Ending::Endless => loop {
            socket.write_all(&chunks).await?;
        },
    }
}
