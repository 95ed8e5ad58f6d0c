//! One product's HTTP API: GET only, with a time limit, a size limit and no redirects.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use itertools::Itertools;
use jiff::Timestamp;
use reqwest::header::{ACCEPT_ENCODING, DATE};
use reqwest::{Client, RequestBuilder};

use super::clock::Clock;
use super::failure::Call;
use super::reply::{BodyError, Reply};
use super::tls::{self, Verifier};
use super::{ApiConfig, handshake, local, run_blocking};
use crate::snapshot::{Channel, Cost, Failure, FailureKind, Outcome, Request};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
/// Agents on the nodes are often behind a firewall, and no verdict depends on them alone.
const AGENT_TIMEOUT: Duration = Duration::from_millis(1500);
const RETRY_DELAYS: [Duration; 2] = [Duration::from_millis(100), Duration::from_millis(400)];
/// A request is not retried if `Retry-After` asks for a longer wait.
const MAX_RETRY_AFTER: Duration = Duration::from_secs(10);
/// The limit for a whole run, so that an overloaded server does not get three times the load.
const MAX_RETRIES: usize = 30;
/// After this many requests to agents have timed out, a firewall probably blocks the rest too.
const MAX_AGENT_TIMEOUTS: usize = 10;

pub struct Api {
    pub config: ApiConfig,
    /// The clock of the agent that nclu talks to.
    pub clock: Clock,
    client: Client,
    verifier: Arc<Verifier>,
    /// The client for agents whose addresses come from the cluster.
    agent_client: Client,
    trust_agents: bool,
    /// The addresses that could not be reached, so that nclu tries each address only once.
    unreachable: Mutex<HashMap<Option<String>, Failure>>,
    /// Remembered, because a server takes several seconds to answer "No cluster leader".
    has_no_leader: AtomicBool,
    retries: AtomicUsize,
    agent_timeouts: AtomicUsize,
    /// Whether this is a further round of reads, for which connections may be open already.
    is_renewed: AtomicBool,
}

impl Api {
    pub fn new(config: ApiConfig, trust_agents: bool) -> Result<Self> {
        let printable = |token: &String| token.bytes().all(|byte| byte.is_ascii_graphic());
        ensure!(
            config.token.iter().all(printable),
            "the {} token contains a space or a line break",
            config.product
        );
        let builder = |tls_config| {
            let builder = Client::builder().user_agent(concat!("nclu/", env!("CARGO_PKG_VERSION")));
            builder
                .redirect(reqwest::redirect::Policy::none())
                .tls_backend_preconfigured(tls_config)
        };
        let (tls_config, verifier) = tls::configure(&config, false)?;
        let mut client = builder(tls_config).connect_timeout(CONNECT_TIMEOUT);
        if config.is_on_this_host() {
            // Go never uses a proxy for a loopback address, whatever NO_PROXY says.
            client = client.no_proxy();
        }
        #[cfg(unix)]
        if let Some(socket) = &config.socket {
            client = client.unix_socket(socket.clone());
        }
        let agent_client = builder(tls::configure(&config, true)?.0).build()?;
        Ok(Self {
            client: client.build()?,
            verifier,
            agent_client,
            trust_agents,
            config,
            clock: Clock::default(),
            unreachable: Mutex::default(),
            has_no_leader: AtomicBool::default(),
            retries: AtomicUsize::default(),
            agent_timeouts: AtomicUsize::default(),
            is_renewed: AtomicBool::default(),
        })
    }

    pub fn forget_failures(&self) {
        self.unreachable.lock().iter_mut().for_each(|unreachable| unreachable.clear());
        self.has_no_leader.store(false, Relaxed);
        self.retries.store(0, Relaxed);
        self.agent_timeouts.store(0, Relaxed);
        self.is_renewed.store(true, Relaxed);
    }

    pub async fn fetch(&self, request: &Request, deadline: Instant) -> Outcome {
        if let Channel::Tls(_) = request.endpoint.channel {
            return self.certificate(request, deadline).await;
        }
        let call = self.call(request);
        let reply = match self.send_with_retries(&call, deadline).await {
            Ok(reply) if reply.outdated => self.replace_outdated(reply, &call, deadline).await,
            reply => reply,
        };
        reply.map_or_else(Outcome::Unknown, |reply| reply.outcome(&call))
    }

    /// Asks the leader instead. Behind a load balancer, only one server may be cut off.
    async fn replace_outdated(
        &self,
        outdated: Reply,
        call: &Call<'_>,
        deadline: Instant,
    ) -> Result<Reply, Failure> {
        if !self.has_no_leader.load(Relaxed) {
            match self.send_with_retries(&Call { needs_leader: true, ..*call }, deadline).await {
                Ok(reply) if reply.says_no_leader() => self.has_no_leader.store(true, Relaxed),
                Ok(reply) if !reply.outdated => return Ok(reply),
                _ => return Err(call.outdated()),
            }
        }
        let is_usable = self.config.product.description().state_outlasts_leader;
        if is_usable { Ok(outdated) } else { Err(call.outdated()) }
    }

    async fn send_with_retries(
        &self,
        call: &Call<'_>,
        deadline: Instant,
    ) -> Result<Reply, Failure> {
        let mut reply = self.send(call, deadline).await;
        for delay in RETRY_DELAYS {
            let (is_transient, delay) = match &reply {
                Ok(reply) => (reply.is_transient(call.request), delay.max(reply.retry_after)),
                Err(failure) => (failure.kind == FailureKind::Failed, delay),
            };
            let may_retry = call.request.agent.is_none()
                && delay <= MAX_RETRY_AFTER
                && Instant::now() + delay < deadline;
            if !(is_transient && may_retry && self.retries.fetch_add(1, Relaxed) < MAX_RETRIES) {
                break;
            }
            tokio::time::sleep(delay).await;
            reply = self.send(call, deadline).await;
        }
        reply
    }

    /// The verifier records the certificate even when it rejects it, for example as expired.
    async fn certificate(&self, request: &Request, deadline: Instant) -> Outcome {
        if self.config.url.scheme() != "https" {
            return Outcome::Absent;
        }
        // An open connection has no handshake, and the agent may have a new certificate by now.
        let anew = || Self::new(self.config.clone(), self.trust_agents).ok();
        let unconnected = self.is_renewed.load(Relaxed).then(anew).flatten();
        let api = unconnected.as_ref().unwrap_or(self);
        let served = || api.verifier.served.lock().ok().and_then(|served| served.clone());
        let failure = match served() {
            Some(_) => None,
            None => api.send(&api.call(request), deadline).await.err(),
        };
        let malformed =
            || Failure::new(FailureKind::Malformed, "the certificate could not be parsed");
        local(request, served().ok_or_else(|| failure.unwrap_or_else(malformed)))
    }

    fn call<'a>(&'a self, request: &'a Request) -> Call<'a> {
        let verified =
            |agent: &String| agent.starts_with("https://") && self.config.tls.uses_private_ca();
        let trusted = self.trust_agents || request.agent.iter().all(verified);
        let trusted = trusted && !request.endpoint.anonymous;
        Call { config: &self.config, request, trusted, needs_leader: false }
    }

    async fn send(&self, call: &Call<'_>, deadline: Instant) -> Result<Reply, Failure> {
        let request = call.request;
        if let Some(failure) =
            self.unreachable.lock().ok().and_then(|known| known.get(&request.agent).cloned())
        {
            return Err(failure);
        }
        if request.agent.is_some() && self.agent_timeouts.load(Relaxed) >= MAX_AGENT_TIMEOUTS {
            let reason = format!(
                "the {} agents on the nodes do not answer requests from this host",
                self.config.product
            );
            return Err(Failure::new(FailureKind::Unreachable, reason).remedy("run nclu on a node"));
        }
        let left = deadline.saturating_duration_since(Instant::now());
        if left.is_zero() {
            return Err(call.out_of_time());
        }
        let timeout = match request.endpoint.cost {
            _ if request.agent.is_some() => AGENT_TIMEOUT,
            Cost::Bulk => left,
            Cost::Local | Cost::Small => REQUEST_TIMEOUT,
        };
        let (out_of_time, sent) = (timeout >= left, Timestamp::now());
        let get = self.build(call)?;
        // An agent logs an error for each handshake that its caller breaks off.
        if let Some(url) = request.agent.clone() {
            let config = self.config.clone();
            if let Some(error) =
                run_blocking(move || handshake::refusal_of_agent(config, &url)).await
            {
                return Err(call.transport_failure(&error, false));
            }
        }
        let response = get.timeout(timeout.min(left)).send().await;
        let response = response.map_err(|error| {
            let failure = call.transport_failure(&error, out_of_time);
            self.remember_failure(request, &error, &failure);
            failure
        })?;
        // An error response may come from a proxy, and then its date is the proxy's.
        if request.agent.is_none()
            && response.status().is_success()
            && let Some(date) = response.headers().get(DATE)
        {
            self.clock.observe(date.as_bytes(), sent, Timestamp::now());
        }
        Reply::read(response, call).await.map_err(|error| match error {
            BodyError::LargerThan(limit) => call.too_large(&limit),
            BodyError::Io(error) => call.transport_failure(&error, out_of_time),
        })
    }

    fn remember_failure(&self, request: &Request, error: &reqwest::Error, failure: &Failure) {
        let is_to_agent = request.agent.is_some();
        if failure.kind == FailureKind::Unreachable
            && (error.is_connect() || is_to_agent)
            && let Ok(mut unreachable) = self.unreachable.lock()
        {
            unreachable.insert(request.agent.clone(), failure.clone());
        }
        if is_to_agent && error.is_timeout() {
            self.agent_timeouts.fetch_add(1, Relaxed);
        }
    }

    fn build(&self, call: &Call) -> Result<RequestBuilder, Failure> {
        let (config, request) = (&self.config, call.request);
        let path = request.path();
        if !request.keeps_its_route() {
            let route = path.split('?').next().unwrap_or_default();
            let reason = format!(
                "{} would treat {route} as a different request, because of the name in the path",
                config.product
            );
            return Err(Failure::new(FailureKind::Other, reason));
        }
        let base = request.agent.as_deref().unwrap_or(config.url.as_str()).trim_end_matches('/');
        let url = reqwest::Url::parse(&format!("{base}{path}")).ok().filter(|url| {
            // This address comes from the cluster, so it must have no credentials, path or query.
            request.agent.is_none()
                || reqwest::Url::parse(base)
                    .is_ok_and(|bare| !base.contains('@') && bare.join(&path).as_ref() == Ok(url))
        });
        let mut url =
            url.ok_or_else(|| Failure::new(FailureKind::Other, "an agent's address is malformed"))?;
        if call.needs_leader {
            let pairs = url.query().unwrap_or_default().split('&');
            let query = pairs.filter(|pair| *pair != "stale").join("&");
            url.set_query(Some(query.as_str()).filter(|query| !query.is_empty()));
        }
        for (name, value) in &config.parameters {
            if request.endpoint.cost != Cost::Local
                && !url.query_pairs().any(|(given, _)| given == *name)
            {
                url.query_pairs_mut().append_pair(name, value);
            }
        }
        let mut get =
            if request.agent.is_some() { &self.agent_client } else { &self.client }.get(url);
        // For a small answer, compression costs the server several times more than the answer.
        if request.endpoint.cost != Cost::Bulk || config.is_on_this_host() {
            get = get.header(ACCEPT_ENCODING, "identity");
        }
        if let Some(token) = config.token.as_ref().filter(|_| call.trusted) {
            get = get.header(config.product.description().token_header, token);
        }
        if let Some(login) = config.basic_auth.as_ref().filter(|_| call.trusted) {
            let (user, password) = login.split_once(':').unwrap_or((login, ""));
            get = get.basic_auth(user, Some(password));
        }
        Ok(get)
    }
}
