"""Where the studio listens, under which names and path it is reached, and who logs in."""

import ipaddress
import re
from dataclasses import dataclass
from urllib.parse import urlsplit

from csm_core.errors import InputError

# No site can have these names point at us: browsers and resolvers keep them for this machine.
THIS_MACHINE = re.compile(
    r"(localhost|127(\.\d+){3}|\[::1\]|host\.(docker|containers)\.internal)(:\d+)?"
)
HOST = re.compile(r"([\w.-]+|\[[0-9a-f:]+\])(:\d+)?")


@dataclass(frozen=True)
class Address:
    host: str = "127.0.0.1"
    port: int | None = None
    share: bool = False
    login: tuple[str, str] | None = None
    root_path: str = ""  # under which a proxy shows the studio
    allowed_hosts: tuple[str, ...] = ()  # each NAME or NAME:PORT
    as_owner: bool = False  # whether the login has the owner's workspace

    def __post_init__(self) -> None:
        if self.as_owner and not self.login:
            raise InputError("--as-owner opens your own workspace to others, so it needs --auth.")
        # People paste whole addresses for both.
        path = urlsplit(self.root_path).path.strip("/")
        if not re.fullmatch(r"[\w.~/-]*", path, re.ASCII):
            raise InputError("Give --root-path as a plain path, such as /csm.")
        names = [re.sub("^https?://", "", name.lower()).rstrip("/") for name in self.allowed_hosts]
        if not all(map(HOST.fullmatch, names)):
            raise InputError("Give each --allow-host as NAME or NAME:PORT, such as studio.example.")
        object.__setattr__(self, "root_path", path and f"/{path}")
        object.__setattr__(self, "allowed_hosts", tuple(names))

    @property
    def local(self) -> bool:
        """Whether only this machine can reach it."""
        try:
            loopback = ipaddress.ip_address(self.host.strip("[]")).is_loopback
        except ValueError:
            loopback = self.host == "localhost"
        return loopback and not self.share

    @property
    def has_visitors(self) -> bool:
        return not (self.local or self.login)

    def allows(self, host: str) -> bool:
        """Whether --allow-host names it. A name with no port stands for all of its ports."""
        found = HOST.fullmatch(host.lower())
        return bool(found and {found[0], found[1]}.intersection(self.allowed_hosts))

    def knows(self, host: str) -> bool:
        return bool(THIS_MACHINE.fullmatch(host.lower())) or self.allows(host)

    def unusable(self) -> InputError:
        return InputError(
            f"Can't listen on {self.host}, port {self.port or 'from 7860'}: it is in use, "
            "or not an address of this machine. Choose another with --host or --port."
        )


def login_of(auth: str | None) -> tuple[str, str] | None:
    user, _, password = (auth or "").partition(":")
    if auth is not None and not (user and password):
        raise InputError("Give --auth as USER:PASSWORD.")
    return (user, password) if auth else None
