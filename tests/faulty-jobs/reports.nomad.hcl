# Written by hand: mistakes that show only against a cluster.
job "reports" {
  group "db" {
    volume "data" {
      type   = "host"
      source = "pgdata"
    }

    task "main" {
      driver = "podman"

      config {
        image = "postgres:17"
      }
    }
  }

  group "web" {
    constraint {
      attribute = "${attr.kernel.name}"
      value     = "Linux"
    }

    task "main" {
      driver = "raw_exec"

      config {
        command = "/bin/reports"
      }

      template {
        data        = "{{ range service \"no-such-service\" }}{{ .Address }}{{ end }}"
        destination = "local/backends.conf"
      }
    }
  }

  group "worker" {
    task "main" {
      driver = "raw_exec"

      config {
        command = "/bin/worker"
      }

      resources {
        memory = 900000
      }
    }
  }
}
