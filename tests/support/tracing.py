"""Traces, for a `Client` or a `Caller`."""

from urllib.parse import urlencode

from netmuster.client.waiting import wait_for


def question(source, to, tcp=None, udp=None):
    ends = {"from": _named(source), "to": _named(to)}
    return ends | ({"protocol": "tcp" if tcp else "udp", "port": tcp or udp} if tcp or udp else {})


def trace(api, *ends, **port):
    path = f"/trace?{urlencode(question(*ends, **port))}"
    return api.get(path) if hasattr(api, "get") else api.call("GET", path)["trace"]


def live_trace(client, *ends, **port):
    id = client.call("POST", "/trace", {"trace": question(*ends, **port)})["trace"]["live"]["id"]
    wait_for(lambda: client.show("trace", id)["live"]["status"] == "DONE", "the probe")
    return client.show("trace", id)


def decider(traced):
    """The type and the id of what drops it, or None."""
    assert (traced["verdict"] == "dropped") == (traced["decided_by"] is not None)
    return traced["decided_by"] and (traced["decided_by"]["type"], traced["decided_by"]["id"])


def _named(end):
    return end if isinstance(end, str) else end["id"]
