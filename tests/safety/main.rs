//! The real binary against a server that replays recorded clusters, and misbehaves on request.
//!
//! Nothing leaves the loopback interface: both addresses are the server's, it is the proxy for
//! every agent that a recording names, and recordings lose the names that nclu would resolve.
#![cfg(test)]
#![cfg(unix)]

mod clock;
mod faults;
mod files;
mod format;
mod hostile;
mod limits;
mod planting;
mod recording;
mod requests;
mod run;
mod secrets;
mod server;
mod tokens;
