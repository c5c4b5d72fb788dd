import pytest

from netmuster.model.errors import NetmusterError
from netmuster.model.join_token import JoinToken

TOKEN = JoinToken(("https://192.0.2.1:9696",), "f" * 64, "secret")


def test_a_token_survives_being_pasted():
    assert JoinToken.parse(f" {TOKEN}\r\n") == TOKEN


def test_a_token_that_is_cut_short_anywhere_is_named_as_such():
    for length in range(len(str(TOKEN))):
        with pytest.raises(NetmusterError, match="not a whole join token"):
            JoinToken.parse(str(TOKEN)[:length])
