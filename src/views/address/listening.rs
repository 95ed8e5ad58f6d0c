//! The column that says what really listens where a row's address leads.

use crate::model::address::{Destination, Listening};
use crate::text::prose::{list, socket};

/// The cell is empty if the sockets cannot be seen, or nclu cannot follow the address.
pub fn add(row: [String; 3], destination: Option<Destination>) -> impl Iterator<Item = String> {
    let cell = destination.map(|destination| match destination.listening(false) {
        Listening::Yes(listener) | Listening::OnlyUdp(listener) => listener.to_string(),
        Listening::OtherAddress(listener) => format!("only {listener}"),
        Listening::OtherPorts(listeners) => format!("only {}", list(listeners)),
        Listening::OtherNetwork(..) | Listening::Nothing => "nothing".into(),
    });
    row.into_iter().chain([cell.unwrap_or_default()])
}

/// The address that a container has, which only its node knows.
pub fn address(inside: &Destination) -> Option<String> {
    Some(socket(&inside.network.addresses.first()?.to_string(), inside.port))
}
