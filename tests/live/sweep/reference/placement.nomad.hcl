# The oracle's fresh placement on each node. The sweep never changes this file.
job "smoke" {
  update {
    min_healthy_time = "1s"
  }

  group "page" {
    count = 2

    constraint {
      distinct_hosts = true
    }

    network {
      mode = "bridge"

      port "http" {
        to = 80
      }
    }

    service {
      name = "smoke"
      port = "http"

      check {
        type     = "http"
        path     = "/"
        interval = "2s"
        timeout  = "5s"
      }
    }

    task "server" {
      driver       = "docker"
      kill_timeout = "100ms"

      config {
        image      = "registry.test:5000/toolbox:1"
        force_pull = true
        args       = ["httpd", "-f", "-h", "/local"]
      }

      logs {
        disabled = true
      }

      vault {}

      consul {}

      template {
        destination = "local/index.html"
        data        = <<-EOT
          {{ key "shop/table" }} {{ with secret "kv/data/shop/banner" }}{{ .Data.data.text }}{{ end }}
        EOT
      }

      resources {
        memory = 32
      }
    }
  }
}
