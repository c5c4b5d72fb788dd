import pytest

from netmuster.extensions.server import BadRequest, Conflict, InvalidInput, NotAllowed, NotFound, Unavailable


@pytest.mark.parametrize(
    ("error", "status", "type"),
    [
        (BadRequest, 400, "BadRequest"),
        (InvalidInput, 400, "InvalidInput"),
        (NotAllowed, 403, "PolicyNotAuthorized"),
        (NotFound, 404, "NotFound"),
        (Conflict, 409, "Conflict"),
        (Unavailable, 503, "ServiceUnavailable"),
    ],
)
def test_public_errors_are_raised_alike(error, status, type):
    raised = [error("No."), error(message="No."), error("Mine", "No."), error(type="Mine", message="No.")]
    assert [(each.status, each.type) for each in raised] == [(status, type)] * 2 + [(status, "Mine")] * 2
    assert {str(each).removeprefix("Invalid input for operation: ") for each in raised} == {"No."}
