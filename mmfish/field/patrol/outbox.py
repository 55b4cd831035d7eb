"""Sending stored events to a webhook, from a thread that detection never waits for."""

import base64
import logging
import sqlite3
import threading
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit

import requests

from mmfish.errors import InputError
from mmfish.field.patrol.log import PatrolLog, public

LOG = logging.getLogger(__name__)
_TIMEOUT_S, _FIRST_RETRY_S, _LAST_RETRY_S = 10.0, 0.5, 30.0


def check_address(address: str) -> None:
    """No message shows it, since its path may be its password."""
    try:
        is_web = urlsplit(address).scheme in ("http", "https") and requests.Request("POST", address).prepare()
    except (requests.RequestException, ValueError):
        is_web = False
    if not is_web:
        raise InputError("--webhook takes an address that starts with http:// or https://")


class Outbox:
    """``prepare`` may complete events before they go, and returns those that are ready."""

    def __init__(self, path: Path, address: str, prepare: Callable[[PatrolLog, list], list]) -> None:
        self._path, self._address, self._prepare = path, address, prepare
        self._news, self._closing, self._complaint = threading.Event(), False, ""
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._thread.start()

    def notify(self) -> None:
        self._news.set()

    def close(self, seconds: float) -> None:
        """One last try. What stays unsent goes with the next run."""
        self._closing = True
        self._news.set()
        self._thread.join(seconds)

    def _complain(self, cause: str) -> None:
        if cause != self._complaint:
            LOG.warning("The webhook %s. Events wait in the outbox.", cause)
        self._complaint = cause

    def _post(self, log: PatrolLog, event: sqlite3.Row) -> None:
        body = {**public(event), "picture_jpeg_base64": base64.b64encode(log.picture(event["id"])).decode()}
        # After a redirect, the request would be a GET without the event.
        with requests.post(
            self._address, json=body, headers={"Idempotency-Key": event["id"]},
            timeout=_TIMEOUT_S, allow_redirects=False, stream=True,
        ) as answer:  # fmt: skip
            if 200 <= answer.status_code < 300:
                log.mark_sent(event["id"])
            else:
                self._complain(f"answers with status {answer.status_code}")

    def _work(self) -> None:
        pause = _FIRST_RETRY_S
        while True:
            is_last, waiting = self._closing, True
            self._news.clear()
            try:
                with closing(PatrolLog(self._path)) as log:
                    for event in self._prepare(log, log.events("is_sent = 0")):
                        self._post(log, event)
                    waiting = bool(log.rows("SELECT 1 FROM events WHERE is_sent = 0 LIMIT 1"))
            except requests.RequestException as error:
                self._complain(f"cannot be reached ({type(error).__name__})")
            except InputError as error:
                self._complain(f"is not served: {error}")
            if is_last:
                return
            pause = min(2 * pause, _LAST_RETRY_S) if waiting else _FIRST_RETRY_S
            self._news.wait(pause if waiting else None)
