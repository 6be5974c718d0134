import pytest

from durable_agent._integrations.models import providers
from support.providers import table_for


@pytest.fixture
def known_as(monkeypatch):
    """Makes a loopback server count as a provider's own address."""

    def recognise(name, server):
        monkeypatch.setattr(providers, "PROVIDERS", table_for({name: server.url}))
        providers.providers_of.cache_clear()

    yield recognise
    providers.providers_of.cache_clear()
