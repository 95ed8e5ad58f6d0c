//! The connect block: sidecars and gateways.

use super::Kind::*;
use super::Shape;
use super::shared::{IDENTITY, LOGS, RESOURCES, VOLUME_MOUNT};

pub static CONNECT: Shape = Shape::of(&[
    ("native", "Native", Bool),
    ("gateway", "Gateway", Block(&GATEWAY)),
    ("sidecar_service", "SidecarService", Block(&SIDECAR_SERVICE)),
    ("sidecar_task", "SidecarTask", Block(&SIDECAR_TASK)),
])
.without_nulls();

static SIDECAR_SERVICE: Shape = Shape::of(&[
    ("tags", "Tags", Texts),
    ("port", "Port", Text),
    ("proxy", "Proxy", Block(&PROXY)),
    ("disable_default_tcp_check", "DisableDefaultTCPCheck", Bool),
    ("meta", "Meta", MapBlock),
])
.added(&[((1, 5, 4), "meta")])
.without_nulls();

static SIDECAR_TASK: Shape = Shape::of(&[
    ("name", "Name", Text),
    ("driver", "Driver", Text),
    ("user", "User", Text),
    ("config", "Config", FreeBlock),
    ("env", "Env", MapBlock),
    ("resources", "Resources", Block(&RESOURCES)),
    ("meta", "Meta", MapBlock),
    ("kill_timeout", "KillTimeout", Duration),
    ("logs", "LogConfig", Block(&LOGS)),
    ("shutdown_delay", "ShutdownDelay", Duration),
    ("kill_signal", "KillSignal", Text),
    ("volume_mount", "VolumeMounts", Blocks(&VOLUME_MOUNT)),
    ("identity", "Identities", Blocks(&IDENTITY)),
])
.added(&[((1, 8, 0), "volume_mount"), ((1, 11, 1), "identity")])
.without_nulls();

static PROXY: Shape = Shape::of(&[
    ("local_service_address", "LocalServiceAddress", Text),
    ("local_service_port", "LocalServicePort", Integer),
    ("expose", "Expose", Block(&EXPOSE)),
    ("upstreams", "Upstreams", Blocks(&UPSTREAM)),
    ("transparent_proxy", "TransparentProxy", Block(&TRANSPARENT_PROXY)),
    ("config", "Config", FreeBlock),
])
.added(&[((1, 8, 0), "transparent_proxy")])
.without_nulls();

static UPSTREAM: Shape = Shape::of(&[
    ("destination_name", "DestinationName", Text),
    ("destination_namespace", "DestinationNamespace", Text),
    ("destination_peer", "DestinationPeer", Text),
    ("destination_partition", "DestinationPartition", Text),
    ("destination_type", "DestinationType", Text),
    ("local_bind_port", "LocalBindPort", Integer),
    ("datacenter", "Datacenter", Text),
    ("local_bind_address", "LocalBindAddress", Text),
    ("local_bind_socket_path", "LocalBindSocketPath", Text),
    ("local_bind_socket_mode", "LocalBindSocketMode", Text),
    ("mesh_gateway", "MeshGateway", Block(&UPSTREAM_GATEWAY)),
    ("config", "Config", FreeBlock),
])
.added(&[
    ((1, 3, 2), "destination_namespace"),
    ((1, 5, 0), "config"),
    ((1, 6, 2), "destination_peer destination_type"),
    ((1, 6, 2), "local_bind_socket_path local_bind_socket_mode"),
    ((1, 7, 7), "destination_partition"),
])
.without_nulls();

static UPSTREAM_GATEWAY: Shape = Shape::of(&[("mode", "Mode", Text)]);

static TRANSPARENT_PROXY: Shape = Shape::of(&[
    ("uid", "UID", Text),
    ("outbound_port", "OutboundPort", Integer),
    ("exclude_inbound_ports", "ExcludeInboundPorts", Texts),
    ("exclude_outbound_ports", "ExcludeOutboundPorts", Integers),
    ("exclude_outbound_cidrs", "ExcludeOutboundCIDRs", Texts),
    ("exclude_uids", "ExcludeUIDs", Texts),
    ("no_dns", "NoDNS", Bool),
])
.without_nulls();

static EXPOSE: Shape = Shape::of(&[("path", "Paths", Blocks(&EXPOSE_PATH))]);

static EXPOSE_PATH: Shape = Shape::of(&[
    ("path", "Path", Text),
    ("protocol", "Protocol", Text),
    ("local_path_port", "LocalPathPort", Integer),
    ("listener_port", "ListenerPort", Text),
])
.without_nulls();

static GATEWAY: Shape = Shape::of(&[
    ("proxy", "Proxy", Block(&GATEWAY_PROXY)),
    ("ingress", "Ingress", Block(&INGRESS)),
    ("terminating", "Terminating", Block(&TERMINATING)),
    ("mesh", "Mesh", Block(&MESH)),
]);

static GATEWAY_PROXY: Shape = Shape::of(&[
    ("connect_timeout", "ConnectTimeout", Duration),
    ("envoy_gateway_bind_tagged_addresses", "EnvoyGatewayBindTaggedAddresses", Bool),
    ("envoy_gateway_bind_addresses", "EnvoyGatewayBindAddresses", Keyed(&BIND_ADDRESS)),
    ("envoy_gateway_no_default_bind", "EnvoyGatewayNoDefaultBind", Bool),
    ("envoy_dns_discovery_type", "EnvoyDNSDiscoveryType", Text),
    ("config", "Config", FreeBlock),
])
.without_nulls();

static BIND_ADDRESS: Shape = Shape::of(&[("address", "Address", Text), ("port", "Port", Integer)])
    .labelled("Name")
    .without_nulls();

static INGRESS: Shape =
    Shape::of(&[("tls", "TLS", Block(&TLS)), ("listener", "Listeners", Blocks(&LISTENER))]);

static LISTENER: Shape = Shape::of(&[
    ("port", "Port", Integer),
    ("protocol", "Protocol", Text),
    ("service", "Services", Blocks(&INGRESS_SERVICE)),
])
.without_nulls();

static INGRESS_SERVICE: Shape = Shape::of(&[
    ("name", "Name", Text),
    ("hosts", "Hosts", Texts),
    ("tls", "TLS", Block(&TLS)),
    ("request_headers", "RequestHeaders", Block(&HEADER_CHANGES)),
    ("response_headers", "ResponseHeaders", Block(&HEADER_CHANGES)),
    ("max_connections", "MaxConnections", Integer),
    ("max_pending_requests", "MaxPendingRequests", Integer),
    ("max_concurrent_requests", "MaxConcurrentRequests", Integer),
])
.added(&[
    ((1, 7, 7), "tls request_headers response_headers"),
    ((1, 7, 7), "max_connections max_pending_requests max_concurrent_requests"),
]);

static HEADER_CHANGES: Shape =
    Shape::of(&[("add", "Add", MapBlock), ("set", "Set", MapBlock), ("remove", "Remove", Texts)]);

static TLS: Shape = Shape::of(&[
    ("enabled", "Enabled", Bool),
    ("tls_min_version", "TLSMinVersion", Text),
    ("tls_max_version", "TLSMaxVersion", Text),
    ("cipher_suites", "CipherSuites", Texts),
    ("sds", "SDS", Block(&SDS)),
])
.added(&[((1, 3, 2), "tls_min_version tls_max_version cipher_suites"), ((1, 7, 7), "sds")])
.without_nulls();

static SDS: Shape =
    Shape::of(&[("cluster_name", "ClusterName", Text), ("cert_resource", "CertResource", Text)])
        .without_nulls();

static TERMINATING: Shape = Shape::of(&[("service", "Services", Blocks(&LINKED_SERVICE))]);

static LINKED_SERVICE: Shape = Shape::of(&[
    ("name", "Name", Text),
    ("ca_file", "CAFile", Text),
    ("cert_file", "CertFile", Text),
    ("key_file", "KeyFile", Text),
    ("sni", "SNI", Text),
])
.without_nulls();

static MESH: Shape = Shape::of(&[]);
