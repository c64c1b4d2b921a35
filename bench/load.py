"""Two kinds of load: as fast as wrk can send, and at a fixed rate."""

import json
import re
import time
from collections.abc import Callable, Iterator
from statistics import median

from .client import CHAT, Answer, Client, Json
from .contenders import Contender
from .lab import HOST, Failed, Lab, expect
from .report import percentile

ROUNDS = 5
SCRIPT = """
wrk.method = "POST"
wrk.headers["content-type"] = "application/json"
wrk.body = io.open(os.getenv("BODY")):read("*a")
"""


def saturate(lab: Lab, requests: list[tuple[Contender, Json]], path: str = CHAT) -> dict[str, tuple[float, float]]:
    """CPU microseconds a request and requests a second, by gateway: medians of rounds in which they take turns."""
    rounds = [{who.name: run_wrk(lab, who, body, path) for who, body in requests} for _ in range(ROUNDS)]
    return {name: (median(r[name][0] for r in rounds), median(r[name][1] for r in rounds)) for name in rounds[0]}


def run_wrk(lab: Lab, contender: Contender, body: Json, path: str) -> tuple[float, float]:
    script, file = lab.write("post.lua", SCRIPT), lab.write("body.json", json.dumps(body))
    flags = ("-t1", f"-c{contender.connections}", f"-d{lab.options.seconds}s", "--timeout", "30s", "-s", script)
    target = ("-H", f"authorization: Bearer {contender.key}", f"http://{HOST}:{contender.port}{path}")
    before = contender.process.cpu_seconds()
    output = lab.run("wrk", *flags, *target, env={"BODY": str(file)})
    # Work that a gateway does after it has answered counts too.
    time.sleep(0.1)
    spent = contender.process.cpu_seconds() - before
    done = re.search(r"(\d+) requests in.*Requests/sec: *([\d.]+)", output, re.DOTALL)
    if not done or done[1] == "0" or re.search("Non-2xx|Socket errors", output):
        raise Failed(f"{contender.name} failed under load:\n{output}")
    return spent * 1e6 / int(done[1]), float(done[2])


def ticks(rate: float, seconds: float) -> Iterator[int]:
    started = time.monotonic()
    for number in range(int(rate * seconds)):
        time.sleep(max(0, started + number / rate - time.monotonic()))
        yield number


def added_ms(
    lab: Lab, contender: Contender, upstream: int, body: Json, path: str, is_right: Callable[[Answer], bool]
) -> tuple[float, float]:
    """What the gateway adds at p50 and p99. Requests take turns with direct ones, so both meet the same noise."""
    data, through, direct = json.dumps(body).encode(), contender.client(), Client(upstream)
    through.post(data, path=path)
    pairs = [
        (direct.post(data, path=path), through.post(data, path=path))
        for _ in ticks(contender.rate, 2 * lab.options.seconds)
    ]
    expect(all(is_right(answer) for _, answer in pairs), f"{contender.name} gave a wrong answer: {pairs[0][1].body!r}")
    base, times = [answer.ms for answer, _ in pairs], [answer.ms for _, answer in pairs]
    return median(times) - median(base), percentile(times, 99) - percentile(base, 99)
