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
    ConnectionRefused: "connection refused", "actively refused";
    ConnectionReset: "connection reset", "broken pipe";
    NoRoute: "no route to host", "network is unreachable";
    DialFailed: "dial tcp * connect:";
    Timeout: "i/o timeout", "deadline exceeded", "Client.Timeout exceeded", "timed out";
    NoSuchHost: "no such host";
    AddressInUse: "address already in use", "port is already allocated";
    /// From the kernel, or from the ACLs of Nomad, Consul or Vault.
    PermissionDenied: "Permission denied";
    NoSuchFile: "no such file or directory";
    NoSuchProgram: "executable file not found";
    NoSpace: "no space left on device";
    OutOfMemory: "OOM Killed";
    EndOfFile: "EOF";

    // TLS
    /// The caller does not accept the server's certificate.
    BadCertificate: "x509:", "CERTIFICATE_VERIFY_FAILED";
    UnknownAuthority: "signed by unknown authority";
    ClientCertificateDemanded: "bad certificate", "certificate required";
    PlainToHttps: "HTTP request to an HTTPS server";
    HttpsToPlain: "HTTP response to HTTPS client";

    // The APIs of Nomad and Consul
    UnknownToken: "ACL not found", "ACL token not found", "ACL token expired";
    AclsDisabled: "ACL support disabled";
    NoLeader: "No cluster leader";
    NoServers: "No known Consul servers", "no servers";
    NoPath: "No path to region", "No path to datacenter", "No path to node";
    UnknownAllocation: "Unknown allocation";
    UnknownNode: "Unknown node";
    RateLimited: "too many concurrent connections", "rate limit exceeded";
    NotReadyForReads: "Not ready to serve consistent reads";
    ConnectDisabled: "Connect must be enabled";
    RpcConnectionFailed: "failed to get conn";
    NoConfigEntry: "Config entry not found";
    UnknownConfigKind: "invalid config entry kind";

    // Checks
    /// An HTTP check got a response.
    HttpAnswer: "^ HTTP";
    /// How the output of Consul's own probes starts.
    ProbeResult: "^ HTTP", "^ Get", "^ Post", "^ Head", "^ dial", "^ TCP", "^ gRPC", "^ rpc error",
        "^ Agent";
    TtlExpired: "^ TTL expired";
    CheckRestart: "^ healthcheck:";

    // Nomad's client and drivers
    /// Nomad uses this word for every failure that kills a task.
    Failed: "failed";
    /// How a client describes a driver that its config turns off.
    Disabled: "disabled";
    DockerVolumesDisabled: "volumes are not enabled";
    DockerPrivilegedDisabled: "privileged mode is disabled";
    NoDriverNetwork: "no driver network exists";
    ConsulLoginFailed: "failed to derive Consul token";
    ProxyTokenFailed: "failed to derive SI token";
    JwksUnreachable: "fetching keys";
    EnvoyBootstrapFailed: "error creating bootstrap configuration",
        "error retrieving supported Envoy versions";

    // Templates
    TemplateWaiting: "^ Missing:";
    TemplateFailed: "^ Template failed";
    /// The fault is in the template's own text.
    TemplateInvalid: "^ Template failed * parse: template:",
        "^ Template failed * execute: template:";
    TemplateRestart: "change_mode restart";
    IndexOutOfRange: "index out of range";

    // Vault
    /// Nomad's Vault hook or Vault's client library reports the error.
    FromVault: "^ Vault:", "Vault token", "Vault is sealed", "connection to Vault",
        "Error making API request";
    VaultLoginFailed: "failed to derive vault token";
    VaultSealed: "is sealed";
    NoSuchSecret: "no secret exists";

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
