"""Shows what a limit lets through, for clients that each have a key of their own.

    locust -f locustfile.py --headless --users 10 --run-time 30s \\
        --host http://127.0.0.1:10000 --path /api --key-header x-api-key --rate 20

A 429 is counted as "refused", apart from "allowed". It is a failure only if it has no
Retry-After, so Locust exits with 0 when every answer was a proper one.
"""

import itertools
from argparse import ArgumentParser, Namespace
from http import HTTPStatus

from locust import HttpUser, events, task

key_numbers = itertools.count(1)


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--path", default="/", help="What to ask for")
    parser.add_argument("--key-header", default="x-api-key", help="The key's header")
    parser.add_argument("--rate", type=float, default=10, help="Per client, a second")


events.init_command_line_parser.add_listener(add_arguments)


class Client(HttpUser):
    def on_start(self) -> None:
        self.options: Namespace = self.environment.parsed_options or Namespace()
        self.client.headers[self.options.key_header] = f"key-{next(key_numbers)}"

    def wait_time(self) -> float:
        return 1 / float(self.options.rate)

    @task
    def ask(self) -> None:
        with self.client.get(self.options.path, catch_response=True) as response:
            if response.status_code != HTTPStatus.TOO_MANY_REQUESTS:
                response.request_meta["name"] = "allowed"
                return
            response.request_meta["name"] = "refused"
            if "retry-after" in response.headers:
                response.success()
