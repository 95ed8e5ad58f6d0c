job "NAME" {
  type        = "sysbatch"
  datacenters = ["dc1"]
  periodic { # since 1.6.2
    crons = ["@daily", "0 30 4 L * ? 2040"]
  }
  task "prune" {
    driver = "raw_exec"
    meta   = { owner = "ops" }
    constraint {
      attribute    = "${meta.roles}"
      set_contains = "build,cache"
    }
    config {
      command = "/bin/prune"
    }
  }
}
