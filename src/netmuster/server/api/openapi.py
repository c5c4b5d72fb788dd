"""The OpenAPI document, drawn from the route table on first request."""

import re
from collections.abc import Sequence
from functools import cache
from http import HTTPStatus

from pydantic import BaseModel, Field
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue, models_json_schema
from pydantic_core import core_schema

from netmuster.extensions.server.routes import Access, Route
from netmuster.extensions.server.transaction import Row
from netmuster.model.release import VERSION
from netmuster.server.api.discovery import PREFIX


class ErrorDetail(BaseModel):
    type: str
    message: str
    detail: str


class Error(BaseModel):
    error: ErrorDetail = Field(alias="NeutronError")


class _WithoutNullDefaults(GenerateJsonSchema):
    """In our bodies a default of None means "may be left out", which is not to say that null is allowed."""

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> JsonSchemaValue:
        if schema.get("default") is None:
            return self.generate_inner(schema["schema"])
        return super().default_schema(schema)


def openapi_route(routes: Sequence[Route]) -> Route:
    document = cache(lambda: _document(routes))
    return Route("GET", "/openapi", lambda call: document(), Access.PUBLIC, "This document")


def _document(routes: Sequence[Route]) -> Row:
    replies = [route.reply() if route.reply else None for route in routes]
    models = dict.fromkeys(filter(None, [Error, *replies, *(route.body for route in routes)]))
    references, definitions = models_json_schema(
        [(model, "validation") for model in models],
        ref_template="#/components/schemas/{model}",
        schema_generator=_WithoutNullDefaults,
    )

    def content(model: type[BaseModel] | None) -> Row:
        return {"content": {"application/json": {"schema": references[model, "validation"] if model else {}}}}

    paths: dict[str, Row] = {}
    for route, reply in zip(routes, replies, strict=True):
        operation: Row = {
            "summary": route.summary,
            "parameters": _parameters(route),
            "responses": {
                str(route.status): {"description": HTTPStatus(route.status).phrase}
                | (content(reply) if route.status != HTTPStatus.NO_CONTENT else {}),
                "4XX": {"description": "Refused"} | content(Error if route.path.startswith(PREFIX) else None),
            },
        }
        if route.access is not Access.PUBLIC:
            needed = "a token" if route.access is Access.USER else f"the {route.access.value} role"
            operation |= {"description": f"Needs {needed}.", "security": [{"token": []}]}
        if route.body:
            operation["requestBody"] = {"required": True} | content(route.body)
        paths.setdefault(route.path, {})[route.method.lower()] = operation
    return {
        "openapi": "3.1.0",
        "info": {"title": "netmuster", "version": VERSION},
        "paths": paths,
        "components": {
            "schemas": definitions["$defs"],
            "securitySchemes": {"token": {"type": "apiKey", "in": "header", "name": "X-Auth-Token"}},
        },
    }


def _parameters(route: Route) -> list[Row]:
    text = {"type": "string"}
    return [
        *(
            {"name": name, "in": "path", "required": True, "schema": text}
            for name in re.findall(r"{(\w+)}", route.path)
        ),
        *(
            {"name": name, "in": "query", "schema": {"type": "array", "items": text}}
            for name in dict.fromkeys(route.parameters)
        ),
    ]
