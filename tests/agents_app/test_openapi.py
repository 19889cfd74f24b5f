import json

import pytest
import yaml
from django.core.files.uploadedfile import SimpleUploadedFile

from agents_app.definition.tools import ToolDefinition
from tests.support.agents import make_agent, run
from tests.support.model_server import call, say
from tests.support.pages import HTMX, markup, signed_in, words

PAGE = "/agents/fleet/openapi"
DOCUMENT = """
openapi: 3.0.3
servers: [{url: "/{version}", variables: {version: {default: v2}}}]
paths:
  /orders/{id}:
    parameters: [{$ref: "#/components/parameters/Id"}]
    get:
      operationId: orders.get
      summary: Read an order.
      parameters: [{name: full, in: query, schema: {type: boolean}}]
    patch:
      parameters: [{name: why, in: query, required: true, schema: {type: string}}]
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/Order"}}}}
  /photos:
    post: {requestBody: {content: {image/png: {}}}}
    put: {requestBody: {$ref: "elsewhere.yaml#/Photo"}}
components:
  parameters:
    Id: {name: id, in: path, schema: {type: integer, minimum: 0, exclusiveMinimum: true}}
  schemas:
    Order:
      properties:
        id: {type: integer, readOnly: true}
        due: {type: string, nullable: true, example: 2026-01-31}
        follows: {$ref: "#/components/schemas/Order"}
"""


@pytest.fixture
def agent(db, model):
    return make_agent(model, "memory = false")


def operations(api, expect=200, **body):
    return api.post("/agents/fleet/operations", body, expect)


def test_ticked_operations_become_tools_that_call_the_api(agent, model, tools):
    tools.answers["/openapi.yaml"] = DOCUMENT
    admin, form = (
        signed_in("admin"),
        {"url": f"{tools.url}/openapi.yaml", "token": "5b1e8c3a9f04d276"},
    )
    listed = words(markup(admin.post(PAGE, form, headers=HTMX)))
    ticked = {"effect:orders_get": "read", "effect:patch_orders_id": "write", "save": "yes"}

    admin.post(PAGE, form | ticked | {"tool": ["orders_get", "patch_orders_id"]}, headers=HTMX)
    model.script(
        call("orders_get", id=7, full=True),
        call("patch_orders_id", id=7, why="a b", due=None),
        call("orders_get", id=0),
        say("Done."),
    )
    agent.refresh_from_db()
    run(agent)

    assert "Read an order." in listed and "not a JSON object" in listed
    assert "elsewhere.yaml#/Photo, which is not in the document" in listed
    assert [(hit.method, hit.target, hit.body) for hit in tools.hits("/v2")] == [
        ("GET", "/v2/orders/7?full=true", None),
        ("PATCH", "/v2/orders/7?why=a%20b", {"due": None}),
    ]
    assert tools.hits("/v2")[0].headers["authorization"] == "Bearer 5b1e8c3a9f04d276"
    assert "authorization" not in tools.hits("/openapi")[0].headers


def test_an_operation_whose_id_has_no_latin_letter_is_named_by_its_path(api, agent):
    document = DOCUMENT.replace("orders.get", "注文")

    found = operations(api, document=document, base_url="https://shop.example")

    assert '"get_orders_id"' in json.dumps(found)


def test_a_file_is_read_in_json_or_yaml_as_people_save_it(agent):
    as_json = json.dumps(yaml.safe_load(DOCUMENT), indent="\t", default=str)
    for text in (DOCUMENT, as_json):
        file = SimpleUploadedFile("api", text.replace("\n", "\r\n").encode("utf-8-sig"))

        answer = signed_in("admin").post(PAGE, {"file": file, "base_url": "https://shop.example"})

        assert "GET https://shop.example/orders/{id}" in markup(answer)


def test_every_operation_of_the_consoles_own_document_is_a_valid_tool_or_says_why_not(api, agent):
    own = json.dumps(api.get("/openapi.json"))
    found = operations(api, document=own, base_url="https://console.example")["operations"]
    usable = [each["table"] for each in found if not each["problem"]]

    assert len(usable) > len(found) * 0.9
    for table in usable:
        ToolDefinition.model_validate(table)


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        ('{"swagger": "2.0"}', "Swagger 2"),
        ("<html>", "not an OpenAPI 3 document"),
        ("a: [", "not an OpenAPI document"),
        (DOCUMENT, "where the API is"),
        ("", "Give the document"),
    ],
)
def test_a_bad_document_is_refused_with_its_cause(api, agent, document, cause):
    assert cause in operations(api, 422, document=document)["detail"]


def test_a_schema_that_unfolds_without_end_is_cut_short(api, agent):
    levels = "".join(f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 30))
    bomb = f"openapi: 3.1.0\na0: &a0 x\n{levels}paths: {{/x: {{get: {{parameters: *a29}}}}}}"

    [operation] = operations(api, document=bomb, base_url="https://shop.example")["operations"]

    assert operation["problem"] == "Its schema is too large."
