"""Replicas on Ray Serve, which routes to them, checks their health, queues and scales.

`build` is the application for a cluster's Serve config. `local_cluster` starts a Ray of its own.
"""

import asyncio
import logging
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

# A request's affinity picks its replica, and the next on the ring while that one is full.
ROUTER = "ray.serve.experimental.consistent_hash_router.ConsistentHashRouter"
FALLBACKS = 7
STATUS_SECONDS = 1  # for which a count of the replicas holds
CALL_SECONDS = 20  # that an encoding may wait for a replica
QUIET = {"enable_access_log": False, "log_level": "WARNING"}


class Cluster:
    """The replicas behind a handle, as if they were one."""

    def __init__(self, handle: Any) -> None:
        self._handle = handle
        self._described: wire.Description | None = None
        self._counted = (0.0, 0)

    async def describe(self) -> wire.Description:
        if time.monotonic() > self._counted[0]:
            self._counted = time.monotonic() + STATUS_SECONDS, await asyncio.to_thread(self._count)
        if not (replicas := self._counted[1]):
            raise NotReadyError("No replica of the engine is running.")
        self._described = one = self._described or await _result(self._handle.describe.remote())
        return one.model_copy(
            update={"facts": one.facts | {"slots": one.facts["slots"] * replicas}}
        )

    async def tokenizer(self) -> bytes:
        return await _result(self._handle.tokenizer.remote())

    async def encode(self, asked: EngineCall) -> wire.PackedCodes | wire.PackedError:
        return await _result(self._handle.encode.remote(asked))

    async def synthesize(self, asked: EngineCall) -> AsyncGenerator[EventBytes, None]:
        handle = self._handle.options(stream=True, session_id=asked.affinity)
        events = handle.synthesize.remote(asked)
        coming, has_begun = asyncio.ensure_future(anext(events, None)), False
        try:
            while True:
                if not (await asyncio.wait([coming], timeout=HEARTBEAT))[0]:
                    if not has_begun:  # a replica has a heartbeat, and Ray's queue has none
                        yield wire.json_line(wire.PackedChunk(place=1))
                elif event := coming.result():
                    coming, has_begun = asyncio.ensure_future(anext(events, None)), True
                    yield event
                else:
                    return
        except (RayError, RayServeException) as error:
            yield wire.PackedError.of(_ours(error))
        finally:
            _cancel(events)
            coming.cancel()

    def _count(self) -> int:
        application = serve.status().applications.get(self._handle.app_name)
        deployment = application and application.deployments.get(self._handle.deployment_name)
        return deployment.replica_states.get("RUNNING", 0) if deployment else 0


async def _result(response: Any) -> Any:
    try:
        return await asyncio.wait_for(response, CALL_SECONDS)
    except TimeoutError:
        _cancel(response)
        raise BusyError("Every replica of the engine is busy. Try again in a moment.") from None
    except (RayError, RayServeException) as error:
        raise _ours(error) from error


def _cancel(response: Any) -> None:
    with suppress(RayError, RayServeException):  # with which it has failed already
        response.cancel()


def _ours(error: Exception) -> CsmError:
    if isinstance(error, BackPressureError):
        return BusyError("Every replica is full, and so is their queue. Try again in a moment.")
    return NotReadyError(f"A replica of the engine has failed ({type(error).__name__}).")


def _keep_to_the_nodes_address() -> None:
    """Serve would open each replica's own port on every address, and has no setting for it."""
    add_port, address = ray_replica.add_port_to_grpc_server, ray.util.get_node_ip_address()
    host = f"[{address}]" if ":" in address else address
    ray_replica.add_port_to_grpc_server = lambda server, at: add_port(
        server, at.replace("[::]", host)
    )


class RayReplica(Replica):
    def __init__(self, spec: ModelSpec, slots: int) -> None:
        _keep_to_the_nodes_address()
        super().__init__(spec, slots=slots)


def _replicas(spec: ModelSpec, slots: int, **options: Any) -> Any:
    router = RequestRouterConfig(
        request_router_class=ROUTER, request_router_kwargs={"num_fallback_replicas": FALLBACKS}
    )
    deployment = serve.deployment(
        RayReplica,
        name="Replica",
        max_ongoing_requests=slots,
        max_queued_requests=limits.QUEUE,
        request_router_config=router,
        health_check_period_s=2,
        logging_config=QUIET,
        **options,
    )
    return deployment.bind(spec, slots=slots)


class Front:
    def __init__(self, handle: Any, _spec: ModelSpec) -> None:
        """With another spec Ray starts it anew, so that it describes the new model."""
        _keep_to_the_nodes_address()
        self._routes = Routes(Cluster(handle), login_of(os.environ.get("CSM_STUDIO_AUTH")))

    async def __call__(self, request: Request) -> Response:
        return await self._routes.answer(request)


def build(arguments: dict[str, Any]) -> Any:
    """They are `slots`, and a ModelSpec's fields."""
    given = {"model": DEFAULT_MODEL} | arguments
    slots = int(given.pop("slots", limits.SLOTS))
    front = serve.deployment(Front, max_ongoing_requests=10_000, logging_config=QUIET)
    return front.bind(_replicas(spec := ModelSpec(**given), slots), spec)


@contextmanager
def local_cluster(spec: ModelSpec, count: int, slots: int | None) -> Iterator[Cluster]:
    """They share the machine's GPUs, or else its cores."""
    spec.identify()  # so that the weights are fetched once, and a bad name is a plain error
    has_gpus = choose_devices(spec.device, spec.precision)[0].type == "cuda"
    ray.init(
        "local", include_dashboard=False, object_store_memory=200_000_000, logging_level="WARNING"
    )
    try:
        cores, gpus = (ray.cluster_resources().get(kind, 0) for kind in ("CPU", "GPU"))
        sharing = -(-count // gpus) if has_gpus and gpus else 0  # replicas on a GPU
        shares = {"num_cpus": cores // count, "num_gpus": sharing and 10_000 // sharing / 10_000}
        slots = slots or (limits.SHARED_SLOTS // 2 if sharing == 1 else limits.SLOTS)
        logging.getLogger("ray.serve").addFilter(lambda record: record.levelno > logging.INFO)
        serve.start(proxy_location="Disabled", logging_config=QUIET)
        replicas = _replicas(spec, slots, num_replicas=count, ray_actor_options=shares)
        try:
            handle = serve.run(replicas, route_prefix=None)
        except RuntimeError as error:
            said = serve.status().applications["default"].deployments["Replica"].message
            causes = re.findall(r"(?m)^\S+Error: (.*)", said) or [str(error)]
            raise LoadError(f"The replicas can't start. {causes[-1]}") from error
        yield Cluster(handle)
    finally:
        ray.shutdown()
