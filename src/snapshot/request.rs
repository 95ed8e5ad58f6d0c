//! A request: an endpoint from the table, with its arguments.

use std::fmt;
use std::io::{self, Read as _};
use std::marker::PhantomData;
use std::time::Duration;

use itertools::Itertools;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::grant::Grant;
use super::outcome::{Outcome, StoredAnswer};
use super::{Answer, Product};
use crate::parse::error::ErrorKind;

/// Where an answer comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Channel {
    Api(Product),
    /// The certificate that an agent serves when this path is asked for.
    Tls(Product),
    /// The machine that nclu runs on.
    Host,
    /// The log of an agent on that machine.
    AgentLog,
    /// The data directory and the TLS files of an agent on that machine.
    AgentFiles,
    /// The open files, the connections and the file systems of an agent on that machine.
    AgentUsage,
    /// The files of a Vault server on that machine.
    VaultServer,
    /// The processes of that machine that have connections to an agent.
    Holders,
    /// A TCP connection from that machine, over which nothing is sent.
    Connect,
    /// The packet filter of that machine.
    Firewall,
    /// A TLS handshake from that machine, after which nothing is sent.
    Handshake,
    /// The listening sockets of that machine.
    Sockets,
    Dns,
    /// The owners and modes of this host's files, and its users.
    Files,
    /// The Docker daemon's socket on this host.
    Docker,
}

impl Channel {
    /// The two parts with which a snapshot's key starts.
    fn key_prefix(self) -> (&'static str, &'static str) {
        match self {
            Self::Api(product) => ("", product.program()),
            Self::Tls(product) => ("tls ", product.program()),
            Self::Host | Self::Sockets | Self::Holders | Self::VaultServer => ("host", ""),
            Self::AgentLog | Self::AgentFiles | Self::AgentUsage => ("agent", ""),
            Self::Connect | Self::Firewall => ("network", ""),
            Self::Handshake => ("handshake", ""),
            Self::Dns => ("dns", ""),
            Self::Files => ("files", ""),
            Self::Docker => ("docker", ""),
        }
    }
}

/// What a request costs, and who answers it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cost {
    /// The agent answers by itself, even when it cannot reach a server.
    Local,
    Small,
    /// Grows with the cluster.
    Bulk,
}

/// A row of the table in [`super::endpoints`].
#[derive(Clone, Copy, Debug)]
pub struct Endpoint {
    pub channel: Channel,
    /// With `{}` for each argument. An empty parameter is left out.
    pub path: &'static str,
    /// What the endpoint returns, as worded in the "not checked" list.
    pub what: &'static str,
    pub grants: &'static [Grant],
    pub cost: Cost,
    /// Whether a failed read prevents a verdict.
    pub core: bool,
    /// Whether "does not exist" is an ordinary answer, which leaves a verdict possible.
    pub may_be_absent: bool,
    /// The body of the agent's own 404, where known. Any other 404 comes from a proxy.
    pub not_found_body: Option<&'static str>,
    /// Errors which mean that the object does not exist.
    pub absent_on: &'static [ErrorKind],
    /// Whether 429 or 503 means "unhealthy", and comes with the usual answer.
    pub health_is_status: bool,
    /// The pause before the request is sent, for a read that shows how something changes.
    pub delay: Duration,
    /// Whether the request is sent without any credentials.
    pub anonymous: bool,
    /// Whether the answer comes from a log, so that `--logs never` forbids the request.
    pub is_log: bool,
    /// Whether a Nomad client answers, so that the request fails while that node is down.
    pub is_of_client: bool,
}

impl Endpoint {
    pub const fn new(channel: Channel, path: &'static str, what: &'static str) -> Self {
        Self {
            channel,
            path,
            what,
            grants: &[],
            cost: Cost::Small,
            core: false,
            may_be_absent: false,
            not_found_body: None,
            absent_on: &[],
            health_is_status: false,
            delay: Duration::ZERO,
            anonymous: false,
            is_log: false,
            is_of_client: false,
        }
    }

    /// Whether Nomad or Consul answers. Logs, and every other source, only add evidence.
    pub fn is_cluster_state(&self) -> bool {
        [Channel::Api(Product::Nomad), Channel::Api(Product::Consul)].contains(&self.channel)
            && !self.is_log
    }

    /// Whether a snapshot's key has this route, at the agent that nclu talks to.
    pub fn is_route_of(&self, key: &str) -> bool {
        fn segments(path: &str) -> impl Iterator<Item = &str> {
            path.split('?').next().unwrap_or_default().split('/')
        }
        let (channel, product) = self.channel.key_prefix();
        let path = [channel, product, " "].into_iter().try_fold(key, |it, by| it.strip_prefix(by));
        path.is_some_and(|path| {
            let mut pairs = segments(self.path).zip_longest(segments(path));
            pairs.all(|pair| pair.both().is_some_and(|(own, other)| own == other || own == "{}"))
        })
    }

    /// Whether every token that can get a verdict may also make this request.
    pub fn needs_only_core_grants(&self) -> bool {
        !self.grants.is_empty() && self.grants.iter().all(|grant| grant.is_core())
    }

    pub const fn needs(self, grants: &'static [Grant]) -> Self {
        Self { grants, ..self }
    }

    pub const fn local(self) -> Self {
        Self { cost: Cost::Local, ..self }
    }

    pub const fn bulk(self) -> Self {
        Self { cost: Cost::Bulk, ..self }
    }

    pub const fn core(self) -> Self {
        Self { core: true, ..self }
    }

    /// For an object that can be garbage collected, or a route that older agents do not have.
    pub const fn core_unless_absent(self) -> Self {
        Self { core: true, may_be_absent: true, ..self }
    }

    pub const fn not_found_body(self, body: &'static str) -> Self {
        Self { not_found_body: Some(body), ..self }
    }

    pub const fn absent_on(self, absent_on: &'static [ErrorKind]) -> Self {
        Self { absent_on, ..self }
    }

    pub const fn anonymous(self) -> Self {
        Self { anonymous: true, ..self }
    }

    pub const fn log(self) -> Self {
        Self { is_log: true, ..self }
    }

    pub const fn of_client(self) -> Self {
        Self { is_of_client: true, ..self }
    }

    pub const fn after(self, delay: Duration) -> Self {
        Self { delay, ..self }
    }

    pub const fn health_is_status(self) -> Self {
        Self { health_is_status: true, ..self }
    }
}

#[derive(Clone, Debug)]
pub struct Request {
    pub endpoint: &'static Endpoint,
    pub arguments: Vec<String>,
    /// The URL of an agent on a node, to use instead of the agent that nclu talks to.
    pub agent: Option<String>,
    decode: Decode,
}

type Decode = fn(&mut dyn io::Read) -> io::Result<Option<(StoredAnswer, usize)>>;

impl Request {
    /// The path and query, with every argument percent-encoded.
    pub fn path(&self) -> String {
        const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
        let mut path = String::with_capacity(128);
        // Rules build a path for every look-up, so this allocates once.
        let mut arguments = self.arguments.iter();
        let mut fill = |path: &mut String, mut pattern: &str| {
            while let Some((before, after)) = pattern.split_once('{') {
                path.push_str(before);
                let argument = arguments.next().map_or("", String::as_str);
                path.extend(utf8_percent_encode(argument, ESCAPED));
                pattern = after.trim_start_matches('}');
            }
            path.push_str(pattern);
        };
        let (route, query) = self.endpoint.path.split_once('?').unwrap_or((self.endpoint.path, ""));
        fill(&mut path, route);
        let mut separator = '?';
        for pair in query.split_terminator('&') {
            let start = path.len();
            path.push(separator);
            fill(&mut path, pair);
            if path.ends_with('=') {
                path.truncate(start);
            } else {
                separator = '&';
            }
        }
        path
    }

    /// Whether the agent routes the request to the intended endpoint. Agents unescape a path before
    /// routing, so a name can still select another endpoint: `/v1/job/web/action` runs a command.
    pub fn keeps_its_route(&self) -> bool {
        const JOB: &str = "/v1/job/{}";
        const JOB_ROUTES: &str = "action actions allocations deployment deployments dispatch \
            dispatch/payload evaluate evaluations periodic/force plan revert scale services stable \
            submission summary tag versions";
        let route = self.endpoint.path.split('?').next().unwrap_or_default();
        let may_nest = matches!(self.endpoint.channel, Channel::Api(product)
            if route.starts_with(product.description().slashes_allowed_under));
        self.arguments.iter().take(route.matches("{}").count()).all(|name| {
            let ends_in = |end| name.strip_suffix(end).is_some_and(|rest| rest.ends_with('/'));
            let climbs = name.split('/').any(|segment| segment == "." || segment == "..");
            let nests = !may_nest && name.contains('/');
            let names_a_route = route == JOB && JOB_ROUTES.split(' ').any(ends_in);
            !(name.is_empty() || climbs || nests || names_a_route)
        })
    }

    /// The request's key in a snapshot, such as `nomad /v1/job/web?namespace=default&stale`.
    pub fn key(&self) -> String {
        let (channel, product) = self.endpoint.channel.key_prefix();
        [channel, product, " ", self.agent.as_deref().unwrap_or_default(), &self.path()].concat()
    }

    /// Decodes the fields that nclu uses. The body is JSON, unless the answer's type says
    /// otherwise.
    pub fn outcome(&self, body: &[u8]) -> Outcome {
        self.receive(body).expect("reading from memory cannot fail")
    }

    /// Like `outcome`, for a body that is still arriving.
    pub fn receive(&self, mut body: impl io::Read) -> io::Result<Outcome> {
        // Enough bytes to recognise `null`.
        let mut start = Vec::new();
        body.by_ref().take(16).read_to_end(&mut start)?;
        Ok(Outcome::decoded((self.decode)(&mut start.chain(body))?, &start))
    }
}

/// A request whose answer is a `T`.
pub struct Read<T> {
    pub request: Request,
    answer: PhantomData<T>,
}

impl<T: Answer> Read<T> {
    pub(super) fn new(endpoint: &'static Endpoint, arguments: &[&str]) -> Self {
        let arguments = arguments.iter().map(|argument| argument.to_string()).collect();
        let decode: Decode = |body| {
            Ok(T::read(body)?.map(|(answer, malformed)| (StoredAnswer::new(answer), malformed)))
        };
        Self { request: Request { endpoint, arguments, agent: None, decode }, answer: PhantomData }
    }

    #[cfg(test)]
    pub fn decoded_as<U: Answer>(self) -> Read<U> {
        Read::new(self.request.endpoint, &[])
    }

    /// Sends the request to the agent at this URL. `None` is the agent that nclu talks to.
    pub fn at(mut self, agent: Option<&str>) -> Self {
        self.request.agent = agent.map(str::to_owned);
        self
    }
}

/// The form for evidence: the route, without the query.
impl<T> fmt::Display for Read<T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (agent, path) = (self.request.agent.as_deref(), self.request.path());
        if let Channel::Api(product) = self.request.endpoint.channel {
            f.write_str(product.description().evidence_prefix)?;
        }
        write!(f, "{}{}", agent.unwrap_or_default(), path.split('?').next().unwrap_or_default())
    }
}

#[cfg(test)]
mod tests {
    use crate::snapshot::endpoints::{consul, nomad};

    #[test]
    fn a_name_cannot_leave_its_place_in_the_path() {
        let path = nomad::job("../client/gc?#%2F", "a&b=").request.path();
        assert_eq!(path, "/v1/job/..%2Fclient%2Fgc%3F%23%252F?namespace=a%26b%3D&stale");
    }

    #[test]
    fn a_name_that_an_agent_would_route_elsewhere_is_not_asked_for() {
        let rerouted = [
            nomad::job("../client/gc", "default").request,
            nomad::job("web/action", "default").request,
            nomad::newest_job("web/submission", "default").request,
            nomad::alloc("a/stop", "default").request,
            nomad::alloc_checks("", "default").request,
            nomad::node("n/purge").request,
            consul::key("a/../../agent/leave", "").request,
        ];
        let ordinary = [
            nomad::job("backup/periodic-1700000000", "default").request,
            nomad::job("plan", "default").request,
            nomad::job_allocs("web/action", "default").request,
            nomad::alloc_files("a", "../local", "default").request,
            consul::key("app/..db/", "").request,
        ];
        rerouted.iter().for_each(|request| assert!(!request.keeps_its_route(), "{request:?}"));
        ordinary.iter().for_each(|request| assert!(request.keeps_its_route(), "{request:?}"));
    }

    #[test]
    fn a_key_has_the_route_of_its_request_unless_it_went_to_another_agent() {
        let job = nomad::job("backup/periodic-1", "default");
        let endpoint = job.request.endpoint;
        assert!(endpoint.is_route_of(&job.request.key()));
        let versions = nomad::job_versions("backup", "default").request;
        for other in [versions, nomad::jobs().request, job.at(Some("http://node")).request] {
            assert!(!endpoint.is_route_of(&other.key()), "{other:?}");
        }
    }

    #[test]
    fn every_route_that_nomad_forwards_to_a_client_is_marked() {
        for endpoint in nomad::ALL {
            assert_eq!(endpoint.is_of_client, endpoint.path.starts_with("/v1/client/"));
        }
    }

    #[test]
    fn an_empty_parameter_is_left_out() {
        assert_eq!(consul::instances("web", "").request.path(), "/v1/health/service/web?stale");
    }
}
