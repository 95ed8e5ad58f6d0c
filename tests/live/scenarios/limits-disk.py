"""The file system under `data_dir` is full, out of inodes, read-only or small."""

from harness.api import wait
from harness.follow import follow
from harness.stages import Broken, Healthy
from kit.agents import NOMAD_SERVER, nomad_client, single
from kit.jobs import job
from kit.joining import addresses_of, restart
from kit.limits import mount
from kit.probes import wait_all_well, wait_blocked, wait_deployed

FOLLOWS = ["data-dir-unwritable", "node-disk-small"]
RULE, SMALL = "data-dir-unwritable", "/run/small"


def play(cluster):
    host, laptop = cluster.host("node-1"), cluster.host("laptop")
    laptop.env |= addresses_of(host, host)
    for program in ("nomad", "consul"):
        mount(host, f"/run/{program}", "size=20g")
    single(cluster, consul="", host=host)
    wait_all_well(host)

    for program in ("nomad", "consul"):
        folder = f"/run/{program}"

        def remount(options, at=folder):
            host.run("mount", "-o", f"remount,{options}", at)

        def broken(state, at=folder, name=program, **options):
            mentions = [at, "data_dir", f"/etc/defaults/{name}.hcl:", state]
            return Broken(host, rule=RULE, mentions=mentions, **options)

        def fill(at=folder):
            host.run("sh", "-c", f"cat /dev/zero >{at}/backup.tar", check=False)

        def follow_and_write(unneeded="", at=folder):
            follow(host, blanks={"<UNNEEDED_PATH>": f"{at}/{unneeded}"})
            host.run("sh", "-c", f"echo works >{at}/probe && rm {at}/probe")

        remount("size=64m")
        fill()
        yield broken("is full")
        yield broken("is full", root=False)
        if program == "nomad":
            yield Broken(laptop, rule="node-disk-full", mentions=[host.name])
        follow_and_write("backup.tar")
        fill()
        host.run("truncate", "-s", "-2m", f"{folder}/backup.tar")
        yield broken("has only")
        follow_and_write("backup.tar")

        remount("size=20g,nr_inodes=300")
        host.run("sh", "-c", f"mkdir {folder}/x; cd {folder}/x; touch $(seq 300)", check=False)
        yield broken("0 free inodes")
        follow_and_write("x")
        remount("nr_inodes=100000")

        # A read-only mount on top, as in a systemd sandbox. Files that are open stay writable.
        host.run("mount", "--bind", "-o", "ro", folder, folder)
        yield broken("read-only")
        follow_and_write()
        host.run("umount", "-l", folder)

    mount(host, SMALL, "size=200m")
    settings = NOMAD_SERVER + nomad_client(host)
    restart(host, "nomad", f'data_dir = "{SMALL}/nomad"\n{settings}', "registration complete")
    host.wait_nodes(1)
    host.submit("thumbnails", job("thumbnails"))
    wait_blocked(host, "thumbnails")
    mentions = [f"at {SMALL},", "data_dir", "nomad.hcl:", "resources-exhausted"]
    yield Broken(host, rule="node-disk-small", mentions=mentions)
    yield Broken(laptop, rule="node-disk-small", mentions=[host.name, f"{SMALL}/nomad"])
    mount(host, "/run/large", "size=20g")
    follow(host, blanks={"<DIRECTORY>": "/run/large/alloc"})
    wait("the job runs", lambda: host.allocs("thumbnails"))
    wait_deployed(host, "thumbnails")
    wait_all_well(host)
    yield Healthy(host)
