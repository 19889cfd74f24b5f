import pytest
from django.test import Client

from sessions_app.access.tokens import ensure_owner


@pytest.fixture
def admin_browser(db):
    client = Client()
    client.force_login(ensure_owner())
    return client
