"""`csm-studio engine`, which serves the model alone over HTTP."""

import os
import secrets
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from importlib.util import find_spec
from typing import Annotated

from csm_core.bundled import DEFAULT_MODEL, ENGINE_PORT
from csm_core.cli.options import (
    Auth,
    Device,
    Lora,
    Model,
    Precision,
    TokenizerSource,
    option,
    quieten_transformers,
)
from csm_core.cli.progress import loading
from csm_core.errors import InputError
from csm_core.web.address import Address, login_of

# These keep Ray to this machine and this user. Ray reads them as it is imported, and its
# processes inherit them.
PRIVATE_RAY_VARIABLES = {
    "RAY_USAGE_STATS_ENABLED": "0",  # collecting them would also query cloud metadata addresses
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on every system, this keeps Ray on loopback
    "RAY_AUTH_MODE": "token",  # or any user of the machine could have Ray run code
    "PYTHONWARNINGS": "ignore::DeprecationWarning",  # Ray would print these at each start
}


def engine(
    host: Annotated[str, option("host", "By default, this machine only.")] = "127.0.0.1",
    port: Annotated[int, option("port", "To listen on.", min=0, max=65535)] = ENGINE_PORT,
    auth: Auth = None,
    replicas: Annotated[
        int | None, option("replicas", "So many copies, on Ray Serve.", min=1, max=64, metavar="N")
    ] = None,
    slots: Annotated[
        int | None, option("slots", "Lines that each speaks together.", min=1, max=256, metavar="N")
    ] = None,
    model: Model = DEFAULT_MODEL,
    device: Device = "auto",
    precision: Precision = "auto",
    lora: Lora = None,
    tokenizer: TokenizerSource = None,
) -> None:
    """Serve the model alone, for `--engine` on other machines. It stores nothing."""
    address = Address(host, port, login=login_of(auth))
    if replicas and not find_spec("ray"):
        raise InputError(
            "Replicas need Ray Serve, and so Python 3.14 or older. "
            'In the clone, run `pip install ".[ray]"`.'
        )
    if replicas and device.startswith("cuda:"):
        raise InputError("Ray gives each replica its GPU. Limit them with CUDA_VISIBLE_DEVICES.")

    from csm_core.synthesis.model_spec import ModelSpec
    from csm_core.web.engine.replica import Replica
    from csm_core.web.engine.routes import Replicas
    from csm_core.web.engine.server import serve

    spec = ModelSpec(model, device, precision, lora, tokenizer)
    spec.check()
    quieten_transformers()
    if replicas:
        os.environ.update(PRIVATE_RAY_VARIABLES, RAY_AUTH_TOKEN=secrets.token_hex(32))
        from csm_core.web.engine.cluster import local_cluster

    @contextmanager
    def start_replicas() -> Iterator[Replicas]:
        """Load the model, here or on Ray, and keep it until the end of the block."""
        with ExitStack() as stack:
            running: Replicas
            with loading(model):
                if replicas:
                    running = stack.enter_context(local_cluster(spec, replicas, slots))
                else:
                    running = stack.enter_context(closing(Replica(spec, slots=slots)))
            yield running

    serve(address, start_replicas)
