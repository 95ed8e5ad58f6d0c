# The `config` of Nomad's built-in drivers. Each driver rejects an unknown key when the agent
# starts.
# Only the names are used: the drivers convert types by their own rules.

plugin {
  docker {
    allow_caps                             = "any"
    allow_privileged                       = "any"
    allow_runtimes                         = "any"
    container_exists_attempts              = "any"
    disable_log_collection                 = "any"
    endpoint                               = "any"
    extra_labels                           = "any"
    image_pull_timeout                     = "any"
    infra_image                            = "any"
    infra_image_pull_timeout               = "any"
    nvidia_runtime                         = "any"
    oom_score_adj                          = "any"
    pids_limit                             = "any"
    pull_activity_timeout                  = "any"
    windows_allow_insecure_container_admin = "any"

    allowed_modes { ipc = "any", pid = "any", userns = "any", uts = "any" }
    auth { config = "any", helper = "any" }
    gc {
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
    logging { config = "any", type = "any" }
    tls { ca = "any", cert = "any", key = "any" }
    volumes { enabled = "any", selinuxlabel = "any" }
  }
  exec {
    allow_caps       = "any"
    default_ipc_mode = "any"
    default_pid_mode = "any"
    denied_host_gids = "any"
    denied_host_uids = "any"
    no_pivot_root    = "any"
  }
  java { allow_caps = "any", default_ipc_mode = "any", default_pid_mode = "any" }
  qemu { args_allowlist = "any", emulators_allowlist = "any", image_paths = "any" }
  raw_exec {
    denied_envvars   = "any"
    denied_host_gids = "any"
    denied_host_uids = "any"
    enabled          = "any"
    no_cgroups       = "any"
  }
}
