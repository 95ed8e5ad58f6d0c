//! Fills a snapshot from the APIs and the local host. It knows no rule: it fetches what they miss.

mod api;
mod clock;
mod config;
mod dns;
mod failure;
mod host;
mod reader;
mod reply;
mod sources;
mod tls;
mod transport;

pub use config::{ApiConfig, TlsConfig};
pub use host::HostOptions;
pub use reader::{Observer, Reader};
pub use sources::Options;

use crate::snapshot::{Failure, Outcome, Request};

/// An answer that nclu made itself is kept in the same way as one that came over the wire.
fn local(request: &Request, answer: Result<impl serde::Serialize, Failure>) -> Outcome {
    match answer {
        Ok(answer) => request.outcome(&serde_json::to_vec(&answer).unwrap_or_default()),
        Err(failure) => Outcome::Unknown(failure),
    }
}

/// Runs work that blocks on a thread of its own. A panic in it is a panic of the caller.
async fn unblock<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    let result = tokio::task::spawn_blocking(work).await;
    result.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
}
