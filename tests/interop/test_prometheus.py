"""The metrics, as Prometheus's own tools take them."""

import json
import re
import subprocess
from urllib.request import ProxyHandler, Request, build_opener

import pytest
from lab import REPOSITORY, until
from yarn_cluster import free_addresses

pytestmark = pytest.mark.short

TOOLS = REPOSITORY / "target/interop/prometheus/usr/bin"
MODEL = 'A100 "SXM" \\ 80'
[SCRAPE, RULES] = re.findall(
    r"```yaml\n(.*?)```", (REPOSITORY / "docs/monitoring.md").read_text(), re.DOTALL
)


def fetch(url, **headers):
    with build_opener(ProxyHandler({})).open(Request(url, headers=headers)) as answer:
        return answer.read()


@pytest.fixture
def made(lab):
    lab.config.write_text(lab.config.read_text().replace('"Example A100"', json.dumps(MODEL)))
    lab.ok("run", "--", "true")
    lab.ok("submit", "--gpus", "0.25", "--", "sleep", "600")
    return lab.json("token", "create", "--api")


def test_promtool_has_no_complaint_and_the_manual_has_every_family(made):
    text = fetch(f"{made['url']}/metrics", Authorization=f"Bearer {made['token']}")
    subprocess.run([TOOLS / "promtool", "check", "metrics"], input=text, check=True)
    documented = re.findall(r"`(allot_\w+)`", (REPOSITORY / "docs/monitoring.md").read_text())
    assert set(re.findall(r"# TYPE (\w+)", text.decode())) == set(documented)


def test_prometheus_scrapes_as_the_manual_says(lab, made):
    (lab.folder / "allot.token").write_text(made["token"] + "\n")
    (lab.folder / "rules.yml").write_text(RULES)
    settings = SCRAPE.replace("127.0.0.1:7467", made["url"].removeprefix("http://"))
    settings += "global: { scrape_interval: 1s }\nrule_files: [rules.yml]\n"
    (lab.folder / "prometheus.yml").write_text(settings)
    [address] = free_addresses(1)
    flags = ["--config.file=prometheus.yml", "--storage.tsdb.path=data"]
    server = lab.start(
        "prometheus", [TOOLS / "prometheus", *flags, f"--web.listen-address={address}"], {}
    )

    def booked():
        assert server.poll() is None
        try:
            answer = fetch(f"http://{address}/api/v1/query?query=allot_device_booked_ratio>0")
        except OSError:
            return None
        return json.loads(answer)["data"]["result"]

    [series] = until("it has scraped", booked)
    assert (series["metric"]["model"], series["value"][1]) == (MODEL, "0.25")
