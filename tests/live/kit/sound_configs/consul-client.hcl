datacenter = "dc1"
data_dir = "/run/agent/data"
bind_addr = "127.0.0.1"
retry_join = ["127.0.0.2"]
retry_max = 0
leave_on_terminate = true
enable_local_script_checks = true
enable_central_service_config = true
check_update_interval = "5m"
check_output_max_size = 4096
node_meta {
  rack = "r1"
}
ports {
  grpc = 8502
  sidecar_min_port = 21000
  sidecar_max_port = 21255
}
cache {
  entry_fetch_rate = 10.0
  entry_fetch_max_burst = 2
}
http_config {
  allow_write_http_from = ["127.0.0.0/8"]
  block_endpoints = ["/v1/kv"]
  response_headers {
    X-Frame-Options = "DENY"
  }
}
unix_sockets {
  mode = "0700"
}
watches {
  type = "key"
  key = "deploy"
  args = ["/bin/true"]
}
check {
  id = "disk"
  name = "disk"
  args = ["/bin/true"]
  interval = "1m"
}
service {
  name = "web"
  id = "web-1"
  port = 8080
  tags = ["blue"]
  enable_tag_override = false
  meta {
    version = "1"
  }
  weights {
    passing = 10
    warning = 1
  }
  tagged_addresses {
    lan {
      address = "127.0.0.1"
      port = 8080
    }
  }
  checks {
    name = "health"
    http = "http://127.0.0.1:8080/health"
    interval = "10s"
    timeout = "2s"
    failures_before_critical = 3
  }
  connect {
    sidecar_service {
      proxy {
        upstreams {
          destination_name = "db"
          local_bind_port = 9191
        }
      }
    }
  }
}
services {
  name = "cache-proxy"
  kind = "connect-proxy"
  port = 9000
  check {
    ttl = "30s"
  }
  proxy {
    destination_service_name = "cache"
    local_service_port = 6379
    mesh_gateway {
      mode = "local"
    }
    upstreams {
      destination_type = "service"
      destination_name = "db"
      local_bind_port = 9192
    }
    expose {
      paths {
        path = "/metrics"
        protocol = "http"
        listener_port = 21500
        local_path_port = 9121
      }
    }
  }
}
