"""Where the studio listens, under which names and path it is reached, and who logs in."""

import ipaddress
import re
from dataclasses import dataclass
from urllib.parse import urlsplit

from csm_core.errors import InputError

# These names are reserved for this machine, so no outside site can serve its pages under them.
THIS_MACHINE = re.compile(
    r"""
    ( localhost | 127(\.\d+){3} | \[::1\] | host\.(docker|containers)\.internal )
    (:\d+)?  # a port
    """,
    re.VERBOSE,
)
#: Matches a name with or without a port, such as "studio.example" or "[::1]:7860".
HOST = re.compile(r"(?P<name>[\w.-]+|\[[0-9a-f:]+\])(:\d+)?")


@dataclass(frozen=True)
class Address:
    """Holds the options that say who can reach a server, checked and in a normal form."""

    host: str = "127.0.0.1"
    port: int | None = None  # by default, the first free one from 7860
    share: bool = False  # whether Gradio also opens a public link
    login: tuple[str, str] | None = None  # the user and the password
    root_path: str = ""  # the URL path under which a proxy serves the studio, such as "/csm"
    allowed_hosts: tuple[str, ...] = ()  # each NAME or NAME:PORT
    as_owner: bool = False  # whether whoever logs in gets the owner's own workspace

    def __post_init__(self) -> None:
        if self.as_owner and not self.login:
            raise InputError("--as-owner opens your own workspace to others, so it needs --auth.")
        object.__setattr__(self, "root_path", _normal_root_path(self.root_path))
        object.__setattr__(self, "allowed_hosts", tuple(map(_normal_host, self.allowed_hosts)))

    @property
    def local(self) -> bool:
        """Whether only this machine can reach the server."""
        try:
            is_loopback = ipaddress.ip_address(self.host.strip("[]")).is_loopback
        except ValueError:
            is_loopback = self.host == "localhost"
        return is_loopback and not self.share

    @property
    def has_visitors(self) -> bool:
        """Whether people elsewhere can use the server without a login."""
        return not (self.local or self.login)

    def allows(self, host: str) -> bool:
        """Tell whether --allow-host names this host. A name with no port stands for all ports."""
        match = HOST.fullmatch(host.lower())
        if not match:
            return False
        return match[0] in self.allowed_hosts or match["name"] in self.allowed_hosts

    def knows(self, host: str) -> bool:
        """Tell whether this host is a name of this machine, or one that --allow-host names."""
        return bool(THIS_MACHINE.fullmatch(host.lower())) or self.allows(host)

    def unusable(self) -> InputError:
        """Return the error to raise when the server can't listen at this address."""
        return InputError(
            f"Can't listen on {self.host}, port {self.port or 'from 7860'}: it is in use, "
            "or not an address of this machine. Choose another with --host or --port."
        )


def login_of(auth: str | None) -> tuple[str, str] | None:
    """Split the value of --auth into the user and the password, if that option is given."""
    if auth is None:
        return None
    user, _, password = auth.partition(":")
    if not (user and password):
        raise InputError("Give --auth as USER:PASSWORD.")
    return user, password


def _normal_root_path(given: str) -> str:
    """Return the path as "/csm", or "" for the root. People may paste a whole address."""
    path = urlsplit(given).path.strip("/")
    if not re.fullmatch(r"[\w.~/-]*", path, re.ASCII):
        raise InputError("Give --root-path as a plain path, such as /csm.")
    return f"/{path}" if path else ""


def _normal_host(given: str) -> str:
    """Return NAME or NAME:PORT in lower case. People may paste a whole address."""
    host = re.sub("^https?://", "", given.lower()).rstrip("/")
    if not HOST.fullmatch(host):
        raise InputError("Give each --allow-host as NAME or NAME:PORT, such as studio.example.")
    return host
