"""OTLP over gRPC."""

import grpc

from tierwatch_collector.auth.access import Access, Permission
from tierwatch_collector.common import metrics
from tierwatch_collector.common.errors import Refused
from tierwatch_collector.receivers.consumer import Consumer, Sender
from tierwatch_collector.receivers.limits import MAX_BODY_BYTES
from tierwatch_collector.receivers.signals import LOGS, TRACES, Signal

_CODES = {
    401: grpc.StatusCode.UNAUTHENTICATED,
    403: grpc.StatusCode.PERMISSION_DENIED,
    413: grpc.StatusCode.RESOURCE_EXHAUSTED,
    503: grpc.StatusCode.UNAVAILABLE,
}


def grpc_server(consumer: Consumer, access: Access) -> grpc.aio.Server:
    def handler(signal: Signal) -> grpc.GenericRpcHandler:
        # The request stays as bytes: the consumer decodes many at once.
        async def export(body: bytes, context: grpc.aio.ServicerContext) -> bytes:
            try:
                caller = access.check(dict(context.invocation_metadata() or ()), Permission.REPORT)
                sender = Sender(caller.agent, imported=False, **caller.bindings)
                with consumer.memory_limiter.share() as hold:
                    response = await signal.export(hold(body), consumer, sender)
            except Refused as error:
                metrics.EXPORTS_REFUSED.labels(error.status).inc()
                await context.abort(
                    _CODES.get(error.status, grpc.StatusCode.INVALID_ARGUMENT), str(error)
                )
            return response.SerializeToString()

        methods = {"Export": grpc.unary_unary_rpc_method_handler(export)}
        return grpc.method_handlers_generic_handler(signal.grpc_service, methods)

    # By default gRPC shares a port that is in use, and a second server would take half the spans.
    options = {"grpc.max_receive_message_length": MAX_BODY_BYTES, "grpc.so_reuseport": 0}
    return grpc.aio.server(handlers=[handler(TRACES), handler(LOGS)], options=list(options.items()))
