"""A secondary datacenter that never joined the primary, cannot replicate, and then loses it."""

from harness.api import wait
from harness.follow import follow
from harness.stages import Broken, Claim, Healthy
from kit.agents import CONSUL_MESH, consul_server, start_consul
from kit.consul_cluster import leaves_no_complaint

FOLLOWS = ["acl-replication-failing", "consul-datacenter-unreachable"]
UNREACHABLE = "consul-datacenter-unreachable"
TOKEN = "5c0ffee5-0000-4000-8000-00000000aaaa"


def site(datacenter):
    return f"""
    datacenter         = "{datacenter}"
    primary_datacenter = "dc1"

    acl {{
      enabled                  = true
      default_policy           = "deny"
      down_policy              = "allow"
      enable_token_replication = true

      tokens {{
        master = "{TOKEN}"
        agent  = "{TOKEN}"
      }}
    }}
    {CONSUL_MESH}
"""


def play(cluster):
    primary, secondary = cluster.host("primary"), cluster.host("secondary")
    for host, datacenter in ((primary, "dc1"), (secondary, "dc2")):
        host.consul.token = host.env["CONSUL_HTTP_TOKEN"] = TOKEN
        start_consul(host, consul_server(host), site(datacenter))

    blanks = {"<PRIMARY_SERVER>": primary.ip, "<REPLICATION_TOKEN>": TOKEN}

    def status():
        return secondary.consul.get("/v1/acl/replication")

    def replicate_with(token):
        secondary.consul.put("/v1/agent/token/replication", {"Token": token})

    yield Broken(secondary, rule=UNREACHABLE, mentions=["dc1", "root"], secrets=[TOKEN])

    wait("ACLs are set up", lambda: primary.consul.get("/v1/acl/token/self"))
    follow(secondary, UNREACHABLE, blanks=blanks, check=False)  # replication has no token yet
    wait("replication has started", lambda: status()["ReplicationType"] == "tokens")
    yield Broken(secondary, rule="acl-replication-failing", mentions=["acl.tokens.replication"])

    follow(secondary, "acl-replication-failing", blanks=blanks)
    wait("replication works", lambda: status()["LastSuccess"] > status()["LastError"])
    wait("the mesh has a CA", lambda: secondary.consul.get("/v1/connect/ca/roots")["Roots"])
    yield Healthy(secondary, rule="gossip-unencrypted")
    yield Claim(secondary, leaves_no_complaint(primary, secondary))

    replicate_with("5c0ffee5-0000-4000-8000-00000000cccc")
    primary.consul.put("/v1/acl/policy", {"Name": "wakes-replication"})
    primary.consul.put("/v1/acl/token", {})
    wait("replication fails", lambda: status()["LastError"] > status()["LastSuccess"])
    yield Broken(secondary, rule="acl-replication-failing", mentions=["dc1"], secrets=[TOKEN])
    follow(secondary, blanks=blanks)
    wait("replication works", lambda: status()["LastSuccess"] > status()["LastError"])

    secondary.stop("consul")
    wan = "/v1/agent/members?wan=1"
    wait("the server has failed", lambda: 4 in [m["Status"] for m in primary.consul.get(wan)])
    yield Broken(primary, rule=UNREACHABLE, mentions=["dc2", "secondary"])
    follow(primary)
    wait("dc2 answers", lambda: primary.consul.get("/v1/status/leader?dc=dc2"))
