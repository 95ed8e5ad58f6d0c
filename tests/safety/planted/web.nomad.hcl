variable "db_password" {
  default = "HUSH0-variable"
}
job "web" {
  vault_token = "HUSH0-vault"
  meta { api_key = "HUSH0-meta" }
  group "web" {
    service {
      name = "web"
      port = "undeclared"
      tags = ["basicauth.users=a:b,c:HUSH0-tag"]
      check {
        type = "http"
        path = "/up?k=HUSH0-path"
        header { X-Key = ["HUSH0-header"] }
      }
    }
    task "web" {
      driver = "docker"
      config {
        image = "web:1"
        args  = ["--password", "HUSH0-args"]
        auth { password = "HUSH0-registry" }
      }
      env {
        PLAIN = "HUSH0-env ${NOMAD_PORT_undeclared}"
        OTHER = var.db_password
      }
      artifact { source = "https://u:HUSH0-artifact@h.test/a" }
      template {
        destination = "local/a"
        data        = <<END
HUSH0-text {{ range service "db|bogus" }}{{ .Adress }}{{ end }}
{{ keyOrDefault "a" "HUSH0-default" | nosuch }}
END
      }
    }
  }
}
