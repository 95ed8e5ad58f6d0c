datacenter = "dc1"
region     = "global"
data_dir   = "/srv/nomad"

client {
  enabled               = true
  servers               = ["10.0.0.2:4647"]
  network_interface     = "eth0"
  node_pool             = "default"
  cni_path              = "/srv/cni"
  bridge_network_subnet = "172.26.64.0/20"
  min_dynamic_port      = 20000
  max_dynamic_port      = 32000

  host_network "private" {
    cidr = "10.0.0.0/24"
  }

  reserved {
    cpu    = 500
    memory = 512
    disk   = 1024
  }
}

plugin "raw_exec" {
  config {
    enabled = true
  }
}

plugin "docker" {
  config {
    endpoint    = "unix:///run/docker.sock"
    infra_image = "registry.test:5000/pause:1"

    gc {
      image = false
    }
  }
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
}

consul {
  address             = "127.0.0.1:8501"
  grpc_address        = "127.0.0.1:8502"
  ssl                 = true
  ca_file             = "/etc/tls/consul-ca.pem"
  token               = "5eed0000-0000-4000-8000-000000000012"
  service_auth_method = "nomad-workloads"
  task_auth_method    = "nomad-workloads"
}

vault {
  enabled               = true
  address               = "https://10.0.0.2:8200"
  ca_file               = "/etc/tls/vault-ca.pem"
  jwt_auth_backend_path = "jwt-nomad"
}
