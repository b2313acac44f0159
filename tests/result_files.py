"""Result files with known figures, as another program might write them."""

import json

QUIET = [1000, 1002, 998, 1001, 999, 1000]
NOISY = [1000, 1200, 850, 1100, 900, 1010]


def case(rates, name="a", **more):
    params = {"transport": "tcp", "strategy": "push", "ps": 1, "workers": 1, "data_mb": 128}
    repetitions = [
        {
            "mb_per_s": rate,
            "latency_us": {"p99": 1e6 / rate},
            "roles": {"ps": {"cpu_seconds_per_gb": 100 / rate}},
        }
        for rate in rates
    ]
    return {
        "name": name,
        "status": "ok",
        "verified": True,
        "repetitions": repetitions,
        **more,
        "params": {**params, **more.get("params", {})},
    }


def save(file, *cases, cpu="x", **context):
    context["hosts"] = [{"cpu": cpu}]
    file.write_text(
        json.dumps({"format": "psbench-results", "version": 1, "context": context, "cases": cases})
    )
    return file


def scaled(rates, factor):
    return [rate * factor for rate in rates]
