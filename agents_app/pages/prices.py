"""The fields for a model's prices, on its own page and beside a budget that needs them."""

from django import forms
from django.http import HttpRequest, HttpResponse
from django.views.decorators.http import require_POST

from agents_app.access import administrator
from agents_app.definition.agent import AgentDefinition
from agents_app.models import Spend
from agents_app.setup.connecting import revision_of, save_model
from agents_app.setup.tables import shown_model
from sessions_app.errors import Invalid
from sessions_app.llm.connections import read_spec
from sessions_app.llm.cost import has_known_price
from sessions_app.llm.spec import Prices
from sessions_app.pages.forms import cleaned
from sessions_app.values import JsonObject

MAX_PRICE = 1_000_000


def _price(label: str) -> forms.FloatField:
    return forms.FloatField(label=label, required=False, min_value=0, max_value=MAX_PRICE)


class PricesForm(forms.Form):
    revision = forms.CharField(required=False)
    price_input = _price("Input price")
    price_output = _price("Output price")
    price_cache_read = _price("Cache read price")
    price_cache_write = _price("Cache write price")

    def prices(self) -> JsonObject:
        values = cleaned(self)
        typed = {key: values[f"price_{key}"] for key in Prices.model_fields}
        prices = {key: price for key, price in typed.items() if price is not None}
        if prices and not {"input", "output"} <= prices.keys():
            raise Invalid("Give both the input price and the output price.")
        return prices


@require_POST
def save(request: HttpRequest, name: str) -> HttpResponse:
    actor = administrator(request).actor
    form = PricesForm(request.POST)
    if not (prices := form.prices()):
        raise Invalid("Give the input price and the output price. A free model's are 0.")
    table = shown_model(name) | {"prices": prices}
    save_model(name, table, seen=form.cleaned_data["revision"] or None, actor=actor)
    return HttpResponse(status=204)


def unpriced_models(definition: AgentDefinition, spend: Spend) -> dict[str, str]:
    """Return the revision of each model that the agent's `cost_per_day` cannot count."""
    # A cost that is already counted, with one model, is one that its server states.
    if definition.budget.cost_per_day is None or (spend.cost and len(definition.models) == 1):
        return {}
    unpriced = (name for name in definition.models if not has_known_price(read_spec(name)))
    return {name: revision_of(name) for name in unpriced}
