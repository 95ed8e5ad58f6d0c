use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};

use serde::{Deserialize, Serialize};

use super::*;
use crate::collect::{ApiConfig, HostOptions};
use crate::snapshot::endpoints::nomad;
use crate::snapshot::{Answer, Product};

/// The tests request lists, which may use this whole limit, so no test fails on a busy machine.
const LIMIT: Duration = Duration::from_secs(600);

/// A reader, and the port at which the test answers as Nomad.
fn connected() -> (Reader, TcpListener) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("http://{}", listener.local_addr().unwrap());
    let config = ApiConfig::new(Product::Nomad, Some(&address), false).unwrap();
    let apis = [(Product::Nomad, Ok(config))].into();
    let logs = crate::snapshot::LogUse::Errors;
    let options = Options { apis, host: HostOptions::default(), logs, trust_agents: false };
    (Reader::new(options, LIMIT, Box::new(|_, _, _| ())).unwrap(), listener)
}

fn accept(listener: &TcpListener) -> TcpStream {
    let (stream, _) = listener.accept().unwrap();
    BufReader::new(&stream).lines().find(|line| line.as_ref().unwrap().is_empty());
    stream
}

/// The reader may close the connection before the body ends.
fn respond(mut stream: TcpStream, body: &str) {
    let head = format!("HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: {}", body.len());
    stream.write_all(format!("{head}\r\n\r\n{body}").as_bytes()).ok();
}

#[test]
fn the_eleventh_request_waits_for_one_of_the_first_ten() {
    let (mut reader, listener) = connected();
    (0..11).for_each(|id| reader.start(nomad::plugin(&id.to_string()).request));
    let mut open: Vec<_> = (0..10).map(|_| accept(&listener)).collect();
    assert!(reader.wait(Some(Duration::from_millis(100))).is_none());
    listener.set_nonblocking(true).unwrap();
    assert_eq!(listener.accept().unwrap_err().kind(), io::ErrorKind::WouldBlock);

    listener.set_nonblocking(false).unwrap();
    respond(open.remove(0), "null");
    assert!(matches!(reader.wait(None), Some((_, Outcome::Absent))));
    accept(&listener);
    assert_eq!(reader.pending(), 10);
}

#[test]
fn a_pending_request_is_not_made_again() {
    let (mut reader, listener) = connected();
    (0..2).for_each(|_| reader.start(nomad::nodes().request));
    assert_eq!(reader.pending(), 1);
    respond(accept(&listener), "[]");
    assert_eq!(reader.wait(None).unwrap().0, nomad::nodes().request.key());
    assert!(reader.wait(None).is_none());
}

#[test]
fn a_long_list_arrives_whole() {
    let (mut reader, listener) = connected();
    let peers: Vec<_> = (0..100_000).map(|peer| peer.to_string()).collect();
    reader.start(nomad::nodes().decoded_as::<Vec<String>>().request);
    respond(accept(&listener), &serde_json::to_string(&peers).unwrap());
    let Some((_, Outcome::Known(held))) = reader.wait(None) else { panic!("it was not read") };
    assert!(held.get() == Some(&peers));
}

#[test]
fn a_panic_in_decoding_a_short_or_a_long_answer_is_a_failed_read() {
    #[derive(Serialize, Deserialize)]
    struct Panics;

    impl Answer for Panics {
        fn decode(_: &[u8]) -> Option<(Self, usize)> {
            panic!("on purpose")
        }
    }

    let (mut reader, listener) = connected();
    for length in [1, 1 << 20] {
        reader.start(nomad::nodes().decoded_as::<Panics>().request);
        respond(accept(&listener), &" ".repeat(length));
        let Some((_, Outcome::Unknown(failure))) = reader.wait(None) else { panic!("it was read") };
        assert_eq!(failure.reason, "the read failed because of a bug in nclu");
    }
}

#[test]
fn dropping_a_reader_waits_for_no_blocked_thread() {
    let (reader, _listener) = connected();
    let (started, has_started) = mpsc::channel();
    let (_release, released) = mpsc::channel::<()>();
    reader.runtime.spawn_blocking(move || (started.send(()), released.recv_timeout(LIMIT / 20)));
    has_started.recv().unwrap();
    drop(reader);
    assert_eq!(has_started.try_recv(), Err(mpsc::TryRecvError::Empty), "the thread has ended");
}
