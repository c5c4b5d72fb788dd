"""`netmuster token`."""

from typing import Annotated

import typer

from netmuster.cli.common import Format, FormatOption, api, group, print_json, seconds

app = group("Make the tokens with which hosts join.")


@app.command()
def create(
    admit: Annotated[bool, typer.Option("--admit", help="Also make each host that uses it a member.")] = False,
    uses: Annotated[int, typer.Option(min=1, help="How many hosts may join with it.")] = 1,
    ttl: Annotated[str, typer.Option(help="How long it lasts, such as 15m, 1h or 7d.")] = "1h",
    format: FormatOption = Format.TABLE,
) -> None:
    """Print a token for `netmuster agent --join`. It is shown only this once."""
    lifetime = seconds(ttl)
    token = api().create("join_tokens", admit=admit, uses=uses, ttl=lifetime)
    if format is Format.JSON:
        print_json(token)
    else:
        print(token["token"])
