"""What a request looked like on its way to the provider."""

import json

from ..._core import settings
from ..._core.data import Json
from . import chat_wire, responses_wire
from .interface import Request
from .scripted import as_chat


def sent_for(request: Request, reply: Json = None) -> dict[str, Json]:
    """`reply` is the attempt's output, if it had one.

    Our own bodies follow from the request alone, since what a server refuses becomes part of the
    model's spec. Any other model is taken to have sent what it was given, unless it says otherwise.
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
