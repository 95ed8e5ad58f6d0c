job "NAME" {
  type        = "system"
  datacenters = ["dc1"]
  constraint {
    attribute = "${attr.nomad.version}"
    semver    = ">= 1.3.0"
  }
  update {
    max_parallel = 1
    stagger      = "1m"
  }
  group "plugin" {
    count = 1
    network {
      mode     = "bridge"
      hostname = "disks"
      port "metrics" {
        static = 9100
        to     = 9100
      }
      dns {
        servers  = ["10.0.0.53"]
        searches = ["example"]
        options  = ["ndots:1"]
      }
      cni { # since 1.8.2
        args = { zone = "a" }
      }
    }
    service {
      name     = "disks"
      provider = "nomad"
      port     = "metrics"
      address  = "192.0.2.7"
      check { # since 1.4.0
        type     = "http"
        path     = "/metrics"
        method   = "HEAD"
        interval = "15s"
        timeout  = "3s"
      }
      check_restart {
        limit = 2
        grace = "1m"
      }
    }
    task "node" {
      driver = "docker"
      config {
        image      = "disks:3"
        privileged = true
      }
      csi_plugin {
        id                     = "disks"
        type                   = "node"
        mount_dir              = "/csi"
        stage_publish_base_dir = "/local/csi"
        health_timeout         = "45s"
      }
      scaling "cpu" {
        min = 100
        max = 500
      }
      resources {
        cpu    = 100
        memory = 64
        network {
          mbits = 10
          port "debug" {}
        }
      }
    }
  }
}
