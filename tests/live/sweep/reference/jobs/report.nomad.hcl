job "report" {
  datacenters = ["dc1"]
  type        = "batch"

  periodic {
    crons            = ["30 3 * * *"]
    prohibit_overlap = true
    time_zone        = "Etc/UTC"
  }

  group "sales" {
    restart {
      attempts = 0
      mode     = "fail"
    }

    reschedule {
      attempts  = 0
      unlimited = false
    }

    task "export" {
      driver = "raw_exec"
      user   = "nobody"

      config {
        command  = "/srv/bin/report"
        args     = ["orders", "/srv/reports/latest"]
        work_dir = "/srv/reports"
      }

      consul {}

      template {
        destination = "local/report.env"
        env         = true
        change_mode = "noop"
        data        = <<-EOT
          {{ range service "storefront" }}SHOP_URL=http://{{ .Address }}:{{ .Port }}{{ end }}
          {{ with nomadVar "shared/reports" }}CURRENCY={{ .currency }}{{ end }}
        EOT
      }

      resources {
        cpu    = 100
        memory = 32
      }
    }
  }
}
