variables {
  regions = ["north", "south"]
}

job "NAME" {
  type        = "batch"
  datacenters = ["dc1"]
  periodic {
    cron             = "*/15 2-5 * * MON-FRI"
    time_zone        = "Europe/Berlin"
    prohibit_overlap = true
    enabled          = true
  }
  parameterized {
    payload       = "optional"
    meta_required = ["customer"]
    meta_optional = ["format"]
  }
  reschedule {
    attempts       = 3
    interval       = "1h"
    delay          = "1m"
    delay_function = "exponential"
    max_delay      = "10m"
  }
  group "report" {
    count            = 2
    max_run_duration = "1h" # since 2.0.3
    constraint {
      attribute = "${meta.rack}"
      operator  = "distinct_property"
      value     = "2"
    }
    constraint {
      attribute = "${meta.disks}"
      operator  = "is_set"
    }
    disconnect { # since 1.8.0
      stop_on_client_after = "10m"
    }
    volume "archive" {
      type      = "host"
      source    = "archive"
      read_only = true
      sticky    = false # since 1.10.0
    }
    volume "scratch" {
      type            = "csi"
      source          = "scratch"
      access_mode     = "single-node-writer"
      attachment_mode = "file-system"
      per_alloc       = true
      mount_options {
        fs_type     = "ext4"
        mount_flags = ["noatime"]
      }
    }
    task "fetch" {
      driver = "exec"
      lifecycle {
        hook    = "prestart"
        sidecar = false
      }
      config {
        command = "/bin/fetch"
      }
      artifact {
        source      = "https://files.example/data.tgz"
        destination = "local/data"
        mode        = "dir"
        insecure    = false # since 1.8.0
        chown       = true # since 1.9.2
        options {
          checksum = "md5:0123456789abcdef0123456789abcdef"
        }
        headers {
          Accept = "*/*"
        }
      }
      restart {
        attempts = 1
        mode     = "fail"
      }
    }
    task "render" {
      driver = "exec"
      config {
        command = "/bin/render"
        args    = ["--to", "${NOMAD_ALLOC_DIR}"]
      }
      dispatch_payload {
        file = "input.json"
      }
      volume_mount {
        volume           = "archive"
        destination      = "/archive"
        read_only        = true
        propagation_mode = "private"
        selinux_label    = "Z" # since 1.8.0
      }
      resources {
        cores  = 2
        memory = 1024
        numa { # since 1.7.0
          affinity = "none"
        }
        device "nvidia/gpu" {
          count = 1
          constraint {
            attribute = "${device.attr.memory}"
            operator  = ">="
            value     = "2 GiB"
          }
          affinity {
            attribute = "${device.model}"
            value     = "T4"
            weight    = 50
          }
        }
      }
      vault {
        policies      = ["reports"]
        role          = "reports" # since 1.7.0
        env           = false
        change_mode   = "signal"
        change_signal = "SIGUSR1"
      }
      secret "db" { # since 1.11.0
        provider = "vault"
        path     = "secret/db"
        config {
          engine = "kv_v2"
        }
      }
      identity { # since 1.5.0
        env  = true
        file = true
      }
      identity { # since 1.7.0
        name          = "storage"
        aud           = ["storage.example"]
        ttl           = "30m"
        file          = true
        filepath      = "local/storage.jwt" # since 1.9.0
        change_mode   = "signal"
        change_signal = "SIGHUP"
      }
      action "flush" { # since 1.7.0
        command = "/bin/flush"
        args    = ["--all"]
      }
      schedule { # enterprise
        cron {
          start = "0 9 * * * *"
          end   = "0 17"
        }
      }
      template {
        data          = "{{ key \"reports/format\" }}"
        destination   = "local/format"
        perms         = "640"
        uid           = 1000
        gid           = 1000
        splay         = "10s"
        change_mode   = "signal"
        change_signal = "SIGHUP"
        once          = false # since 1.10.2
        wait {
          min = "2s"
          max = "10s"
        }
      }
      template {
        source               = "local/data/env.tpl"
        destination          = "secrets/env"
        env                  = true
        left_delimiter       = "[["
        right_delimiter      = "]]"
        error_on_missing_key = true # since 1.4.3
        change_mode          = "script"
        change_script {
          command       = "/bin/reload"
          args          = ["--now"]
          timeout       = "5s"
          fail_on_error = true
        }
      }
      dynamic "template" {
        for_each = var.regions
        content {
          data        = upper(template.value)
          destination = "local/${template.value}"
        }
      }
    }
  }
}
