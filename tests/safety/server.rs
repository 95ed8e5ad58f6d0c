//! Nomad, Consul and a proxy to the nodes' agents, each on a loopback port of its own.

use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimePrinter;
use percent_encoding::percent_decode_str;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Listener {
    Nomad,
    Consul,
    Proxy,
}

#[derive(Clone, Debug)]
pub struct Request {
    pub listener: Listener,
    pub method: String,
    /// The request target as sent. Through the proxy, the target starts with the agent's URL.
    pub target: String,
    pub headers: String,
}

#[derive(Clone, Debug)]
pub enum Response {
    Status(u16, String),
    /// A status, one more header line, and a body.
    WithHeader(u16, &'static str, String),
    Redirect(String),
    Reset,
    Stall,
    /// Sends only half of the announced body.
    Cut(String),
    /// A body without end, with this pause after each 64 KiB.
    Endless(Duration),
    Raw(&'static str),
}

pub struct Server {
    addresses: [SocketAddr; 3],
    shared: Arc<Shared>,
}

struct Shared {
    respond: Box<dyn Fn(&Request) -> Response + Send + Sync>,
    /// The `Date` of every answer.
    date: String,
    requests: Mutex<Vec<Request>>,
    closed: AtomicBool,
}

impl Request {
    /// The target as an agent sees it.
    pub fn unescaped(&self) -> String {
        percent_decode_str(&self.target).decode_utf8_lossy().into_owned()
    }
}

impl Server {
    pub fn start(respond: impl Fn(&Request) -> Response + Send + Sync + 'static) -> Self {
        Self::start_at(Timestamp::now(), respond)
    }

    /// Starts a server whose clock is fixed at this time.
    pub fn start_at(
        time: Timestamp,
        respond: impl Fn(&Request) -> Response + Send + Sync + 'static,
    ) -> Self {
        let date = DateTimePrinter::new().timestamp_to_rfc9110_string(&time).unwrap();
        let (requests, closed) = Default::default();
        let shared = Arc::new(Shared { respond: Box::new(respond), date, requests, closed });
        let addresses = [Listener::Nomad, Listener::Consul, Listener::Proxy].map(|listener| {
            let (socket, shared) = (TcpListener::bind("127.0.0.1:0").unwrap(), shared.clone());
            let address = socket.local_addr().unwrap();
            thread::spawn(move || {
                for stream in
                    socket.incoming().flatten().take_while(|_| !shared.closed.load(SeqCst))
                {
                    let shared = shared.clone();
                    thread::spawn(move || shared.accept(listener, stream));
                }
            });
            address
        });
        Self { addresses, shared }
    }

    pub fn url(&self, listener: Listener) -> String {
        format!("http://{}", self.addresses[listener as usize])
    }

    pub fn requests(&self) -> Vec<Request> {
        self.shared.requests.lock().unwrap().clone()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.shared.closed.store(true, SeqCst);
        self.addresses.iter().for_each(|address| drop(TcpStream::connect(address)));
    }
}

impl Shared {
    fn accept(&self, listener: Listener, mut stream: TcpStream) -> io::Result<()> {
        const TLS_HANDSHAKE: u8 = 22;
        let mut first = [0];
        stream.peek(&mut first)?;
        let mut agent = String::new();
        if first == *b"C" {
            agent = format!("https://{}", read_request(listener, &mut stream)?.target);
            stream.read_exact(&mut [0])?;
            stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
        } else if first != [TLS_HANDSHAKE] {
            return self.serve(listener, "", stream);
        }
        self.serve(listener, &agent, rustls::StreamOwned::new(tls(), stream))
    }

    fn serve(
        &self,
        listener: Listener,
        agent: &str,
        mut stream: impl Read + Write,
    ) -> io::Result<()> {
        let mut request = read_request(listener, &mut stream)?;
        request.target.insert_str(0, agent);
        self.requests.lock().unwrap().push(request.clone());
        let response = (self.respond)(&request);
        if !matches!(response, Response::Reset) {
            stream.read_exact(&mut [0])?;
        }
        let common = format!("Date: {}\r\nConnection: close", self.date);
        let head = |status, header| format!("HTTP/1.1 {status} \r\n{common}\r\n{header}\r\n\r\n");
        let sized =
            |status, body: &str| head(status, format!("Content-Length: {}", body.len())) + body;
        match response {
            Response::Status(status, body) => stream.write_all(sized(status, &body).as_bytes()),
            Response::WithHeader(status, header, body) => {
                let headers = format!("{header}\r\nContent-Length: {}", body.len());
                stream.write_all((head(status, headers) + &body).as_bytes())
            }
            Response::Redirect(to) => {
                stream.write_all(head(307, format!("Location: {to}")).as_bytes())
            }
            Response::Reset => Ok(()),
            Response::Stall => stream.read_exact(&mut [0]),
            Response::Cut(body) => {
                let whole = sized(200, &body);
                stream.write_all(&whole.as_bytes()[..whole.len() - body.len().div_ceil(2)])
            }
            Response::Endless(pause) => {
                stream.write_all(head(200, "Content-Type: application/json".into()).as_bytes())?;
                loop {
                    stream.write_all(&[b' '; 64 << 10])?;
                    thread::sleep(pause);
                }
            }
            Response::Raw(text) => stream.write_all(text.as_bytes()),
        }
    }
}

/// Leaves the last byte unread: closing a socket in that state resets it.
fn read_request(listener: Listener, stream: &mut impl Read) -> io::Result<Request> {
    let (mut head, mut byte) = (String::new(), [0]);
    while !head.ends_with("\r\n\r") {
        stream.read_exact(&mut byte)?;
        head.push(byte[0].into());
    }
    let [method, target, headers] =
        head.splitn(3, ' ').map(String::from).collect::<Vec<_>>().try_into().unwrap();
    Ok(Request { listener, method, target, headers })
}

/// A certificate for `client.global.nomad`, from a CA that was made for these tests.
fn tls() -> rustls::ServerConnection {
    let certificate = CertificateDer::from_pem_slice(include_bytes!("tls/agent.pem")).unwrap();
    let key = PrivateKeyDer::from_pem_slice(include_bytes!("tls/agent-key.pem")).unwrap();
    #[allow(deprecated, reason = "it is the provider that nclu is built with")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let config = rustls::ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![certificate], key);
    rustls::ServerConnection::new(Arc::new(config.unwrap())).unwrap()
}
