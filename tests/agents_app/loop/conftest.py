import pytest


@pytest.fixture(params=["openai", "responses", "anthropic"])
def protocol(request):
    return request.param
