"""Calls to a runner's HTTP port, and tokens for them."""

import json

import requests
from prometheus_client.parser import text_string_to_metric_families

from support.runner import run_cli


def new_token(runner, name, *options):
    done = run_cli("token", "create", name, "--json", *options, env={"PATCHGATE_HOME": runner.home})
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)["token"]


def revoke(runner, name):
    assert run_cli("token", "revoke", name, env={"PATCHGATE_HOME": runner.home}).returncode == 0


def port_of(address):
    return address.rpartition(":")[2]


def call(runner, path, token=None, method="GET", headers=None, **options):
    """Over TLS if the runner listens on every address."""
    secure = runner.http.startswith("0.0.0.0:")
    with requests.Session() as session:
        session.trust_env = False
        return session.request(
            method,
            f"{'https://localhost' if secure else 'http://127.0.0.1'}:{port_of(runner.http)}{path}",
            headers=({"authorization": f"Bearer {token}"} if token else {}) | (headers or {}),
            verify=str(runner.home / "tls" / "cert.pem"),
            allow_redirects=False,
            timeout=120,
            **options,
        )


def scrape(runner):
    """{(name, each label's value in the order of the labels' names): value}"""
    return {
        (sample.name, *(value for _, value in sorted(sample.labels.items()))): sample.value
        for family in text_string_to_metric_families(call(runner, "/metrics", runner.token).text)
        for sample in family.samples
    }
