"""A CSI controller really is missing: its new version exits at once, and a volume is unusable.

The count of healthy controllers is below the expected one, and this time the count is right.
A raw_exec task cannot mount a volume, so after the fix the job that needs one is planned, not run.
"""

from harness.api import wait
from harness.follow import follow
from harness.stages import Broken, Healthy
from kit import csi
from kit.agents import single
from kit.csi import plugin_job, wait_counts
from kit.probes import wait_at_rest

FOLLOWS = ["task-failing", "csi-volume-not-found"]
JOB = """
    job "books" {
      datacenters = ["dc1"]

      update {
        min_healthy_time = "1s"
      }

      group "db" {
        volume "data" {
          type            = "csi"
          source          = "ledger-data"
          access_mode     = "single-node-writer"
          attachment_mode = "file-system"
        }

        task "db" {
          driver = "raw_exec"
          config {
            command = "/bin/sleep"
            args    = ["3600"]
          }
        }
      }
    }
"""


def controller(credentials):
    return plugin_job("ebs-controller", "controller", "disks", flags=["--credentials", credentials])


def play(cluster):
    host = single(cluster)
    host.write("/etc/storage/key", "not a real key\n")
    host.submit("ebs-controller", controller("/etc/storage/key"))
    host.submit("ebs-nodes", plugin_job("ebs-nodes", "node", "disks"))
    wait_counts(host, "disks", controllers="1/1", nodes="1/1")
    host.write("/etc/volumes/ledger-data.hcl", csi.volume("ledger-data", "disks"))
    host.run("nomad", "volume", "register", "/etc/volumes/ledger-data.hcl")

    def volume():
        return host.nomad.get("/v1/volume/csi/ledger-data")

    def crashed():
        allocs = host.nomad.get("/v1/job/ebs-controller/allocations")
        events = [a["TaskStates"]["plugin"]["Events"] for a in allocs if a["JobVersion"] == 1][0]
        return any(e["Type"] == "Terminated" and e["ExitCode"] == 1 for e in events)

    def blocked():
        return any(e["Status"] == "blocked" for e in host.nomad.get("/v1/job/books/evaluations"))

    host.submit("ebs-controller", controller("/etc/storage/new-key"))
    wait("the new controller has crashed", crashed)
    wait_counts(host, "disks", controllers="0/1", nodes="1/1")
    wait("the volume cannot be scheduled", lambda: not volume()["Schedulable"])
    host.submit("books", JOB)
    wait("the job that needs the volume is blocked", blocked)
    yield Broken(host, rule="csi-plugin-unhealthy", mentions=["disks", "ebs-controller"])

    host.run("nomad", "job", "stop", "-detach", "-purge", "books")
    follow(host)
    wait_counts(host, "disks", controllers="1/1", nodes="1/1")
    wait("the volume can be scheduled", lambda: volume()["Schedulable"])
    host.write("/etc/jobs/books.nomad.hcl", JOB.replace("ledger-data", "ledger-dta"))
    follow(host, args=["lint", "/etc/jobs/books.nomad.hcl"])
    plan = host.run("nomad", "job", "plan", "/etc/jobs/books.nomad.hcl", check=False)
    assert "All tasks successfully allocated" in plan.stdout, plan.stdout
    host.run("rm", "/etc/jobs/books.nomad.hcl")
    wait_at_rest(host)
    yield Healthy(host)
