"""Nomad and Consul show different addresses for a service, and then a check uses the wrong one.

A service in bridge mode advertises the address inside its allocation, while the scheduler shows the
host's address. A check does not inherit its service's address mode, so by default it connects to
the host's address. The difference alone is harmless.
"""

from harness.api import wait
from harness.follow import follow
from harness.report import expect, rules
from harness.stages import Broken, Claim, Healthy
from kit.agents import single
from kit.probes import current_alloc, host_port, only_failing_check, passing, reaches, wait_all_well

FOLLOWS = ["address-views-differ", "check-address-mismatch"]
JOB = """
    job "shop" {
      datacenters = ["dc1"]

      update {
        min_healthy_time = "1s"
      }

      group "web" {
        network {
          mode = "bridge"
          port "http" {%(mapping)s}
        }

        service {
          name         = "storefront"
          port         = "%(port)s"
          address_mode = "alloc"

          check {
            name     = "alive"
            type     = "tcp"
            interval = "1s"
            timeout  = "1s"
            %(check)s
          }
        }

        task "web" {
          driver = "raw_exec"
          config {
            command = "python3"
            args    = ["-m", "http.server", "-d", "local", "8080"]
          }
        }
      }
    }
"""
CONSISTENT = JOB % {"mapping": " to = 8080 ", "port": "http", "check": 'address_mode = "alloc"'}
MIXED_UP = JOB % {"mapping": "", "port": "8080", "check": 'port     = "http"'}


def advertised(host):
    """The address that Consul returns for the running allocation, whatever its health."""
    alloc = current_alloc(host, "shop")

    def entry():
        entries = host.consul.get("/v1/catalog/service/storefront")
        return len(entries) == 1 and alloc["ID"] in entries[0]["ServiceID"] and entries[0]

    found = wait("the service is registered", entry)
    return found["ServiceAddress"], found["ServicePort"]


def has_no_note(operator):
    found = rules(operator.report("doctor").body["findings"])
    expect("address-views-differ" not in found, "the note is still there")


def play(cluster):
    host = single(cluster, consul="")
    host.submit("shop", CONSISTENT)
    wait_all_well(host)
    address, port = advertised(host)
    scheduled = host_port(host, current_alloc(host, "shop"), "http")
    assert scheduled[0] == host.ip != address and port == 8080
    assert reaches(host, address, port) and reaches(host, *scheduled)
    yield Healthy(host, rule="address-views-differ", mentions=["storefront", address, host.ip])

    host.submit("shop", MIXED_UP)
    address, port = advertised(host)
    wait("the service answers where it is advertised", lambda: reaches(host, address, port))
    _, probed = host_port(host, current_alloc(host, "shop"), "http")
    assert f"{host.ip}:{probed}" in only_failing_check(host, "storefront")["Output"]
    yield Broken(host, rule="check-address-mismatch", mentions=["storefront", str(probed), "8080"])

    follow(host)
    wait("the check passes", lambda: passing(host, "storefront"))
    wait_all_well(host)
    yield Healthy(host)

    follow(host, "address-views-differ")
    wait("the service is at the host's address", lambda: advertised(host)[0] == host.ip)
    wait_all_well(host)
    assert reaches(host, *advertised(host))
    yield Claim(host, has_no_note)
