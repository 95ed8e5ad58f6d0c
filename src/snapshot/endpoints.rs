//! Every request that nclu can make. This table is the allow-list: no other code can build a
//! request.
//!
//! Saved snapshots use a request's path as its key, so never change a row's path. Add a row
//! instead.

use std::collections::BTreeMap;
use std::time::Duration;

use super::answer::Dropped;
use super::grant::Grant::*;
use super::outcome::StoredAnswer;
use super::{Channel, Endpoint, Product, Read};
use crate::parse::error::ErrorKind;

const ELECTION_WATCH: Duration = Duration::from_secs(10);

/// An endpoint, and a function that says whether a saved answer decodes as the endpoint's type.
pub type Decoder = (Endpoint, fn(&StoredAnswer) -> bool);

/// Declares one function for each row, `ALL` and `DECODERS`.
macro_rules! endpoints {
    ($( $(#[$doc:meta])* $name:ident($($argument:ident),*) -> $answer:ty = $endpoint:expr; )*) => {
        #[allow(dead_code, reason = "only the APIs' tables are listed")]
        pub const ALL: &[Endpoint] = &[$($endpoint),*];
        #[allow(dead_code, reason = "only the fuzzer decodes every answer")]
        pub const DECODERS: &[Decoder] = &[$(($endpoint, |it| it.get::<$answer>().is_some())),*];
        $(
            $(#[$doc])*
            pub fn $name($($argument: &str),*) -> Read<$answer> {
                Read::new(const { &$endpoint }, &[$($argument),*])
            }
        )*
    };
}

pub mod nomad {
    use super::*;
    use crate::snapshot::nomad::*;
    use crate::snapshot::tls::Certificate;

    const fn get(path: &'static str, what: &'static str) -> Endpoint {
        Endpoint::new(Channel::Api(Product::Nomad), path, what)
    }

    /// Whether a key of a snapshot is that of [`node`].
    pub fn is_node(key: &str) -> bool {
        key.strip_prefix("nomad /v1/node/").is_some_and(|rest| !rest.contains('/'))
    }

    const fn client(path: &'static str, what: &'static str) -> Endpoint {
        get(path, what).of_client()
    }

    const FILE_IS_GONE: &[ErrorKind] = &[ErrorKind::NoSuchFile, ErrorKind::UnknownAllocation];

    const LOG: Endpoint = client(
        "/v1/client/fs/logs/{}?task={}&type={}&origin=end&offset=16384&namespace={}",
        "a task's log",
    )
    .needs(&[NomadReadLogs])
    .log();

    endpoints! {
        agent() -> Agent =
            get("/v1/agent/self", "the Nomad agent's settings").needs(&[NomadAgent]).local();
        certificate() -> Certificate =
            Endpoint::new(Channel::Tls(Product::Nomad), "/v1/agent/health", "Nomad's certificate")
                .local();
        members() -> Members =
            get("/v1/agent/members?stale", "Nomad's servers").needs(&[NomadNodes]);
        leader() -> String = get("/v1/status/leader?stale", "Nomad's leader").core();
        peers() -> Vec<String> = get("/v1/status/peers?stale", "Nomad's Raft peers").core();
        autopilot() -> Autopilot =
            get("/v1/operator/autopilot/health", "the health of Nomad's servers")
                .needs(&[NomadOperator]).health_is_status();
        /// The same again after a pause, to see whether elections go on.
        autopilot_later() -> Autopilot =
            get("/v1/operator/autopilot/health?later", "whether Nomad's leader stays")
                .needs(&[NomadOperator]).health_is_status().after(ELECTION_WATCH);
        autopilot_config() -> AutopilotConfig =
            get("/v1/operator/autopilot/configuration?stale", "the settings of Nomad's autopilot")
                .needs(&[NomadOperator]);
        scheduler() -> Scheduler =
            get("/v1/operator/scheduler/configuration?stale", "the scheduler's settings")
                .needs(&[NomadOperator]);

        published_keys() -> PublishedKeys = get("/.well-known/jwks.json", "Nomad's public keys");
        key_states() -> Vec<KeyState> =
            get("/v1/operator/keyring/keys?stale", "which key Nomad signs with")
                .needs(&[NomadOperator]);

        token() -> Token = get("/v1/acl/token/self?stale", "what the Nomad token may see")
            .absent_on(&[ErrorKind::AclsDisabled]);
        own_policies() -> Vec<Link> = get("/v1/acl/policies?stale", "what the Nomad token may see")
            .absent_on(&[ErrorKind::AclsDisabled]);
        policy(name) -> Policy = get("/v1/acl/policy/{}?stale", "what the Nomad token may see");
        /// The same list, with the jobs. Only a management token gets other policies than its own.
        job_policies() -> Vec<PolicyStub> =
            get("/v1/acl/policies?stale&jobs", "the ACL policies of jobs");
        /// The same request, of which no text is kept.
        policy_flaws(name) -> PolicyFlaws =
            get("/v1/acl/policy/{}?stale&flaws", "Nomad's ACL policies");
        role(id) -> Role = get("/v1/acl/role/{}?stale", "what the Nomad token may see");

        namespaces() -> Vec<Namespace> =
            get("/v1/namespaces?stale", "namespaces").needs(&[NomadListJobs]);

        nodes() -> Vec<NodeStub> =
            get("/v1/nodes?stale", "nodes").needs(&[NomadNodes]).bulk().core();
        node(id) -> Node =
            get("/v1/node/{}?stale", "a node's attributes")
                .needs(&[NomadNodes]).not_found_body("node not found").core_unless_absent();
        node_usage(id) -> NodeUsage =
            client("/v1/client/stats?node_id={}&stale", "a node's disk use").needs(&[NomadNodes]);

        jobs() -> Vec<JobStub> =
            get("/v1/jobs?namespace=*&stale", "jobs").needs(&[NomadListJobs]).bulk().core();
        job(id, namespace) -> Job =
            get("/v1/job/{}?namespace={}&stale", "a job")
                .needs(&[NomadReadJob]).not_found_body("job not found").core();
        /// Read from the leader, so that the job is never older than a completed submission.
        newest_job(id, namespace) -> Job =
            get("/v1/job/{}?namespace={}", "a job")
                .needs(&[NomadReadJob]).not_found_body("job not found").core();
        job_versions(id, namespace) -> JobVersions =
            get("/v1/job/{}/versions?namespace={}&stale", "a job's older versions")
                .needs(&[NomadReadJob])
                .not_found_body("job versions not found").core_unless_absent();
        /// The same answer, reduced to the fields in which the versions differ.
        job_history(id, namespace) -> JobHistory =
            get("/v1/job/{}/versions?diffs=false&namespace={}&stale", "what changed in a job")
                .needs(&[NomadReadJob]).not_found_body("job versions not found");
        job_scaling(id, namespace) -> ScaleStatus =
            get("/v1/job/{}/scale?namespace={}&stale", "a job's scaling events")
                .needs(&[NomadReadJob]).not_found_body("job not found");
        /// Absent for a job that was submitted without its file.
        job_source(id, version, namespace) -> JobSource =
            get("/v1/job/{}/submission?version={}&namespace={}&stale", "a job's submitted file")
                .needs(&[NomadReadJob]).not_found_body("job source not found");
        job_allocs(id, namespace) -> Vec<Alloc> =
            get("/v1/job/{}/allocations?namespace={}&stale", "allocations")
                .needs(&[NomadReadJob]).core();
        job_evaluations(id, namespace) -> Vec<Evaluation> =
            get("/v1/job/{}/evaluations?namespace={}&stale", "a job's evaluations")
                .needs(&[NomadReadJob]).core();
        deployments() -> Vec<Deployment> =
            get("/v1/deployments?namespace=*&stale", "deployments")
                .needs(&[NomadReadJob]).bulk().core();

        allocs() -> Vec<Alloc> =
            get("/v1/allocations?namespace=*&stale", "allocations")
                .needs(&[NomadReadJob]).bulk().core();
        allocs_where(filter) -> Vec<Alloc> =
            get("/v1/allocations?filter={}&namespace=*&stale", "allocations")
                .needs(&[NomadReadJob]).bulk();
        reservations() -> Vec<Reservation> = get(
            "/v1/allocations?namespace=*&resources=true&task_states=false&stale",
            "the resources and ports in use",
        ).needs(&[NomadReadJob]).bulk().core();
        alloc(id, namespace) -> Reservation =
            get("/v1/allocation/{}?namespace={}&stale", "an allocation's addresses")
                .needs(&[NomadReadJob]).not_found_body("alloc not found");
        alloc_checks(id, namespace) -> BTreeMap<String, CheckResult> =
            client("/v1/client/allocation/{}/checks?namespace={}", "an allocation's checks")
                .needs(&[NomadReadJob])
                .absent_on(&[ErrorKind::UnknownAllocation]).core_unless_absent();
        alloc_usage(id, namespace) -> AllocUsage =
            client("/v1/client/allocation/{}/stats?namespace={}", "an allocation's memory use")
                .needs(&[NomadReadJob]);
        alloc_files(id, folder, namespace) -> Vec<FileEntry> =
            client("/v1/client/fs/ls/{}?path={}&namespace={}", "an allocation's files")
                .needs(&[NomadReadFiles]).absent_on(FILE_IS_GONE);
        log_files(id, folder, namespace) -> Vec<FileEntry> =
            client("/v1/client/fs/ls/{}?path={}&namespace={}", "an allocation's files")
                .needs(&[NomadReadFiles]).log();
        /// An error arrives as the file's content, with status 200. Compare the size with
        /// `alloc_files`.
        rendered_file(id, path, namespace) -> RenderedFile =
            client("/v1/client/fs/cat/{}?path={}&namespace={}", "a rendered template")
                .needs(&[NomadReadFiles]).absent_on(FILE_IS_GONE);
        /// The last few kilobytes of a log file.
        sidecar_log(id, path, offset, namespace) -> SidecarLog = client(
            "/v1/client/fs/readat/{}?path={}&offset={}&limit=16384&namespace={}",
            "a sidecar's log",
        ).needs(&[NomadReadFiles]).log();
        /// `stream` is `stderr` or `stdout`. `collect` makes the answer from the next two requests.
        task_log(id, task, stream, namespace) -> TaskLog = LOG;
        log_tail(id, task, stream, namespace) -> LogTail = LOG;
        job_values(id, namespace) -> JobValues =
            get("/v1/allocation/{}?namespace={}&stale", "the values to mask in a task's log")
                .needs(&[NomadReadJob]).not_found_body("alloc not found");

        services() -> Vec<ServiceNames> =
            get("/v1/services?namespace=*&stale", "Nomad's service registry")
                .needs(&[NomadReadJob]).bulk().core_unless_absent();
        service(name, namespace) -> Vec<Registration> =
            get("/v1/service/{}?namespace={}&stale", "Nomad's service registry")
                .needs(&[NomadReadJob]).core_unless_absent();
        variables() -> Vec<Variable> =
            get("/v1/vars?namespace=*&stale", "the paths of Nomad variables")
                .needs(&[NomadListVariables]).bulk();

        plugins() -> Vec<PluginStub> =
            get("/v1/plugins?type=csi&stale", "CSI plugins").needs(&[NomadPlugins]);
        plugin(id) -> Plugin =
            get("/v1/plugin/csi/{}?stale", "CSI plugins")
                .needs(&[NomadPlugins]).bulk().not_found_body("plugin not found");
        volumes() -> Vec<Volume> =
            get("/v1/volumes?type=csi&namespace=*&stale", "CSI volumes")
                .needs(&[NomadListJobs]).bulk();
        volume(id, namespace) -> Volume =
            get("/v1/volume/csi/{}?namespace={}&stale", "a CSI volume's claims")
                .needs(&[NomadReadJob]).not_found_body("volume not found");
        /// ACLs filter this list silently.
        host_volumes() -> Vec<DynamicVolume> =
            get("/v1/volumes?type=host&namespace=*&stale", "dynamic host volumes")
                .needs(&[NomadHostVolumes]).bulk();
        /// ACLs deny this request, so "not found" proves that the namespace lacks the volume.
        host_volume(id, namespace) -> DynamicVolume =
            get("/v1/volume/host/{}?namespace={}&stale", "dynamic host volumes")
                .needs(&[NomadHostVolumes]).not_found_body("volume not found");
    }
}

/// An empty `dc` is the datacenter of the agent that is asked.
pub mod consul {
    use super::*;
    use crate::snapshot::consul::*;
    use crate::snapshot::nomad::{Autopilot, AutopilotConfig};
    use crate::snapshot::tls::Certificate;

    const fn get(path: &'static str, what: &'static str) -> Endpoint {
        Endpoint::new(Channel::Api(Product::Consul), path, what)
    }

    const CATALOG: &[crate::snapshot::grant::Grant] = &[ConsulNodes, ConsulServices];

    endpoints! {
        agent() -> Agent =
            get("/v1/agent/self", "the Consul agent's settings").needs(&[ConsulAgent]).local();
        certificate() -> Certificate = Endpoint::new(
            Channel::Tls(Product::Consul),
            "/v1/status/leader",
            "Consul's certificate",
        ).local();
        members() -> Vec<Member> =
            get("/v1/agent/members", "Consul's members").needs(&[ConsulNodes]).bulk();
        agent_services() -> BTreeMap<String, Service> =
            get("/v1/agent/services", "a Consul agent's own services")
                .needs(&[ConsulServices]).local();
        agent_checks() -> BTreeMap<String, Check> =
            get("/v1/agent/checks", "a Consul agent's own checks").needs(CATALOG).local();
        leader() -> String = get("/v1/status/leader", "Consul's leader").core();
        peers() -> Vec<String> = get("/v1/status/peers", "Consul's Raft peers").core();
        autopilot() -> Autopilot =
            get("/v1/operator/autopilot/health", "the health of Consul's servers")
                .needs(&[ConsulOperator]).health_is_status();
        autopilot_later() -> Autopilot =
            get("/v1/operator/autopilot/health?later", "whether Consul's leader stays")
                .needs(&[ConsulOperator]).health_is_status().after(ELECTION_WATCH);
        autopilot_config() -> AutopilotConfig =
            get("/v1/operator/autopilot/configuration?stale", "the settings of Consul's autopilot")
                .needs(&[ConsulOperator]);
        /// Only a server lists any.
        wan_members() -> Vec<Member> =
            get("/v1/agent/members?wan=1", "Consul's WAN members").needs(&[ConsulNodes]);
        /// Absent if this datacenter's servers cannot reach a server of `dc`.
        leader_of(dc) -> String = get("/v1/status/leader?dc={}", "the other Consul datacenters")
            .absent_on(&[
                ErrorKind::NoPath,
                ErrorKind::DatacenterUnavailable,
                ErrorKind::RpcConnectionFailed,
            ]);
        replication() -> Replication = get("/v1/acl/replication", "Consul's ACL replication");
        /// Without a `peering` rule, the `operator` rule applies.
        peerings() -> Vec<Peering> = get("/v1/peerings", "Consul's peerings")
            .needs(&[ConsulOperator]).absent_on(&[ErrorKind::PeeringDisabled]);
        /// Absent if the CA was never set up, or if the mesh is off on the servers.
        mesh_ca() -> MeshCa = get("/v1/connect/ca/roots?stale", "the mesh's CA")
            .absent_on(&[ErrorKind::CaNotInitialized, ErrorKind::ConnectDisabled]);

        /// Without this list, nclu cannot find the catalog that any node is in.
        datacenters() -> Vec<String> =
            get("/v1/catalog/datacenters?stale", "Consul's datacenters").core();
        nodes(dc) -> Vec<Node> =
            get("/v1/catalog/nodes?dc={}&stale", "Consul's nodes")
                .needs(&[ConsulNodes]).bulk().core();
        node(name, dc) -> NodeServices =
            get("/v1/catalog/node/{}?dc={}&stale", "a Consul node").needs(CATALOG).core();
        nodes_later() -> Vec<Node> =
            get("/v1/catalog/nodes?stale&later", "whether Consul's new agents update their nodes")
                .needs(&[ConsulNodes]).bulk().after(ELECTION_WATCH);
        node_checks(name) -> Vec<Check> =
            get("/v1/health/node/{}?stale", "a Consul node's checks").needs(CATALOG);
        coordinates() -> Vec<Coordinate> =
            get("/v1/coordinate/nodes?stale", "whether Consul's agents can update their nodes")
                .needs(&[ConsulNodes]).bulk();
        services(dc) -> ServiceNames =
            get("/v1/catalog/services?dc={}&stale", "Consul's catalog")
                .needs(&[ConsulServices]).bulk().core();
        instances(name, dc) -> Vec<Instance> =
            get("/v1/health/service/{}?dc={}&stale", "Consul's services and checks")
                .needs(CATALOG).bulk().core();
        /// Returns no checks, so use it only for a service that is known to have no failing check.
        passing_instances(name, dc) -> PassingInstances =
            get("/v1/catalog/service/{}?dc={}&stale", "Consul's services and checks")
                .needs(CATALOG).bulk().core();
        mesh_instances(name, dc) -> Vec<Instance> =
            get("/v1/health/connect/{}?dc={}&stale", "Consul's mesh")
                .needs(CATALOG).bulk().core();
        /// The mesh instances that match the filter of a service resolver's subset.
        subset_instances(name, filter, dc) -> Vec<Instance> =
            get("/v1/health/connect/{}?filter={}&dc={}&stale", "Consul's mesh")
                .needs(CATALOG).bulk();
        critical_checks(dc) -> Vec<Check> =
            get("/v1/health/state/critical?dc={}&stale", "Consul's failing checks")
                .needs(CATALOG).bulk().core();
        warning_checks(dc) -> Vec<Check> =
            get("/v1/health/state/warning?dc={}&stale", "Consul's failing checks")
                .needs(CATALOG).bulk().core();
        /// ACLs deny this request instead of filtering its answer, so it shows what a token may
        /// read.
        service_defaults(name, dc) -> ConfigEntry =
            get("/v1/config/service-defaults/{}?dc={}&stale", "a Consul service")
                .needs(&[ConsulServices]).absent_on(&[ErrorKind::NoConfigEntry]);

        /// ACLs deny this request too. Unlike the last, it logs no error for an unknown name.
        local_health(name) -> Dropped =
            get("/v1/agent/health/service/name/{}", "a Consul service")
                .needs(&[ConsulServices]).health_is_status();

        keys(dc) -> Vec<String> =
            get("/v1/kv/?keys&dc={}&stale", "the names of Consul keys").needs(&[ConsulKeys]).bulk();
        key(path, dc) -> Dropped =
            get("/v1/kv/{}?dc={}&stale", "a Consul key").needs(&[ConsulKeys]);

        config_entries(kind, dc) -> Vec<ConfigEntry> =
            get("/v1/config/{}?dc={}&stale", "Consul's config entries")
                .needs(&[ConsulServices]).bulk().absent_on(&[ErrorKind::UnknownConfigKind]);
        intentions(destination, dc) -> MatchingIntentions =
            get("/v1/connect/intentions/match?by=destination&name={}&dc={}&stale", "intentions")
                .needs(&[ConsulServices]).core();
        all_intentions() -> Vec<Intention> = get("/v1/connect/intentions?stale", "intentions")
            .needs(&[ConsulServices]).bulk().absent_on(&[ErrorKind::ConnectDisabled]);
        intention_verdict(source, destination, dc) -> Verdict =
            get("/v1/connect/intentions/check?source={}&destination={}&dc={}&stale", "intentions")
                .needs(&[ConsulServices]).core();
        token_place() -> TokenPlace =
            get("/v1/acl/token/self?stale", "the namespace of the Consul token")
                .absent_on(&[ErrorKind::AclsDisabled]);
        auth_method(name) -> AuthMethod =
            get("/v1/acl/auth-method/{}?stale", "Consul's auth methods").needs(&[ConsulAcl]);
        binding_rules(method) -> Vec<BindingRule> =
            get("/v1/acl/binding-rules?authmethod={}&stale", "Consul's binding rules")
                .needs(&[ConsulAcl]);
        role(name) -> RecordedRole =
            get("/v1/acl/role/name/{}?stale", "Consul's roles").needs(&[ConsulAcl]);
        /// Older releases answer "ACL not found" for a policy that does not exist.
        policy(name) -> AclPolicy = get("/v1/acl/policy/name/{}?stale", "Consul's policies")
            .needs(&[ConsulAcl]).absent_on(&[ErrorKind::UnknownToken]);
        auth_methods() -> Vec<Named> =
            get("/v1/acl/auth-methods?stale", "Consul's auth methods").needs(&[ConsulAcl]);
        /// Read from the leader, so that the list has the token of every task that has started.
        login_tokens(dc) -> LoginTokens =
            get("/v1/acl/tokens?dc={}", "whether running tasks still have their Consul tokens")
                .needs(&[ConsulAcl]).bulk();
    }
}

/// Settings and counts only. No row may reach a secrets engine.
pub mod vault {
    use super::*;
    use crate::snapshot::vault::*;

    const fn get(path: &'static str, what: &'static str) -> Endpoint {
        Endpoint::new(Channel::Api(Product::Vault), path, what).not_found_body(r#"{"errors":[]}"#)
    }

    pub const LOGIN_TOKENS: &str = "whether running tasks still have their Vault tokens";
    const ENTITIES: &str = "the policies of Vault's entities and groups";

    endpoints! {
        seal_status() -> SealStatus =
            get("/v1/sys/seal-status", "whether Vault is sealed").anonymous();
        auth_methods() -> Reply<Mounts> =
            get("/v1/sys/auth", "Vault's auth methods").needs(&[VaultAuthMethods]);
        auth_config(mount) -> Reply<AuthConfig> =
            get("/v1/auth/{}/config", "Vault's auth methods").needs(&[VaultAuthConfig]);
        roles(mount) -> Reply<Names> =
            get("/v1/auth/{}/role?list=true", "Vault's roles").needs(&[VaultRoles]);
        role(mount, name) -> Reply<Role> =
            get("/v1/auth/{}/role/{}", "Vault's roles").needs(&[VaultRoles]);
        mounts() -> Reply<Mounts> =
            get("/v1/sys/mounts", "Vault's secrets engines").needs(&[VaultMounts]);
        policy(name) -> Reply<Policy> =
            get("/v1/sys/policies/acl/{}", "Vault's policies").needs(&[VaultPolicies]);
        /// Each service token has one lease.
        login_tokens(mount) -> Reply<Leases> =
            get("/v1/sys/leases/lookup/auth/{}/login?list=true", LOGIN_TOKENS)
                .needs(&[VaultLeases]).bulk();
        entity_aliases() -> Reply<Aliases> =
            get("/v1/identity/entity-alias/id?list=true", ENTITIES).needs(&[VaultAliases]).bulk();
        entity(id) -> Reply<EntityOrGroup> =
            get("/v1/identity/entity/id/{}", ENTITIES).needs(&[VaultEntities]);
        group(id) -> Reply<EntityOrGroup> =
            get("/v1/identity/group/id/{}", ENTITIES).needs(&[VaultGroups]);
    }
}

pub mod local {
    use super::*;
    use crate::snapshot::dns::Resolution;
    use crate::snapshot::host::Host;
    use crate::snapshot::host::agent::{AgentFiles, AgentLog, Handshake};
    use crate::snapshot::host::files::{PathInfo, User};
    use crate::snapshot::host::network::{Attempt, Block};
    use crate::snapshot::host::sockets::Sockets;
    use crate::snapshot::host::usage::{AgentUsage, Holder};
    use crate::snapshot::host::vault::VaultServer;

    endpoints! {
        host() -> Host =
            Endpoint::new(Channel::Host, "agents", "this host's agents and their files").local();
        /// `pid` is empty for an agent that is not running. Absent if the agent keeps no log.
        agent_log(product, pid) -> AgentLog =
            Endpoint::new(Channel::AgentLog, "log?of={}&pid={}", "an agent's log").local().log();
        /// The elections and the members' changes in the same log.
        agent_events(product, pid) -> AgentLog =
            Endpoint::new(Channel::AgentLog, "log?of={}&pid={}&events", "an agent's log")
                .local().log();
        agent_files(product, pid) -> AgentFiles =
            Endpoint::new(Channel::AgentFiles, "data?of={}&pid={}", "an agent's data directory")
                .local();
        agent_usage(product, pid) -> AgentUsage =
            Endpoint::new(Channel::AgentUsage, "usage?of={}&pid={}", "an agent's limits").local();
        /// Absent if this host has no Vault server.
        vault_server() -> VaultServer =
            Endpoint::new(Channel::VaultServer, "vault", "the files of this host's Vault").local();
        holders(ip, port) -> Vec<Holder> =
            Endpoint::new(Channel::Holders, "holders?from={}&port={}", "an agent's callers")
                .local();
        /// Only for the RPC or gossip port of an agent.
        connect(address) -> Attempt =
            Endpoint::new(Channel::Connect, "connect?to={}", "the path to another agent").local();
        firewall(peer, port) -> Vec<Block> =
            Endpoint::new(Channel::Firewall, "firewall?peer={}&port={}", "this host's firewall")
                .local();
        /// With Nomad's Consul or Vault at `host:port`, verifying this name with this CA file.
        handshake(address, name, ca) -> Handshake =
            Endpoint::new(Channel::Handshake, "{}?name={}&ca={}", "a server's certificate").local();
        sockets() -> Sockets =
            Endpoint::new(Channel::Sockets, "sockets", "this host's sockets").local();
        /// `server` is `address:port`, or empty for this host's resolver.
        resolve(name, server) -> Resolution =
            Endpoint::new(Channel::Dns, "{}?server={}", "DNS").local();
        path(path) -> PathInfo =
            Endpoint::new(Channel::Files, "path?name={}", "a file's owner and mode").local();
        /// By name or by ID, from `/etc/passwd`.
        user(name) -> User = Endpoint::new(Channel::Files, "user?name={}", "a user").local();
    }
}

/// `socket` is the path of the daemon's socket, and is not sent.
pub mod docker {
    use super::*;
    use crate::snapshot::docker::*;

    const fn get(path: &'static str, what: &'static str) -> Endpoint {
        Endpoint::new(Channel::Docker, path, what).local()
    }

    endpoints! {
        /// Absent if nothing listens on the socket.
        daemon(socket) -> Daemon = get("/version?socket={}", "the Docker daemon");
        image(name, socket) -> Image = get("/images/{}/json?socket={}", "a Docker image");
        container(name, socket) -> Container = get("/containers/{}/json?socket={}", "a container");
        /// The filter is `{"status":["paused"]}`.
        paused(socket) -> Vec<ContainerStub> = get(
            "/containers/json?filters=%7B%22status%22%3A%5B%22paused%22%5D%7D&socket={}",
            "Docker's paused containers",
        );
        networks(socket) -> Vec<Network> = get("/networks?socket={}", "Docker's networks");
    }
}
