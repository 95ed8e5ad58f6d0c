datacenter = "dc1"
region     = "global"
data_dir   = "/srv/nomad"
bind_addr  = "0.0.0.0"

advertise {
  http = "10.0.0.2"
  rpc  = "10.0.0.2"
  serf = "10.0.0.2"
}

server {
  enabled          = true
  bootstrap_expect = 1
  encrypt          = "bm9tYWQtZ29zc2lwLWtleS1vZi10aGUtc3dlZXAtMDE="
  heartbeat_grace  = "10s"
  num_schedulers   = 1
}

acl {
  enabled = true
}

tls {
  http                   = true
  rpc                    = true
  ca_file                = "/etc/tls/nomad-ca.pem"
  cert_file              = "/etc/tls/nomad.pem"
  key_file               = "/etc/tls/nomad-key.pem"
  verify_server_hostname = true
  verify_https_client    = false
}

consul {
  address = "127.0.0.1:8501"
  ssl     = true
  ca_file = "/etc/tls/consul-ca.pem"
  token   = "5eed0000-0000-4000-8000-000000000011"

  service_identity {
    aud = ["consul.io"]
    ttl = "1h"
  }

  task_identity {
    aud = ["consul.io"]
    ttl = "1h"
  }
}

vault {
  enabled = true

  default_identity {
    aud = ["vault.io"]
    ttl = "1h"
  }
}
