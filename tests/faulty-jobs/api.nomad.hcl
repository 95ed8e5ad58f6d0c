# Written by hand: mistakes that the file alone shows.
variable "tag" {}

job "api" {
  group "app" {
    network {
      port "http" {}
    }

    service {
      name = "api"
      port = "htpp"
    }

    task "main" {
      driver = "raw_exec"

      config {
        command = "/bin/api"
        args    = ["--version", var.tag]
      }

      template {
        data        = "{{ range servise \"db\" }}{{ .Address }}{{ end }}"
        destination = "local/db.conf"
      }

      resources {
        memroy = 128
      }
    }
  }
}
