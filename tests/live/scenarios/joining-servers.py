"""Two servers do not form a cluster, for each fault in turn: first Nomad's, then Consul's."""

from harness.api import wait
from harness.follow import follow
from harness.stages import Broken, Healthy
from kit.joining import (
    KEY,
    OTHER_KEY,
    OTHERS,
    OURS,
    consul_tls,
    encrypt,
    issue_certificates,
    nomad_tls,
    one_of_two_servers,
    restart,
    right_files,
    wait_logged,
)
from kit.tls import sign_again

FOLLOWS = [
    "agent-identity-taken",
    "agent-state-foreign",
    "agent-tls-refused",
    "gossip-key-mismatch",
]
UNDECRYPTED = "no installed keys could decrypt"
DATA = {"nomad": "/run/nomad/server", "consul": "/run/consul"}
CERTIFICATE = {"nomad": "global-server-nomad.pem", "consul": "dc1-server-consul-0.pem"}
KEYRING = {"nomad": "serf.keyring", "consul": "serf/local.keyring"}


class Pair:
    """The servers of one product. nclu runs on the second."""

    def __init__(self, program, first, second):
        self.program, self.first, self.second = program, first, second

    def tls(self, place="", **folders):
        if self.program == "nomad":
            return nomad_tls(f"{place or 'global'}-server", **folders)
        return consul_tls(f"{place or 'dc1'}-server", **folders)

    def start(self, host, peer, until="", key=KEY, site="", fresh=True):
        role = one_of_two_servers(self.program, host, peer, encrypt(key))
        restart(host, self.program, role + site, until, fresh)

    def start_both(self, until, first_site="", **second):
        self.second.stop(self.program)
        self.start(self.first, self.second, "EventMemberJoin", site=first_site)
        self.start(self.second, self.first, until, **second)

    def wait_formed(self):
        api = getattr(self.second, self.program)
        wait("both servers vote", lambda: len(api.get("/v1/status/peers")) == 2)
        wait("they are healthy", lambda: api.get("/v1/operator/autopilot/health")["Healthy"])

    def follow(self):
        name = "global-server" if self.program == "nomad" else "dc1-server"
        follow(self.second, blanks=right_files(self.program, name) | {"<GOSSIP_KEY>": KEY})
        self.wait_formed()

    def broken(self, rule, *mentions):
        return Broken(self.second, rule=rule, mentions=mentions, secrets=[KEY, OTHER_KEY])


def faults(pair, third, laptop):
    program, first, second = pair.program, pair.first, pair.second
    data = DATA[program]

    pair.start_both(UNDECRYPTED, key=OTHER_KEY)
    yield pair.broken("gossip-key-mismatch", "another gossip key", "raft-no-leader")
    pair.follow()

    # The operator corrects the key, but the keyring keeps the first.
    pair.start_both(UNDECRYPTED, key=OTHER_KEY)
    pair.start(second, first, UNDECRYPTED, fresh=False)
    yield pair.broken("agent-not-joined", "gossip-key-mismatch", f"{data}/{KEYRING[program]}")
    yield Broken(laptop, rule="raft-no-leader", mentions=[second.name])
    pair.follow()

    name = "name" if program == "nomad" else "node_name"
    pair.start_both("name conflicts", site=f'{name} = "{first.name}"')
    yield pair.broken("agent-identity-taken", name, first.ip)
    pair.follow()

    pair.start_both("unknown authority", pair.tls(), site=pair.tls(ca=OTHERS))
    yield pair.broken("agent-tls-refused", "ca_file", OTHERS, "raft-no-leader")
    pair.follow()

    # The second server was in a cluster with a third, and the first is new.
    first.stop(program)
    pair.start(third, second)
    pair.start(second, third)
    pair.wait_formed()
    third.stop(program)
    second.stop(program)
    pair.start_both("EventMemberJoin", fresh=False)
    wait_logged(first, program, "existing Raft peers")
    yield pair.broken("agent-state-foreign", f"{data}/raft", third.ip, "raft-no-leader")
    yield Broken(laptop, rule="agent-state-foreign", mentions=[second.name, third.ip])
    pair.follow()

    pair.start_both("is valid for", pair.tls("west"), site=pair.tls())
    yield pair.broken("agent-tls-refused", f"server.west.{program}")
    pair.follow()

    valid, expired = f"{OURS}/{CERTIFICATE[program]}", f"{OURS}/expired.pem"
    first.run("cp", valid, expired)
    sign_again(first, expired, f"{OURS}/{program}-agent-ca-key.pem", hours_left=-1)
    pair.start_both("has expired", pair.tls().replace(valid, expired), site=pair.tls())
    yield pair.broken("agent-tls-refused", "expired")
    pair.follow()


def play(cluster):
    first, second, third = (cluster.host(f"server-{number}") for number in (1, 2, 3))
    laptop = cluster.host("laptop")
    issue_certificates(first, second)
    laptop.env["NOMAD_ADDR"] = second.nomad.url
    nomad = Pair("nomad", first, second)

    nomad.start(first, second, "EventMemberJoin")
    second.write("/run/nomad/server/node-id", first.path("/run/nomad/server/node-id").read_text())
    nomad.start(second, first, f"EventMemberJoin: {first.name}", fresh=False)
    yield nomad.broken("agent-identity-taken", first.name, second.name, "node-id")
    yield Broken(laptop, rule="agent-identity-taken", mentions=[first.name, second.name])
    nomad.follow()

    yield from faults(nomad, third, laptop)
    yield Healthy(second)

    laptop.env["CONSUL_HTTP_ADDR"] = second.consul.url
    second.env["CONSUL_HTTP_ADDR"] = "127.0.0.1:8500"
    yield from faults(Pair("consul", first, second), third, laptop)
    yield Healthy(second)
