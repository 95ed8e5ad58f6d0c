job "api" {
  datacenters = ["dc1"]
  node_pool   = "default"

  update {
    max_parallel     = 1
    min_healthy_time = "2s"
  }

  group "web" {
    count = 1

    constraint {
      attribute = "${meta.zone}"
      value     = "front"
    }

    constraint {
      operator = "distinct_hosts"
      value    = "true"
    }

    restart {
      attempts = 2
      delay    = "15s"
    }

    reschedule {
      delay          = "30s"
      delay_function = "constant"
    }

    network {
      mode = "bridge"

      port "http" {
        to           = 8080
        host_network = "private"
      }
    }

    service {
      name     = "orders-api"
      port     = "http"
      provider = "consul"
      tags     = ["stable"]

      check {
        type     = "http"
        path     = "/cgi-bin/orders"
        interval = "5s"
        timeout  = "5s"
      }

      connect {
        sidecar_service {
          proxy {
            local_service_port = 8080

            upstreams {
              destination_name = "orders-db"
              local_bind_port  = 5432
            }
          }
        }

        sidecar_task {
          driver = "raw_exec"

          config {
            command = "/srv/bin/sidecar"
            args    = ["${attr.unique.network.ip-address}:8500"]
          }
        }
      }
    }

    task "server" {
      driver       = "docker"
      user         = "nobody"
      kill_timeout = "1s"

      config {
        image = "registry.test:5000/shop/api:2.1"
        args  = ["api-server", "0.0.0.0:8080"]
      }

      env {
        DB_ADDRESS = "127.0.0.1:5432"
        DB_USER    = "shop"
      }

      vault {}

      consul {}

      template {
        destination = "secrets/api.env"
        env         = true
        change_mode = "restart"
        splay       = "1s"
        data        = <<-EOT
          DB_PASSWORD={{ with secret "kv/data/shop/database" }}{{ .Data.data.password }}{{ end }}
          DB_TABLE={{ key "shop/table" }}
        EOT
      }

      resources {
        cpu    = 300
        memory = 64
      }
    }
  }
}
