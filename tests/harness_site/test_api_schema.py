"""The API's OpenAPI schema, and requests generated from it, valid and not, to every route."""

import json
import os
from collections import Counter

import pytest
import schemathesis
from django.core.wsgi import get_wsgi_application
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from ninja.openapi.schema import OpenAPISchema
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error

from agents_app.models import Alert, Approval, Run
from harness_site.api import api
from sessions_app.access.tokens import create_token
from tests.support.agents import make_agent, run
from tests.support.api import Api
from tests.support.model_server import call

EXAMPLES = int(os.environ.get("SCHEMA_EXAMPLES", "6"))


def test_no_two_shapes_share_a_name(monkeypatch):
    """The schema knows a class by its bare name, and the later of two would replace the first."""
    shapes, add = {}, OpenAPISchema.add_schema_definitions

    def add_and_compare(self, definitions):
        for name, definition in definitions.items():
            shape = sorted(definition.get("properties") or definition.get("enum", ()))
            assert shapes.setdefault(name, shape) == shape, name
        add(self, definitions)

    monkeypatch.setattr(OpenAPISchema, "add_schema_definitions", add_and_compare)
    api.get_openapi_schema()
    assert "skipped" in shapes["RunStatus"]


def test_an_operation_is_named_after_its_route():
    paths = api.get_openapi_schema()["paths"]
    ids = [operation["operationId"] for path in paths.values() for operation in path.values()]
    assert len(set(ids)) == len(ids)
    assert paths["/api/v1/agents/{name}/runs"]["post"]["operationId"] == "post_agents_name_runs"


@pytest.mark.parametrize(
    ("path", "body", "status", "code"),
    [
        ("/nowhere", {}, 404, "not_found"),
        ("/sessions", b"{", 400, "bad_request"),
        ("/sessions", None, 422, "invalid"),
        ("/sessions", {"nme": "a"}, 422, "invalid"),
        ("/sessions", b" " * 2000, 413, "too_large"),
    ],
)
def test_an_error_has_the_documented_shape(db, settings, path, body, status, code):
    settings.DATA_UPLOAD_MAX_MEMORY_SIZE = 1000
    document = api.get_openapi_schema()

    error = Api.with_role("admin").post(path, body, status)

    assert error["code"] == code
    assert sorted(error) == sorted(document["components"]["schemas"]["Error"]["required"])
    assert "default" in document["paths"]["/api/v1/sessions"]["post"]["responses"]


@pytest.mark.usefixtures("db")
@pytest.mark.slow
def test_no_request_is_a_server_error(model, tools):
    model.script(call("raise_alert", text="Look."), call("delete_volume", id="v-1"))
    run(make_agent(model, tools.fleet), "Clean up.")
    headers = {"Authorization": f"Bearer {create_token('fuzz', 'admin')}"}
    # Random names would only ever reach a 404.
    existing = {
        "name": "fleet",
        "seq": 3,
        "run_id": Run.objects.get().id,
        "approval_id": Approval.objects.get().id,
        "alert_id": Alert.objects.get().pk,
    }
    schema = schemathesis.openapi.from_dict(json.loads(json.dumps(api.get_openapi_schema())))
    schema.app = get_wsgi_application()
    statuses = Counter()

    # A stream never ends, and the other two would contact whatever address was generated.
    for found in schema.exclude(path_regex="/(stream|test|offered)$").get_all_operations():
        operation = found.ok()

        @settings(max_examples=EXAMPLES, phases=[Phase.generate])
        @given(
            st.one_of([operation.as_strategy(generation_mode=mode) for mode in GenerationMode]),
            st.integers(0, 3),
        )
        def survives(case, roll):
            if case.path_parameters and roll < 3:
                case.path_parameters |= {
                    key: existing[key] for key in existing.keys() & case.path_parameters
                }
            response = case.call_and_validate(headers=headers, checks=[not_a_server_error])
            statuses[response.status_code] += 1

        survives()

    assert statuses[200] > 40
    assert statuses[422] > 10
