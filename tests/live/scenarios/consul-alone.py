"""A site runs Consul and no Nomad.

It is well. Then a service is down, a new server gets no vote, the mesh CA is about to expire, and a
client knows no server. At last two new servers wait for a third, and the old servers die.
"""

import json
import time

from harness.api import wait
from harness.follow import follow
from harness.report import expect, unmentioned
from harness.stages import Blind, Broken, Claim, Healthy
from kit.agents import CONSUL_MESH, start_consul
from kit.consul_cluster import (
    FAILED,
    add_client,
    add_laptop,
    leaves_no_complaint,
    members,
    server_config,
    start_servers,
    wait_well,
)
from kit.probes import passing

FOLLOWS = [
    "agent-not-joined",
    "agent-port-blocked",
    "bootstrap-expect-mismatch",
    "mesh-ca-expiring",
    "raft-no-leader",
    "raft-server-not-voting",
]
BY_HAND = "no job owns the service that is down, so only its operator knows how to start it"
SERVICE = {
    "Name": "invoices",
    "Port": 8081,
    "Check": {"HTTP": "http://127.0.0.1:8081/", "Interval": "1s"},
}
# A root that was issued a year ago. Only `openssl ca` can set both dates.
NEW_CA = """
    set -e; mkdir /run/ca; cd /run/ca; touch index
    printf '[ca]\\ndefault_ca=d\\n[d]\\ndatabase=index\\nnew_certs_dir=.\\nrand_serial=yes\\n' >conf
    printf 'policy=p\\nx509_extensions=x\\n[p]\\ncommonName=supplied\\n[x]\\n' >>conf
    printf 'basicConstraints=critical,CA:true\\nsubjectKeyIdentifier=hash\\n' >>conf
    openssl ecparam -name prime256v1 -genkey -noout -out key
    openssl req -new -key key -subj /CN=old-mesh-root -out request
    openssl ca -batch -notext -config conf -md sha256 -selfsign -keyfile key -in request -out cert \
      -startdate "$(date -ud '1 year ago' +%Y%m%d%H%M%SZ)" \
      -enddate "$(date -ud '2 days' +%Y%m%d%H%M%SZ)"
"""


def serve(app):
    app.start("invoices", "python3", "-m", "http.server", "-d", "/run/consul", "8081")
    wait("the service passes", lambda: passing(app, "invoices"))


def commands_need_no_nomad(operator):
    report = operator.report("doctor", "--strict")
    report.expect_code(0)
    well = report.body["seen_well"]
    expect(not unmentioned(well, ["Consul has a leader", "4 Consul", "1 service"]), f"{well}")
    expect("Nomad" not in operator.nclu("doctor").stdout, "the report speaks of Nomad")
    for args in (["why", "invoices"], ["address", "invoices"], ["config"]):
        operator.report(*args).expect_code(0)
    operator.report("template", "--query", 'service "invoices"').expect_code(0)
    for args in (["csi"], ["connect"], ["template"], ["doctor", "--job", "web"]):
        operator.report(*args).expect_code(3)
    operator.report("template", "--query", 'nomadService "invoices"').expect_code(3)
    nowhere = ["--consul-addr", "127.0.0.1:8599"]
    for args in (["why", "invoices"], ["address", "invoices"], ["why", "--node", "app-1"]):
        operator.report(*args, *nowhere).expect_code(3)
    operator.snapshot()
    operator.report("doctor", "--from", "/run/snapshots/cluster.json").expect_code(0)


def voters(host):
    peers = host.consul.get("/v1/operator/raft/configuration")["Servers"]
    return [peer for peer in peers if peer["Voter"]]


def set_ca(host, config):
    body = {"Provider": "consul", "Config": config, "ForceWithoutCrossSigning": True}
    host.consul.put("/v1/connect/ca/configuration", body)


def play(cluster):
    servers = start_servers(cluster, CONSUL_MESH)
    first, app, laptop = servers[0], add_client(cluster, "app-1"), add_laptop(cluster)
    app.consul.put("/v1/agent/service/register", SERVICE)
    serve(app)
    yield Healthy(app)
    yield Healthy(laptop)
    yield Claim(app, commands_need_no_nomad)
    yield Claim(first, leaves_no_complaint(*servers, app))
    yield Blind(app, env={"NOMAD_ADDR": "http://127.0.0.1:4646"}, mentions=["Nomad", "refused"])
    yield Blind(laptop, env={"CONSUL_HTTP_ADDR": ""}, mentions=["refused"])

    app.stop("invoices")
    wait("the service fails", lambda: not passing(app, "invoices"))
    down = {"rule": "service-no-passing-instances", "mentions": ["invoices", "app-1", "refused"]}
    yield Broken(app, **down)
    yield Broken(laptop, args=["why", "invoices"], **down)
    serve(app)

    first.run("consul", "operator", "autopilot", "set-config", "-server-stabilization-time=2h")
    fourth = cluster.host("consul-4")
    start_consul(fourth, server_config(fourth, servers), CONSUL_MESH)
    time.sleep(31)
    yield Healthy(app, rule="raft-server-not-voting", mentions=["consul-4", "2 h"])
    fourth.run(*"iptables -A INPUT -p tcp --dport 8300 -j REJECT".split())
    health = "localhost:8500/v1/operator/autopilot/health"
    wait("the server lags", lambda: '"Healthy":false' in app.run("curl", "-s", health).stdout)
    time.sleep(31)
    yield Broken(app, rule="raft-server-not-voting", mentions=["consul-4", "8300"])
    follow(fourth, "agent-port-blocked")
    wait("the server keeps up", lambda: app.consul.get("/v1/operator/autopilot/health")["Healthy"])
    follow(app, "raft-server-not-voting")
    wait("the server votes", lambda: len(voters(app)) == 4)
    fourth.run("consul", "leave")
    wait("the server has left", lambda: len(voters(app)) == 3)
    wait_well(app)

    mesh = {"Name": "billing", "Port": 8082, "Connect": {"Native": True}}
    first.consul.put("/v1/agent/service/register", mesh)
    proxy = {"Name": "billing-sidecar-proxy", "Kind": "connect-proxy", "Port": 21000}
    proxy["Proxy"] = {"DestinationServiceName": "billing"}
    first.consul.put("/v1/agent/service/register", proxy)
    first.run("bash", "-c", NEW_CA)
    files = {"RootCert": "cert", "PrivateKey": "key"}
    root = {key: first.path(f"/run/ca/{name}").read_text() for key, name in files.items()}
    set_ca(first, root)
    yield Broken(app, rule="mesh-ca-expiring", secrets=[root["PrivateKey"].splitlines()[1]])
    new_root = {"Provider": "consul", "Config": {"PrivateKeyType": "ec", "PrivateKeyBits": 384}}
    follow(app, blanks={"<CA_CONFIG>": json.dumps(new_root)})
    roots = app.consul.get("/v1/connect/ca/roots")["Roots"]
    assert [it["PrivateKeyBits"] for it in roots if it["Active"]] == [384]
    yield Healthy(app)

    lost = cluster.host("app-2")
    lost.write("/etc/consul.d/site.json", json.dumps({"client_addr": "0.0.0.0"}))
    lost.start_consul()
    wait("the agent answers", lambda: lost.consul.get("/v1/agent/self"))
    yield Broken(lost, mentions=["app-2", "retry_join"])
    yield Broken(laptop, env={"CONSUL_HTTP_ADDR": lost.consul.url}, rule="agent-not-joined")
    follow(lost, blanks={"<SERVER_ADDRESS>": first.ip})
    wait("it has joined", lambda: lost.name in members(first))
    lost.run("consul", "leave")

    trio = [cluster.host(f"new-{number}") for number in (1, 2, 3)]
    for host in reversed(trio):
        host.write("/etc/consul.d/consul.hcl", server_config(host, trio))
        host.start_consul()
        trio[2].stop("consul")
    wait("the two have joined", lambda: len(members(trio[0])) == 2)
    yield Broken(trio[0], rule="bootstrap-expect-mismatch", mentions=["only 2"])
    follow(trio[0])
    wait_well(trio[0])
    for host in trio:
        host.stop("consul")

    servers[2].stop("consul")
    wait("the server has failed", lambda: members(app)["consul-3"] == FAILED)
    yield Broken(app, rule="raft-degraded", mentions=["consul-3"])
    servers[1].stop("consul")
    wait("the second server has failed", lambda: members(first)["consul-2"] == FAILED)
    yield Broken(laptop, rule="raft-no-leader", mentions=["consul-2", "consul-3"])
    follow(laptop)
    wait_well(app)
