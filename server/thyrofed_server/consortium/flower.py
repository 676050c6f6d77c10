"""What the server takes from Flower's private modules, which change with each release."""

import os
from typing import TYPE_CHECKING

from flwr.common.constant import (
    NOOP_ACCOUNT_NAME,
    NOOP_FLWR_AID,
    SUPERLINK_NODE_ID,
    SYSTEM_TIME_TOLERANCE,
    TIMESTAMP_HEADER,
    TIMESTAMP_TOLERANCE,
)
from flwr.proto.fleet_pb2 import ActivateNodeRequest, PullMessagesRequest, PushMessagesRequest
from flwr.proto.message_pb2 import (
    PullObjectRequest,
    PullObjectResponse,
    PushObjectRequest,
    PushObjectResponse,
)
from flwr.proto.node_pb2 import Node
from flwr.proto.runtime_pb2 import (
    GetNodesRequest,
    GetNodesResponse,
    PullAppMessagesRequest,
    PullAppMessagesResponse,
    PushAppMessagesRequest,
    PushAppMessagesResponse,
)
from flwr.supercore.constant import (
    FLEET_HTTP_PUBLIC_KEY_HEADER,
    FLEET_HTTP_SIGNATURE_HEADER,
    NOOP_FEDERATION_ID,
    TASK_TOKEN_HEADER,
    NodeStatus,
    TaskType,
)
from flwr.supercore.primitives.asymmetric import bytes_to_public_key, verify_signature
from flwr.supercore.protobuf.constants import PROTOBUF_MEDIA_TYPE

if TYPE_CHECKING:
    from fastapi import FastAPI
    from flwr.server.superlink.linkstate.in_memory_linkstate import InMemoryLinkState

__all__ = [
    "FLEET_HTTP_PUBLIC_KEY_HEADER",
    "FLEET_HTTP_SIGNATURE_HEADER",
    "NOOP_ACCOUNT_NAME",
    "NOOP_FEDERATION_ID",
    "NOOP_FLWR_AID",
    "PROTOBUF_MEDIA_TYPE",
    "SUPERLINK_NODE_ID",
    "SYSTEM_TIME_TOLERANCE",
    "TASK_TOKEN_HEADER",
    "TIMESTAMP_HEADER",
    "TIMESTAMP_TOLERANCE",
    "ActivateNodeRequest",
    "GetNodesRequest",
    "GetNodesResponse",
    "InMemoryLinkState",
    "Node",
    "NodeStatus",
    "PullAppMessagesRequest",
    "PullAppMessagesResponse",
    "PullMessagesRequest",
    "PullObjectRequest",
    "PullObjectResponse",
    "PushAppMessagesRequest",
    "PushAppMessagesResponse",
    "PushMessagesRequest",
    "PushObjectRequest",
    "PushObjectResponse",
    "TaskType",
    "bytes_to_public_key",
    "superlink_app",
    "verify_signature",
]


def superlink_app() -> "tuple[FastAPI, InMemoryLinkState]":
    """The application that `flower-superlink` serves, with node authentication on and its state in memory.

    Made without a configuration, it starts no SuperExec, so nothing can make it execute an app bundle.
    """
    from flwr.superlink.main import create_app  # over a second, which only `server start` needs to spend

    for setting in ("FLWR_DATABASE", "FLWR_OIDC_ENABLED", "FLWR_ENABLE_EVENT_LOG"):
        os.environ.pop(setting, None)
    app = create_app()
    app.state.enable_supernode_auth = True
    # Each layer costs every request most of a millisecond. These serve the Control API, which neither port
    # passes on, and an event log that is off.
    idle = ("Control", "FleetEventLog")
    app.user_middleware = [
        x for x in app.user_middleware if not getattr(x.cls, "__name__", "").startswith(idle)
    ]
    return app, app.state.linkstate_factory.state()
