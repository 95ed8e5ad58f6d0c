data_dir = "/var/lib/nomad"
server {
  enabled = true
  encrypt = "HUSH0-gossip"
  server_join { retry_join = ["provider=aws secret_access_key=HUSH0-join"] }
}
client {
  enabled = true
  meta {
    db_password = "HUSH0-meta"
    database    = "postgres://app:HUSH0-url@db/app"
    notify      = "https://hooks.test/services/HUSH0-path"
    settings    = "{\"db\": {\"password\": \"HUSH0-json\"}}"
    colour      = "HUSH0q7Zk2LxP9vRt4NwB8cYd"
  }
}
consul {
  token = "HUSH0-consul"
  tokn  = "HUSH0-misspelt"
  auth  = "ops:HUSH0-auth"
}
vault {
  token = <<END
HUSH0-heredoc
END
  # token = "HUSH0-comment"
}
plugin "docker" {
  config { auth { helper = "HUSH0-plugin" } }
}
