//! A loopback HTTP server that keeps what it is sent, and replies with whatever bytes a test wants.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use serde_json::Value;

#[derive(Clone, Debug)]
pub struct Received {
    pub method: String,
    pub path: String,
    pub headers: BTreeMap<String, String>,
    pub body: String,
}

impl Received {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap()
    }
}

/// The pieces of a reply, which are sent with a pause between them.
pub type Pieces = Vec<Vec<u8>>;

pub fn reply(status: u16, headers: &[(&str, &str)], body: impl AsRef<[u8]>) -> Pieces {
    let headers: String = headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
    let head = format!("HTTP/1.1 {status} Status\r\ncontent-length: {}\r\n{headers}\r\n", body.as_ref().len());
    vec![[head.as_bytes(), body.as_ref()].concat()]
}

pub struct Site {
    pub url: String,
    pub port: u16,
    received: Arc<Mutex<Vec<Received>>>,
}

impl Site {
    /// Answers `ok` to everything.
    pub fn ok() -> Self {
        Self::new(|_| reply(200, &[], "ok"))
    }

    pub fn new(answer: impl Fn(&Received) -> Pieces + Send + Sync + 'static) -> Self {
        Self::behind(|socket| socket, answer)
    }

    /// With a layer, such as TLS, around each connection.
    pub fn behind<S: Read + Write + Send + 'static>(
        layer: impl Fn(TcpStream) -> S + Send + 'static,
        answer: impl Fn(&Received) -> Pieces + Send + Sync + 'static,
    ) -> Self {
        Self::on(TcpListener::bind("127.0.0.1:0").unwrap(), layer, answer)
    }

    pub fn on<S: Read + Write + Send + 'static>(
        listener: TcpListener,
        layer: impl Fn(TcpStream) -> S + Send + 'static,
        answer: impl Fn(&Received) -> Pieces + Send + Sync + 'static,
    ) -> Self {
        let (port, received) = (listener.local_addr().unwrap().port(), Arc::<Mutex<Vec<_>>>::default());
        let kept = received.clone();
        let answer = Arc::new(move |request: Received| {
            kept.lock().unwrap().push(request.clone());
            answer(&request)
        });
        thread::spawn(move || {
            for socket in listener.incoming() {
                let (socket, answer) = (layer(socket.unwrap()), answer.clone());
                thread::spawn(move || converse(BufReader::new(socket), &*answer));
            }
        });
        Self { url: format!("http://127.0.0.1:{port}"), port, received }
    }

    pub fn received(&self) -> Vec<Received> {
        self.received.lock().unwrap().clone()
    }

    /// Each request so far, as `METHOD /path`.
    pub fn lines(&self) -> Vec<String> {
        self.received().iter().map(|request| format!("{} {}", request.method, request.path)).collect()
    }
}

fn converse(mut socket: BufReader<impl Read + Write>, answer: &dyn Fn(Received) -> Pieces) -> Option<()> {
    loop {
        let head: Vec<_> =
            (&mut socket).lines().map_while(io::Result::ok).take_while(|line| !line.is_empty()).collect();
        let mut start = head.first()?.split(' ').map(String::from);
        let headers = head[1..].iter().filter_map(|line| line.split_once(": "));
        let headers: BTreeMap<_, _> = headers.map(|(name, value)| (name.to_lowercase(), value.to_owned())).collect();
        let mut body = Vec::new();
        let length = headers.get("content-length").map_or(0, |length| length.parse().unwrap());
        (&mut socket).take(length).read_to_end(&mut body).ok()?;
        let body = String::from_utf8_lossy(&body).into_owned();
        for (index, piece) in
            answer(Received { method: start.next()?, path: start.next()?, headers, body }).iter().enumerate()
        {
            if index > 0 {
                thread::sleep(Duration::from_millis(20));
            }
            socket.get_mut().write_all(piece).and_then(|()| socket.get_mut().flush()).ok()?;
        }
    }
}
