datacenter     = "dc1"
data_dir       = "/srv/consul"
bind_addr      = "{{ GetInterfaceIP `eth0` }}"
retry_join     = ["10.0.0.2"]
retry_interval = "2s"
encrypt        = "Y29uc3VsLWdvc3NpcC1rZXktb2YtdGhlLXN3ZWVwLTE="

ca_file                = "/etc/tls/consul-ca.pem"
cert_file              = "/etc/tls/consul.pem"
key_file               = "/etc/tls/consul-key.pem"
verify_outgoing        = true
verify_server_hostname = true

ports {
  https = 8501
  grpc  = 8502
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
