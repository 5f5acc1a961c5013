"""OTLP over gRPC."""

import logging

import grpc

from tierwatch_collector.auth.access import Access, Permission
from tierwatch_collector.common.errors import Refused, TooLarge, Unavailable
from tierwatch_collector.receivers.consumer import Consumer, Sender
from tierwatch_collector.receivers.refusals import count_refusal, rpc_code, rpc_status
from tierwatch_collector.receivers.signals import LOGS, TRACES, Signal

log = logging.getLogger(__name__)

_STATUS_CODES = {code.value[0]: code for code in grpc.StatusCode}


def grpc_server(consumer: Consumer, access: Access, max_body_mib: int) -> grpc.aio.Server:
    def handler(signal: Signal) -> grpc.GenericRpcHandler:
        async def export(_: object, context: grpc.aio.ServicerContext) -> bytes:
            try:
                caller = access.check(dict(context.invocation_metadata() or ()), Permission.REPORT)
                sender = Sender(
                    caller.agent, imported=False, anonymous=not caller.role, **caller.bindings
                )
                # The request stays as bytes: the consumer decodes many at once.
                body = await _read(context, max_body_mib)
                with consumer.memory_limiter.share() as hold:
                    response = await signal.export(hold(body), consumer, sender)
            except Refused as error:
                await _refuse(context, error.status, str(error))
            except Exception:
                log.exception("Could not answer an export")
                await _refuse(context, 500, "the server failed: see its log")
            return response.SerializeToString()

        # A unary handler is never called for a message that is too large, so it could not count
        # one. On the wire, a stream of one message is the same as a unary request.
        methods = {"Export": grpc.stream_unary_rpc_method_handler(export)}
        return grpc.method_handlers_generic_handler(signal.grpc_service, methods)

    # By default gRPC shares a port that is in use, and a second server would take half the spans.
    options = {"grpc.max_receive_message_length": max_body_mib << 20, "grpc.so_reuseport": 0}
    return grpc.aio.server(handlers=[handler(TRACES), handler(LOGS)], options=list(options.items()))


async def _read(context: grpc.aio.ServicerContext, max_body_mib: int) -> bytes:
    """gRPC does not say why no message came. A sender that cancels looks like an oversized one."""
    if isinstance(body := await context.read(), bytes):
        return body
    if context.time_remaining() == 0:
        raise Unavailable("the sender hung up")
    raise TooLarge(f"the body is over {max_body_mib} MiB")


async def _refuse(context: grpc.aio.ServicerContext, http_status: int, text: str) -> None:
    count_refusal(http_status)
    details = "grpc-status-details-bin", rpc_status(http_status, text).SerializeToString()
    await context.abort(_STATUS_CODES[rpc_code(http_status)], text, (details,))
