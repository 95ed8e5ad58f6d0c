variable "image" {
  type        = string
  description = "The image to run"
  default     = "shop:1.2"
}

variable "instances" {
  type    = number
  default = 3
  validation {
    condition     = var.instances > 0
    error_message = "There must be an instance."
  }
}

locals {
  team = "payments"
}

job "NAME" {
  region      = "global"
  namespace   = "default"
  type        = "service"
  priority    = 60
  all_at_once = false
  datacenters = ["dc1", "dc2"]
  node_pool   = "default" # since 1.6.0
  meta {
    team = local.team
  }
  ui { # since 1.8.0
    description = "The shop"
    link {
      label = "Runbook"
      url   = "https://wiki.example/shop"
    }
  }
  multiregion { # enterprise
    strategy {
      max_parallel = 1
      on_failure   = "fail_all"
    }
    region "west" {
      count = 2
    }
  }
  constraint {
    attribute = "${attr.kernel.name}"
    value     = "linux"
  }
  constraint {
    attribute = "${attr.kernel.version}"
    operator  = "version"
    value     = ">= 4.1, < 9"
  }
  affinity {
    attribute = "${meta.rack}"
    operator  = "regexp"
    value     = "r[0-9]+"
    weight    = 40
  }
  spread {
    attribute = "${node.datacenter}"
    weight    = 80
    target "dc1" {
      percent = 70
    }
    target "dc2" {
      percent = 30
    }
  }
  update {
    stagger           = "20s"
    max_parallel      = 2
    health_check      = "checks"
    min_healthy_time  = "15s"
    healthy_deadline  = "4m"
    progress_deadline = "8m"
    auto_revert       = true
  }
  group "web" {
    count          = var.instances
    shutdown_delay = "5s"
    constraint {
      distinct_hosts = true
    }
    update {
      canary       = 1
      auto_promote = true
    }
    migrate {
      max_parallel     = 1
      health_check     = "task_states"
      min_healthy_time = "10s"
      healthy_deadline = "3m"
    }
    restart {
      attempts         = 3
      interval         = "10m"
      delay            = "20s"
      mode             = "delay"
      render_templates = true # since 1.6.2
    }
    reschedule {
      attempts       = 6
      interval       = "10m"
      delay          = "30s"
      delay_function = "fibonacci"
      max_delay      = "5m"
      unlimited      = false
    }
    disconnect { # since 1.8.0
      lost_after = "1h"
      replace    = true
      reconcile  = "keep_original"
    }
    ephemeral_disk {
      size    = 500
      sticky  = true
      migrate = true
    }
    scaling {
      enabled = true
      min     = 1
      max     = 10
      policy {
        cooldown = "1m"
      }
    }
    network {
      mode = "host"
      port "http" {
        to = 8080
      }
      port "admin" {
        static           = 9090
        host_network     = "default"
        ignore_collision = true # since 1.9.0
      }
    }
    service {
      name                = "shop"
      port                = "http"
      provider            = "consul"
      tags                = ["public"]
      canary_tags         = ["canary"]
      enable_tag_override = false
      address_mode        = "host"
      on_update           = "require_healthy"
      cluster             = "default" # since 1.7.3
      meta {
        version = "1.2"
      }
      canary_meta {
        version = "next"
      }
      tagged_addresses { # since 1.4.0
        public = "192.0.2.1"
      }
      weights { # since 1.9.2
        passing = 5
        warning = 1
      }
      identity { # since 1.7.0
        aud = ["consul.io"]
        ttl = "1h"
      }
      check {
        name                     = "ready"
        type                     = "http"
        path                     = "/health"
        method                   = "GET"
        protocol                 = "http"
        interval                 = "10s"
        timeout                  = "2s"
        initial_status           = "warning"
        success_before_passing   = 2
        failures_before_critical = 3
        notes                    = "Asks the app" # since 1.8.1
        header {
          Accept = ["text/plain"]
        }
        check_restart {
          limit           = 3
          grace           = "30s"
          ignore_warnings = false
        }
      }
      check {
        type     = "script"
        task     = "app"
        command  = "/bin/check"
        args     = ["--quick"]
        interval = "30s"
        timeout  = "5s"
      }
    }
    task "app" {
      driver         = "docker"
      user           = "shop"
      leader         = true
      kill_timeout   = "20s"
      kill_signal    = "SIGTERM"
      shutdown_delay = "2s"
      config {
        image = var.image
        ports = ["http", "admin"]
      }
      env {
        PORT = "${NOMAD_PORT_http}"
      }
      resources {
        cpu        = 500
        memory     = 256
        memory_max = 512
        secrets    = 2 # since 1.8.3
      }
      logs {
        max_files     = 5
        max_file_size = 20
        disabled      = false # since 1.5.5
      }
      service {
        name = "shop-admin"
        port = "admin"
        check {
          type         = "grpc"
          port         = "admin"
          address_mode = "host"
          grpc_service = "admin"
          grpc_use_tls = false
          on_update    = "ignore_warnings"
          interval     = "10s"
          timeout      = "2s"
        }
      }
    }
  }
}
