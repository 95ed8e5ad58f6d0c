//! Asks the Docker daemon on this host: GET only, with a time limit and a size limit.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use reqwest::{Client, StatusCode};

use super::transport::{self, TransportError};
use crate::snapshot::endpoints::docker;
use crate::snapshot::{Failure, FailureKind, Outcome, Request};

const TIMEOUT: Duration = Duration::from_secs(3);
const MAX_BYTES: usize = 4 << 20;

pub async fn fetch(request: &Request, deadline: Instant) -> Outcome {
    let socket = request.arguments.last().map_or("", String::as_str);
    let error = match get(request, socket, deadline).await {
        Ok(outcome) => return outcome,
        Err(error) => error,
    };
    let class = TransportError::of(error.as_ref());
    if class == TransportError::Refused && request.key() == docker::daemon(socket).request.key() {
        return Outcome::Absent;
    }
    let reason = format!("cannot read {socket} ({})", transport::root_cause(error.as_ref()));
    let failure = Failure::new(FailureKind::Unreachable, reason);
    Outcome::Unknown(match class == TransportError::TimedOut && Instant::now() < deadline {
        true => {
            Failure { no_answer: true, ..failure.remedy("check the daemon with `docker info`") }
        }
        false => failure.remedy("run nclu as root, or as a member of the group docker"),
    })
}

async fn get(request: &Request, socket: &str, deadline: Instant) -> Result<Outcome> {
    // The daemon unescapes a path before it routes the request.
    let mut segments = request.arguments.iter().rev().skip(1).flat_map(|name| name.split('/'));
    ensure!(segments.all(|it| !["", ".", ".."].contains(&it)), "the name is not valid");
    let path = request.path();
    // The socket is a part of the request's key, and no parameter for the daemon.
    let path =
        path.rsplit_once("socket=").map_or("", |(path, _)| path.trim_end_matches(['?', '&']));
    let url = format!("http://docker{path}");
    let timeout = TIMEOUT.min(deadline.saturating_duration_since(Instant::now()));
    let mut response = client(socket)?.get(url).timeout(timeout).send().await?;
    if response.status() == StatusCode::NOT_FOUND {
        return Ok(Outcome::Absent);
    }
    ensure!(response.status() == StatusCode::OK, "status {}", response.status().as_u16());
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        body.extend_from_slice(&chunk);
        ensure!(body.len() <= MAX_BYTES, "the answer is too large");
    }
    Ok(request.outcome(&body))
}

#[cfg(unix)]
fn client(socket: &str) -> Result<Client> {
    // reqwest needs TLS settings, though this connection does not use them.
    #[allow(deprecated, reason = "it is the provider that nclu is built with")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let tls = rustls::ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .with_root_certificates(rustls::RootCertStore::empty())
        .with_no_client_auth();
    let builder = Client::builder().tls_backend_preconfigured(tls).no_proxy();
    Ok(builder.redirect(reqwest::redirect::Policy::none()).unix_socket(socket).build()?)
}

#[cfg(not(unix))]
fn client(_: &str) -> Result<Client> {
    anyhow::bail!("this system has no Unix sockets")
}

#[cfg(test)]
#[cfg(unix)]
mod tests {
    use std::io::{BufRead, BufReader, Write};
    use std::os::unix::net::UnixListener;

    use super::*;

    fn saved(request: &Request) -> String {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let deadline = Instant::now() + Duration::from_secs(60);
        serde_json::to_string(&runtime.block_on(fetch(request, deadline))).unwrap()
    }

    /// The request line that the daemon gets, and what is saved of its answer.
    fn exchange(request: fn(&str) -> Request, body: &'static str) -> (String, String) {
        let folder = tempfile::tempdir().unwrap();
        let socket = folder.path().join("docker.sock");
        let listener = UnixListener::bind(&socket).unwrap();
        let daemon = std::thread::spawn(move || {
            let (mut stream, _) = listener.accept().unwrap();
            let lines = BufReader::new(&stream).lines().map(Result::unwrap);
            let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            write!(stream, "HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n{body}").unwrap();
            head[0].clone()
        });
        let saved = saved(&request(socket.to_str().unwrap()));
        (daemon.join().unwrap(), saved)
    }

    const INSPECTED: &str = r#"{"Args": ["HUSH0"], "Config": {"User": "app", "Env": ["A=HUSH0"],
        "Entrypoint": ["/start", "HUSH0"], "Cmd": ["HUSH0"], "Labels": {"a": "HUSH0"}}}"#;

    #[test]
    fn a_containers_environment_and_command_are_not_kept() {
        let (line, saved) = exchange(|it| docker::container("web-1", it).request, INSPECTED);
        assert!(saved.contains(r#""User":"app""#) && !saved.contains("HUSH0"), "{saved}");
        assert_eq!(line, "GET /containers/web-1/json HTTP/1.1");
    }

    #[test]
    fn of_an_images_command_line_only_the_program_is_kept() {
        let (_, saved) = exchange(|it| docker::image("app:1", it).request, INSPECTED);
        assert!(saved.contains(r#"["/start","…"]"#) && !saved.contains("HUSH0"), "{saved}");
    }

    #[test]
    fn the_daemon_gets_the_filter_but_not_the_sockets_path() {
        let (line, _) = exchange(|it| docker::paused(it).request, "[]");
        assert!(line.contains("json?filters=") && !line.contains("socket"), "{line}");
    }

    #[test]
    fn a_dead_socket_shows_only_that_the_daemon_is_absent() {
        let folder = tempfile::tempdir().unwrap();
        let socket = folder.path().join("docker.sock").to_string_lossy().into_owned();
        assert_eq!(saved(&docker::daemon(&socket).request), "\"absent\"");
        assert!(saved(&docker::image("app:1", &socket).request).contains("cannot read"));
        assert!(saved(&docker::image("a/../b", &socket).request).contains("name is not valid"));
    }
}
