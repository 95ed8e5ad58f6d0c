"""Nothing is wrong, though many things here look like template, catalog or mesh faults.

Every job runs on the worker, so the server's own Consul agent lists none of their services.
ACLs are off, so the mesh needs no token.
"""

from harness.api import wait
from harness.stages import Healthy
from kit.agents import CONSUL_MESH, add_server, add_worker
from kit.hcl import block
from kit.jobs import IDLE, addresses, bridge, job, listen, template, web_job
from kit.mesh import answers, mesh_service, upstream
from kit.probes import (
    newest_alloc,
    passing,
    rendered,
    wait_consul_green,
    wait_deployed,
    wait_template_blocked,
)

# File name: (template text, template settings, what it must render).
TEMPLATES = {
    "optional": (
        '{{ range service "memcached" }}{{ .Address }}{{ else }}cache off{{ end }}',
        "",
        "cache off",
    ),
    "default": ('level {{ keyOrDefault "edge/log_level" "info" }}', "", "level info"),
    "guarded": (
        '{{ if keyExists "edge/banner" }}{{ key "edge/banner" }}{{ else }}plain{{ end }}',
        "",
        "plain",
    ),
    "computed": (
        '{{ range service (printf "%s-http" (env "BACKEND")) }}server {{ .Address }}{{ end }}',
        "",
        "server 10.0.0.3",
    ),
    "delimited": (
        '[[ range service "catalog-http" ]]server [[ .Address ]][[ end ]] {{ key "another/tool" }}',
        'left_delimiter  = "[["\nright_delimiter = "]]"',
        'server 10.0.0.3 {{ key "another/tool" }}',
    ),
    "commented": ('{{/* key "edge/retired" */}}nothing asked', "", "nothing asked"),
    "external": (addresses("legacy-db"), "", "server 10.0.0.2:5432"),
    "unnamed": (addresses("thumbs-app"), "", "server 10.0.0.3"),
}
EDGE = job(
    "edge",
    task=IDLE
    + block("env", 'BACKEND = "catalog"')
    + "".join(template(text, setting, file=file) for file, (text, setting, _) in TEMPLATES.items()),
)
# Traefik's Connect mode reads its routing tags from the sidecar, which must inherit them.
CONNECT_AWARE = """
    tags = [
      "traefik.enable=true",
      "traefik.consulcatalog.connect=true",
      "traefik.http.routers.wiki.rule=Host(`wiki.example`)",
    ]
"""
WIKI = job(
    "wiki", group=bridge() + mesh_service("wiki", "8080", CONNECT_AWARE), task=listen("8080")
)
INDEXER = job(
    "indexer",
    group=bridge() + mesh_service("indexer", "8080", sidecar=upstream("wiki", 9191)),
    task=listen("8080"),
)


def play(cluster):
    server = add_server(cluster, consul=CONSUL_MESH)
    worker = add_worker(cluster, consul=CONSUL_MESH)

    server.write("/run/legacy-db/index.html", "ready")
    server.start("legacy-db", "python3", "-m", "http.server", "-d", "/run/legacy-db", "5432")
    check = {"TCP": f"{server.ip}:5432", "Interval": "1s"}
    server.consul.put(
        "/v1/agent/service/register", {"Name": "legacy-db", "Port": 5432, "Check": check}
    )
    server.submit("wiki", WIKI)
    server.submit("indexer", INDEXER)
    server.submit("catalog", web_job("catalog", 'name = "${NOMAD_JOB_NAME}-http"'))
    server.submit("thumbs", web_job("thumbs"))

    # A job that never started because a key was missing, and was then abandoned.
    server.submit("pilot", job("pilot", task=IDLE + template('{{ key "pilot/settings" }}')))
    server.submit("old-site", web_job("old-site", 'name = "old-site"'))
    wait_deployed(server, "old-site", "catalog", "thumbs")
    wait_template_blocked(server, "pilot", "kv.block(pilot/settings)")
    for name in ("pilot", "old-site"):
        server.run("nomad", "job", "stop", "-detach", name)
        wait(
            f"{name} has stopped", lambda: newest_alloc(server, name)["ClientStatus"] == "complete"
        )
    wait("its service is gone", lambda: "old-site" not in server.consul.get("/v1/catalog/services"))

    wait("the outside service passes", lambda: passing(server, "legacy-db"))
    server.submit("edge", EDGE)
    wait_deployed(server, "edge", "wiki", "indexer")
    for file, (_, _, expected) in TEMPLATES.items():
        wait(f"template {file} is rendered", lambda: expected in rendered(worker, "edge", file))
    wait("the mesh carries a call", lambda: answers(worker, "indexer", 9191))
    wait_consul_green(server)
    assert "traefik.enable=true" in passing(server, "wiki", "connect")[0]["Service"]["Tags"]
    assert not any(
        name.startswith("_nomad-task-") for name in server.consul.get("/v1/agent/services")
    )
    yield Healthy(server)
    yield Healthy(worker)
