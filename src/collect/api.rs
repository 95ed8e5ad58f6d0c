//! One product's HTTP API: GET only, with a time limit, a size limit and no redirects.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use reqwest::blocking::{Client, RequestBuilder};
use reqwest::header::ACCEPT_ENCODING;

use super::diagnose::Attempt;
use super::reply::{Reply, Unread};
use super::tls::{self, Verifier};
use super::{Link, local};
use crate::snapshot::{Channel, Failure, FailureKind, Outcome, Pace, Request};

const PATIENCE: Duration = Duration::from_secs(10);
/// Agents on the nodes are often behind a firewall, and nothing depends on them alone.
const PATIENCE_WITH_AGENTS: Duration = Duration::from_millis(1500);
const PAUSES: [Duration; 2] = [Duration::from_millis(100), Duration::from_millis(400)];
/// For a whole run: a server that is struggling must not get three times the load.
const MOST_RETRIES: usize = 30;
/// When this many requests to agents have met silence, a firewall is in the way of the rest too.
const MOST_SILENCES: usize = 10;

pub struct Api {
    pub link: Link,
    client: Client,
    verifier: Arc<Verifier>,
    /// For agents at addresses that the cluster named.
    agent_client: Client,
    trust_agents: bool,
    /// Each address that could not be reached is dialled once.
    unreachable: Mutex<HashMap<Option<String>, Failure>>,
    retries: AtomicUsize,
    silences: AtomicUsize,
}

impl Api {
    pub fn new(link: Link, trust_agents: bool) -> Result<Self> {
        let printable = |token: &String| token.bytes().all(|byte| byte.is_ascii_graphic());
        ensure!(
            link.token.iter().all(printable),
            "the {} token holds a space or a line break",
            link.product
        );
        let builder = |config| {
            let builder = Client::builder().user_agent(concat!("nclu/", env!("CARGO_PKG_VERSION")));
            builder.redirect(reqwest::redirect::Policy::none()).tls_backend_preconfigured(config)
        };
        let (config, verifier) = tls::configure(&link, false)?;
        let mut client = builder(config).connect_timeout(PATIENCE / 2);
        if link.is_on_this_host() {
            // As Go does, whatever NO_PROXY says.
            client = client.no_proxy();
        }
        #[cfg(unix)]
        if let Some(socket) = &link.socket {
            client = client.unix_socket(socket.clone());
        }
        let agent_client = builder(tls::configure(&link, true)?.0).build()?;
        Ok(Self {
            client: client.build()?,
            verifier,
            agent_client,
            trust_agents,
            link,
            unreachable: Mutex::default(),
            retries: AtomicUsize::default(),
            silences: AtomicUsize::default(),
        })
    }

    pub fn forgive(&self) {
        self.unreachable.lock().iter_mut().for_each(|unreachable| unreachable.clear());
        self.retries.store(0, Relaxed);
        self.silences.store(0, Relaxed);
    }

    pub fn fetch(&self, request: &Request, deadline: Instant) -> Outcome {
        if let Channel::Tls(_) = request.endpoint.channel {
            return self.certificate(request, deadline);
        }
        let attempt = self.attempt(request);
        let mut pauses = PAUSES.iter().filter(|_| request.agent.is_none());
        loop {
            let reply = self.send(&attempt, deadline);
            let passing = match &reply {
                Ok(reply) => reply.is_worth_repeating(request),
                Err(failure) => failure.kind == FailureKind::Failed,
            };
            let pause =
                pauses.next().filter(|&&pause| passing && Instant::now() + pause < deadline);
            match pause.filter(|_| self.retries.fetch_add(1, Relaxed) < MOST_RETRIES) {
                Some(pause) => std::thread::sleep(*pause),
                None => {
                    return reply.map_or_else(Outcome::Unknown, |reply| reply.outcome(&attempt));
                }
            }
        }
    }

    /// The verifier sees the certificate even when it refuses it, as it does an expired one.
    fn certificate(&self, request: &Request, deadline: Instant) -> Outcome {
        if self.link.url.scheme() != "https" {
            return Outcome::Absent;
        }
        let served = || self.verifier.served.lock().ok().and_then(|served| served.clone());
        let failure =
            served().is_none().then(|| self.send(&self.attempt(request), deadline).err()).flatten();
        let odd =
            || Failure::new(FailureKind::Malformed, "the certificate could not be understood");
        local(request, served().ok_or_else(|| failure.unwrap_or_else(odd)))
    }

    fn attempt<'a>(&'a self, request: &'a Request) -> Attempt<'a> {
        let verified =
            |agent: &String| agent.starts_with("https://") && self.link.tls.verify_privately();
        let trusted = self.trust_agents || request.agent.iter().all(verified);
        Attempt { link: &self.link, request, trusted }
    }

    fn send(&self, attempt: &Attempt, deadline: Instant) -> Result<Reply, Failure> {
        let request = attempt.request;
        if let Some(failure) =
            self.unreachable.lock().ok().and_then(|known| known.get(&request.agent).cloned())
        {
            return Err(failure);
        }
        if request.agent.is_some() && self.silences.load(Relaxed) >= MOST_SILENCES {
            let reason =
                format!("{}'s agents on the nodes do not answer from here", self.link.product);
            return Err(Failure::new(FailureKind::Unreachable, reason).remedy("run nclu on a node"));
        }
        let left = deadline.saturating_duration_since(Instant::now());
        if left.is_zero() {
            return Err(attempt.out_of_time());
        }
        let patience = match request.endpoint.pace {
            _ if request.agent.is_some() => PATIENCE_WITH_AGENTS,
            Pace::Bulk => left,
            Pace::Local | Pace::Small => PATIENCE,
        };
        let response =
            self.build(attempt)?.timeout(patience.min(left)).send().map_err(|error| {
                let failure = attempt.broken(&error, patience >= left);
                let lasting = failure.kind == FailureKind::Unreachable
                    && (error.is_connect() || request.agent.is_some());
                if let (true, Ok(mut known)) = (lasting, self.unreachable.lock()) {
                    known.insert(request.agent.clone(), failure.clone());
                }
                self.silences
                    .fetch_add((request.agent.is_some() && error.is_timeout()).into(), Relaxed);
                failure
            })?;
        Reply::read(response, request).map_err(|unread| match unread {
            Unread::LargerThan(limit) => attempt.too_large(&limit),
            Unread::Broken(error) => attempt.broken(&error, patience >= left),
        })
    }

    fn build(&self, attempt: &Attempt) -> Result<RequestBuilder, Failure> {
        let (link, request) = (&self.link, attempt.request);
        let path = request.path();
        if !request.keeps_its_route() {
            let route = path.split('?').next().unwrap_or_default();
            let reason = format!(
                "{} would take {route} for another request, because of the name in it",
                link.product
            );
            return Err(Failure::new(FailureKind::Other, reason));
        }
        let base = request.agent.as_deref().unwrap_or(link.url.as_str()).trim_end_matches('/');
        let url = reqwest::Url::parse(&format!("{base}{path}")).ok().filter(|url| {
            // The cluster chose this address, so it must be an address and no more.
            request.agent.is_none()
                || reqwest::Url::parse(base)
                    .is_ok_and(|bare| !base.contains('@') && bare.join(&path).as_ref() == Ok(url))
        });
        let mut url =
            url.ok_or_else(|| Failure::new(FailureKind::Other, "an agent's address is malformed"))?;
        for (name, value) in &link.parameters {
            if request.endpoint.pace != Pace::Local
                && !url.query_pairs().any(|(given, _)| given == *name)
            {
                url.query_pairs_mut().append_pair(name, value);
            }
        }
        let mut get =
            if request.agent.is_some() { &self.agent_client } else { &self.client }.get(url);
        // Compression costs the server several times what a small answer does.
        if request.endpoint.pace != Pace::Bulk || link.is_on_this_host() {
            get = get.header(ACCEPT_ENCODING, "identity");
        }
        if let Some(token) = link.token.as_ref().filter(|_| attempt.trusted) {
            get = get.header(format!("X-{}-Token", link.product), token);
        }
        if let Some(login) = link.basic_auth.as_ref().filter(|_| attempt.trusted) {
            let (user, password) = login.split_once(':').unwrap_or((login, ""));
            get = get.basic_auth(user, Some(password));
        }
        Ok(get)
    }
}
