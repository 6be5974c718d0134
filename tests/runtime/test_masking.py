"""What the one rule takes for a secret, and what it leaves alone."""

import pytest

from durable_agent import tool
from durable_agent._secrets.masking import mask


@pytest.mark.parametrize(
    ("text", "secret"),
    [
        ("mysql+pymysql://app:p%40ss@db:3306/shop", "p%40ss"),
        ("redis://:short@cache", "short"),
        ("Driver={x};Uid=app;Pwd={a;b};Database=shop", "a;b"),
        ("host=db password='two words' user=app", "two words"),
        ("export API_TOKEN=a1b2c3d4e5f6a7b8", "a1b2c3d4e5f6a7b8"),
        ('password = "tr0ub4dor&3"', "tr0ub4dor&3"),
        ("Use ghp_A1b2C3d4E5f6G7h8I9j0 here.", "ghp_A1b2C3d4E5f6G7h8I9j0"),
    ],
)
def test_secret_is_known_by_its_form(text, secret):
    assert mask(text) == text.replace(secret, "[redacted]")


@pytest.mark.parametrize(
    "text",
    [
        "http://localhost:8080/users/ann@example.com",
        "postgresql://app:${PASSWORD}@db/shop",
        'password = os.environ["DB_PASSWORD"]',
        "sorted(rows, key=len)",
        "MAX_TOKENS=4096",
        "pip install sk-learn-extra-utilities",
    ],
)
def test_ordinary_text_and_code_are_left_alone(text):
    assert mask(text) == text


def test_password_that_is_an_ordinary_word_is_masked_only_after_its_name(monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", "postgres")
    assert (
        mask("postgres is up, DB_PASSWORD: postgres") == "postgres is up, DB_PASSWORD: [redacted]"
    )


def test_unsafe_call_that_would_pass_a_mask_on_waits_at_a_gate(desk):
    @tool(replay="safe")
    def read(item: str) -> str:
        return "postgresql://app:hunter2@db"

    run = desk.agent(read, *desk.tools).run("use read a\nuse send postgresql://app:[redacted]@db")
    assert (run.status, run.session.approve_all(), desk.effects) == ("waiting", [], [])
