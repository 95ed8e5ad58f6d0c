datacenter       = "dc1"
data_dir         = "/srv/consul"
server           = true
bootstrap_expect = 1
bind_addr        = "10.0.0.2"
encrypt          = "Y29uc3VsLWdvc3NpcC1rZXktb2YtdGhlLXN3ZWVwLTE="

ca_file                = "/etc/tls/consul-ca.pem"
cert_file              = "/etc/tls/consul.pem"
key_file               = "/etc/tls/consul-key.pem"
verify_incoming_rpc    = true
verify_outgoing        = true
verify_server_hostname = true

ports {
  https    = 8501
  server   = 8300
  serf_lan = 8301
}

connect {
  enabled = true
}

acl {
  enabled        = true
  default_policy = "deny"
  policy_ttl     = "5s"
  role_ttl       = "5s"
  token_ttl      = "5s"

  tokens {
    agent = "5eed0000-0000-4000-8000-000000000013"
  }
}
