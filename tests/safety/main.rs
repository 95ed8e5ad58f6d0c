//! The real binary against a server that replays recorded clusters, and misbehaves on request.
//!
//! Nothing leaves the loopback interface. Both addresses point to the test server, which is also
//! the proxy for every agent in a recording. Names that nclu would resolve are removed.
#![cfg(test)]
#![cfg(unix)]

mod changes;
mod clock;
mod confirm;
mod faults;
mod files;
mod format;
mod hostile;
mod limits;
mod logs;
mod planting;
mod recording;
mod requests;
mod run;
mod secrets;
mod server;
mod tokens;
mod vault;
mod wait;
