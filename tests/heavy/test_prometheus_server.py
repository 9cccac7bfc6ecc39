"""A real Prometheus, on loopback, scrapes the collector and keeps every series."""

import json
import socket
import subprocess
import time
from contextlib import suppress
from urllib.parse import quote
from urllib.request import ProxyHandler, build_opener

import pytest
from prometheus_client import CollectorRegistry, start_http_server

import aggregators as ag
from aggregators.prometheus import Collector, exposition

KEYS = [None, "", "DE", 'a"\n\\', "é"]


@pytest.fixture
def monitor():
    monitor = ag.GroupBy(ag.Windowed(ag.report("regression"), "1h", lateness="5m"), by="quantile")
    for hour in range(3):
        monitor.update([0] * 5, [10 * hour + at for at in range(5)], quantile=KEYS, time=3600 * hour)
    monitor.advance(2.5 * 3600)
    return monitor


@pytest.fixture
def query(monitor, tmp_path):
    (registry := CollectorRegistry()).register(Collector(monitor))
    exporter, _ = start_http_server(0, "127.0.0.1", registry)
    target = {"job_name": "model", "static_configs": [{"targets": [f"127.0.0.1:{exporter.server_port}"]}]}
    settings = {"global": {"scrape_interval": "200ms"}, "scrape_configs": [target]}
    (tmp_path / "prometheus.yml").write_text(json.dumps(settings))
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    options = [f"--web.listen-address={address}", "--config.file=prometheus.yml", "--storage.tsdb.path=data"]

    def ask(expression):
        for _ in range(600):
            url = f"http://{address}/api/v1/query?query={quote(expression)}"
            with suppress(OSError), build_opener(ProxyHandler({})).open(url) as reply:
                if found := json.load(reply)["data"]["result"]:
                    return {each["metric"].get("key_quantile"): float(each["value"][1]) for each in found}
            time.sleep(0.1)
        raise TimeoutError(expression)

    with subprocess.Popen(["prometheus", *options], cwd=tmp_path, stderr=subprocess.DEVNULL) as server:
        yield ask
        server.terminate()
    exporter.shutdown()


def test_the_server_follows_each_groups_latest_complete_window(monitor, query):
    assert query("aggregators_mae") == {None: 10, '""': 11, "DE": 12, 'a"\n\\': 13, "é": 14}
    monitor.advance(4 * 3600)
    assert query("aggregators_mae >= 20")["DE"] == 22
    assert query("count(count_over_time(aggregators_mae[1h]))") == {None: len(KEYS)}


def test_promtool_parses_the_text(monitor):
    text = exposition(Collector(monitor, level=0.95))
    run = subprocess.run(["promtool", "check", "metrics"], input=text, capture_output=True, text=True)
    assert (run.returncode, run.stderr) == (0, "")
