"""Runs replicas on Ray Serve, which routes to them, checks their health, queues and scales.

`build` is the application for a cluster's Serve config. `local_cluster` starts a Ray of its own.
"""

import asyncio
import logging
import math
import os
import re
import time
from collections.abc import AsyncGenerator, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import ray
from ray import serve
from ray.exceptions import RayError
from ray.serve._private import replica as ray_replica
from ray.serve.config import RequestRouterConfig
from ray.serve.exceptions import BackPressureError, RayServeException
from starlette.requests import Request
from starlette.responses import Response

from csm_core import limits
from csm_core.bundled import DEFAULT_MODEL
from csm_core.errors import BusyError, CsmError, LoadError, NotReadyError
from csm_core.jobs import HEARTBEAT
from csm_core.model.device import choose_devices
from csm_core.synthesis import wire
from csm_core.synthesis.model_spec import ModelSpec
from csm_core.web.address import login_of
from csm_core.web.engine.replica import EngineCall, EventBytes, Replica
from csm_core.web.engine.routes import Routes

# Requests with the same affinity (see `EngineCall`) go to the same replica. While that is full,
# up to FALLBACK_REPLICAS of the next ones on the hash ring are tried.
ROUTER = "ray.serve.experimental.consistent_hash_router.ConsistentHashRouter"
FALLBACK_REPLICAS = 7
RECOUNT_SECONDS = 1  # The count of running replicas is cached for this long.
CALL_SECONDS = 20  # the timeout of every call to a replica, except `synthesize`
HEALTH_CHECK_SECONDS = 2
# The limit on `Front`'s concurrent requests. It is high, so that only the replicas' queue refuses.
FRONT_REQUESTS = 10_000
OBJECT_STORE_BYTES = 200_000_000
GPU_PARTS = 10_000  # Ray counts a GPU in ten-thousandths.
QUIET_LOGGING = {"enable_access_log": False, "log_level": "WARNING"}
#: Finds the message in a traceback's line such as "csm_core.errors.LoadError: No such model."
ERROR_LINE = re.compile(r"^\S+Error: (.*)", re.MULTILINE)


class Cluster:
    """Presents the replicas behind a Ray Serve handle as if they were one."""

    def __init__(self, handle: Any) -> None:
        self._handle = handle
        self._description: wire.Description | None = None  # of one replica; all are alike
        self._replica_count = 0
        self._recount_at = 0.0

    async def describe(self) -> wire.Description:
        """Describe the model, with the slots of all running replicas together."""
        if time.monotonic() > self._recount_at:
            recount_at = time.monotonic() + RECOUNT_SECONDS
            self._replica_count = await asyncio.to_thread(self._count_running_replicas)
            self._recount_at = recount_at
        replica_count = self._replica_count
        if not replica_count:
            raise NotReadyError("No replica of the engine is running.")

        description = self._description or await _result(self._handle.describe.remote())
        self._description = description
        facts = description.facts | {"slots": description.facts["slots"] * replica_count}
        return description.model_copy(update={"facts": facts})

    async def tokenizer(self) -> bytes:
        return await _result(self._handle.tokenizer.remote())

    async def encode(self, call: EngineCall) -> wire.PackedCodes | wire.PackedError:
        return await _result(self._handle.encode.remote(call))

    async def synthesize(self, call: EngineCall) -> AsyncGenerator[EventBytes, None]:
        """Yield a replica's events. Until the first arrives, yield heartbeats (empty chunks)."""
        handle = self._handle.options(stream=True, session_id=call.affinity)
        events = handle.synthesize.remote(call)
        next_event = asyncio.ensure_future(anext(events, None))
        has_begun = False
        try:
            while True:
                has_arrived, _ = await asyncio.wait([next_event], timeout=HEARTBEAT)
                if not has_arrived:
                    if not has_begun:  # A replica sends its own heartbeats. Ray's queue doesn't.
                        yield wire.json_line(wire.PackedChunk(place=1))
                    continue
                event = next_event.result()
                if not event:
                    return
                next_event = asyncio.ensure_future(anext(events, None))
                has_begun = True
                yield event
        except (RayError, RayServeException) as error:
            yield wire.PackedError.of(_as_csm_error(error))
        finally:
            _cancel(events)
            next_event.cancel()

    def _count_running_replicas(self) -> int:
        application = serve.status().applications.get(self._handle.app_name)
        if not application:
            return 0
        deployment = application.deployments.get(self._handle.deployment_name)
        return deployment.replica_states.get("RUNNING", 0) if deployment else 0


async def _result(response: Any) -> Any:
    """Wait for a replica's answer, and turn a timeout or an error of Ray's into a CsmError."""
    try:
        return await asyncio.wait_for(response, CALL_SECONDS)
    except TimeoutError:
        _cancel(response)
        raise BusyError("Every replica of the engine is busy. Try again in a moment.") from None
    except (RayError, RayServeException) as error:
        raise _as_csm_error(error) from error


def _cancel(response: Any) -> None:
    with suppress(RayError, RayServeException):  # A call that has failed raises its error again.
        response.cancel()


def _as_csm_error(error: Exception) -> CsmError:
    if isinstance(error, BackPressureError):
        return BusyError("Every replica is full, and so is their queue. Try again in a moment.")
    return NotReadyError(f"A replica of the engine has failed ({type(error).__name__}).")


def _listen_only_on_the_nodes_address() -> None:
    """Patch Serve, which would open each replica's gRPC port on all network interfaces.

    Serve has no setting for this.
    """
    add_port = ray_replica.add_port_to_grpc_server
    node_address = ray.util.get_node_ip_address()
    is_ipv6 = ":" in node_address
    host = f"[{node_address}]" if is_ipv6 else node_address

    def add_port_on_the_node(server: Any, address: str) -> Any:
        return add_port(server, address.replace("[::]", host))

    ray_replica.add_port_to_grpc_server = add_port_on_the_node


class RayReplica(Replica):
    """A replica in one of Ray's processes."""

    def __init__(self, spec: ModelSpec, slots: int) -> None:
        _listen_only_on_the_nodes_address()
        super().__init__(spec, slots=slots)


def _deploy_replicas(spec: ModelSpec, slots: int, **options: Any) -> Any:
    """Return the replicas' bound deployment. The `options` are those of `serve.deployment`."""
    router = RequestRouterConfig(
        request_router_class=ROUTER,
        request_router_kwargs={"num_fallback_replicas": FALLBACK_REPLICAS},
    )
    deployment = serve.deployment(
        RayReplica,
        name="Replica",
        max_ongoing_requests=slots,
        max_queued_requests=limits.QUEUE,
        request_router_config=router,
        health_check_period_s=HEALTH_CHECK_SECONDS,
        logging_config=QUIET_LOGGING,
        **options,
    )
    return deployment.bind(spec, slots=slots)


class Front:
    """The deployment that answers HTTP on a cluster, and passes each call to the replicas."""

    def __init__(self, handle: Any, _spec: ModelSpec) -> None:
        # The spec is an argument only so that Ray starts the front anew when the model changes.
        # Otherwise it would go on describing the old model.
        _listen_only_on_the_nodes_address()
        self._routes = Routes(Cluster(handle), login_of(os.environ.get("CSM_STUDIO_AUTH")))

    async def __call__(self, request: Request) -> Response:
        return await self._routes.answer(request)


def build(arguments: dict[str, Any]) -> Any:
    """Build the application from a Serve config's `args`: `slots`, and a ModelSpec's fields."""
    fields = {"model": DEFAULT_MODEL} | arguments
    slots = int(fields.pop("slots", limits.SLOTS))
    spec = ModelSpec(**fields)
    front = serve.deployment(
        Front, max_ongoing_requests=FRONT_REQUESTS, logging_config=QUIET_LOGGING
    )
    return front.bind(_deploy_replicas(spec, slots), spec)


@contextmanager
def local_cluster(spec: ModelSpec, count: int, slots: int | None) -> Iterator[Cluster]:
    """Run `count` replicas on a new local Ray. They share this machine's GPUs, or its cores."""
    spec.identify()  # Before Ray starts: fetch the weights once, and fail plainly on a bad name.
    best_device = choose_devices(spec.device, spec.precision)[0]
    ray.init(
        "local",
        include_dashboard=False,
        object_store_memory=OBJECT_STORE_BYTES,
        logging_level="WARNING",
    )
    try:
        resources = ray.cluster_resources()
        cores = resources.get("CPU", 0)
        gpus = resources.get("GPU", 0) if best_device.type == "cuda" else 0
        replicas_per_gpu = math.ceil(count / gpus) if gpus else 0
        # It is rounded down, so that the shares of one GPU never add up to more than 1.
        gpu_share = (GPU_PARTS // replicas_per_gpu) / GPU_PARTS if gpus else 0
        default_slots = limits.SHARED_SLOTS // 2 if replicas_per_gpu == 1 else limits.SLOTS

        logging.getLogger("ray.serve").addFilter(lambda record: record.levelno > logging.INFO)
        serve.start(proxy_location="Disabled", logging_config=QUIET_LOGGING)
        replicas = _deploy_replicas(
            spec,
            slots or default_slots,
            num_replicas=count,
            ray_actor_options={"num_cpus": cores // count, "num_gpus": gpu_share},
        )
        yield Cluster(_start(replicas))
    finally:
        ray.shutdown()


def _start(replicas: Any) -> Any:
    """Start the deployment and return its handle, or raise with the cause that a replica gave."""
    try:
        return serve.run(replicas, route_prefix=None)
    except RuntimeError as error:
        report = serve.status().applications["default"].deployments["Replica"].message
        causes = ERROR_LINE.findall(report) or [str(error)]
        raise LoadError(f"The replicas can't start. {causes[-1]}") from error
