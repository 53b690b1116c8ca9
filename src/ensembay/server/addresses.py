"""Where a server listens."""

import ipaddress
import socket
from contextlib import ExitStack
from dataclasses import dataclass

from ensembay.errors import ServerError

LOOPBACK = "127.0.0.1"


@dataclass(frozen=True)
class Addresses:
    host: str = LOOPBACK
    http_port: int = 8000
    grpc_port: int = 8001
    metrics_port: int = 8002
    health_port: int | None = None

    @classmethod
    def unused(cls) -> "Addresses":
        """Three free ports on loopback."""
        with ExitStack() as stack:
            held = [stack.enter_context(socket.create_server((LOOPBACK, 0))) for _ in range(3)]
            return cls(LOOPBACK, *(listener.getsockname()[1] for listener in held))

    @property
    def triton_ports(self) -> dict[str, int]:
        return {"http": self.http_port, "grpc": self.grpc_port, "metrics": self.metrics_port}

    @property
    def ports(self) -> dict[str, int]:
        return self.triton_ports | ({"health": self.health_port} if self.health_port else {})

    @property
    def is_loopback(self) -> bool:
        return ipaddress.ip_address(socket.gethostbyname(self.host)).is_loopback

    def url(self, service: str) -> str:
        """HOST:PORT at which this machine reaches one of the `ports`."""
        return f"{LOOPBACK if self.host == '0.0.0.0' else self.host}:{self.ports[service]}"

    def require_free(self) -> None:
        with ExitStack() as stack:
            for service, port in self.ports.items():
                try:
                    stack.enter_context(socket.create_server((self.host, port)))
                except OSError as error:
                    cause = str(error.strerror).partition(" (")[0]
                    raise ServerError(
                        f"cannot listen on {self.host}:{port} ({cause}); "
                        f"choose another --{service}-port or --host"
                    ) from error
