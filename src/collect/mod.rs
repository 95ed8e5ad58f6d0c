//! Fills a snapshot from the APIs and this host. It knows no rule, and fetches what rules ask for.

mod api;
mod clock;
mod config;
mod dns;
mod docker;
mod failure;
mod files;
mod handshake;
mod host;
mod logs;
mod network;
mod reader;
mod reply;
mod sockets;
mod sources;
mod tls;
mod transport;

pub use config::{ApiConfig, TlsConfig};
pub use host::HostOptions;
pub use reader::{Observer, Reader};
pub use sources::{Options, UNUSABLE};

use crate::snapshot::{Failure, Outcome, Request};

/// Stores an answer that nclu produced itself in the same way as an API response.
fn local(request: &Request, answer: Result<impl serde::Serialize, Failure>) -> Outcome {
    match answer {
        Ok(answer) => request.outcome(&serde_json::to_vec(&answer).unwrap_or_default()),
        Err(failure) => Outcome::Unknown(failure),
    }
}

/// Runs blocking work on its own thread. A panic in the work is passed on to the caller.
async fn run_blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    let result = tokio::task::spawn_blocking(work).await;
    result.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
}
