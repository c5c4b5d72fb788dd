"""The log of the server and of the agent."""

import json
import logging
from contextvars import ContextVar
from datetime import UTC, datetime

request_id = ContextVar("request_id", default="")


class _Formatter(logging.Formatter):
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        fields = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname,
            "request_id": request_id.get(),
            "message": super().format(record),
        }
        fields = {key: value for key, value in fields.items() if value}
        return json.dumps(fields | {"logger": record.name}) if self._as_json else " ".join(fields.values())


def start_log(as_json: bool = False, debug: bool = False) -> None:
    """Libraries never log at debug level, where some would show tokens and passwords."""
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(as_json))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("netmuster").setLevel(logging.DEBUG if debug else logging.INFO)
