"""Both agents run with large, realistic config files, which are then edited.

Touching every file makes nclu compare every value with the running agents, which normalise many of
the values.
"""

import json

from harness.api import wait
from harness.follow import follow
from harness.host import CONSUL_BASE_FILE
from harness.stages import Broken, Healthy
from kit.agents import NOMAD_SERVER

FOLLOWS = ["config-not-applied", "config-invalid"]
GOSSIP = "cg8StVXbQJ0gPvMd9o7yrgcg8StVXbQJ0gPvMd9o7yo="
TOKEN, PASSWORD = "6f1c8a52-7d0e-4b1b-9a35-1f6a4c2e9b77", "plum-Orchard-4417"
SECRETS = [GOSSIP, TOKEN, PASSWORD]
NOMAD_CLIENT_FILE, CONSUL_FILE = "/etc/nomad.d/client.hcl", "/etc/consul.d/consul.hcl"

NOMAD_SITE = f"""
    region     = "global"
    datacenter = "overridden-by-a-flag"
    bind_addr  = "0.0.0.0"
    log_level  = "info"
    plugin_dir = "/run/plugins/"

    leave_on_terminate  = false
    log_rotate_duration = "24h"

    addresses {{ http = "127.0.0.1 10.0.0.2" }}
    advertise {{
      http = "10.0.0.2"
      rpc  = "{{{{ GetInterfaceIP \\"eth0\\" }}}}"
      serf = "10.0.0.2:4648"
    }}
    ports {{ http = 4646, rpc = "4647" }}
    http_api_response_headers {{ "X-Frame-Options" = "DENY" }}
    limits {{ http_max_conns_per_client = 0, https_handshake_timeout = "10s" }}
    acl {{ enabled = false, token_ttl = "1m30s", replication_token = "{TOKEN}" }}
    autopilot {{ cleanup_dead_servers = true, last_contact_threshold = "0.5s" }}
    server {{
      encrypt            = "{GOSSIP}"
      enabled_schedulers = ["service", "batch", "system", "sysbatch"]
      heartbeat_grace    = "30s"
      job_gc_threshold   = "12h"
      num_schedulers     = 2
      raft_protocol      = 3

      server_join {{ retry_join = ["10.0.0.2"], retry_max = 0, retry_interval = "15s" }}
      search {{ fuzzy_enabled = true, limit_query = 200 }}
      default_scheduler_config {{
        scheduler_algorithm             = "spread"
        memory_oversubscription_enabled = true
        preemption_config {{ batch_scheduler_enabled = true, system_scheduler_enabled = false }}
      }}
    }}
    consul {{
      address          = "127.0.0.1:8500"
      grpc_address     = "127.0.0.1:8502"
      token            = "{TOKEN}"
      client_auto_join = false
      timeout          = "10s"
      tags             = ["prod"]
    }}
    vault {{
      enabled          = false
      address          = "https://127.0.0.1:8200"
      token            = "{TOKEN}"
      create_from_role = "nomad-cluster"
      tls_skip_verify  = false
    }}
    telemetry {{
      collection_interval        = "10s"
      disable_hostname           = true
      prometheus_metrics         = true
      publish_allocation_metrics = true
      prefix_filter              = ["-nomad.raft"]
      datadog_tags               = ["env:prod"]
    }}
    ui {{
      enabled = true
      consul {{ ui_url = "https://consul.example/ui" }}
    }}
"""
NOMAD_CLIENT = f"""
    client {{
      enabled                 = true
      node_class              = "general"
      servers                 = ["10.0.0.2", "127.0.0.1:4647"]
      network_interface       = "{{{{ GetDefaultInterfaces | limit 1 | attr \\"name\\" }}}}"
      gc_interval             = "2m"
      gc_disk_usage_threshold = 99.5
      max_kill_timeout        = "60s"
      no_host_uuid            = true

      meta {{ rack = "r7", slots = 4, ssd = true, "db.password" = "{PASSWORD}" }}
      options {{ "user.denylist" = "" }}
      chroot_env {{ "/bin" = "/bin" }}
      reserved {{ cpu = 100, memory = 256, reserved_ports = "22,8500-8600" }}
      artifact {{ http_read_timeout = "10m" }}
      template {{
        disable_file_sandbox = true
        function_denylist    = ["plugin"]
        max_stale            = "10s"
        wait {{ min = "2s", max = "1m" }}
        consul_retry {{ attempts = 0, backoff = "1s" }}
      }}
      host_volume "certificates" {{ path = "/etc/ssl", read_only = true }}
      host_network "private" {{ cidr = "10.0.0.0/24", reserved_ports = "22" }}
    }}
"""
DOCKER = {
    "allow_privileged": True,
    "allow_caps": ["net_raw", "chown"],
    "pull_activity_timeout": "5m",
    "auth": {"config": "/etc/docker-auth.json"},
    "gc": {"image": True, "dangling_containers": {"enabled": False}},
    "volumes": {"enabled": True},
}
CONSUL_SITE = f"""
    datacenter  = "DC1"
    domain      = "consul"
    server      = true
    ui          = true
    encrypt     = "{GOSSIP}"
    bind_addr   = "{{{{ GetInterfaceIP \\"eth0\\" }}}}"
    client_addr = "127.0.0.1 10.0.0.2"
    retry_join  = ["10.0.0.2"]
    recursors   = ["127.0.0.1:5353"]
    log_level   = "info"

    advertise_addr             = "10.0.0.2"
    bootstrap_expect           = 1
    enable_local_script_checks = true
    leave_on_terminate         = false
    primary_datacenter         = "dc1"
    reconnect_timeout          = "8h"
    retry_interval             = "90s"

    acl {{
      enabled        = false
      default_policy = "allow"
      tokens {{ agent = "{TOKEN}" }}
    }}
    connect {{ enabled = true }}
    dns_config {{ allow_stale = true, service_ttl {{ "*" = "5s" }} }}
    node_meta {{ rack = "r7" }}
    ports {{ grpc = 8502, https = -1 }}
    telemetry {{ prometheus_retention_time = "60s", disable_hostname = true }}
"""
SERVICE = {"name": "backup", "port": 873, "token": TOKEN, "meta": {"owner": "ops"}}


def write_files(host):
    host.write("/etc/nomad.d/nomad.hcl", NOMAD_SERVER)
    host.write("/etc/nomad.d/site.hcl", NOMAD_SITE)
    host.write(NOMAD_CLIENT_FILE, NOMAD_CLIENT)
    host.write("/etc/nomad.d/docker.json", json.dumps({"plugin": {"docker": {"config": DOCKER}}}))
    host.write("/etc/nomad.d/client.hcl.bak", NOMAD_CLIENT.replace("general", "old"))
    host.write("/etc/nomad.d/jobs/web.hcl", f'job "web" {{ meta {{ pin = "{PASSWORD}" }} }}\n')
    host.write("/etc/nomad.d/policies/dev.hcl", 'host_volume "*" { policy = "write" }\n')
    host.write(CONSUL_FILE, CONSUL_SITE)
    host.write("/etc/consul.d/backup.json", json.dumps({"service": SERVICE}))
    host.write("/etc/consul.d/policies/web.hcl", 'service "web" { policy = "write" }\n')


def play(cluster):
    host = cluster.host("node-1")
    write_files(host)
    host.start_consul(["-config-dir", "/etc/consul.d", "-hcl", f'acl_token = "{TOKEN}"'])
    wait("Consul has a leader", lambda: host.consul.get("/v1/status/leader"))
    host.start_nomad(["-config", "/etc/nomad.d", "-dc=dc1", f"-meta=api_key={PASSWORD}"])
    host.wait_nodes(1)
    wait("Nomad is in Consul", lambda: host.consul.get("/v1/health/service/nomad-client?passing"))
    write_files(host)
    yield Healthy(host, args=["config"], secrets=SECRETS)

    edited = NOMAD_CLIENT.replace("general", "storage").replace('rack = "r7", ', "")
    host.write(NOMAD_CLIENT_FILE, edited)
    mentions = ["node_class", "client.meta.rack", "may-interrupt"]
    yield Broken(host, args=["config"], rule="config-not-applied", mentions=mentions)

    follow(host, args=["config"])
    wait("the node has the class", lambda: host.nomad.get("/v1/nodes")[0]["NodeClass"] == "storage")
    host.write(CONSUL_FILE, CONSUL_SITE.replace("r7", "r8"))
    host.write("/etc/consul.d/web.hcl", 'service { name = "web", port = 80 }\n')
    mentions = ["node_meta.rack", "web.hcl", "kill -HUP"]
    yield Broken(host, args=["config"], rule="config-not-applied", mentions=mentions)

    follow(host, args=["config"])
    wait("the service is there", lambda: host.consul.get("/v1/agent/services")["web"])
    yield Healthy(host, args=["config"])

    host.write(CONSUL_FILE, CONSUL_SITE.replace("r7", "r8").replace("encrypt ", "encrpyt "))
    assert host.run("consul", "validate", "/etc/consul.d", check=False).returncode
    yield Broken(
        host, args=["config"], rule="config-invalid", mentions=["encrypt"], secrets=SECRETS
    )
    follow(host, args=["config"])
    host.run("consul", "validate", CONSUL_BASE_FILE, "/etc/consul.d")

    host.write(NOMAD_CLIENT_FILE, NOMAD_CLIENT.replace("/etc/ssl", "/etc/gone"))
    host.start_nomad()
    wait("Nomad has refused it", lambda: "failed to validate volume" in cluster.log_tails(40))
    yield Broken(host, rule="config-invalid", mentions=[NOMAD_CLIENT_FILE, "/etc/gone"])
    follow(host, "config-invalid", blanks={"<PATH>": "/etc/ssl"})
    host.wait_nodes(1)
