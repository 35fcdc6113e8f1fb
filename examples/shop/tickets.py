"""Calls to one event of a boxoffice service."""

import json
import os
import time
from typing import Any
from urllib.error import HTTPError
from urllib.request import Request, urlopen

EVENT_ID = os.environ["EVENT_ID"]
EVENT = f"{os.environ['BOXOFFICE_URL'].rstrip('/')}/events/{EVENT_ID}"
TOKEN = os.environ.get("BOXOFFICE_TOKEN", "")


class Refused(Exception):
    """A 4xx: nothing was changed, and asking again will not help."""

    def __init__(self, status: int, problem: Any) -> None:
        super().__init__(problem["detail"])
        self.status = status
        self.code: str = problem["code"]


def call(path: str, body: object = None, key: str | None = None) -> Any:
    """A GET, or with a body a POST. Raises OSError if no clear answer comes in three tries.

    Every call in this shop is safe to repeat: a hold has a key, and the rest need none.
    """
    data = None if body is None else json.dumps(body).encode()
    headers = {"Content-Type": "application/json", "Authorization": f"Bearer {TOKEN}"}
    request = Request(EVENT + path, data, headers | ({"Idempotency-Key": key} if key else {}))
    for _ in range(3):
        try:
            with urlopen(request, timeout=40) as reply:
                return json.load(reply)
        except OSError as error:
            if isinstance(error, HTTPError) and error.code < 500:
                raise Refused(error.code, json.load(error)) from None
            failure = error
            time.sleep(1)
    raise failure
