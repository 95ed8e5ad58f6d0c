job "NAME" {
  datacenters = ["dc1"]
  group "api" {
    consul {
      cluster = "default" # since 1.7.0
    }
    network {
      mode = "bridge"
      port "metrics" {}
    }
    service {
      name = "api"
      port = "8080"
      check {
        type     = "http"
        path     = "/health"
        expose   = true
        interval = "10s"
        timeout  = "2s"
      }
      connect {
        sidecar_service {
          tags                      = ["mesh"]
          disable_default_tcp_check = false
          proxy {
            local_service_port = 8080
            config {
              protocol = "http"
            }
            upstreams {
              destination_name = "db"
              local_bind_port  = 5432
              datacenter       = "dc1"
              mesh_gateway {
                mode = "local"
              }
            }
            upstreams {
              destination_name = "cache"
              local_bind_port  = 6379
            }
            expose {
              path {
                path            = "/metrics"
                protocol        = "http"
                local_path_port = 9100
                listener_port   = "metrics"
              }
            }
            transparent_proxy { # since 1.8.0
              uid                    = "101"
              outbound_port          = 15001
              exclude_inbound_ports  = ["9100"]
              exclude_outbound_ports = [443]
              exclude_outbound_cidrs = ["10.0.0.0/8"]
              exclude_uids           = ["0"]
              no_dns                 = true
            }
          }
        }
        sidecar_task {
          driver       = "docker"
          kill_timeout = "10s"
          resources {
            cpu    = 100
            memory = 64
          }
          logs {
            max_files = 2
          }
        }
      }
    }
    task "api" {
      driver = "docker"
      config {
        image = "api:1"
      }
    }
  }
  group "native" {
    network {
      port "rpc" {}
    }
    service {
      name = "ledger"
      port = "rpc"
      task = "ledger"
      connect {
        native = true
      }
    }
    task "ledger" {
      driver = "exec"
      consul {} # since 1.7.0
    }
  }
}
