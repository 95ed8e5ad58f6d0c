//! Fills a snapshot from the APIs and the local host. It knows no rule: it fetches what they miss.

mod api;
mod diagnose;
mod dns;
mod host;
mod link;
mod reading;
mod reply;
mod tls;

use std::time::{Duration, Instant};

use anyhow::Result;

pub use host::HostOptions;
pub use link::{Link, TlsFiles};

use crate::snapshot::{Channel, Connection, Failure, FailureKind, Outcome, Product, Request};
use api::Api;

pub struct Options {
    /// `Err` says why a product is not to be asked.
    pub nomad: Result<Link, &'static str>,
    pub consul: Result<Link, &'static str>,
    pub host: HostOptions,
    /// Whether credentials may go to an address that the cluster named without verified TLS.
    pub trust_agents: bool,
}

/// Is told of each request when it ends.
pub type Observer = Box<dyn Fn(&Request, &Outcome, Duration) + Send + Sync>;

pub struct Reader {
    nomad: Result<Api, &'static str>,
    consul: Result<Api, &'static str>,
    host: HostOptions,
    observer: Observer,
    deadline: Instant,
}

impl Reader {
    pub fn new(options: Options, limit: Duration, observer: Observer) -> Result<Self> {
        let api = |link: Result<Link, &'static str>| match link {
            Ok(link) => Api::new(link, options.trust_agents).map(Ok),
            Err(why) => Ok(Err(why)),
        };
        let (nomad, consul) = (api(options.nomad)?, api(options.consul)?);
        Ok(Self { nomad, consul, host: options.host, observer, deadline: Instant::now() + limit })
    }

    /// Starts the clock again, and forgets which agents did not answer.
    pub fn renew(&mut self, limit: Duration) {
        self.deadline = Instant::now() + limit;
        self.nomad.iter().chain(&self.consul).for_each(Api::forgive);
    }

    pub fn time_left(&self) -> Duration {
        self.deadline.saturating_duration_since(Instant::now())
    }

    pub fn connection(&self) -> Connection {
        let address =
            |api: &Result<Api, _>| api.as_ref().map(|api| api.link.to_string()).unwrap_or_default();
        let consul_named = self.consul.as_ref().is_ok_and(|api| api.link.named);
        Connection { nomad: address(&self.nomad), consul: address(&self.consul), consul_named }
    }

    fn fetch(&self, request: &Request) -> Outcome {
        let began = Instant::now();
        let outcome = match request.endpoint.channel {
            Channel::Api(product) | Channel::Tls(product) => match self.api(product) {
                Ok(api) => api.fetch(request, self.deadline),
                Err(why) => Outcome::Unknown(Failure::new(FailureKind::Skipped, *why)),
            },
            Channel::Host => local(request, Ok(host::read(&self.host))),
            Channel::Dns if self.time_left().is_zero() => Outcome::Unknown(
                Failure::new(FailureKind::Unreachable, "the time ran out")
                    .remedy("raise --timeout"),
            ),
            Channel::Dns => {
                local(request, dns::resolve(&request.arguments[0], &request.arguments[1]))
            }
        };
        (self.observer)(request, &outcome, began.elapsed());
        outcome
    }

    fn api(&self, product: Product) -> &Result<Api, &'static str> {
        match product {
            Product::Nomad => &self.nomad,
            Product::Consul => &self.consul,
        }
    }
}

/// An answer that nclu made itself is kept in the same way as one that came over the wire.
fn local(request: &Request, answer: Result<impl serde::Serialize, Failure>) -> Outcome {
    match answer {
        Ok(answer) => request.outcome(&serde_json::to_vec(&answer).unwrap_or_default()),
        Err(failure) => Outcome::Unknown(failure),
    }
}
