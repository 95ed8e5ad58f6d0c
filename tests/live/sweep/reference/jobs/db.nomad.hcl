job "db" {
  datacenters = ["dc1"]
  type        = "service"

  constraint {
    attribute = "${node.class}"
    value     = "storage"
  }

  update {
    min_healthy_time  = "2s"
    healthy_deadline  = "3m"
    progress_deadline = "5m"
  }

  group "store" {
    count = 1

    restart {
      attempts = 2
      delay    = "15s"
    }

    reschedule {
      delay          = "30s"
      delay_function = "constant"
    }

    volume "data" {
      type      = "host"
      source    = "orders-data"
      read_only = false
    }

    network {
      mode = "bridge"
    }

    service {
      name = "orders-db"
      port = "5432"

      check {
        type     = "script"
        task     = "server"
        command  = "/bin/pidof"
        args     = ["httpd"]
        interval = "10s"
        timeout  = "5s"
      }

      connect {
        sidecar_service {}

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
      kill_timeout = "1s"

      config {
        image   = "registry.test:5000/shop/db:1.4"
        command = "/bin/db-server"
        args    = ["/var/lib/orders", "127.0.0.1:5432"]
      }

      volume_mount {
        volume      = "data"
        destination = "/var/lib/orders"
        read_only   = false
      }

      vault {
        role = "database"
      }

      template {
        destination = "secrets/db.env"
        env         = true
        data        = <<-EOT
          {{ with secret "kv/data/shop/database" }}
          DB_PASSWORD={{ .Data.data.password }}
          {{ end }}
        EOT
      }

      resources {
        cpu    = 400
        memory = 96
      }
    }
  }
}
