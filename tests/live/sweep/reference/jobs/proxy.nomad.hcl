job "proxy" {
  datacenters = ["dc1"]
  type        = "system"

  constraint {
    attribute = "${node.class}"
    value     = "edge"
  }

  update {
    min_healthy_time = "2s"
  }

  group "edge" {
    restart {
      attempts = 2
      interval = "1m"
      delay    = "15s"
      mode     = "delay"
    }

    network {
      mode = "host"

      port "public" {
        static = 8000
      }
    }

    service {
      name = "storefront"
      port = "public"

      check {
        type     = "http"
        path     = "/health"
        method   = "GET"
        interval = "5s"
        timeout  = "5s"
      }
    }

    task "nginx" {
      driver = "raw_exec"

      config {
        command = "/usr/sbin/nginx"
        args    = ["-e", "stderr", "-p", "${NOMAD_TASK_DIR}", "-c", "nginx.conf"]
      }

      consul {}

      template {
        destination   = "local/nginx.conf"
        change_mode   = "signal"
        change_signal = "SIGHUP"
        splay         = "1s"
        data          = <<-EOT
          daemon off; pid nginx.pid; events {}
          http { access_log off;
            upstream backend {
              {{ range service "stable.orders-api" }}
              server {{ .Address }}:{{ .Port }};
              {{ else }}server 127.0.0.1:65535;{{ end }}
            }
            server { listen {{ env "NOMAD_PORT_public" }};
              location = /health { return 200; }
              location / { proxy_pass http://backend/cgi-bin/; }
          } }
        EOT
      }

      resources {
        cpu    = 200
        memory = 48
      }
    }
  }
}
