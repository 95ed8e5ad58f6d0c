# The `config` of Nomad's built-in drivers. Each driver rejects an unknown key when the agent
# starts. The types are not used, because the drivers convert types by their own rules.

plugin {
  docker {
    allow_caps                             = "any default"
    allow_privileged                       = "any"
    allow_runtimes                         = "any default"
    container_exists_attempts              = "any since=1.8.1 default"
    disable_log_collection                 = "any"
    endpoint                               = "any"
    extra_labels                           = "any"
    image_pull_timeout                     = "any since=1.10.0 default"
    infra_image                            = "any default"
    infra_image_pull_timeout               = "any default"
    nvidia_runtime                         = "any default"
    oom_score_adj                          = "any since=1.8.1"
    pids_limit                             = "any"
    pull_activity_timeout                  = "any default"
    windows_allow_insecure_container_admin = "any since=1.8.2"

    allowed_modes "since=2.0.4" { ipc = "any", pid = "any", userns = "any", uts = "any" }
    auth { config = "any", helper = "any" }
    gc "default" {
      container   = "any"
      image       = "any"
      image_delay = "any"

      dangling_containers {
        creation_grace = "any"
        dry_run        = "any"
        enabled        = "any"
        period         = "any"
      }
    }
    logging "default" { config = "any", type = "any" }
    tls { ca = "any", cert = "any", key = "any" }
    volumes { enabled = "any", selinuxlabel = "any" }
  }

  exec {
    allow_caps       = "any default"
    default_ipc_mode = "any default"
    default_pid_mode = "any default"
    denied_host_gids = "any since=1.9.2"
    denied_host_uids = "any since=1.9.2"
    no_pivot_root    = "any"
  }
  java {
    allow_caps       = "any default"
    default_ipc_mode = "any default"
    default_pid_mode = "any default"
  }
  qemu { args_allowlist = "any", emulators_allowlist = "any since=1.11.2", image_paths = "any" }
  raw_exec {
    denied_envvars   = "any since=1.10.0"
    denied_host_gids = "any since=1.9.2"
    denied_host_uids = "any since=1.9.2"
    enabled          = "any"
    no_cgroups       = "any until=1.8.0"
  }
}
