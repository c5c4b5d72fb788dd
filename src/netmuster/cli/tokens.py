"""`netmuster token`."""

from typing import Annotated

import typer

from netmuster.cli.common import Format, FormatOption, api, examples, group, seconds
from netmuster.cli.output import print_json, print_table
from netmuster.model.errors import NetmusterError

app = group("Make, list and revoke the tokens with which hosts join and Prometheus scrapes.")


@app.command(epilog=examples("netmuster token create --admit --uses 3", "netmuster token create --metrics"))
def create(
    admit: Annotated[bool, typer.Option("--admit", help="Also make each host that uses it a member.")] = False,
    uses: Annotated[int, typer.Option(min=1, help="How many hosts may join with it.")] = 1,
    ttl: Annotated[
        str | None, typer.Option(help="How long it lasts, such as 15m or 7d.", show_default="1h; for metrics 3650d")
    ] = None,
    metrics: Annotated[bool, typer.Option("--metrics", help="Make one that reads /metrics, and no more.")] = False,
    format: FormatOption = Format.TABLE,
) -> None:
    """Print a token for `netmuster agent --join`. It is shown only this once."""
    lifetime = seconds(ttl or ("3650d" if metrics else "1h"))
    token = api().create("join_tokens", admit=admit, uses=uses, ttl=lifetime, purpose="metrics" if metrics else "join")
    if format is Format.JSON:
        print_json(token)
    else:
        print(token["token"])


@app.command("list")
def list_tokens(format: FormatOption = Format.TABLE) -> None:
    """List the tokens, without their secrets."""
    tokens = api().list("join_tokens", sort_key="created_at", sort_dir="asc")
    if format is Format.JSON:
        print_json(tokens)
    elif tokens:
        print_table(
            [
                {
                    "ID": it["id"],
                    "FOR": "join and admit" if it["admit"] else "a new key" if it["host_id"] else it["purpose"],
                    "USED": f"{it['used']} of {it['uses']}" if it["purpose"] == "join" else None,
                    "EXPIRES": it["expires_at"],
                    "STATE": it["state"],
                }
                for it in tokens
            ]
        )
    else:
        print("There are no tokens.")


@app.command(epilog=examples("netmuster token revoke 3f2a9c1e"))
def revoke(
    id: Annotated[str, typer.Argument(help="Its id from `token list`, or the start of that.")],
    format: FormatOption = Format.TABLE,
) -> None:
    """End a token. Hosts that have joined with it stay."""
    client = api()
    found = [token for token in client.list("join_tokens") if id and token["id"].startswith(id)]
    if len(found) != 1:
        which = "Several tokens' ids start" if found else "No token's id starts"
        raise NetmusterError(f"{which} with {id!r}. `netmuster token list` shows them.")
    client.delete("join_tokens", found[0]["id"])
    if format is Format.JSON:
        print_json(found[0])
    else:
        print(f"Token {found[0]['id']} is revoked.")
