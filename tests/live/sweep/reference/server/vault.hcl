disable_mlock = true
api_addr      = "https://10.0.0.2:8200"

storage "file" {
  path = "/srv/vault"
}

listener "tcp" {
  address       = "0.0.0.0:8200"
  tls_cert_file = "/etc/tls/vault.pem"
  tls_key_file  = "/etc/tls/vault-key.pem"
}
