"""A page's WebSocket to the real ASGI application, in this process."""

from asgiref.testing import ApplicationCommunicator
from channels.testing import WebsocketCommunicator

from harness_site.asgi import application


class PageSocket(WebsocketCommunicator):
    """Channels' client, without its patch that keeps connections from returning to the pool."""

    send_input = ApplicationCommunicator.send_input
    receive_output = ApplicationCommunicator.receive_output

    def __init__(self, path, headers):
        super().__init__(application, path, headers)
