"""A config file is edited so that the running agent would refuse to start again.

First a key is misspelled, then a brace is missing. The API shows nothing until the next restart. So
the proof is a second agent with the same flags, which exits on that file while the first agent
still answers. Last, Nomad ignores a key, another fix restarts an agent whose files are invalid,
and files that are not installed yet are incomplete.
"""

from harness.api import wait
from harness.follow import follow
from harness.host import NOMAD_BASE_FILE
from harness.stages import Broken, Healthy
from kit.agents import node, single
from kit.jobs import job, port
from kit.probes import wait_blocked, wait_running

FOLLOWS = ["config-invalid", "config-key-ignored", "config-incomplete", "host-network-missing"]
SITE, DRAFT = "/etc/nomad.d/site.hcl", "/etc/draft"
GOOD = """
    client {
      node_class    = "general"
      gc_max_allocs = 80
    }
"""


def prove_restart_would_fail(host):
    agent = ["nomad", "agent", f"-config={NOMAD_BASE_FILE}", "-config=/etc/nomad.d"]
    done = host.run("timeout", "30", *agent, check=False)
    assert done.returncode == 1 and SITE in done.stdout + done.stderr, done
    wait("the running agent is well", lambda: host.nomad.get("/v1/agent/health")["client"]["ok"])


def play(cluster):
    host = single(cluster, nomad=GOOD)
    host.submit("status-page", job("status-page"))
    wait_running(host, "status-page")

    host.write(SITE, GOOD.replace("gc_max_allocs", "gc_max_alocs"))
    prove_restart_would_fail(host)
    yield Broken(host, rule="config-invalid", mentions=[SITE, "gc_max_alocs"])
    follow(host)
    assert "gc_max_allocs = 80" in host.path(SITE).read_text()

    host.write(SITE, GOOD.replace("}", ""))
    prove_restart_would_fail(host)
    yield Broken(host, rule="config-invalid", mentions=[SITE])

    follow(host)
    wait("the agent is back", lambda: host.nomad.get("/v1/agent/health")["server"]["ok"])
    wait_running(host, "status-page")
    yield Healthy(host)

    host.write("/etc/nomad.d/zone.hcl", 'meta { zone = "b" }\n')
    yield Broken(host, args=["config"], rule="config-key-ignored", mentions=["zone.hcl", "client"])
    follow(host, args=["config"])
    wait("the node has the key", lambda: node(host, host.name)["Meta"]["zone"] == "b")

    # The restart for a missing network needs the file mended first, and an edit in JSON.
    host.write("/etc/nomad.d/zones.json", '{\n  "client": {\n    "node_clas": "a"\n  }\n}\n')
    host.write("/etc/nomad.d/zz.json", '{\n  "client": {\n    "enabled": true\n  }\n}\n')
    host.submit("mirror", job("mirror", group=port("sync", 'host_network = "private"')))
    wait_blocked(host, "mirror")
    on_job = ["doctor", "--job", "mirror"]
    mentions = ["node_clas", "nomad config validate"]
    yield Broken(host, args=on_job, rule="host-network-missing", mentions=mentions)
    follow(host, args=on_job, blanks={"<CIDR>": "10.0.0.0/24"})
    wait_running(host, "mirror")
    assert "host_network" in host.path("/etc/nomad.d/zz.json").read_text()

    draft = '{"region": "eu", "client": {"enabled": true, "nod_class": "a"}}'
    host.write(f"{DRAFT}/client.json", draft)
    offline = ["config", "--offline", "--agent=nomad", DRAFT]
    follow(host, "config-invalid", args=offline, check=False)
    follow(host, "config-incomplete", args=offline)
    host.run("nomad", "config", "validate", DRAFT)
