"""What a request looked like on its way to the provider."""

import json

from .._core.data import Json
from .chat_wire import request_body
from .interface import Request
from .scripted import as_chat


def sent_for(request: Request, reply: Json = None) -> dict[str, Json]:
    if request.agent.model.provider == "scripted":
        return {"messages": as_chat(request)}
    body: dict[str, Json] = json.loads(request_body(request))
    return body
