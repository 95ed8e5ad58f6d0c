"""A Consul client does not join, for each fault of its identity and of its gossip key in turn.

Each fault is seen on the client's host, and some also from a laptop or without root.
"""

from harness.api import wait
from harness.follow import follow
from harness.report import expect, unmentioned
from harness.stages import Broken, Claim, Healthy
from kit.agents import single
from kit.joining import KEY, OTHER_KEY, addresses_of, consul_worker, encrypt, leave, wait_alive

FOLLOWS = ["agent-identity-taken", "agent-region-mismatch", "gossip-key-mismatch"]
KEYRING = "/run/consul/serf/local.keyring"
KEYS, RIGHT_KEY = [KEY, OTHER_KEY], encrypt(KEY)
JSON_LOG = 'log_json = true\nlog_file = "/run/consul.log"\n'
UNDECRYPTED = "no installed keys could decrypt"


def lists_unreadable_files(operator):
    gaps = operator.report("doctor").body["not_checked"]
    expect(not unmentioned(gaps, [KEYRING, "log", "root"]), f"not checked: {gaps}")


def quotes_only_on_request(operator):
    said = {use: operator.run("nclu", "doctor", "--logs", use).stdout for use in ("auto", "always")}
    expect("[WARN]" in said["always"] and "[WARN]" not in said["auto"], str(said))
    unread = operator.report("doctor", "--logs", "never").body
    expect(unmentioned(unread, ["could decrypt"]), "--logs never has read the log")


def play(cluster):
    server = single(cluster, consul=RIGHT_KEY)
    worker, laptop = cluster.host("worker-1"), cluster.host("laptop")
    worker.env["NOMAD_ADDR"] = server.nomad.url
    laptop.env |= addresses_of(server, worker)
    on_server = addresses_of(server, server)

    def not_joined(*mentions, **options):
        return Broken(worker, rule="agent-not-joined", mentions=mentions, secrets=KEYS, **options)

    def join():
        follow(worker, blanks={"<GOSSIP_KEY>": KEY})
        wait_alive(server, worker)

    consul_worker(worker, server, RIGHT_KEY + JSON_LOG + 'datacenter = "west"', "wrong datacenter")
    yield not_joined("agent-region-mismatch", "west", "dc1", "consul.hcl:")
    yield not_joined("agent-region-mismatch", env=on_server)
    yield Broken(laptop, rule="agent-not-joined", mentions=["run nclu on worker-1"])
    join()

    taken = server.path("/run/consul/node-id").read_text()
    leave(worker)
    worker.write("/run/consul/node-id", taken)
    consul_worker(worker, server, RIGHT_KEY, "conflicting node ID")
    yield not_joined("agent-identity-taken", "/run/consul/node-id", server.name)
    join()

    leave(worker)
    consul_worker(worker, server, "", "encryption is not configured")
    yield not_joined("gossip-key-mismatch", "no encrypt")
    join()
    leave(worker)
    consul_worker(worker, server, encrypt(OTHER_KEY), UNDECRYPTED)
    yield not_joined("gossip-key-mismatch", "another gossip key", "consul.hcl:")
    join()

    # The operator corrects the key, but the keyring keeps the first.
    leave(worker)
    consul_worker(worker, server, encrypt(OTHER_KEY), UNDECRYPTED)
    consul_worker(worker, server, RIGHT_KEY, UNDECRYPTED)
    yield not_joined("gossip-key-mismatch", KEYRING, "ignores encrypt")
    yield Claim(worker, quotes_only_on_request, secrets=KEYS)
    yield not_joined(worker.name, root=False)
    yield Claim(worker, lists_unreadable_files, root=False)
    join()
    yield Healthy(worker, secrets=KEYS)
    yield Healthy(laptop)

    # The agent comes back with a new ID before the others miss it, so its old ID keeps the name.
    old_id = worker.path("/run/consul/node-id").read_text()
    consul_worker(worker, server, RIGHT_KEY, "is reserved by node", fresh=True)
    mentions = ["agent-identity-taken", old_id]
    yield Broken(worker, rule="agent-identity-differs", mentions=mentions)
    yield Broken(laptop, rule="agent-identity-differs", mentions=["worker-1", old_id])
    join()
    new_id = worker.path("/run/consul/node-id").read_text()
    wait("the new ID is listed", lambda: new_id in str(server.consul.get("/v1/catalog/nodes")))
    yield Healthy(worker)

    twin = cluster.host("worker-2")
    twin.env["NOMAD_ADDR"] = server.nomad.url
    consul_worker(twin, server, RIGHT_KEY + 'node_name = "worker-1"', "name conflicts")
    yield Broken(twin, rule="agent-identity-taken", mentions=["node_name", worker.ip])
    follow(twin)
    wait_alive(server, worker, twin)
    yield Healthy(twin)
