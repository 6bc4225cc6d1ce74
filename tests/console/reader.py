"""The console over plain HTTP, with the headers that a browser would send."""

import contextlib
import html
import re
from dataclasses import dataclass

import httpx

from evalplane_server.serving import ServerSettings, embedded
from tests.support.postgres import free_port
from tests.support.raw import Api


class Reader(httpx.Client):
    def __init__(self, url):
        super().__init__(base_url=url, timeout=60, trust_env=False, verify=False)
        self.origin = {"origin": url}
        self.token = ""

    def sign_in(self, **form):
        answer = self.post("/sign-in", data=form, headers=self.origin)
        if answer.status_code == 303:
            self.token = fields_of(self.get("/no-page").text)["token"]
        return answer

    def send_form(self, path, **form):
        return self.post(path, data={"token": self.token} | form, headers=self.origin)

    def read(self, path):
        answer = self.get(path)
        assert answer.status_code == 200, words_of(answer.text)
        return answer.text

    @property
    def session(self):
        (session,) = self.cookies.values()
        return session


@dataclass
class Console:
    url: str
    api: Api
    stack: contextlib.ExitStack

    def stranger(self):
        return self.stack.enter_context(Reader(self.url))

    def reader(self, api=None):
        reader = self.stranger()
        assert reader.sign_in(key=(api or self.api).endpoint.api_key).status_code == 303
        return reader


@contextlib.contextmanager
def serving(data_dir, database_url=None):
    address = f"127.0.0.1:{free_port()}"
    settings = ServerSettings(data_dir, http_listen=address, database_url=database_url)
    with embedded(settings) as endpoint, contextlib.ExitStack() as stack:
        yield Console(
            f"http://{address}", stack.enter_context(contextlib.closing(Api(endpoint))), stack
        )


def words_of(page):
    body = page.partition("<main")[2].partition(">")[2]
    return " ".join(html.unescape(re.sub(r"</?(ins|del|b|code)>|(<[^>]*>)", _gap, body)).split())


def _gap(tag):
    return " " if tag[2] else ""


def fields_of(page):
    return {
        name: html.unescape(value)
        for name, value in re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', page)
    }


def links_of(page):
    return [html.unescape(link) for link in re.findall(r'<a [^>]*href="(/[^"#]*)', page)]


def buttons_of(page):
    """The last part of each form's address."""
    return set(re.findall(r'action="[^"]*/([\w-]+)"', page)) - {"sign-out"}
