//! Sends each request to its source: a product's API, this host or DNS.

use std::collections::BTreeMap;
use std::time::Instant;

use anyhow::Result;

use super::api::Api;
use super::{
    ApiConfig, HostOptions, dns, docker, files, handshake, host, local, logs, network,
    run_blocking, sockets,
};
use crate::snapshot::{
    Channel, Connection, Failure, FailureKind, LogUse, Outcome, Product, Request, Time,
};

/// A leftover variable of an optional product must not stop a run.
pub const UNUSABLE: &str = "Vault's address, token or TLS files are not valid";

pub struct Options {
    /// `Err` says why nclu must not contact a product.
    pub apis: BTreeMap<Product, Result<ApiConfig, &'static str>>,
    pub host: HostOptions,
    pub logs: LogUse,
    /// Whether credentials may be sent without verified TLS to an address that comes from the
    /// cluster.
    pub trust_agents: bool,
}

pub struct Sources {
    apis: BTreeMap<Product, Result<Api, &'static str>>,
    host: HostOptions,
    logs: LogUse,
}

impl Sources {
    pub fn new(options: Options) -> Result<Self> {
        let connect = |(product, config): (Product, Result<_, _>)| {
            let api = config.map(|config| Api::new(config, options.trust_agents));
            match api {
                Ok(Err(_)) if product.description().is_optional => Ok((product, Err(UNUSABLE))),
                Ok(api) => api.map(|api| (product, Ok(api))),
                Err(why) => Ok((product, Err(why))),
            }
        };
        let apis = options.apis.into_iter().map(connect).collect::<Result<_>>()?;
        Ok(Self { apis, host: options.host, logs: options.logs })
    }

    pub fn forget_failures(&self) {
        self.apis.values().flatten().for_each(Api::forget_failures);
    }

    pub fn connection(&self) -> Connection {
        let address =
            |product| self.api(product).map(|api| api.config.to_string()).unwrap_or_default();
        let vault = self.api(Product::Vault).ok().map(|api| &api.config).filter(|it| it.named);
        let consul_parameter = |name| {
            let mut parameters = self.api(Product::Consul).ok()?.config.parameters.iter();
            parameters.find(|(key, _)| *key == name).map(|(_, value)| value.clone())
        };
        let has_no_cert =
            |it: &Product| self.api(*it).is_ok_and(|api| api.config.tls.client_cert.is_none());
        Connection {
            nomad: address(Product::Nomad),
            consul: address(Product::Consul),
            consul_named: self.api(Product::Consul).is_ok_and(|api| api.config.named),
            nomad_unnamed: self.api(Product::Nomad).is_ok_and(|api| api.config.is_default()),
            vault: vault.map(ToString::to_string).unwrap_or_default(),
            has_vault_token: vault.is_some_and(|config| config.token.is_some()),
            without_client_cert: Product::AGENTS.into_iter().filter(has_no_cert).collect(),
            consul_namespace: consul_parameter("ns"),
            consul_partition: consul_parameter("partition"),
        }
    }

    pub fn now(&self) -> Time {
        let apis = Product::AGENTS.into_iter().flat_map(|product| self.api(product));
        let clock = apis.map(|api| &api.clock).find(|clock| clock.is_set());
        clock.map_or_else(|| Time(jiff::Timestamp::now()), |clock| clock.now())
    }

    pub async fn fetch(&self, request: &Request, deadline: Instant) -> Outcome {
        let is_log = request.endpoint.is_log;
        match request.endpoint.channel {
            _ if is_log && self.logs == LogUse::Nothing => LogUse::skipped(),
            Channel::Api(product) | Channel::Tls(product) => match self.api(product) {
                Ok(api) if is_log => logs::fetch(api, request, self.logs, deadline).await,
                Ok(api) => api.fetch(request, deadline).await,
                Err(why) => Outcome::Unknown(Failure::new(FailureKind::Skipped, why)),
            },
            Channel::Host => {
                let (request, options) = (request.clone(), self.host.clone());
                run_blocking(move || local(&request, Ok(host::read(&options)))).await
            }
            Channel::AgentLog | Channel::AgentFiles | Channel::AgentUsage => {
                let (request, options, logs) = (request.clone(), self.host.clone(), self.logs);
                within(deadline, move || host::read_evidence(&request, &options, logs)).await
            }
            Channel::Holders | Channel::Connect | Channel::Firewall => {
                let request = request.clone();
                within(deadline, move || {
                    let argument = |at: usize| request.arguments[at].as_str();
                    match request.endpoint.channel {
                        Channel::Connect => local(&request, network::connect(argument(0))),
                        Channel::Firewall => {
                            local(&request, network::blocks(argument(0), argument(1)))
                        }
                        _ => {
                            let caller = argument(0).parse().ok().zip(argument(1).parse().ok());
                            local(&request, Ok(caller.map(|(ip, to)| sockets::holders(ip, to))))
                        }
                    }
                })
                .await
            }
            Channel::Handshake => {
                let request = request.clone();
                within(deadline, move || {
                    let [address, name, ca] = [0, 1, 2].map(|at| request.arguments[at].as_str());
                    local(&request, handshake::read(address, name, ca))
                })
                .await
            }
            Channel::Sockets => {
                let request = request.clone();
                run_blocking(move || local(&request, sockets::read())).await
            }
            Channel::VaultServer => {
                let request = request.clone();
                run_blocking(move || host::read_vault_server(&request)).await
            }
            Channel::Files => {
                let request = request.clone();
                run_blocking(move || files::read(&request)).await
            }
            Channel::Docker => docker::fetch(request, deadline).await,
            Channel::Dns if Instant::now() >= deadline => Outcome::Unknown(
                Failure::new(FailureKind::Unreachable, "--timeout expired")
                    .remedy("raise --timeout"),
            ),
            Channel::Dns => {
                local(request, dns::resolve(&request.arguments[0], &request.arguments[1]).await)
            }
        }
    }

    fn api(&self, product: Product) -> Result<&Api, &'static str> {
        self.apis.get(&product).ok_or("no address is set")?.as_ref().map_err(|why| *why)
    }
}

/// For blocking work that depends on another program, which may hang.
async fn within(deadline: Instant, work: impl FnOnce() -> Outcome + Send + 'static) -> Outcome {
    // A silent agent can use up the whole timeout, and its log is then needed most.
    const AT_LEAST: std::time::Duration = std::time::Duration::from_secs(3);
    let limit = deadline.saturating_duration_since(Instant::now()).max(AT_LEAST);
    let expired = Failure::new(FailureKind::Unreachable, "--timeout expired");
    let outcome = tokio::time::timeout(limit, run_blocking(work)).await;
    outcome.unwrap_or_else(|_| Outcome::Unknown(expired.remedy("raise --timeout")))
}
