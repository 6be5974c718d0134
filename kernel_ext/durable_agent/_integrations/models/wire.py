"""Rebuilds the body that was sent to the provider for a request."""

import json

from ..._core import settings
from ..._core.data import Json
from . import chat_wire, responses_wire
from .interface import Request
from .scripted import as_chat


def sent_for(request: Request, reply: Json = None) -> dict[str, Json]:
    """Return the body that was sent. `reply` is the attempt's output, if it had one.

    Our own bodies depend only on the request, because the features that a server refuses are
    recorded in the model's spec. For any other model, we assume that it sent what it was given,
    unless its reply has a `sent` field.
    """
    body: dict[str, Json]
    match request.agent.model.provider:
        case _ if isinstance(reply, dict) and reply.get("sent") is not None:
            body = json.loads(json.dumps(reply["sent"]))
        case settings.CHAT:
            body = json.loads(chat_wire.request_body(request))
        case settings.RESPONSES:
            body = json.loads(responses_wire.request_body(request))
        case "scripted":
            body = {"messages": [dict(message) for message in as_chat(request)]}
        case _:
            body = request.as_chat()
    return body
