from tests.support.chat_server import chat  # noqa: F401
