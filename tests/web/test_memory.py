"""Test that the process of the page returns to its size once its work is done."""

from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
import requests
from support import wait_for
from support.images import encoded, scene
from support.peptides import random_peptides
from support.servers import Server, free_ports
from support.web import web_command

ALLOWED_BYTES = 60e6


def assert_memory_returns(process, url, small, large, count):
    """Post the small body once, then the large one `count` times at once."""
    assert requests.post(url, data=small).status_code == 200
    memory = psutil.Process(process.pid).memory_info
    before = memory().rss
    with ThreadPoolExecutor(count) as pool:
        statuses = pool.map(lambda body: requests.post(url, data=body).status_code, [large] * count)
    assert set(statuses) == {200}
    wait_for(lambda: memory().rss < before + ALLOWED_BYTES, seconds=30)


def table(rows):
    return "\n".join(random_peptides(rows))


@pytest.mark.parametrize(
    ("count", "ending"), [(2, "parquet"), pytest.param(24, "tsv", marks=pytest.mark.slow)]
)
def test_the_memory_of_libraries_is_given_back(server, count, ending):
    with web_command("--url", server.grpc) as (url, process):
        route = f"{url}/api/library?format={ending}"
        assert_memory_returns(process, route, table(100), table(3000), count)


@pytest.mark.slow
def test_the_memory_of_libraries_is_given_back_by_serve():
    (port,) = free_ports(1)
    with Server("--models", "starter_intensity,starter_irt", "--web-port", port) as server:
        route = f"http://127.0.0.1:{port}/api/library"
        assert_memory_returns(server.process, route, table(100), table(3000), 4)


@pytest.mark.parametrize("route", ["picture", "detect"])
def test_the_memory_of_large_photos_is_given_back(server, route):
    small, large = (encoded(scene({}, size), "BMP") for size in [(64, 64), (3000, 2000)])
    with web_command("--url", server.grpc) as (url, process):
        assert_memory_returns(process, f"{url}/api/{route}", small, large, 8)
