//! Sends each request to its source: a product's API, this host or DNS.

use std::time::Instant;

use anyhow::Result;

use super::api::Api;
use super::{HostOptions, Link, dns, host, local, unblock};
use crate::snapshot::{Channel, Connection, Failure, FailureKind, Outcome, Product, Request};

pub struct Options {
    /// `Err` says why a product is not to be asked.
    pub nomad: Result<Link, &'static str>,
    pub consul: Result<Link, &'static str>,
    pub host: HostOptions,
    /// Whether credentials may go to an address that the cluster named without verified TLS.
    pub trust_agents: bool,
}

pub struct Sources {
    nomad: Result<Api, &'static str>,
    consul: Result<Api, &'static str>,
    host: HostOptions,
}

impl Sources {
    pub fn new(options: Options) -> Result<Self> {
        let api = |link: Result<Link, &'static str>| match link {
            Ok(link) => Api::new(link, options.trust_agents).map(Ok),
            Err(why) => Ok(Err(why)),
        };
        Ok(Self { nomad: api(options.nomad)?, consul: api(options.consul)?, host: options.host })
    }

    pub fn forget_failures(&self) {
        self.nomad.iter().chain(&self.consul).for_each(Api::forget_failures);
    }

    pub fn connection(&self) -> Connection {
        let address =
            |product| self.api(product).map(|api| api.link.to_string()).unwrap_or_default();
        Connection {
            nomad: address(Product::Nomad),
            consul: address(Product::Consul),
            consul_named: self.api(Product::Consul).is_ok_and(|api| api.link.named),
        }
    }

    pub async fn fetch(&self, request: &Request, deadline: Instant) -> Outcome {
        match request.endpoint.channel {
            Channel::Api(product) | Channel::Tls(product) => match self.api(product) {
                Ok(api) => api.fetch(request, deadline).await,
                Err(why) => Outcome::Unknown(Failure::new(FailureKind::Skipped, why)),
            },
            Channel::Host => {
                let (request, options) = (request.clone(), self.host.clone());
                unblock(move || local(&request, Ok(host::read(&options)))).await
            }
            Channel::Dns if Instant::now() >= deadline => Outcome::Unknown(
                Failure::new(FailureKind::Unreachable, "the time ran out")
                    .remedy("raise --timeout"),
            ),
            Channel::Dns => {
                local(request, dns::resolve(&request.arguments[0], &request.arguments[1]).await)
            }
        }
    }

    fn api(&self, product: Product) -> Result<&Api, &'static str> {
        let api = match product {
            Product::Nomad => &self.nomad,
            Product::Consul => &self.consul,
        };
        api.as_ref().map_err(|why| *why)
    }
}
