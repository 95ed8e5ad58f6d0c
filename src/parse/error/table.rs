//! The table of known errors. To recognise another error, add a row.
//!
//! A phrase matches whole words in any case, and ignores punctuation. It never matches inside a
//! name, a path or a URL. `^` is the start of the text, and `*` stands for any number of words.
//! The words of every phrase are known words, so they stay in a reduced message.

use std::sync::LazyLock;

/// Declares `ErrorKind` and `ROWS`.
macro_rules! errors {
    ($( $(#[$doc:meta])* $kind:ident: $($phrase:literal),+; )*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum ErrorKind { $( $(#[$doc])* $kind, )* }

        pub(super) const ROWS: &[(ErrorKind, &str)] = &[$($( (ErrorKind::$kind, $phrase), )+)*];
    };
}

errors! {
    // libc and Go's network errors
    ConnectionRefused: "connection refused", "actively refused", "ECONNREFUSED";
    ConnectionReset: "connection reset", "broken pipe";
    NoRoute: "no route to host", "network is unreachable", "EHOSTUNREACH", "ENETUNREACH";
    DialFailed: "dial tcp * connect:";
    Timeout: "i/o timeout", "deadline exceeded", "Client.Timeout exceeded", "timed out",
        "ETIMEDOUT";
    NoSuchHost: "no such host", "name or service not known", "name does not resolve",
        "no address associated with hostname";
    /// The resolver gave no answer, which does not show that the name is unknown.
    LookupFailed: "temporary failure in name resolution", "lookup * server misbehaving",
        "lookup * read udp", "lookup * dial udp";
    AddressInUse: "address already in use", "port is already allocated", "address in use",
        "EADDRINUSE";
    AddressNotAvailable: "cannot assign requested address", "address not available";
    /// The error comes from opening a port.
    BindFailed: "bind:";
    /// From the kernel, or from the ACLs of Nomad, Consul or Vault.
    PermissionDenied: "Permission denied", "AccessDeniedException";
    NotPermitted: "operation not permitted";
    /// The error comes from changing the owner of a file.
    ChownFailed: "chown:", "changing ownership";
    /// The error comes from changing to another user or group.
    SetUserFailed: "setuid", "setgid", "setgroups", "failed switching to";
    ReadOnlyFileSystem: "read-only file system";
    NoSuchFile: "no such file or directory", "NoSuchFileException";
    NoSuchProgram: "executable file not found", "binary * could not be found",
        "file * not found under path";
    /// The error comes from starting the task's program.
    ExecFailed: "fork/exec", "^ exec", "exec user process caused", "starting container process",
        "unable to start container process";
    ExecFormat: "exec format error";
    NoSpace: "no space left on device";
    TooManyOpenFiles: "too many open files";
    OutOfMemory: "OOM Killed";
    EndOfFile: "EOF";

    // TLS
    /// The caller does not accept the server's certificate.
    BadCertificate: "x509:", "CERTIFICATE_VERIFY_FAILED";
    UnknownAuthority: "signed by unknown authority", "unable to get local issuer certificate",
        "self-signed certificate", "unable to verify the first certificate",
        "PKIX path building failed", "failed to load system roots";
    CertificateExpired: "certificate has expired";
    CertificateForOtherName: "certificate is valid for", "contain any IP SANs", "hostname mismatch";
    NoIpInCertificate: "contain any IP SANs";
    NoNameInCertificate: "not valid for any names", "relies on legacy Common Name";
    CertificateForOtherUse: "incompatible key usage";
    /// The server does not accept the caller's certificate.
    ClientCertificateRefused: "tls: unknown certificate", "tls: expired certificate";
    KeyPairMismatch: "private key does not match public key", "private key type does not match";
    NoCertificateInFile: "PEM data in certificate input", "PEM block in certificate input";
    NoKeyInFile: "PEM data in key input", "in key input after skipping",
        "certificate rather than a key in the PEM";
    ClientCertificateDemanded: "bad certificate", "certificate required";
    PlainToHttps: "HTTP request to an HTTPS server", "plain HTTP request was sent to HTTPS",
        "speaking plain HTTP to an", "host and port requires TLS";
    HttpsToPlain: "HTTP response to HTTPS client";

    // Shells, the dynamic loader, Python, Node and the JVM
    BadInterpreter: "bad interpreter", "required file not found";
    CarriageReturn: "carriage return";
    LibraryMissing: "missing shared library";
    ModuleMissing: "missing module";
    VariableUnset: "missing variable";
    /// A shell or a supervisor reports that a child got SIGKILL.
    ChildKilled: "child process killed";
    HeapExhausted: "heap out of memory", "OutOfMemoryError";
    JavaTooOld: "UnsupportedClassVersionError";

    // Images
    ImagePullFailed: "failed to pull", "unable to pull", "unable to create local docker image";
    ImageArchiveMissing: "unable to open image archive";
    /// The client could not get a login from its `auth` settings.
    RegistryAuthFailed: "failed to find docker auth";
    TagUnknown: "manifest unknown", "manifest for * not found",
        "failed to resolve reference * not found";
    /// A registry gives the same answer for a private repository and for a missing repository.
    RepositoryDenied: "pull access denied", "access to the resource is denied", "denied: denied",
        "name unknown";
    LoginRequired: "no basic auth credentials", "authentication required", "unauthorized",
        "authorization token has expired", "access forbidden";
    PullRateLimited: "toomanyrequests", "pull rate limit";
    NoImageForPlatform: "no matching manifest", "no match for platform";
    ImageNameInvalid: "invalid reference format", "does not match registry specification";

    // Docker, and what drivers refuse
    DockerUnreachable: "connect to docker daemon", "connect to the docker daemon",
        "connect to the docker api";
    AllocNetworkFailed: "failed to create network for alloc";
    NetworkSetupFailed: "failed to configure networking for alloc";
    CniPluginMissing: "failed to find plugin * in path";
    VolumeSetupFailed: "claiming volumes", "mounting volumes", "node plugin returned", "^ volumes:";
    DriverConfigInvalid: "failed to parse config";
    UnknownConfigKey: "no argument or block type is named";
    CapabilityRefused: "does not allow the following capabilities";
    NamespaceModeRefused: "cannot apply * configuration";
    RuntimeRefused: "requested runtime * is not allowed";
    RuntimeUnknown: "unknown runtime specified", "unknown or invalid runtime name";
    MountSourceMissing: "bind source path does not exist";
    MountTypeMismatch: "mount a directory onto a file";
    NetworkUnknown: "network * not found";
    DeviceMissing: "error gathering device information";
    LogDriverFailed: "failed to initialize logging driver", "error looking up logging plugin";
    UnknownUser: "unknown user", "unable to find user";
    UserRefused: "running as * is disallowed";

    // Artifacts
    ArtifactFailed: "failed to download artifact";
    ChecksumMismatch: "checksums did not match";
    OutsideSandbox: "escapes alloc directory", "outside of sandbox";
    GitMissing: "git must be available";
    GitLoginFailed: "could not read username", "authentication failed for",
        "permission denied publickey";
    HostKeyUnknown: "host key verification failed";
    ArchiveTooLarge: "larger than limit", "contains too many files";
    ArchiveInvalid: "gzip: invalid header", "not a valid zip file";

    // The APIs of Nomad and Consul
    UnknownToken: "ACL not found", "ACL token not found", "ACL token expired";
    AclsDisabled: "ACL support disabled";
    NoLeader: "No cluster leader";
    NoServers: "No known Consul servers", "no servers";
    NoPath: "No path to region", "No path to datacenter", "No path to node";
    DatacenterUnavailable: "Remote DC has no server currently reachable";
    EndpointBlocked: "Endpoint is blocked by agent configuration";
    UnknownAllocation: "Unknown allocation";
    UnknownNode: "Unknown node";
    TooManyConnections: "too many concurrent connections";
    RateLimited: "rate limit exceeded";
    NotReadyForReads: "Not ready to serve consistent reads";
    ConnectDisabled: "Connect must be enabled";
    CaNotInitialized: "CA has not finished initializing";
    PeeringDisabled: "peering must be enabled";
    RpcConnectionFailed: "failed to get conn";
    /// The request waited for another request's connection, and does not have that error.
    SharedConnectionFailed: "lead thread didn't get connection";
    NoConfigEntry: "Config entry not found";
    UnknownConfigKind: "invalid config entry kind";

    // An agent's own log: what failed
    StartFailed: "error starting agent", "max join retry exhausted";
    JoinFailed: "failed to join";
    RpcFailed: "rpc error", "RPC failed", "yamux:", "error registering", "error heartbeating";
    /// A call that a Consul agent makes with its agent token.
    OwnUpdateFailed: "Coordinate update", "node info", "failed to sync remote state",
        "AutoEncrypt.Sign";
    ConsulQueryFailed: "unable to query Consul";
    ClientStateFailed: "failed to open state database";
    RaftStateFailed: "failed to start Raft";

    // An agent's own log: why
    GossipKeyUnknown: "no installed keys could decrypt";
    GossipKeyUnset: "encryption is not configured";
    PeerGossipsInPlain: "remote state is not encrypted";
    GossipKeyInvalid: "key size must be";
    WrongDatacenter: "part of wrong datacenter", "mismatched datacenter";
    AutoEncryptOff: "AutoEncrypt.AllowTLS must be enabled";
    NodeIdConflict: "has conflicting node ID";
    NameConflict: "name conflicts with another node";
    NameReserved: "is reserved by node";
    NodeSecretDiffers: "node secret ID does not match";
    PeerHasRaftState: "existing Raft peers";
    /// Two servers of one gossip pool have each elected themselves.
    SeveralBootstrap: "Two nodes are in bootstrap mode", "existing peer is in bootstrap mode";
    UpdateBlocked: "update blocked by ACLs";
    AnonymousToken: "anonymous token";
    SessionClosed: "session shutdown";
    OfflineTooLong: "refusing to rejoin cluster";
    DataDirInUse: "another Nomad process accessing";
    /// BoltDB, which holds a client's state and a server's Raft log, does not accept its file.
    DatabaseDamaged: "invalid database", "checksum error", "file size too small";
    KeyringUnusable: "failed to configure keyring";
    NodeIdUnusable: "failed to setup node ID";
    SettingRequired: "must specify", "cannot be empty", "requires server true";
    InterfaceUnknown: "invalid interface name";
    SeveralPrivateAddresses: "multiple private IPv4 addresses found";
    NoPrivateAddress: "no private IPv4 address found";
    /// A member has answered only the TCP fallback of a probe.
    UdpProbeFailed: "able to connect to * probes failed";
    /// Another member has got no answer from this agent.
    Refuted: "Refuting a suspect message", "Refuting a dead message";

    // An agent's own log: not errors, but lines that show that earlier errors are over
    Joined: "join cluster completed", "retry join completed", "LAN joined";
    Registered: "node registration complete", "Synced node info";
    AgentTokenSet: "Updated agent's ACL token";
    ConsulDetected: "consul agent is available";

    // Checks
    /// An HTTP check got a response.
    HttpAnswer: "^ HTTP";
    /// How the output of Consul's own probes starts.
    ProbeResult: "^ HTTP", "^ Get", "^ Post", "^ Head", "^ dial", "^ TCP", "^ gRPC", "^ rpc error",
        "^ Agent", "^ net/http:", "^ parse";
    NotTls: "does not look like a TLS handshake";
    /// The server has no certificate for the name that the caller gave.
    ServerNameRejected: "tls: unrecognized name", "remote error: tls: internal error";
    NotHttp: "malformed HTTP response", "malformed HTTP status code", "malformed HTTP version";
    /// How web frameworks answer a request for a host that is not theirs.
    HostRejected: "Invalid Host header", "Invalid HTTP_HOST header", "Invalid Hostname",
        "Blocked host", "Blocked hosts", "This host * is not allowed", "untrusted domain",
        "Misdirected Request";
    NotGrpc: "error reading server preface";
    GrpcUnimplemented: "^ rpc error: code = Unimplemented";
    GrpcNotFound: "^ rpc error: code = NotFound";
    TtlExpired: "^ TTL expired";
    CheckRestart: "^ healthcheck:";

    // Nomad's client and drivers
    /// Nomad uses this word for every failure that kills a task.
    Failed: "failed";
    /// How a client describes a driver that its config turns off.
    Disabled: "disabled";
    DockerVolumesDisabled: "volumes are not enabled";
    DockerPrivilegedDisabled: "privileged mode is disabled";
    RanTooLong: "exceeded max_run_duration";
    NoDriverNetwork: "no driver network exists";
    ConsulLoginFailed: "failed to derive Consul token";
    ProxyTokenFailed: "failed to derive SI token";
    JwksUnreachable: "fetching keys";
    EnvoyBootstrapFailed: "error creating bootstrap configuration",
        "error retrieving supported Envoy versions";

    // Deployments
    FailedByOperator: "^ Deployment marked as failed";
    RollingBack: "rolling back to job version";

    // Node events
    HeartbeatMissed: "^ Node heartbeat missed";
    MarkedIneligible: "^ Node marked as ineligible";
    PlansRejected: "multiple plan rejections";
    WaitingForNodePool: "waiting for node pool";

    // Templates
    TemplateWaiting: "^ Missing:";
    TemplateFailed: "^ Template failed";
    /// The fault is in the template's own text.
    TemplateInvalid: "^ Template failed * parse: template:",
        "^ Template failed * execute: template:";
    TemplateRestart: "change_mode restart";
    EnvTemplateInvalid: "error parsing env template";
    TemplateSourceUnreadable: "failed to read template";
    TemplateFunctionDenied: "function is disabled";
    /// Nomad sends the template's `change_signal`.
    TemplateSignal: "^ Template re-rendered";
    /// Nomad sends the `change_signal` of an `identity` block.
    IdentitySignal: "new Identity token acquired";
    NewVaultToken: "new Vault token acquired";
    IndexOutOfRange: "index out of range";
    NoSuchMapKey: "map has no entry for key";

    // Vault
    /// Nomad's Vault hook or Vault's client library reports the error.
    FromVault: "^ Vault:", "Vault token", "Vault is sealed", "connection to Vault",
        "Error making API request";
    VaultLoginFailed: "failed to derive vault token";
    VaultSealed: "is sealed";
    NoSuchSecret: "no secret exists";
    VaultHasNoLeader: "active cluster node not found";

    // A workload identity's login to Consul or Vault
    AudienceRefused: "aud claim does not match", "invalid audience", "audience claim found in JWT";
    IssuerRefused: "invalid issuer", "issued by a different provider";
    ClaimRefused: "claim * does not match any associated", "claim * is missing",
        "claim * not found in token", "invalid subject";
    SignatureRefused: "failed to verify id token signature", "no known key successfully validated";
    IdentityExpired: "token is expired";
    IdentityNotYetValid: "token not valid yet", "token not yet valid";
    NoSuchRole: "role * could not be found", "missing role";
    InvalidBindName: "invalid bind name", "bind name for bind target";

    // Envoy, and the command that writes its bootstrap file
    /// Not an error: this line shows that the earlier errors in the log are over.
    EnvoyConfigured: "cds: add", "lds: add", "all dependencies initialized";
    EnvoyUnsupported: "too old and is not supported", "is an unsupported";
    /// gRPC's PermissionDenied or Unauthenticated.
    StreamDenied: "config stream * closed: 7", "config stream * closed * ago: 7",
        "config stream * closed: 16", "config stream * closed * ago: 16";
    StreamUnavailable: "config stream * closed: 14", "config stream * closed * ago: 14";
    StreamTlsFailed: "config stream * closed * TLS error";
    ProxyNotRegistered: "unknown service ID", "unknown proxy service ID",
        "no sidecar proxy registered";
}

/// The rows that match a text. A word that is `None` is a name or a value.
pub(super) fn matches<'a>(
    words: impl Iterator<Item = Option<&'a str>>,
) -> Vec<(ErrorKind, &'static str)> {
    static PHRASES: LazyLock<Vec<Vec<String>>> = LazyLock::new(|| {
        let run = |run: &str| match run.strip_prefix('^') {
            Some(rest) => normalize("^ ", [Some(rest)]),
            None => normalize(" ", [Some(run)]),
        };
        ROWS.iter().map(|(_, phrase)| phrase.split('*').map(run).collect()).collect()
    });
    let text = normalize("^ ", words);
    let is_in_text = |runs: &[String]| {
        // The space that ends one run may start the next.
        let after = |from: usize, run: &String| {
            Some(from + text[from..].find(run.as_str())? + run.len() - 1)
        };
        runs.iter().try_fold(0, after).is_some()
    };
    let rows = ROWS.iter().zip(PHRASES.iter());
    rows.filter(|(_, runs)| is_in_text(runs)).map(|(row, _)| *row).collect()
}

/// Lower-case words without punctuation, each followed by one space.
fn normalize<'a>(start: &str, words: impl IntoIterator<Item = Option<&'a str>>) -> String {
    let mut text = start.to_owned();
    for word in words {
        let Some(word) = word else {
            text += "_ ";
            continue;
        };
        for piece in word.split(|c: char| !c.is_alphanumeric()).filter(|piece| !piece.is_empty()) {
            text.extend([piece, " "]);
        }
    }
    text.make_ascii_lowercase();
    text
}
