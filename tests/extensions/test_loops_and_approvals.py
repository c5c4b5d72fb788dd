"""A plugin's own loops, and changes that an outside service must agree to."""

import threading
from dataclasses import dataclass

import pytest

from netmuster.client.waiting import wait_for
from netmuster.extensions.server import Conflict, Loop, ServicePlugin


@pytest.fixture
def start(cloud, install):
    def start(**parts):
        install("netmuster.service_plugins", "own", lambda settings: ServicePlugin("own", **parts))
        cloud.start(default={"service_plugins": ["own"]})

    return start


def test_a_loop_that_raises_or_hangs_is_named_and_holds_up_no_other(cloud, start):
    freed, hangs = threading.Event(), []

    def rename(store):
        for row in store.read(lambda tx: tx.find(tx.table("network"), name="old")):
            store.write(lambda tx, row=row: tx.change("network", row["id"], {"name": "new"}))

    def failing():
        return {name: it["failure"][:11] for name, it in cloud.status()["loops"].items() if it["failure"]}

    start(
        loops=[
            Loop("hanger", lambda store: (hangs.append(1), freed.wait(60)), 0.01, patience=0.05),
            Loop("raiser", lambda store: freed.is_set() or 1 / 0, 0.01),
            Loop("renamer", rename, 0.01),
        ]
    )
    wait_for(lambda: failing() == {"hanger (own)": "It has hung", "raiser (own)": "division by"}, "both to be named")
    cloud.admin.create("networks", name="old")
    wait_for(lambda: cloud.admin.get("/networks?name=new"), "the sound loop")

    assert hangs == [1]
    freed.set()
    cloud.await_calm()


def test_a_round_that_outlasts_its_server_neither_delays_the_stop_nor_writes(cloud, start):
    began, stopped, outcomes = threading.Event(), threading.Event(), []

    def late(store):
        began.set()
        stopped.wait(60)
        with pytest.raises(Exception, match="no longer the leader") as refusal:
            store.write(outcomes.append)
        outcomes.append(refusal.typename)

    start(loops=[Loop("late", late, 0.01)])
    assert began.wait(30)
    cloud.stop()
    stopped.set()

    assert wait_for(lambda: outcomes, "the round to end") == ["Deposed"]


@dataclass
class Name:
    text: str


@dataclass
class Fee:
    text: str


def test_a_change_stands_only_if_every_approver_agrees_and_is_else_taken_back(cloud, start):
    held = []

    def approve(proposals):
        if proposals == [Fee("dear")]:
            raise Conflict("That costs too much.")
        held.extend(proposals)
        return lambda: [held.remove(each) for each in proposals]

    def propose(tx, before, after):
        tx.propose(Name(after["name"]))
        tx.propose(Fee(after["name"]))

    start(watchers=[("networks", propose)], approvers={Name: approve, Fee: approve})

    cloud.admin.create("networks", name="cheap")
    refusal = cloud.admin.request("POST", "/networks", {"network": {"name": "dear"}})

    assert (refusal.status_code, "costs too much" in refusal.text) == (409, True)
    assert ([each["name"] for each in cloud.admin.get("/networks")], held) == (["cheap"], [Name("cheap"), Fee("cheap")])
