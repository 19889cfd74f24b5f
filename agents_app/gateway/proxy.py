"""Carries one request from the client to the model and back, and logs its end before showing it.

    forward -> log and judge -> send
       ^            |  ask: wait for a person, and judge again
       `------------'  deny: the model reads the refusal, and answers again

This runs as a task of its own, so a call is logged even when its client hangs up. It takes a thread
only for its transactions.
"""

import json
import logging
from dataclasses import replace

from django.http import HttpResponse, HttpResponseBase

from agents_app.gateway import holds, upstream
from agents_app.gateway.admit import Admitted, admit_again
from agents_app.gateway.client import Client, in_thread, start
from agents_app.gateway.delivery import MAX_DENIALS, Sent, answer_without_the_model
from agents_app.gateway.errors import error_response, refusal_response
from agents_app.gateway.forwarding import Forwarding
from agents_app.gateway.headers import SESSION_HEADER
from agents_app.gateway.judging import GoOn, Outcome, Send, Wait
from agents_app.gateway.recording import record_answer
from agents_app.gateway.waiting import wait_for_a_person
from sessions_app.errors import Refusal
from sessions_app.live import partial_replies
from sessions_app.values import JsonObject

logger = logging.getLogger(__name__)

QUIET_PAUSE_SECONDS = 240
"""How long a pause holds a stream before a line of text says so, which some clients need."""


class ProxiedCall:
    def __init__(self, call: Admitted, client: Client | None = None) -> None:
        self.call = call
        self.client = client or Client()
        self.client.headers[SESSION_HEADER] = call.session.name.encode().decode("latin-1")
        self.protocol = call.request.protocol
        self.writer = self.protocol.writer(call.connection.spec.model, call.request.parameters)
        self.headers: dict[str, str] = {}
        """Those of the model's latest answer that the client may have."""

    async def respond(self) -> HttpResponseBase:
        start(self.run())
        return await self.client.response()

    async def run(self) -> None:
        try:
            await self._serve()
        except Refusal as refusal:
            self._fail(refusal_response(refusal, self.protocol))
        except Exception:
            logger.exception("A call in the session %s was not logged.", self.call.session.name)
            message = "The console could not log the reply."
            self._fail(error_response(503, message, retry=True, protocol=self.protocol))
        finally:
            self.client.close()
        if self.call.held:
            await in_thread(holds.leave, self.call.held, self.call.attempt)

    async def _serve(self) -> None:
        outcome = Wait(self.call.held) if self.call.held else await self._ask_the_model()
        while outcome:
            match outcome:
                case Send(reply):
                    self._send(reply)
                    return
                case Wait(held):
                    self.call = replace(self.call, held=held)
                    outcome = await wait_for_a_person(
                        self.call, self.client, self._sent, self._keep_alive
                    )
                case GoOn(held):
                    self.call = replace(self.call, held=held)
                    outcome = None if self.client.has_hung_up else await self._go_on(outcome)

    async def _ask_the_model(self) -> Outcome | None:
        """Return None if the client has been given the answer as it came, or an error."""
        is_judged = bool(self.call.agent.definition.rules) or self.client.is_streaming
        forwarding = Forwarding(self.call, self.client, self.writer, is_judged=is_judged)
        try:
            await forwarding.run()
            answer, sent = forwarding.answer, self._sent() if is_judged else None
            outcome = await in_thread(record_answer, self.call, answer, forwarding.latency_ms, sent)
        finally:
            partial_replies.publish(self.call.session, "")
        self.headers = forwarding.headers
        if outcome:
            return outcome
        if forwarding.document and not self.client.is_streaming:
            self.client.answer(forwarding.document)
        elif forwarding.trouble or is_judged:
            self._fail(*forwarding.failure())
        else:
            self.client.send(b"".join(forwarding.ending))
        return None

    async def _go_on(self, outcome: GoOn) -> Outcome | None:
        held, unseen = outcome.held, outcome.unseen
        if unseen and self.client.is_streaming:
            self.client.send(self.writer.encode(self.writer.abandon()))
        if held.answer_seq or (unseen and self.call.denials + 1 >= MAX_DENIALS):
            answer = await in_thread(
                answer_without_the_model, self.call, held, unseen, self._sent()
            )
            return Send(answer)
        self.call = await in_thread(admit_again, self.call, unseen)
        return await self._ask_the_model()

    def _sent(self) -> Sent:
        return Sent(self.writer.earlier_text, self.writer.reply_id)

    def _keep_alive(self, waited: float) -> None:
        if self.call.request.is_streamed:
            is_for_a_call = self.call.held is not None and self.call.held.call_seq is not None
            visibly = is_for_a_call or waited > QUIET_PAUSE_SECONDS
            self.client.open_stream(self.headers)
            self.client.send(self.writer.encode(self.writer.keep_alive(visibly=visibly)))

    def _send(self, reply: JsonObject) -> None:
        if self.call.request.is_streamed:
            self.client.open_stream(self.headers)
            self.client.send(self.writer.encode(self.writer.finish(reply), is_last=True))
        else:
            headers = self.headers | {"content-type": "application/json"}
            self.client.answer(HttpResponse(json.dumps(reply), headers=headers))

    def _fail(self, response: HttpResponse, servers_own: JsonObject | None = None) -> None:
        """Answer with an error or, once a stream has begun, end that with it."""
        if self.client.is_streaming:
            events = self.writer.fail(servers_own or json.loads(response.content))
            self.client.send(upstream.without_key(self.call.connection, self.writer.encode(events)))
        else:
            self.client.answer(response)
