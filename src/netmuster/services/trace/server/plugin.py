"""The `trace` plugin, which every server has."""

from pathlib import Path

from pydantic import ValidationError

from netmuster.extensions.server import Access, Alias, Call, InvalidInput, Route, Row, ServicePlugin, Settings
from netmuster.extensions.server.values import Body
from netmuster.services.trace.server import live, pairs
from netmuster.services.trace.server.answer import Question, trace

_PARAMETERS = ("from", "to", "protocol", "port")


class TraceRequest(Body):
    trace: Question


def _trace(call: Call) -> Row:
    given = {key: call.query[key][-1] for key in _PARAMETERS if key in call.query}
    try:
        question = Question.model_validate(given, strict=False)
    except ValidationError as invalid:
        error = invalid.errors()[0]
        cause = error["msg"].removeprefix("Value error, ")
        raise InvalidInput(": ".join([*map(str, error["loc"]), f"{cause}."])) from None
    return {"trace": trace(call.tx, question).answer}


def _prepare(call: Call) -> Row:
    return live.prepare(call.tx, call.body.trace)


def _begin(call: Call) -> Row:
    return {"trace": live.begin(call.tx, call.body)}


def _show(call: Call) -> Row:
    return {"trace": live.show(call.tx, call.path["id"])}


def plugin(settings: Settings) -> ServicePlugin:
    return ServicePlugin(
        "trace",
        aliases=(Alias("netmuster-trace", "Trace", "Says why one end can or cannot reach another."),),
        routes=(
            Route(
                "GET",
                "/trace",
                _trace,
                Access.READER,
                "Follow a packet and its reply",
                parameters=_PARAMETERS,
                is_long=True,
            ),
            Route(
                "POST",
                "/trace",
                _begin,
                Access.MEMBER,
                "Trace with a real probe",
                201,
                TraceRequest,
                prepare=_prepare,
                is_long=True,
            ),
            Route("GET", "/trace/{id}", _show, Access.READER, "Show how far a live trace has got"),
        ),
        publishers=(live.PUBLISHER,),
        watchers=(("ports", pairs.on_port_change),),
        on_start=pairs.rebuild,
        loops=(live.LOOP,),
        needs=("router",),
        migrations=Path(__file__).with_name("migrations"),
    )
