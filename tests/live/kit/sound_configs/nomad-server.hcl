name = "server-1"
region = "global"
datacenter = "dc1"
data_dir = "/run/agent/data"
bind_addr = "127.0.0.1"
log_level = "INFO"
log_rotate_duration = "24h"
log_rotate_max_files = 5
enable_debug = false
leave_on_terminate = true
http_api_response_headers {
  X-Frame-Options = "DENY"
}
addresses {
  http = "127.0.0.1"
}
advertise {
  http = "127.0.0.1"
  rpc = "127.0.0.1:4647"
  serf = "127.0.0.1"
}
ports {
  http = 4646
  rpc = 4647
  serf = 4648
}
server {
  enabled = true
  bootstrap_expect = 3
  encrypt = "AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA="
  num_schedulers = 1
  enabled_schedulers = ["service", "batch", "system"]
  raft_protocol = 3
  raft_multiplier = 2
  raft_snapshot_interval = "2m"
  raft_trailing_logs = 10240
  heartbeat_grace = "20s"
  max_heartbeats_per_second = 50.0
  node_gc_threshold = "24h"
  job_gc_interval = "5m"
  eval_gc_threshold = "1h"
  event_buffer_size = 100
  job_max_priority = 200
  job_default_priority = 60
  job_max_source_size = "1M"
  job_tracked_versions = 6
  oidc_issuer = "https://nomad.example" # since 1.7
  start_timeout = "30s" # since 1.11
  server_join {
    retry_join = ["127.0.0.2", "127.0.0.3"]
    retry_interval = "15s"
    retry_max = 0
  }
  default_scheduler_config {
    scheduler_algorithm = "spread"
    memory_oversubscription_enabled = true
    preemption_config {
      batch_scheduler_enabled = true
    }
  }
  plan_rejection_tracker {
    enabled = true
    node_threshold = 100
    node_window = "5m"
  }
  search {
    fuzzy_enabled = true
    limit_query = 20
  }
  client_introduction { # since 1.11
    enforcement = "warn"
    default_identity_ttl = "5m"
    max_identity_ttl = "30m"
  }
}
acl {
  enabled = true
  token_ttl = "30s"
  policy_ttl = "30s"
  token_max_expiration_ttl = "24h"
}
autopilot {
  cleanup_dead_servers = true
  last_contact_threshold = "200ms"
  max_trailing_logs = 250
}
tls {
  http = true
  rpc = true
  ca_file = "/etc/tls/nomad-agent-ca.pem"
  cert_file = "/etc/tls/global-server-nomad.pem"
  key_file = "/etc/tls/global-server-nomad-key.pem"
  tls_min_version = "tls12"
  verify_server_hostname = true
}
limits {
  https_handshake_timeout = "5s"
  http_max_conns_per_client = 100
  rpc_handshake_timeout = "5s"
  rpc_max_conns_per_client = 100
}
rpc { # since 1.10
  accept_backlog = 256
  keep_alive_interval = "30s"
}
keyring "aead" { # since 1.9
  active = true
}
audit {
  enabled = false
}
ui {
  enabled = true
  label {
    text = "staging"
  }
}
