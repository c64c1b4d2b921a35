"""The edge's memory when idle, and for each open stream."""

import json
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from . import bodies, contenders, upstream
from .client import CHAT, Client
from .lab import Lab, expect
from .report import table, verdict

STREAMS = 5000


@contextmanager
def open_streams(port: int, count: int, padding: int = 0, key: str = "none") -> Iterator[None]:
    """Holds streams open, each of which has had its first event."""
    body = json.dumps(bodies.small(upstream.HOLD + " " * padding, stream=True)).encode()
    with ExitStack() as stack:
        for _ in range(count):
            client = Client(port, key)
            stack.callback(client.connection.close)
            client.connection.request("POST", CHAT, body, client.headers)
            response = stack.enter_context(client.connection.getresponse())
            expect(b" word0" in response.readline(), f"a stream did not begin: status {response.status}")
        yield


def measure(lab: Lab, padding: int) -> list[object]:
    cluster = contenders.cluster(lab, upstream.start(lab))
    idle = cluster.edge.kilobytes()
    with open_streams(cluster.port, STREAMS, padding):
        time.sleep(1)
        each = (cluster.edge.kilobytes() - idle) / STREAMS
    return [idle / 1024, verdict(idle / 1024, 30), each, verdict(each, 50)]


def run(lab: Lab) -> None:
    rows = []
    for request, padding in [("small", 0), ("200 KB", 200_000)]:
        with Lab(lab.options) as own:
            rows.append([request, *measure(own, padding)])
    head = ["request", "idle RSS MB", "target", "KB a stream", "target"]
    table(f"{STREAMS:,} open streams", head, rows)
