"""Jobs blocked by a taken port, distinct_hosts, a volume name, no Consul, and a wrong cni_path.

One server and one client, with the operator on the client. One fault at a time. Then a job
misspells its network mode, and another needs a volume that no node has.
"""

from harness.api import wait
from harness.follow import follow
from harness.stages import Broken, Healthy
from kit.agents import add_server, node, nomad_client
from kit.hcl import block
from kit.jobs import bridge, http_service, job, port
from kit.probes import wait_blocked, wait_running

FOLLOWS = [
    "port-conflict",
    "distinct-limit",
    "host-volume-mismatch",
    "consul-not-detected",
    "cni-plugins-missing",
    "network-mode-missing",
]
VOLUME = """
    client {
      host_volume "pg-data" {
        path = "/run/volumes/postgres"
      }
    }
"""
SPREAD_OUT = block("constraint", "distinct_hosts = true")


def volume(source):
    return block('volume "data"', 'type   = "host"', f'source = "{source}"')


def lacks_bridge_plugin(host):
    found = node(host, host.name)
    return found["Status"] == "ready" and "plugins.cni.version.bridge" not in found["Attributes"]


def play(cluster):
    server, host = add_server(cluster), cluster.host("node-1")
    host.path("/run/volumes/postgres").mkdir(parents=True)
    host.write("/etc/nomad.d/nomad.hcl", nomad_client(server))
    host.write("/etc/nomad.d/volumes.hcl", VOLUME)
    host.start_nomad()
    host.wait_nodes(1)

    host.submit("edge-proxy", job("edge-proxy", group=port("https", "static = 18443")))
    wait_running(host, "edge-proxy")
    host.submit("admin-portal", job("admin-portal", group=port("web", "static = 18443")))
    wait_blocked(host, "admin-portal", "reserved port collision web=18443")
    yield Broken(host, rule="port-conflict", mentions=["admin-portal", "18443", "edge-proxy"])
    follow(host)
    wait_running(host, "admin-portal")
    yield Healthy(host)

    host.submit("quote-cache", job("quote-cache", count=2, group=SPREAD_OUT))
    wait_blocked(host, "quote-cache", "distinct_hosts")
    wait("one of the two runs", lambda: len(host.allocs("quote-cache")) == 1)
    yield Broken(host, rule="distinct-limit", mentions=["quote-cache", "distinct_hosts"])
    follow(host)
    wait_running(host, "quote-cache")
    yield Healthy(host)

    host.submit("orders-db", job("orders-db", group=volume("pgdata")))
    wait_blocked(host, "orders-db", "missing compatible host volumes")
    yield Broken(host, rule="host-volume-mismatch", mentions=["orders-db", "pgdata", "pg-data"])
    follow(host)
    wait_running(host, "orders-db")
    yield Healthy(host)

    # A service that names no provider is a Consul service; the job file never says "consul".
    host.submit("mail-relay", job("mail-relay", group=http_service('name = "mail"')))
    wait_blocked(host, "mail-relay", "${attr.consul.version}")
    yield Broken(host, rule="consul-not-detected", mentions=["mail-relay", "consul"])
    follow(host)
    wait_running(host, "mail-relay")
    yield Healthy(host)

    host.write("/etc/nomad.d/cni.hcl", block("client", 'cni_path = "/usr/lib/cni/bin"'))
    host.start_nomad()
    wait("the node reports no CNI plugins", lambda: lacks_bridge_plugin(host))
    host.submit("pdf-render", job("pdf-render", group=bridge()))
    wait_blocked(host, "pdf-render", "${attr.plugins.cni.version.")
    yield Broken(host, rule="cni-plugins-missing", mentions=["pdf-render", "/usr/lib/cni/bin"])
    follow(host)
    wait_running(host, "pdf-render")
    yield Healthy(host)

    host.submit("scanner", job("scanner", group=block("network", 'mode = "brige"')))
    host.submit("archive", job("archive", group=volume("tapes")))
    wait_blocked(host, "scanner", "missing network")
    wait_blocked(host, "archive", "missing compatible host volumes")
    yield Broken(host, rule="network-mode-missing", mentions=["scanner", "brige", "bridge"])
    follow(host)
    wait_running(host, "scanner")
    wait_running(host, "archive")
    yield Healthy(host)
