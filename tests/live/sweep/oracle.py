"""Whether the cluster does its work. This asks the workloads, and never nclu."""

import time
import urllib.request
from collections.abc import Callable
from contextlib import suppress

from harness.api import wait
from harness.host import Host
from sweep.cluster import ORDERS, Reference
from sweep.files import PLACEMENT

PLACED_JOB = "smoke"
_OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Oracle:
    """Judges the cluster from now on. With `places`, it also starts a job on each node."""

    def __init__(self, reference: Reference, places: bool) -> None:
        self.reference, self.began = reference, time.time()
        self._is_submitted, self._launched = False, 0.0
        self._probes: dict[str, Callable[[], bool]] = {
            "requests": self._answers,
            "periodic job": self._has_reported,
        }
        if places:
            self._probes["placement"] = self._is_placed

    def failures(self, seconds: float = 0) -> list[str]:
        """What does not work. Waits this long for everything to work."""
        deadline = time.monotonic() + seconds
        while True:
            self.reference.tidy_catalog()
            failed = [name for name, probe in self._probes.items() if not _holds(probe)]
            if not failed or time.monotonic() > deadline:
                return failed
            time.sleep(2)

    def _pages(self, service: str, path: str = "", within: set[str] | None = None) -> list[str]:
        """What each healthy instance answers. `within` are the IDs of allocations."""
        instances = self.reference.consul.get(f"/v1/health/service/{service}?passing")
        pages = []
        for instance in (it["Service"] for it in instances):
            if within is None or any(alloc in instance["ID"] for alloc in within):
                url = f"http://{instance['Address']}:{instance['Port']}/{path}"
                with _OPENER.open(url, timeout=4) as reply:
                    pages.append(reply.read().decode().strip())
        return pages

    def _answers(self) -> bool:
        return set(self._pages("storefront", "orders")) == {ORDERS}

    def _has_reported(self) -> bool:
        def is_new(worker: Host) -> bool:
            file = worker.path("/srv/reports/latest")
            is_written = file.exists() and file.stat().st_mtime > self.began
            return is_written and file.read_text() == f"{ORDERS} EUR\n"

        if any(map(is_new, self.reference.workers)):
            return True
        if time.time() - self._launched > 10:
            self._launched = time.time()
            self.reference.nomad.put("/v1/job/report/periodic/force")
        return False

    def _is_placed(self) -> bool:
        if not self._is_submitted:
            self.reference.submit(PLACED_JOB, PLACEMENT)
            self._is_submitted = True
        allocs = {alloc["ID"] for alloc in self.reference.server.allocs(PLACED_JOB)}
        return self._pages(PLACED_JOB, "", allocs) == ["orders welcome"] * 2


def remove_placement(reference: Reference) -> None:
    def is_removed() -> bool:
        if any(job["ID"] == PLACED_JOB for job in reference.nomad.get("/v1/jobs")):
            reference.nomad.call("DELETE", f"/v1/job/{PLACED_JOB}?purge=true")
        return True

    wait("the placed job is removed", is_removed, 30)


def _holds(probe: Callable[[], bool]) -> bool:
    with suppress(OSError, RuntimeError):
        return probe()
    return False
