"""A Nomad client has a stale hosts entry, a wrong port for Consul, or an incomplete certificate."""

import shutil

from harness.api import wait
from harness.follow import follow
from harness.report import expect, unmentioned
from harness.stages import Broken, Claim, Healthy
from kit.agents import NOMAD_SERVER, add_server, node, nomad_client, wait_takes_nodes
from kit.hcl import block
from kit.joining import consul_worker, nomad_worker, purge, restart, stops_at, wait_ready

FOLLOWS = ["agent-tls-refused", "consul-address-wrong", "join-address-wrong"]
NAME, PKI = "nomad.corp.internal", "/etc/pki/corp"
CERTIFICATES = r"""
    set -e; mkdir -p "$0"; cd "$0"
    key() { openssl ecparam -name prime256v1 -genkey -noout -out $1-key.pem; }
    issue() {
        key $1; printf "$4" >extensions
        openssl req -new -key $1-key.pem -subj /CN=$2 |
            openssl x509 -req -CA $3.pem -CAkey $3-key.pem -CAcreateserial -days 365 \
                -extfile extensions -out $1.pem
    }
    key root; openssl req -x509 -new -key root-key.pem -subj /CN=root -days 900 -out root.pem
    usage='extendedKeyUsage=serverAuth,clientAuth\n'
    issue issuing issuing-ca root 'basicConstraints=critical,CA:TRUE\nkeyUsage=keyCertSign\n'
    issue server server.global.nomad root "${usage}subjectAltName=DNS:server.global.nomad"
    issue nameless server.global.nomad root "$usage"
    issue client client.global.nomad issuing "${usage}subjectAltName=DNS:client.global.nomad"
"""


def tls(name):
    files = {"ca": "root", "cert": name, "key": f"{name}-key"}
    lines = (f'{key}_file = "{PKI}/{file}.pem"' for key, file in files.items())
    return block("tls", "rpc = true", "verify_server_hostname = true", *lines)


def lists_the_log_as_not_checked(operator):
    gaps = operator.report("doctor").body["not_checked"]
    expect(not unmentioned(gaps, ["log", "as root"]), f"the log is not in {gaps}")


def play(cluster):
    server = add_server(cluster, consul="")
    worker, other = cluster.host("worker-1"), cluster.host("other")
    worker.run("sh", "-c", f"echo '{other.ip} {NAME}' >>/etc/hosts")
    restart(worker, "nomad", nomad_client(server).replace(server.ip, NAME), "error registering")
    stale = [NAME, other.ip, "/etc/hosts:", "nothing listens"]
    yield Broken(worker, rule="join-address-wrong", mentions=stale)
    yield Claim(worker, lists_the_log_as_not_checked, root=False)
    follow(worker, blanks={"<SERVER_ADDRESS>": server.ip})
    wait_ready(server, worker)

    # Without a Consul agent on the host, the block is only unused.
    nomad_worker(worker, server, block("consul", 'address = "127.0.0.1:8501"'))
    yield Healthy(worker)
    consul_worker(worker, server, "")
    yield Broken(worker, rule="consul-address-wrong", mentions=["127.0.0.1:8501", "127.0.0.1:8500"])
    yield Claim(worker, stops_at("Consul and Vault", worker.name, "consul-address-wrong", code=1))
    follow(worker)
    wait("the node sees Consul", lambda: node(server, worker.name)["Attributes"]["consul.version"])

    server.run("sh", "-c", CERTIFICATES, PKI)
    shutil.copytree(server.path(PKI), worker.path(PKI))
    purge(server, worker)
    restart(server, "nomad", NOMAD_SERVER + tls("nameless"), "cluster leadership acquired")
    wait_takes_nodes(server)
    nomad_worker(worker, server, tls("client"), "legacy Common Name")
    yield Broken(worker, rule="agent-tls-refused", mentions=["relies on legacy Common Name"])
    files = {"<CERT_FILE>": f"{PKI}/server.pem", "<KEY_FILE>": f"{PKI}/server-key.pem"}
    follow(worker, blanks=files, check=False)
    nomad_worker(worker, server, tls("client"), "error registering")
    yield Broken(worker, rule="agent-tls-refused", mentions=["issuing-ca", "intermediate"])
    follow(worker, blanks={"<INTERMEDIATE_FILE>": f"{PKI}/issuing.pem"})
    wait_ready(server, worker)
    yield Healthy(worker)
