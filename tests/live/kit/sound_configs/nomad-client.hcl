datacenter = "dc1"
data_dir = "/run/agent/data"
plugin_dir = "/run/agent/plugins"
log_level = "INFO"
client {
  enabled = true
  state_dir = "/run/agent/state"
  alloc_dir = "/run/agent/alloc"
  node_class = "general"
  node_pool = "web"
  servers = ["127.0.0.2:4647"]
  network_interface = "eth0"
  preferred_address_family = "ipv4" # since 1.9
  max_kill_timeout = "30s"
  min_dynamic_port = 20000
  max_dynamic_port = 32000
  gc_interval = "1m"
  gc_disk_usage_threshold = 80
  gc_max_allocs = 50
  no_host_uuid = true
  bridge_network_subnet = "172.26.64.0/20"
  meta {
    rack = "r1"
  }
  options {
    user.denylist = "root"
  }
  reserved {
    cpu = 500
    memory = 256
    reserved_ports = "22,8500-8600"
  }
  server_join {
    retry_join = ["127.0.0.2"]
    retry_interval = "15s"
  }
  host_volume "data" {
    path = "/etc/tls"
    read_only = true
  }
  host_network "private" {
    cidr = "10.0.0.0/24"
    reserved_ports = "22"
  }
  artifact {
    http_read_timeout = "30m"
    http_max_size = "100GB"
    git_timeout = "30m"
    decompression_file_count_limit = 4096
  }
  template {
    disable_file_sandbox = false
    function_denylist = ["plugin"]
    max_stale = "5m"
    wait {
      min = "5s"
      max = "4m"
    }
    consul_retry {
      attempts = 12
      backoff = "250ms"
    }
  }
  drain_on_shutdown {
    deadline = "1h"
    force = false
  }
  users { # since 1.8
    dynamic_user_min = 80000
  }
}
consul {
  address = "127.0.0.1:8500"
  auto_advertise = true
  client_service_name = "nomad-client"
  timeout = "5s"
  tags = ["blue"]
  service_identity { # since 1.7
    aud = ["consul.io"]
    ttl = "1h"
  }
}
vault {
  enabled = false
  address = "http://127.0.0.1:8200"
  jwt_auth_backend_path = "jwt-nomad" # since 1.7
}
telemetry {
  collection_interval = "5s"
  in_memory_collection_interval = "10s" # since 1.8
  in_memory_retention_period = "1m" # since 1.8
  prometheus_metrics = true
  publish_allocation_metrics = true
  datadog_tags = ["env:test"]
  prefix_filter = ["-nomad.raft"]
}
plugin "raw_exec" {
  config {
    enabled = true
  }
}
plugin "docker" {
  config {
    allow_privileged = false
    volumes {
      enabled = true
    }
    gc {
      image_delay = "3m"
    }
  }
}
