"""A large healthy cluster, then a job that needs a host network which no node has, then an outage.

FLEET_NODES sets the size. On two cores the default of 500 takes a minute to set up, and 5000 takes
five minutes and 7 GB.
"""

import os

from harness.report import expect
from harness.stages import Broken, Claim, Healthy
from kit.simulated.fleet import Fleet

BY_HAND = "the nodes are simulated, so they have no files to edit and no agents to start"
TWO_SCREENS = 100  # lines


def outage_fits_two_screens(operator):
    text = operator.nclu("doctor").stdout
    expect("node-down" in text, "no node-down")
    expect(text.count("\n") <= TWO_SCREENS, f"the report has {len(text.splitlines())} lines")


def play(cluster):
    fleet = Fleet(cluster, int(os.environ.get("FLEET_NODES", "500")))
    yield Healthy(fleet.server)

    fleet.block_job("ledger")
    yield Broken(fleet.server, rule="host-network-missing", mentions=["ledger", "storage"])

    fleet.lose_nodes(len(fleet.nodes) // 5)
    yield Claim(fleet.server, outage_fits_two_screens)
