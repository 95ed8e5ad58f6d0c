"""From a laptop, both products are reached through basic auth and through unix sockets.

Then only Nomad is forwarded, and the Consul at the default address is the laptop's own. That Consul
knows none of the cluster's services, and nclu must not report them as missing.
"""

from harness.api import wait
from harness.report import Operator
from harness.stages import Blind, Healthy
from kit.agents import single
from kit.probes import wait_all_well
from kit.proxies import basic_auth_gate, forward
from kit.proxy import backend_job

PASSWORD = "teal-Harbour-6021"
LOGIN = f"ops:{PASSWORD}"


def official_clis_work(operator):
    return (
        "shop" in operator.run("nomad", "job", "status").stdout
        and "orders-api" in operator.run("consul", "catalog", "services").stdout
    )


def play(cluster):
    host = single(cluster, consul="")
    bastion, laptop = cluster.host("bastion"), cluster.host("laptop")
    host.shut_out(laptop)
    host.submit("shop", backend_job())
    wait_all_well(host)

    nomad, consul = (basic_auth_gate((host.ip, port), LOGIN) for port in (4646, 8500))
    gates = {"NOMAD_ADDR": f"http://{nomad}", "CONSUL_HTTP_ADDR": consul}
    assert not official_clis_work(Operator(laptop, env=gates))
    yield Blind(laptop, env=gates, mentions=["401", "NOMAD_HTTP_AUTH"])

    logins = gates | {"NOMAD_HTTP_AUTH": LOGIN, "CONSUL_HTTP_AUTH": LOGIN}
    in_address = logins | {"NOMAD_ADDR": f"http://{LOGIN}@{nomad}", "NOMAD_HTTP_AUTH": ""}
    for env in (logins, in_address):
        assert official_clis_work(Operator(laptop, env=env))
        yield Healthy(laptop, env=env, secrets=[PASSWORD])

    for name, port in (("nomad", 4646), ("consul", 8500)):
        forward(bastion, f"tcp-listen:{port}", f"{host.ip}:{port}")
        forward(laptop, f"unix-listen:/run/{name}.sock", f"{bastion.ip}:{port}")
    sockets = {
        "NOMAD_ADDR": "unix:///run/nomad.sock",
        "CONSUL_HTTP_ADDR": "unix:///run/consul.sock",
    }
    wait(
        "the sockets lead to the agents", lambda: official_clis_work(Operator(laptop, env=sockets))
    )
    yield Healthy(laptop, env=sockets)

    laptop.start_consul(["-dev"])
    stranger = Operator(laptop, env={"NOMAD_ADDR": f"http://{bastion.ip}:4646"})
    wait(
        "it knows only itself",
        lambda: stranger.run("consul", "catalog", "services").stdout == "consul\n",
    )
    yield Blind(laptop, env=stranger.env, mentions=["consul"])
