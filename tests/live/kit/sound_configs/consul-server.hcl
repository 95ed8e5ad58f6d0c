node_name = "server-1"
datacenter = "dc1"
primary_datacenter = "dc1"
data_dir = "/run/agent/data"
server = true
bootstrap_expect = 3
bind_addr = "127.0.0.1"
advertise_addr = "127.0.0.1"
advertise_addr_wan = "127.0.0.1"
client_addr = "127.0.0.1"
encrypt = "AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA="
log_level = "INFO"
retry_join = ["127.0.0.2", "127.0.0.3"]
retry_interval = "30s"
raft_protocol = 3
raft_snapshot_threshold = 16384
session_ttl_min = "10s"
domain = "consul"
alt_domain = "example"
recursors = ["127.0.0.53"]
serf_lan_allowed_cidrs = ["127.0.0.0/8"]
ui = true
ui_content_path = "/console"
ca_file = "/etc/tls/nomad-agent-ca.pem"
cert_file = "/etc/tls/global-server-nomad.pem"
key_file = "/etc/tls/global-server-nomad-key.pem"
verify_incoming = true
verify_outgoing = true
tls_min_version = "tls12"
addresses {
  dns = "127.0.0.1"
  https = "127.0.0.1"
}
ports {
  dns = 8600
  http = 8500
  https = 8501
  grpc = 8502
  serf_lan = 8301
  server = 8300
}
acl {
  enabled = true
  default_policy = "deny"
  down_policy = "extend-cache"
  enable_token_persistence = true
  token_ttl = "30s"
  tokens {
    master = "00000000-0000-4000-8000-000000000001"
  }
}
auto_encrypt {
  allow_tls = true
}
autopilot {
  cleanup_dead_servers = true
  last_contact_threshold = "200ms"
  max_trailing_logs = 250
  min_quorum = 3
}
connect {
  enabled = true
  ca_provider = "consul"
  ca_config {
    leaf_cert_ttl = "72h"
  }
}
config_entries {
  bootstrap {
    kind = "proxy-defaults"
    name = "global"
  }
}
dns_config {
  allow_stale = true
  max_stale = "1h"
  a_record_limit = 5
  service_ttl {
    web = "5s"
  }
  soa {
    min_ttl = 10
  }
}
gossip_lan {
  probe_interval = "1s"
  suspicion_mult = 4
}
limits {
  http_max_conns_per_client = 200
  rpc_handshake_timeout = "5s"
  kv_max_value_size = 524288
}
performance {
  raft_multiplier = 1
  leave_drain_time = "5s"
}
telemetry {
  prometheus_retention_time = "60s"
  disable_hostname = true
  prefix_filter = ["-consul.http"]
}
