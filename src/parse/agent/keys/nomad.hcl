# The keys of Nomad 1.3 to 2.0, in the notation that mod.rs explains.

agent "strict"
  "tolerates=chroot_env,config,datadog_tags,default_identity,enabled_schedulers,license,meta"
  "tolerates=options,retry_join,server_join,servers,service_identity,start_join,task_identity"
  "tolerates=template" "covers=1.3.16,1.4.14,1.5.17,1.6.10,1.7.7,1.8.4,1.9.7,1.10.5,1.11.3,2.0.5"
{
  bind_addr                   = "text flag=bind"
  data_dir                    = "text flag=data-dir form=path"
  datacenter                  = "text flag=dc"
  disable_anonymous_signature = "bool"
  disable_update_check        = "bool resets"
  enable_debug                = "bool"
  enable_syslog               = "bool"
  http_api_response_headers   = "map repeats"
  keyring                     = "any labelled unreported since=1.8.3"
  leave_on_interrupt          = "bool api=LeaveOnInt"
  leave_on_terminate          = "bool api=LeaveOnTerm"
  log_file                    = "text"
  log_include_location        = "bool flag=log-include-location since=1.6.3"
  log_json                    = "bool flag=log-json"
  log_level                   = "text flag=log-level reloads"
  log_rotate_bytes            = "int"
  log_rotate_duration         = "text"
  log_rotate_max_files        = "int"
  name                        = "text flag=node blank api=NodeName"
  plugin_dir                  = "text flag=plugin-dir form=path"
  region                      = "text flag=region"
  syslog_facility             = "text"

  acl "strict" {
    enabled                  = "bool blank flag=acl-enabled"
    policy_ttl               = "duration"
    replication_token        = "text flag=acl-replication-token"
    role_ttl                 = "duration since=1.4.2"
    token_max_expiration_ttl = "duration since=1.4.0"
    token_min_expiration_ttl = "duration since=1.4.0"
    token_ttl                = "duration"
  }
  addresses "strict" { http = "text", rpc = "text", serf = "text" }
  advertise "strict" "api=AdvertiseAddrs" { http = "text", rpc = "text", serf = "text" }

  audit "strict" "unreported" {
    enabled = "bool resets"

    filter "labelled" "whole" {
      endpoints  = "list"
      operations = "list"
      stages     = "list"
      type       = "text"
    }
    sink "labelled" "whole" {
      delivery_guarantee = "text"
      format             = "text"
      mode               = "text"
      path               = "text"
      rotate_bytes       = "int"
      rotate_duration    = "duration"
      rotate_max_files   = "int"
      type               = "text"
    }
  }

  autopilot "strict" {
    cleanup_dead_servers      = "bool resets"
    disable_upgrade_migration = "bool resets"
    enable_custom_upgrades    = "bool resets"
    enable_redundancy_zones   = "bool resets"
    last_contact_threshold    = "duration"
    max_trailing_logs         = "int"
    min_quorum                = "int"
    server_stabilization_time = "duration"
  }

  client "strict" "repeats=7"
    "tolerates=block_query_wait,consul_retry,disable_file_sandbox,function_denylist,max_stale"
    "tolerates=nomad_retry,stats,vault_retry,wait,wait_bounds"
  {
    alloc_dir                          = "text flag=alloc-dir form=path"
    alloc_mounts_dir                   = "text flag=alloc-mounts-dir since=1.8.0 form=path"
    bind_wildcard_default_host_network = "bool unreported"
    bridge_network_hairpin_mode        = "bool since=1.5.0"
    bridge_network_name                = "text"
    bridge_network_subnet              = "text form=cidr4 role=client checked=1.9.0"
    bridge_network_subnet_ipv6         = "text since=1.9.0 form=cidr6 role=client"
    cgroup_parent                      = "text"
    chroot_env                         = "map"
    client_max_port                    = "int"
    client_min_port                    = "int"
    cni_config_dir                     = "text"
    cni_path                           = "text"
    common_plugin_dir                  = "text unreported since=1.11.0"
    cpu_disable_dmidecode              = "bool since=1.9.7"
    cpu_total_compute                  = "int blank api=CpuCompute"
    default_ineligible                 = "bool since=2.0.3"
    disable_remote_exec                = "bool"
    disk_free_mb                       = "int since=1.5.0"
    disk_total_mb                      = "int since=1.5.0"
    enabled                            = "bool blank flag=client"
    gc_disk_usage_threshold            = "float"
    gc_inode_usage_threshold           = "float"
    gc_interval                        = "duration"
    gc_max_allocs                      = "int"
    gc_parallel_destroys               = "int"
    gc_volumes_on_node_gc              = "bool since=1.10.2"
    host_volume_plugin_dir             = "text flag=host-volume-plugin-dir since=1.10.0 form=path"
    host_volumes_dir                   = "text flag=host-volumes-dir since=1.10.0 form=path"
    log_file                           = "text unreported since=1.10.4"
    max_dynamic_port                   = "int"
    max_kill_timeout                   = "duration role=client"
    memory_total_mb                    = "int api=MemoryMB"
    meta                               = "map flag=meta"
    min_dynamic_port                   = "int"
    network_interface                  = "text blank flag=network-interface"
    network_speed                      = "int flag=network-speed"
    no_host_uuid                       = "bool resets"
    node_class                         = "text blank flag=node-class"
    node_max_allocs                    = "int since=1.10.2"
    node_pool                          = "text flag=node-pool since=1.6.0"
    nomad_service_discovery            = "bool resets"
    options                            = "map"
    preferred_address_family = "text flag=preferred-address-family since=1.8.2 words=ipv4,ipv6"
    reservable_cores                   = "text"
    servers                            = "list appends blank flag=servers"
    state_dir                          = "text flag=state-dir form=path"

    artifact "since=1.3.1" {
      decompression_file_count_limit   = "int resets since=1.3.9,1.4.4 min=0"
      decompression_size_limit         = "text resets since=1.3.9,1.4.4 filled form=size"
      disable_artifact_inspection      = "bool resets since=1.10.5"
      disable_filesystem_isolation     = "bool resets since=1.5.0"
      filesystem_isolation_extra_paths = "list since=1.8.0"
      gcs_timeout                      = "duration resets filled min=0"
      git_timeout                      = "duration resets filled min=0"
      hg_timeout                       = "duration resets filled min=0"
      http_max_size                    = "text resets filled form=size"
      http_read_timeout                = "duration resets filled min=0"
      s3_timeout                       = "duration resets filled min=0"
      set_environment_variables        = "text resets since=1.5.0"
    }

    drain_on_shutdown "api=Drain" "since=1.5.4" {
      deadline           = "duration filled role=client"
      force              = "bool"
      ignore_system_jobs = "bool"
    }
    fingerprint "labelled" "api=Fingerprinters" "since=1.11.2" {
      exit_on_failure = "bool resets"
      retry_attempts  = "int min=-1 role=client"
      retry_interval  = "duration min=0"
    }
    host_network "labelled" "whole" "api=HostNetworks" {
      cidr           = "text"
      interface      = "text"
      reserved_ports = "text form=ports"
    }
    host_volume "labelled" "whole" "api=HostVolumes" { path = "text", read_only = "bool" }
    reserved "strict" {
      cores          = "text"
      cpu            = "int"
      disk           = "int api=DiskMB"
      memory         = "int api=MemoryMB"
      reserved_ports = "text form=ports"
    }
    server_join "strict" {
      retry_interval = "duration"
      retry_join     = "list"
      retry_max      = "int api=RetryMaxAttempts"
      start_join     = "list"
    }

    template "repeats=10" "api=TemplateConfig" {
      block_query_wait             = "duration api=BlockQueryWaitTime"
      disable_file_sandbox         = "bool api=DisableSandbox"
      function_blacklist           = "list resets"
      function_denylist            = "list resets"
      max_stale                    = "duration resets"
      use_client_consul_token      = "bool since=2.0.4"
      vault_default_lease_duration = "duration since=2.0.4"

      consul_retry { attempts = "int resets", backoff = "duration", max_backoff = "duration" }
      nomad_retry "like=client.template.consul_retry" "since=1.3.3" {}
      vault_retry "like=client.template.consul_retry" {}
      wait { max = "duration", min = "duration" }
      wait_bounds "like=client.template.wait" {}
    }

    users "since=1.8.0" {
      dynamic_user_max = "int resets api=MaxDynamicUser"
      dynamic_user_min = "int resets api=MinDynamicUser"
    }
  }

  consul "clusters" "api=Consuls,Consul" "strict=1.7.0" {
    address                         = "text flag=consul-address api=Addr"
    allow_unauthenticated           = "bool resets until=1.10.0"
    auth                            = "text flag=consul-auth"
    auto_advertise                  = "bool resets flag=consul-auto-advertise"
    ca_file                         = "text flag=consul-ca-file"
    cert_file                       = "text flag=consul-cert-file"
    checks_use_advertise            = "bool resets flag=consul-checks-use-advertise"
    client_auto_join                = "bool resets flag=consul-client-auto-join"
    client_failures_before_critical = "int flag=consul-client-failures-before-critical since=1.7.3"
    client_failures_before_warning  = "int flag=consul-client-failures-before-warning since=1.7.3"
    client_http_check_name          = "text flag=consul-client-http-check-name"
    client_service_name             = "text flag=consul-client-service-name"
    grpc_address                    = "text api=GRPCAddr"
    grpc_ca_file                    = "text since=1.3.10,1.4.5"
    key_file                        = "text flag=consul-key-file"
    name                            = "text since=1.7.0"
    namespace                       = "text"
    server_auto_join                = "bool resets flag=consul-server-auto-join"
    server_failures_before_critical = "int flag=consul-server-failures-before-critical since=1.7.3"
    server_failures_before_warning  = "int flag=consul-server-failures-before-warning since=1.7.3"
    server_http_check_name          = "text flag=consul-server-http-check-name"
    server_rpc_check_name           = "text flag=consul-server-rpc-check-name"
    server_serf_check_name          = "text flag=consul-server-serf-check-name"
    server_service_name             = "text flag=consul-server-service-name"
    service_auth_method             = "text api=ServiceIdentityAuthMethod since=1.7.0"
    share_ssl                       = "bool resets"
    ssl                             = "bool resets flag=consul-ssl api=EnableSSL"
    tags                            = "list appends"
    task_auth_method                = "text api=TaskIdentityAuthMethod since=1.7.0"
    timeout                         = "duration"
    token                           = "text flag=consul-token"
    verify_ssl                      = "bool resets flag=consul-verify-ssl"

    service_identity "since=1.7.0" {
      aud          = "list appends unreported"
      env          = "bool resets"
      extra_claims = "map since=1.8.3"
      file         = "bool resets"
      filepath     = "text since=1.9.0"
      ttl          = "duration"
    }
    task_identity "like=consul.service_identity" "since=1.7.0" {}
  }

  eventlog "since=1.10.5" { enabled = "bool flag=eventlog", level = "text flag=eventlog-level" }
  limits {
    http_max_conns_per_client = "int resets min=0"
    https_handshake_timeout   = "duration min=0"
    rpc_handshake_timeout     = "duration min=0 role=server"
    rpc_max_conns_per_client  = "int resets zero above=25 role=server"
  }
  plugin "labelled" "strays=config" "api=Plugins" { args = "list", config = "any whole" }
  ports "strict" {
    http = "int form=port"
    rpc  = "int form=port role=server"
    serf = "int form=port role=server"
  }
  reporting "unreported" "since=1.7.0" {
    address                         = "text since=1.8.3"
    disable_product_usage_reporting = "bool resets since=2.0.0"
    export_interval                 = "duration since=1.8.3"
    snapshot_retention_time         = "duration since=1.10.2"

    license { enabled = "bool resets" }
  }
  rpc "since=1.10.0" {
    accept_backlog           = "int"
    connection_write_timeout = "duration"
    dial_timeout             = "duration since=2.0.1"
    keep_alive_interval      = "duration"
    stream_close_timeout     = "duration"
    stream_open_timeout      = "duration"
  }
  sentinel "unreported" {
    additional_enabled_modules = "list appends since=1.11.2"

    import "labelled" { args = "list", path = "text" }
  }

  server "strict" "repeats=5" "tolerates=preemption_config" {
    acl_token_gc_threshold        = "duration since=1.4.0 role=server"
    authoritative_region          = "text"
    batch_eval_gc_threshold       = "duration since=1.3.10,1.4.5 role=server"
    bootstrap_expect              = "int flag=bootstrap-expect"
    csi_plugin_gc_threshold       = "duration role=server"
    csi_volume_claim_gc_interval  = "duration since=1.5.0 above=0 role=server"
    csi_volume_claim_gc_threshold = "duration role=server"
    data_dir                      = "text"
    deploy_query_rate_limit       = "float api=DeploymentQueryRateLimit min=0 role=server"
    deployment_gc_threshold       = "duration role=server"
    enable_event_broker           = "bool resets"
    enabled                       = "bool blank flag=server"
    enabled_schedulers            = "list appends reloads"
    encrypt                       = "text flag=encrypt"
    eval_gc_threshold             = "duration role=server"
    event_buffer_size             = "int resets min=0 role=server"
    failover_heartbeat_ttl        = "duration"
    heartbeat_grace               = "duration"
    job_default_priority          = "int resets since=1.5.0 zero min=50 role=server"
    job_gc_interval               = "duration above=0 role=server"
    job_gc_threshold              = "duration role=server"
    job_max_count                 = "int resets since=1.11.0 min=0 role=server"
    job_max_priority              = "int resets since=1.5.0 zero min=100 max=32766 role=server"
    job_max_source_size           = "text resets since=1.6.0 filled form=size role=server"
    job_tracked_versions          = "int resets since=1.6.2 min=1 role=server"
    license_path                  = "text reloads"
    log_file                      = "text unreported since=1.10.4"
    max_heartbeats_per_second     = "float"
    min_heartbeat_ttl             = "duration"
    node_gc_threshold             = "duration role=server"
    non_production                = "bool since=2.0.0"
    non_voting_server             = "bool"
    num_schedulers                = "int resets reloads min=0 role=server"
    oidc_issuer                   = "text since=1.7.0"
    plan_apply_pipeline           = "int since=2.0.5"
    protocol_version              = "int"
    raft_multiplier               = "int resets zero min=1 max=10 role=server"
    raft_protocol                 = "int flag=raft-protocol words=3 role=server checked=1.4.0"
    raft_snapshot_interval        = "duration resets reloads since=1.5.0 filled min=5ms role=server"
    raft_snapshot_threshold       = "int resets reloads since=1.5.0 min=1 role=server"
    raft_trailing_logs            = "int resets reloads since=1.5.0 min=1 role=server"
    redundancy_zone               = "text"
    rejoin_after_leave            = "bool flag=rejoin"
    retry_interval                = "duration unreported"
    retry_join                    = "list appends unreported"
    retry_max                     = "int unreported"
    root_key_gc_interval          = "duration since=1.4.0 role=server"
    root_key_gc_threshold         = "duration since=1.4.0 role=server"
    root_key_rotation_threshold   = "duration since=1.4.0 role=server"
    start_join                    = "list appends unreported"
    start_timeout                 = "duration since=1.10.1 above=0 role=server"
    upgrade_version               = "text"

    client_introduction "strict" "since=1.11.0" {
      default_identity_ttl = "duration"
      enforcement          = "text words=none,warn,strict role=server"
      max_identity_ttl     = "duration"
    }

    default_scheduler_config "whole" {
      memory_oversubscription_enabled   = "bool"
      node_limit_for_feasibility_checks = "int since=2.0.1"
      pause_eval_broker                 = "bool since=1.3.2"
      reject_job_registration           = "bool"
      scheduler_algorithm               = "text words=binpack,spread"

      preemption_config {
        batch_scheduler_enabled    = "bool"
        service_scheduler_enabled  = "bool"
        sysbatch_scheduler_enabled = "bool"
        system_scheduler_enabled   = "bool"
      }
    }

    plan_rejection_tracker "strict" "since=1.3.2" {
      enabled        = "bool resets"
      node_threshold = "int"
      node_window    = "duration"
    }
    raft_boltdb "api=RaftBoltConfig" { no_freelist_sync = "bool resets" }
    raft_logstore "unreported" "since=2.0.0" {
      backend           = "text words=boltdb,wal role=server"
      disable_log_cache = "bool"

      boltdb { no_freelist_sync = "bool resets" }
      verification { enabled = "bool", interval = "duration role=server" }
      wal { segment_size_mb = "int" }
    }
    search {
      fuzzy_enabled   = "bool resets"
      limit_query     = "int"
      limit_results   = "int"
      min_term_length = "int"
    }
    server_join "strict" {
      retry_interval = "duration flag=retry-interval"
      retry_join     = "list flag=retry-join"
      retry_max      = "int flag=retry-max api=RetryMaxAttempts"
      start_join     = "list flag=join"
    }
  }

  telemetry "strict" "repeats=2" {
    allowed_metadata_keys_in_metrics       = "list appends since=1.9.0"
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
    circonus_submission_url                = "text unreported"
    collection_interval                    = "duration"
    datadog_address                        = "text api=DataDogAddr"
    datadog_tags                           = "list resets"
    disable_allocation_hook_metrics        = "bool resets since=1.9.4"
    disable_dispatched_job_summary_metrics = "bool"
    disable_hostname                       = "bool"
    disable_quota_utilization_metrics      = "bool since=1.8.1"
    disable_rpc_rate_metrics_labels        = "bool since=1.5.0"
    filter_default                         = "bool resets"
    in_memory_collection_interval          = "duration since=1.7.7 min=0"
    in_memory_retention_period             = "duration since=1.7.7 min=0"
    include_alloc_metadata_in_metrics      = "bool since=1.9.0"
    prefix_filter                          = "list resets"
    prometheus_metrics                     = "bool"
    publish_allocation_metrics             = "bool"
    publish_node_metrics                   = "bool"
    statsd_address                         = "text api=StatsdAddr"
    statsite_address                       = "text api=StatsiteAddr"
    use_node_name                          = "bool"
  }

  tls "strict" "reloads" "api=TLSConfig" {
    ca_file                         = "text"
    cert_file                       = "text"
    http                            = "bool blank api=EnableHTTP"
    key_file                        = "text"
    rpc                             = "bool blank api=EnableRPC"
    rpc_upgrade_mode                = "bool"
    tls_cipher_suites               = "text"
    tls_min_version                 = "text"
    tls_prefer_server_cipher_suites = "bool until=1.9.0"
    verify_https_client             = "bool"
    verify_server_hostname          = "bool"
  }

  ui {
    enabled        = "bool resets implied"
    show_cli_hints = "bool resets since=1.10.0"

    consul { ui_url = "text api=BaseUIURL" }
    content_security_policy "since=1.6.2" {
      connect_src     = "list"
      default_src     = "list"
      form_action     = "list"
      frame_ancestors = "list"
      img_src         = "list"
      script_src      = "list"
      style_src       = "list"
    }
    label "since=1.5.0" { background_color = "text", text = "text", text_color = "text" }
    vault "like=ui.consul" {}
  }

  vault "clusters" "api=Vaults,Vault" {
    address               = "text flag=vault-address api=Addr"
    allow_unauthenticated = "bool resets flag=vault-allow-unauthenticated until=1.10.0"
    ca_file               = "text flag=vault-ca-file api=TLSCaFile reloads"
    ca_path               = "text flag=vault-ca-path api=TLSCaPath reloads"
    cert_file             = "text flag=vault-cert-file api=TLSCertFile reloads"
    create_from_role      = "text flag=vault-create-from-role api=Role"
    enabled               = "bool resets flag=vault-enabled"
    jwt_auth_backend_path = "text since=1.7.0"
    key_file              = "text flag=vault-key-file api=TLSKeyFile reloads"
    name                  = "text since=1.7.0"
    namespace             = "text flag=vault-namespace"
    task_token_ttl        = "text until=1.10.0"
    tls_server_name       = "text flag=vault-tls-server-name"
    tls_skip_verify       = "bool resets flag=vault-tls-skip-verify"
    token                 = "text flag=vault-token unreported"

    default_identity "like=consul.service_identity" "since=1.7.0" {}
  }
}
