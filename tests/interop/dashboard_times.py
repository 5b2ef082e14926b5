"""Times the dashboard's pages in Chromium, for the benchmark `dashboard`, which passes a link."""

import sys
import time
from statistics import median

from browser import launch, visit

ROUNDS = 5
# Each with something that is there once it is drawn.
PAGES = {
    "/devices": ".spot, .node",
    "/queues": ".chart",
    "/jobs": "tbody",
    "/jobs?name=nothing": ".empty",
    "/jobs/1": ".facts",
    "/usage": "tbody",
    "/usage?by=job": "tbody",
}
PAINTED = """selector => new Promise((done) => {
    const look = () => document.querySelector(selector)
        ? requestAnimationFrame(() => setTimeout(() => done(performance.now())))
        : setTimeout(look, 2);
    look();
})"""

with launch() as chromium, visit(chromium, sys.argv[1]) as page:
    for path, selector in PAGES.items():
        times = []
        for _ in range(ROUNDS):
            # So that the server is done with the page before.
            page.goto("about:blank")
            time.sleep(0.5)
            page.goto(path, wait_until="commit")
            times.append(page.evaluate(PAINTED, selector))
        print(path, median(times))
