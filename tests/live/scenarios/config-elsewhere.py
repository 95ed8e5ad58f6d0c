"""The agent that nclu talks to is not the agent on nclu's host.

First, NOMAD_ADDR names the server while a client of the same cluster runs on nclu's host. Then a
laptop with its own agent and faulty files reaches the cluster through a forwarded port. Last, the
client moves into a container.
"""

from harness.api import wait
from harness.follow import follow
from harness.report import Operator
from harness.stages import Broken, Healthy
from kit.agents import add_server, add_worker, node, nomad_client
from kit.hcl import block
from kit.proxies import forward

FOLLOWS = ["config-file-not-loaded", "config-not-applied"]
NETWORKS = block("client", block('host_network "private"', 'cidr = "10.0.0.0/24"'))
# The same programs under another root, with an /etc/nomad.d of its own.
CONTAINER = """
    set -e
    mkdir -p /run/image /run/root
    mount -t tmpfs tmpfs /run/image
    mkdir /run/image/etc /run/image/run /run/image/tmp
    cp -r /etc/defaults /etc/passwd /etc/group /run/image/etc
    mkdir /run/image/etc/nomad.d && mount --bind /etc/inside /run/image/etc/nomad.d
    for folder in bin dev lib lib64 opt proc sbin sys usr run/nomad; do
      [ -e /$folder ] || continue
      mkdir -p /run/image/$folder && mount --rbind /$folder /run/image/$folder
    done
    exec chroot /run/image nomad agent -config=/etc/defaults/nomad.hcl -config=/etc/nomad.d
"""


def play(cluster):
    server = add_server(cluster)
    worker = add_worker(cluster)
    to_server = {"NOMAD_ADDR": server.nomad.url}
    worker.write("/etc/nomad.d/networks.hcl", NETWORKS)
    for root in (True, False):
        mentions = ["worker-1", "private"]
        yield Broken(worker, env=to_server, root=root, rule="config-not-applied", mentions=mentions)
    follow(Operator(worker, env=to_server))
    wait("it has the network", lambda: "private" in node(server, worker.name)["HostNetworks"])

    laptop = cluster.host("laptop")
    laptop.write("/etc/nomad.d/ports.hcl", block("ports", "http = 5646"))
    laptop.write("/etc/nomad.d/more/networks.hcl", NETWORKS)
    laptop.start_nomad(["-dev", "-config=/etc/nomad.d"])
    forward(laptop, "tcp-listen:4646", f"{worker.ip}:4646")
    for address in ("127.0.0.1:4646", "127.0.0.1:5646"):
        argv = ["nomad", "node", "status", f"-address=http://{address}"]
        wait(f"{address} answers", lambda: "ready" in laptop.run(*argv, check=False).stdout)
    yield Healthy(laptop)
    yield Healthy(laptop, root=False)
    yield Broken(laptop, args=["config"], rule="config-file-not-loaded", mentions=["networks.hcl"])
    follow(laptop, args=["config"])
    own = ["nomad", "node", "status", "-address=http://127.0.0.1:5646", "-self", "-json"]
    wait("it has the network", lambda: "private" in laptop.run(*own, check=False).stdout)

    worker.write("/etc/inside/store/client.txt", nomad_client(server))
    worker.write("/etc/inside/store/networks.hcl", NETWORKS.replace("private", "inner"))
    worker.run("ln", "-s", "/etc/nomad.d/store/client.txt", "/etc/inside/client.hcl")
    worker.start("nomad", "unshare", "--mount", "sh", "-c", CONTAINER)
    wait("it answers", lambda: "client.hcl" in str(worker.nomad.get("/v1/agent/self")["config"]))
    wait("it is ready", lambda: node(server, "worker-1")["Status"] == "ready")
    yield Broken(worker, rule="config-file-not-loaded", mentions=["inner", "container"])
    yield Healthy(worker, root=False)
    follow(worker)
    wait("it has the network", lambda: "inner" in node(server, worker.name)["HostNetworks"])
