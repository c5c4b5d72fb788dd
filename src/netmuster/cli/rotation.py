"""`netmuster rotate` and `netmuster keys`."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from netmuster.cli.common import Format, FormatOption, api, examples, group, seconds
from netmuster.cli.output import print_json, print_line, print_table
from netmuster.model.errors import NetmusterError

if TYPE_CHECKING:
    from netmuster.client.api import Client, Json

app = group("Replace the CA, the key that signs tokens, a host's key, or the tunnels' keys. No traffic stops.")
Save = Annotated[Path | None, typer.Option(help="Write the certificates that clients are to trust to this file.")]

_PATIENCE_SECONDS = 30
_MOST_NAMED = 5
_HOST_FIELDS = ["id", "name", "alive", "member", "version", "key_state", "key_since"]
_BACK_UP = "Take a new backup: the earlier ones lack the new key."


def keys(save: Save = None, format: FormatOption = Format.TABLE) -> None:
    """Show how old each key is, and the rotations that are under way."""
    client = api()
    found, hosts = client.call("GET", "/keys")["keys"], client.list("hosts", fields=_HOST_FIELDS)
    ca, tokens = found["ca"], found["token_key"]
    _save(ca, save)
    if format is Format.JSON:
        print_json(found | {"hosts": hosts})
        return
    state = "rotating" if ca["next"] or ca["hosts_behind"] else "valid"
    rows = [{"KEY": f"CA {ca['fingerprint'][:16]}", "SINCE": ca["since"], "STATE": state}]
    if tokens:
        state = "rotating" if tokens["former_until"] else "valid"
        rows.append({"KEY": "token key", "SINCE": tokens["since"] or "the first start", "STATE": state})
    if (tunnels := found["tunnels"])["encryption"] != "none":
        state = "rotating" if tunnels["under_way"] else "valid"
        rows.append({"KEY": "tunnel keys", "SINCE": tunnels["since"], "STATE": state})
    rows += [{"KEY": f"host {it['name']}", "SINCE": it["key_since"], "STATE": it["key_state"]} for it in hosts]
    print_table(rows)
    _print_what_is_left(ca)


@app.command(epilog=examples("netmuster rotate ca", "netmuster rotate ca --now --save ca.pem"))
def ca(
    now: Annotated[
        bool, typer.Option("--now", help="After a leak: end the old CA at once, and the join tokens that pin it.")
    ] = False,
    grace: Annotated[
        str | None,
        typer.Option(help="How long clients have to get the new ca.pem, such as 0 or 12h.", show_default="7d"),
    ] = None,
    save: Save = None,
    format: FormatOption = Format.TABLE,
) -> None:
    """Replace the CA. Hosts follow by themselves, and clients elsewhere need the new ca.pem."""
    if now and grace is not None:
        raise NetmusterError("Give either --now or --grace.")
    length = None if grace is None else 0 if grace == "0" else seconds(grace)
    if save:
        save.open("a").close()  # A path that cannot be written must not be found out afterwards.
    client = api()
    found = _rotate(client, key="ca", now=now, grace=length)["ca"]
    _save(found, save)

    def have_hosts_followed() -> bool:
        found.update(client.call("GET", "/keys")["keys"]["ca"])
        return found["in_effect"] and not any(host["alive"] and host["reports"] for host in found["hosts_behind"])

    _await(have_hosts_followed)
    if format is Format.JSON:
        print_json(found)
        return
    if not found["next"]:
        print_line(f"The CA is now {found['fingerprint'][:16]}, and the old one's key is deleted.")
    _print_what_is_left(found)
    print_line(f"Give clients on other machines the new {save or 'ca.pem from the state folder of a server'}.")
    print_line(_BACK_UP)


@app.command(epilog=examples("netmuster rotate token-key", "netmuster rotate token-key --now"))
def token_key(
    now: Annotated[bool, typer.Option("--now", help="After a leak: end every token and console session.")] = False,
    format: FormatOption = Format.TABLE,
) -> None:
    """Replace the key that signs users' tokens. Those that are out last until they expire."""
    found = _rotate(api(), key="token_key", now=now)["token_key"]
    if format is Format.JSON:
        print_json(found)
        return
    until = found["former_until"]
    print_line(f"Tokens are signed with a new key. Earlier ones {f'end by {until}' if until else 'have ended'}.")
    print_line(_BACK_UP)


@app.command(epilog=examples("netmuster rotate host host2", "netmuster rotate host --all"))
def host(
    names: Annotated[list[str] | None, typer.Argument(metavar="[HOST]...", help="Hosts' names or ids.")] = None,
    every: Annotated[bool, typer.Option("--all", help="Every host that has joined.")] = False,
    now: Annotated[
        bool, typer.Option("--now", help="After a leak: revoke the key of a host that does not answer.")
    ] = False,
    revoke: Annotated[
        bool, typer.Option("--revoke", help="Revoke it unasked, as when the one that is linked may be an impostor.")
    ] = False,
    format: FormatOption = Format.TABLE,
) -> None:
    """Have hosts make new keys, WireGuard's too. The exit status is 0 only if none of their old ones counts."""
    if bool(names) == every:
        raise NetmusterError("Give either one or more HOSTs, or --all.")
    client = api()
    chosen = [client.find("hosts", name) for name in names] if names else client.list("hosts", fields="id")
    if not (ids := {each["id"] for each in chosen}):
        raise NetmusterError("No host has joined yet.")

    def states() -> "list[Json]":
        return [each for each in client.list("hosts", fields=_HOST_FIELDS) if each["id"] in ids]

    if not revoke:
        _rotate(client, key="host", host_ids=sorted(ids))
        _await(lambda: not any(it["key_state"] == "due" and it["alive"] and it["version"] for it in states()))
    left = [each["id"] for each in states() if revoke or each["key_state"] != "valid"]
    tokens = _rotate(client, key="host", host_ids=left, now=True)["join_tokens"] if (now or revoke) and left else {}
    hosts = [each | {"join_token": tokens.get(each["id"])} for each in states()]
    tunnels = client.call("GET", "/keys")["keys"]["tunnels"]
    has_tunnel_keys = tunnels["encryption"] != "none" and any(each["member"] for each in hosts)
    if has_tunnel_keys and not left:
        _await_tunnels(client, tunnels)
    if format is Format.JSON:
        print_json({"hosts": hosts, "tunnels": tunnels})
    else:
        for each in hosts:
            print(_outcome(each))
        if has_tunnel_keys:
            _print_tunnels(tunnels)
    is_tunnel_key_left = has_tunnel_keys and bool(tunnels["under_way"])
    raise typer.Exit(is_tunnel_key_left or any(each["key_state"] == "due" for each in hosts))


@app.command(epilog=examples("netmuster rotate tunnel-keys"))
def tunnel_keys(format: FormatOption = Format.TABLE) -> None:
    """Have every host make a new WireGuard key. The exit status is 0 only if the old ones are out of use."""
    client = api()
    found = client.call("POST", "/tunnel_keys/rotate")["tunnels"]
    _await_tunnels(client, found)
    if format is Format.JSON:
        print_json(found)
    else:
        _print_tunnels(found)
    raise typer.Exit(bool(found["under_way"]))


def _await_tunnels(client: "Client", tunnels: "Json") -> None:
    def is_over() -> bool:
        tunnels.update(client.call("GET", "/keys")["keys"]["tunnels"])
        return not tunnels["under_way"]

    _await(is_over)


def _print_tunnels(tunnels: "Json") -> None:
    if tunnels["under_way"]:
        print_line(" ".join(["The tunnels' rotation goes on by itself.", *tunnels["waiting_for"][:_MOST_NAMED]]))
    else:
        print_line("All tunnels have new keys.")


def _outcome(host: "Json") -> str:
    name = host["name"]
    if host["join_token"]:
        return f"The key of {name} is revoked. Start its agent with --join {host['join_token']}"
    if host["key_state"] == "revoked":
        return f"The key of {name} is revoked already. --revoke makes another token for it."
    if host["key_state"] == "valid":
        return f"{name} has a new key."
    when = "is upgraded" if not host["version"] else "can; see `host show`" if host["alive"] else "next links"
    return f"{name} will make a new key when it {when}. Until then its old one counts, unless you give --now."


def _rotate(client: "Client", **asked: object) -> "Json":
    return dict(client.call("POST", "/rotations", {"rotation": asked})["rotation"])


def _await(condition: Callable[[], bool]) -> None:
    """The servers carry on by themselves, so to give up is no error. This client's own CA file may be out of date."""
    from netmuster.client.api import Unreachable
    from netmuster.client.waiting import TimedOut, wait_for

    with suppress(TimedOut, Unreachable):
        wait_for(condition, "the hosts", _PATIENCE_SECONDS)


def _save(ca: "Json", path: Path | None) -> None:
    if path:
        path.write_text(ca["ca_file"])


def _print_what_is_left(ca: "Json") -> None:
    if ca["next"]:
        print_line(f"The CA {ca['next'][:16]} will take over by itself. First, {'; '.join(ca['waiting_for'])}.")
    if ca["hosts_behind"]:
        names = ", ".join(each["name"] for each in ca["hosts_behind"])
        print_line(f"These hosts have yet to say that they have dropped the old CA: {names}.")
