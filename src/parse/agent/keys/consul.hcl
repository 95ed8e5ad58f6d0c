# The keys of Consul 1.7 to 2.0, in the notation that mod.rs explains. Where the first release of
# a key is not certain, `since` is the earliest release that can have the key.
# Consul reports its settings under different names, so only a key with `api` is compared.

agent "covers=1.7.14,1.8.19,1.9.17,1.10.12,1.11.11,1.12.9,1.13.9,1.14.11,1.15.10,1.16.4"
  "covers=1.17.3,1.18.2,1.19.2,1.20.6,1.21.4,1.22.4,2.0.0"
{
  acl_agent_master_token                      = "text reloads"
  acl_agent_token                             = "text reloads"
  acl_datacenter                              = "text"
  acl_default_policy                          = "text"
  acl_disabled_ttl                            = "text until=1.11.0"
  acl_down_policy                             = "text"
  acl_enable_key_list_policy                  = "bool"
  acl_enforce_version_8                       = "bool"
  acl_master_token                            = "text"
  acl_replication_token                       = "text reloads"
  acl_token                                   = "text reloads"
  acl_ttl                                     = "duration"
  advertise_addr                              = "text flag=advertise api=AdvertiseAddrLAN form=ip"
  advertise_addr_ipv4                         = "text form=ipv4"
  advertise_addr_ipv6                         = "text form=ipv6"
  advertise_addr_wan = "text flag=advertise-wan api=AdvertiseAddrWAN form=ip"
  advertise_addr_wan_ipv4                     = "text form=ipv4"
  advertise_addr_wan_ipv6                     = "text form=ipv6"
  advertise_reconnect_timeout                 = "duration since=1.9.0"
  ae_interval                                 = "text"
  alt_domain                                  = "text flag=alt-domain api=DNSAltDomain"
  auto_reload_config = "bool flag=auto-reload-config api=AutoReloadConfig since=1.12.0"
  bind_addr                                   = "text flag=bind api=BindAddr filled form=ip"
  bootstrap                                   = "bool flag=bootstrap"
  bootstrap_expect                            = "int flag=bootstrap-expect min=0"
  build_date                                  = "text since=1.13.0"
  ca_file                                     = "text reloads"
  ca_path                                     = "text reloads"
  cert_file                                   = "text reloads"
  check_deregister_interval_min               = "text"
  check_output_max_size = "int flag=check_output_max_size api=CheckOutputMaxSize min=1"
  check_reap_interval                         = "text"
  check_update_interval                       = "duration api=CheckUpdateInterval"
  client_addr                                 = "text flag=client api=ClientAddrs form=ips"
  data_dir                                    = "text flag=data-dir api=DataDir"
  datacenter                                  = "text flag=datacenter api=Datacenter filled"
  default_intention_policy                    = "text api=DefaultIntentionPolicy since=1.18.0"
  default_query_time = "duration flag=default-query-time api=DefaultQueryTime"
  disable_anonymous_signature                 = "bool"
  disable_coordinates                         = "bool api=DisableCoordinates"
  disable_host_node_id = "bool flag=disable-host-node-id api=DisableHostNodeID"
  disable_http_unprintable_char_filter        = "bool"
  disable_keyring_file                        = "bool flag=disable-keyring-file"
  disable_kv_key_validation                   = "bool since=1.22.0"
  disable_remote_exec                         = "bool api=DisableRemoteExec"
  disable_update_check                        = "bool api=DisableUpdateCheck"
  discard_check_output                        = "bool reloads"
  discovery_max_stale                         = "duration api=DiscoveryMaxStale"
  domain                                      = "text flag=domain api=DNSDomain"
  enable_acl_replication                      = "bool"
  enable_agent_tls_for_checks                 = "bool"
  enable_central_service_config               = "bool api=EnableCentralServiceConfig"
  enable_debug                                = "bool"
  enable_local_script_checks = "bool flag=enable-local-script-checks api=EnableLocalScriptChecks"
  enable_script_checks = "bool flag=enable-script-checks api=EnableRemoteScriptChecks"
  enable_syslog                               = "bool flag=syslog"
  encrypt                                     = "text flag=encrypt"
  encrypt_verify_incoming =
    "bool api=StaticRuntimeConfig/EncryptVerifyIncoming,EncryptVerifyIncoming"
  encrypt_verify_outgoing =
    "bool api=StaticRuntimeConfig/EncryptVerifyOutgoing,EncryptVerifyOutgoing"
  experiments                                 = "list since=1.16.0"
  federation_state_anti_entropy_sync_interval = "duration since=1.22.0"
  key_file                                    = "text reloads"
  leave_on_terminate                          = "bool api=LeaveOnTerm"
  license_path                                = "text since=1.8.13,1.9.7"
  license_poll_base_time                      = "text since=1.10.0"
  license_poll_max_time                       = "text since=1.10.0"
  license_update_base_time                    = "text since=1.10.0"
  license_update_max_time                     = "text since=1.10.0"
  log_file                                    = "text flag=log-file api=Logging/LogFilePath,LogFile"
  log_json                                    = "bool flag=log-json api=Logging/LogJSON,LogJSON"
  log_level                                   = "text flag=log-level reloads api=Logging/LogLevel"
  log_rotate_bytes                            = "int flag=log-rotate-bytes"
  log_rotate_duration                         = "duration flag=log-rotate-duration"
  log_rotate_max_files                        = "int flag=log-rotate-max-files"
  max_query_time                              = "duration flag=max-query-time api=MaxQueryTime"
  node_id                                     = "text flag=node-id"
  node_meta                                   = "map flag=node-meta reloads api=/Meta"
  node_name                                   = "text flag=node api=NodeName"
  non_voting_server                           = "bool flag=non-voting-server"
  partition                                   = "text since=1.11.0"
  pid_file                                    = "text flag=pid-file"
  primary_datacenter                          = "text api=PrimaryDatacenter"
  primary_gateways                            = "list flag=primary-gateway since=1.8.0"
  primary_gateways_interval                   = "duration since=1.8.0"
  protocol                                    = "int flag=protocol"
  raft_prevote_disabled                       = "bool since=1.21.0"
  raft_protocol                               = "int flag=raft-protocol words=3 checked=1.9.0"
  raft_snapshot_interval                      = "duration reloads"
  raft_snapshot_threshold                     = "int reloads"
  raft_trailing_logs                          = "int reloads"
  read_replica                                = "bool flag=read-replica since=1.9.0"
  reconnect_timeout                           = "duration api=ReconnectTimeoutLAN"
  reconnect_timeout_wan                       = "duration api=ReconnectTimeoutWAN"
  recursors                                   = "list flag=recursor api=DNSRecursors reloads"
  rejoin_after_leave                          = "bool flag=rejoin api=RejoinAfterLeave"
  retry_interval = "duration flag=retry-interval api=RetryJoinIntervalLAN"
  retry_interval_wan                          = "duration flag=retry-interval-wan"
  retry_join                                  = "list flag=retry-join api=RetryJoinLAN"
  retry_join_wan                              = "list flag=retry-join-wan api=RetryJoinWAN"
  retry_max                                   = "int flag=retry-max api=RetryJoinMaxAttemptsLAN"
  retry_max_wan                               = "int flag=retry-max-wan"
  revision                                    = "text"
  segment                                     = "text flag=segment"
  segment_limit                               = "int"
  segment_name_limit                          = "int"
  serf_lan                                    = "text flag=serf-lan-bind form=ip"
  serf_lan_allowed_cidrs = "list flag=serf-lan-allowed-cidrs since=1.8.0 form=cidr"
  serf_wan                                    = "text flag=serf-wan-bind form=ip"
  serf_wan_allowed_cidrs = "list flag=serf-wan-allowed-cidrs since=1.8.0 form=cidr"
  server                                      = "bool flag=server api=ServerMode"
  server_name                                 = "text"
  server_rejoin_age_max                       = "duration since=1.13.8,1.14.7,1.15.3 min=6h"
  session_ttl_min                             = "duration api=SessionTTLMin"
  skip_leave_on_interrupt                     = "bool api=SkipLeaveOnInt"
  snapshot_agent                              = "any"
  start_join                                  = "list flag=join"
  start_join_wan                              = "list flag=join-wan"
  sync_coordinate_interval_min                = "text"
  sync_coordinate_rate_target                 = "float"
  syslog_facility                             = "text"
  tagged_addresses                            = "map"
  tls_cipher_suites                           = "text reloads"
  tls_min_version                             = "text reloads"
  tls_prefer_server_cipher_suites             = "bool"
  translate_wan_addrs                         = "bool api=TranslateWANAddrs"
  ui                                          = "bool flag=ui api=UIConfig/Enabled,EnableUI"
  ui_content_path                             = "text flag=ui-content-path form=urlpath"
  ui_dir                                      = "text flag=ui-dir"
  use_streaming_backend                       = "bool api=UseStreamingBackend since=1.9.0"
  verify_incoming                             = "bool reloads"
  verify_incoming_https                       = "bool reloads"
  verify_incoming_rpc                         = "bool reloads"
  verify_outgoing                             = "bool reloads"
  verify_server_hostname                      = "bool reloads"
  version                                     = "text"
  version_metadata                            = "text since=1.12.0"
  version_prerelease                          = "text"
  watches                                     = "any many=watches reloads"

  acl {
    default_policy           = "text api=ACLDefaultPolicy,ACLResolverSettings/ACLDefaultPolicy"
    disabled_ttl             = "duration until=1.11.0"
    down_policy              = "text api=ACLDownPolicy,ACLResolverSettings/ACLDownPolicy"
    enable_key_list_policy   = "bool"
    enable_token_persistence = "bool"
    enable_token_replication = "bool"
    enabled                  = "bool api=ACLsEnabled"
    msp_disable_bootstrap    = "bool"
    policy_ttl               = "duration"
    role_ttl                 = "duration"
    token_ttl                = "duration"

    tokens {
      agent                            = "text reloads"
      agent_master                     = "text reloads"
      agent_recovery                   = "text since=1.11.0 reloads"
      config_file_service_registration = "text since=1.15.0 reloads"
      default                          = "text reloads"
      dns                              = "text since=1.17.0 reloads"
      initial_management               = "text since=1.11.0"
      master                           = "text"
      replication                      = "text reloads"

      managed_service_provider "many=managed_service_provider" {
        accessor_id = "text"
        secret_id   = "text"
      }
    }
  }

  addresses {
    dns      = "text form=ips"
    grpc     = "text form=listeners"
    grpc_tls = "text since=1.14.0 form=listeners"
    http     = "text form=listeners"
    https    = "text form=listeners"
  }

  audit "since=1.8.0" {
    enabled     = "bool"
    rpc_enabled = "bool since=1.16.0"

    sink "labelled" {
      delivery_guarantee = "text"
      format             = "text"
      mode               = "text"
      name               = "text"
      path               = "text"
      rotate_bytes       = "int"
      rotate_duration    = "text"
      rotate_max_files   = "int"
      type               = "text"
    }
  }

  auto_config "since=1.8.1" {
    dns_sans         = "list"
    enabled          = "bool"
    intro_token      = "text"
    intro_token_file = "text"
    ip_sans          = "list"
    server_addresses = "list"

    authorization {
      enabled = "bool"

      static {
        allow_reuse             = "bool"
        bound_audiences         = "list"
        bound_issuer            = "text"
        claim_assertions        = "list"
        claim_mappings          = "map"
        clock_skew_leeway       = "duration"
        expiration_leeway       = "duration"
        jwks_ca_cert            = "text"
        jwks_url                = "text"
        jwt_supported_algs      = "list"
        jwt_validation_pub_keys = "list"
        list_claim_mappings     = "map"
        not_before_leeway       = "duration"
        oidc_discovery_ca_cert  = "text"
        oidc_discovery_url      = "text"
      }
    }
  }

  auto_encrypt {
    allow_tls = "bool api=AutoEncryptAllowTLS"
    dns_san   = "list"
    ip_san    = "list"
    tls       = "bool api=AutoEncryptTLS"
  }
  autopilot {
    cleanup_dead_servers      = "bool"
    disable_upgrade_migration = "bool"
    last_contact_threshold    = "duration"
    max_trailing_logs         = "int min=0"
    min_quorum                = "int min=0"
    redundancy_zone_tag       = "text"
    server_stabilization_time = "duration"
    upgrade_version_tag       = "text"
  }
  cache "since=1.7.4" "reloads" {
    entry_fetch_max_burst = "int above=0"
    entry_fetch_rate      = "float above=0"
  }

  check "one=check" "reloads" {
    alias_node                        = "text"
    alias_service                     = "text"
    args                              = "list alias=scriptargs"
    body                              = "text"
    deregister_critical_service_after = "duration alias=deregistercriticalserviceafter"
    disable_redirects                 = "bool since=1.9.17,1.10.10,1.11.5"
    docker_container_id               = "text alias=dockercontainerid"
    failures_before_critical          = "int"
    failures_before_warning           = "int since=1.11.0"
    grpc                              = "text"
    grpc_use_tls                      = "bool"
    h2ping                            = "text since=1.10.0"
    h2ping_use_tls                    = "bool since=1.11.0"
    header                            = "any"
    http                              = "text"
    id                                = "text"
    interval                          = "duration"
    method                            = "text"
    name                              = "text"
    namespace                         = "text"
    notes                             = "text"
    os_service                        = "text since=1.14.0"
    output_max_size                   = "int min=0"
    partition                         = "text since=1.11.0"
    service_id                        = "text alias=serviceid"
    shell                             = "text"
    status                            = "text"
    success_before_passing            = "int"
    tcp                               = "text"
    tcp_use_tls                       = "bool since=1.14.10,1.15.6,1.16.2"
    timeout                           = "duration"
    tls_server_name                   = "text since=1.10.0"
    tls_skip_verify                   = "bool alias=tlsskipverify"
    token                             = "text"
    ttl                               = "duration"
    udp                               = "text since=1.13.0"
  }

  checks "many=check" "reloads" "like=check" {}
  cloud "since=1.14.0" {
    auth_url      = "text"
    client_id     = "text"
    client_secret = "text"
    hostname      = "text"
    resource_id   = "text"
    scada_address = "text"
  }
  config_entries "reloads" { bootstrap = "any many=bootstrap" }
  connect {
    ca_config                          = "any"
    ca_provider                        = "text words=consul,vault,aws-pca"
    enable_mesh_gateway_wan_federation = "bool since=1.8.0"
    enable_serverless_plugin           = "bool since=1.12.0 until=1.15.0"
    enabled                            = "bool api=ConnectEnabled"
    test_ca_leaf_root_change_spread    = "text"
    virtual_ip_cidr_v4                 = "text since=1.22.0"
    virtual_ip_cidr_v6                 = "text since=1.22.0"
  }
  consul {
    coordinate { update_batch_size = "int", update_max_batches = "int", update_period = "text" }
    raft { election_timeout = "text", heartbeat_timeout = "text", leader_lease_timeout = "text" }
    server { health_interval = "text" }
  }

  dns_config "reloads" {
    a_record_limit                  = "int min=0"
    allow_stale                     = "bool api=DNSAllowStale"
    cache_max_age                   = "duration"
    disable_compression             = "bool"
    enable_additional_node_meta_txt = "bool"
    enable_truncate                 = "bool"
    max_stale                       = "duration"
    node_ttl                        = "duration"
    only_passing                    = "bool api=DNSOnlyPassing"
    prefer_namespace                = "bool"
    recursor_strategy               = "text words=sequential,random since=1.11.0"
    recursor_timeout                = "duration"
    service_ttl                     = "map filled form=duration"
    udp_answer_limit                = "int min=0"
    use_cache                       = "bool"

    soa { expire = "int min=0", min_ttl = "int min=0", refresh = "int min=0", retry = "int min=0" }
  }

  gossip_lan {
    gossip_interval = "duration"
    gossip_nodes    = "int"
    probe_interval  = "duration"
    probe_timeout   = "duration"
    retransmit_mult = "int"
    suspicion_mult  = "int"
  }
  gossip_wan "like=gossip_lan" {}
  http_config {
    allow_write_http_from = "list flag=allow-write-http-from filled form=cidr"
    block_endpoints       = "list api=HTTPBlockEndpoints"
    idle_timeout          = "duration since=1.22.4"
    max_header_bytes      = "int since=1.9.0"
    read_header_timeout   = "duration since=1.22.4"
    read_timeout          = "duration since=1.22.4"
    response_headers      = "map"
    use_cache             = "bool"
    write_timeout         = "duration since=1.22.4"
  }

  limits {
    grpc_max_conns_per_client = "int since=2.0.1"
    http_max_conns_per_client = "int reloads"
    https_handshake_timeout   = "duration"
    kv_max_value_size         = "int api=KVMaxValueSize min=0"
    rpc_client_timeout        = "duration since=1.11.11,1.12.5,1.13.2 reloads"
    rpc_handshake_timeout     = "duration"
    rpc_max_burst             = "int reloads"
    rpc_max_conns_per_client  = "int reloads"
    rpc_rate                  = "float reloads"
    txn_max_req_len           = "int min=0"

    request_limits "since=1.15.0" "reloads" {
      mode       = "text words=disabled,permissive,enforcing"
      read_rate  = "float"
      write_rate = "float"
    }
  }

  locality "since=1.16.0" { region = "text", zone = "text" }
  peering "since=1.13.0" {
    enabled                       = "bool api=PeeringEnabled"
    test_allow_peer_registrations = "bool"
  }
  performance {
    enable_xds_load_balancing = "bool since=1.21.0"
    grpc_keepalive_interval   = "duration min=1s since=1.14.11,1.15.7,1.16.3"
    grpc_keepalive_timeout    = "duration min=1s since=1.14.11,1.15.7,1.16.3"
    leave_drain_time          = "duration"
    raft_multiplier           = "int min=1 max=10"
    rpc_hold_timeout          = "duration"
  }

  ports {
    dns              = "int flag=dns-port api=DNSPort max=65535"
    expose_max_port  = "int api=ExposeMaxPort max=65535"
    expose_min_port  = "int api=ExposeMinPort max=65535"
    grpc             = "int flag=grpc-port api=GRPCPort max=65535"
    grpc_tls         = "int flag=grpc-tls-port api=GRPCTLSPort since=1.14.0 max=65535"
    http             = "int flag=http-port api=HTTPPort max=65535"
    https            = "int flag=https-port api=HTTPSPort max=65535"
    proxy_max_port   = "int max=65535"
    proxy_min_port   = "int max=65535"
    serf_lan         = "int flag=serf-lan-port api=SerfPortLAN max=65535"
    serf_wan         = "int flag=serf-wan-port api=SerfPortWAN max=65535"
    server           = "int flag=server-port api=ServerPort max=65535"
    sidecar_max_port = "int api=ConnectSidecarMaxPort max=65535"
    sidecar_min_port = "int api=ConnectSidecarMinPort max=65535"
  }

  raft_boltdb "since=1.11.0" { NoFreelistSync = "bool" }
  raft_logstore "since=1.15.0" {
    backend           = "text words=boltdb,wal,default role=server"
    disable_log_cache = "bool"

    boltdb { no_freelist_sync = "bool" }
    verification { enabled = "bool", interval = "duration" }
    wal { segment_size_mb = "int min=1 max=1024 role=server" }
  }
  reporting "since=1.13.8,1.14.7,1.15.3" "reloads" {
    snapshot_retention_time = "text since=1.21.0"

    license { enabled = "bool" }
  }
  rpc "since=1.9.0" { enable_streaming = "bool" }
  segments "many=segments" {
    advertise    = "text"
    bind         = "text"
    name         = "text"
    port         = "int"
    rpc_listener = "bool"
  }

  service "one=service" "whole" "reloads" {
    address             = "text"
    enable_tag_override = "bool"
    id                  = "text"
    kind                = "text"
    meta                = "map"
    name                = "text"
    namespace           = "text"
    partition           = "text since=1.11.0"
    port                = "int"
    socket_path         = "text since=1.10.0"
    tags                = "list"
    token               = "text"

    check "one=check" "like=check" {}
    checks "many=check" "like=check" {}
    connect {
      native = "bool"

      sidecar_service "like=service" {}
    }
    locality "since=1.17.0" "like=locality" {}
    ports "many=ports" "since=1.22.0" { default = "bool", name = "text", port = "int" }

    proxy {
      config                    = "any"
      destination_service_id    = "text"
      destination_service_name  = "text"
      local_service_address     = "text"
      local_service_port        = "int"
      local_service_socket_path = "text since=1.10.0"
      mode                      = "text words=direct,transparent since=1.10.0"

      expose {
        checks = "bool"
        port   = "int"

        paths "many=paths" {
          listener_port   = "int"
          local_path_port = "int"
          path            = "text"
          protocol        = "text"
        }
      }
      mesh_gateway { mode = "text words=none,local,remote" }
      transparent_proxy "since=1.10.0" { dialed_directly = "bool", outbound_listener_port = "int" }

      upstreams "many=upstreams" {
        config                 = "any"
        datacenter             = "text"
        destination_name       = "text"
        destination_namespace  = "text"
        destination_partition  = "text since=1.11.0"
        destination_peer       = "text since=1.13.0"
        destination_port       = "text since=1.22.0"
        destination_type       = "text"
        local_bind_address     = "text"
        local_bind_port        = "int"
        local_bind_socket_mode = "text since=1.10.0"
        local_bind_socket_path = "text since=1.10.0"

        mesh_gateway "like=service.proxy.mesh_gateway" {}
      }
    }

    tagged_addresses "labelled" { address = "text", port = "int" }
    weights { passing = "int min=1 max=65535", warning = "int min=0 max=65535" }
  }

  services "many=service" "whole" "reloads" "like=service" {}

  telemetry {
    circonus_api_app                       = "text"
    circonus_api_token                     = "text"
    circonus_api_url                       = "text"
    circonus_broker_id                     = "text"
    circonus_broker_select_tag             = "text"
    circonus_check_display_name            = "text"
    circonus_check_force_metric_activation = "text"
    circonus_check_id                      = "text"
    circonus_check_instance_id             = "text"
    circonus_check_search_tag              = "text"
    circonus_check_tags                    = "text"
    circonus_submission_interval           = "text"
    circonus_submission_url                = "text"
    "disable_compat_1.9"                   = "bool since=1.9.0 until=1.13.0"
    disable_hostname                       = "bool api=Telemetry/DisableHostname"
    disable_per_tenancy_usage_metrics      = "bool since=1.19.0"
    dogstatsd_addr                         = "text api=Telemetry/DogstatsdAddr"
    dogstatsd_tags                         = "list"
    enable_host_metrics                    = "bool since=1.15.3"
    filter_default                         = "bool"
    metrics_prefix                         = "text"
    prefix_filter                          = "list reloads"
    prometheus_retention_time =
      "duration api=Telemetry/PrometheusRetentionTime,Telemetry/PrometheusOpts/Expiration"
    retry_failed_connection                = "bool since=1.12.1"
    statsd_address                         = "text api=Telemetry/StatsdAddr"
    statsite_address                       = "text api=Telemetry/StatsiteAddr"

    certificate "since=1.22.0" {
      cache_duration          = "duration"
      critical_threshold_days = "int"
      enabled                 = "bool"
      exclude_auto_renewable  = "bool"
      info_threshold_days     = "int"
      warning_threshold_days  = "int"
    }
  }

  tls "since=1.12.0" "reloads" {
    defaults "api=TLS/InternalRPC" {
      ca_file                = "text api=CAFile"
      ca_path                = "text api=CAPath"
      cert_file              = "text api=CertFile"
      key_file               = "text"
      tls_cipher_suites      = "text"
      tls_min_version        = "text words=TLS_AUTO,TLSv1_0,TLSv1_1,TLSv1_2,TLSv1_3"
      use_auto_cert          = "bool since=1.13.0 api=UseAutoCert"
      verify_incoming        = "bool api=VerifyIncoming"
      verify_outgoing        = "bool"
      verify_server_hostname = "bool api=VerifyServerHostname"
    }
    grpc "like=tls.defaults" "api=TLS/GRPC" {}
    https "like=tls.defaults" "api=TLS/HTTPS" {}
    internal_rpc "like=tls.defaults" "api=TLS/InternalRPC" {}
  }

  ui_config "since=1.9.0" {
    content_path                  = "text form=urlpath"
    dashboard_url_templates       = "map filled form=url"
    dir                           = "text"
    enabled                       = "bool api=UIConfig/Enabled"
    metrics_provider              = "text"
    metrics_provider_files        = "list"
    metrics_provider_options_json = "text"

    metrics_proxy {
      base_url       = "text form=url"
      path_allowlist = "list form=path"

      add_headers "many=add_headers" { name = "text", value = "text" }
    }
  }

  unix_sockets { group = "text", mode = "text", user = "text" }
  xds "since=1.14.0" "reloads" { update_max_per_second = "float" }
}
