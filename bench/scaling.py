"""Ten times the body, the conversation, the tools or the keys: how CPU and peak memory grow."""

import json
from collections.abc import Callable

from . import bodies, contenders, upstream
from .client import Client, Json
from .cluster import Cluster
from .lab import Lab, expect
from .report import table, verdict

REQUESTS = 200
Setup = tuple[Cluster, str, Json]


def start(lab: Lab, port: int, more: str = "") -> Cluster:
    """Without the encoder, whose fixed cost would hide any growth."""
    return contenders.cluster(lab, port, more, {"HF_HUB_OFFLINE": "1", "TURNYARD_CACHE_DIR": str(lab.folder / "none")})


def body(lab: Lab, port: int, kilobytes: int) -> Setup:
    return start(lab, port), "none", bodies.small(bodies.CODE * (kilobytes * 1000 // len(json.dumps(bodies.CODE))))


def conversation(lab: Lab, port: int, rounds: int) -> Setup:
    request = bodies.agent(rounds, "auto")
    request["messages"].append({"role": "user", "content": "Now fix it."})
    return start(lab, port), "none", request


def translated(lab: Lab, port: int, rounds: int) -> Setup:
    cluster = start(lab, port, '[models."acme/other"]\nprotocols = ["anthropic-messages"]\n')
    return cluster, "none", bodies.agent(rounds, "acme/other")


def tools(lab: Lab, port: int, count: int) -> Setup:
    entries = (
        f'[tools.meter_{n}]\ndescription = "Read meter {n} on floor {n % 37}."\ncommand = ["true"]\n'
        for n in range(count)
    )
    cluster = start(lab, port, f'[fast_path]\nmodel = "{bodies.MODEL}"\n{"".join(entries)}')
    return cluster, "none", bodies.small("read meter 7 on floor 7", "auto")


def keys(lab: Lab, port: int, count: int) -> Setup:
    cluster = start(lab, port, contenders.BUDGET)
    made = [cluster.key("team", f"user-{number}") for number in range(count)]
    return cluster, made[0], bodies.small()


AXES: list[tuple[str, int, Callable[[Lab, int, int], Setup]]] = [
    ("KB of body", 200, body),
    ("tool rounds in the conversation", 100, conversation),
    ("tool rounds, translated", 100, translated),
    ("tools", 500, tools),
    ("keys", 50, keys),
]


def measure(cluster: Cluster, key: str, request: Json) -> tuple[float, float]:
    """CPU microseconds a request and peak megabytes, for the edge and the classifier together."""
    client, data, roles = Client(cluster.port, key), json.dumps(request).encode(), (cluster.edge, cluster.classifier)
    client.post(data)
    before = sum(role.cpu_seconds() for role in roles)
    expect(all(client.post(data).text == upstream.TEXT for _ in range(REQUESTS)), "a wrong answer")
    spent = sum(role.cpu_seconds() for role in roles) - before
    return spent * 1e6 / REQUESTS, sum(role.kilobytes("VmHWM") for role in roles) / 1024


def run(lab: Lab) -> None:
    port, rows = upstream.start(lab), []
    for name, size, setup in AXES:
        figures = []
        for factor in (1, 10):
            with Lab(lab.options) as own:
                figures.append(measure(*setup(own, port, size * factor)))
        (cpu, peak), (more_cpu, more_peak) = figures
        growth = (more_cpu / cpu, more_peak / peak)
        rows.append([f"{size:,} {name}", cpu, growth[0], peak, growth[1], verdict(max(growth), 10)])
    table("Ten times the input", ["from", "CPU µs", "grows ×", "peak MB", "grows ×", "target"], rows)
