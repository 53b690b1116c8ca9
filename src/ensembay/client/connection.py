"""Send requests to Triton, with deadlines, retries and clear errors, or to the embedded engine."""

import functools
import os
import random
import re
import socket
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from copy import deepcopy
from types import TracebackType
from typing import Any, TypeVar
from urllib.parse import urlsplit

import numpy as np
import tritonclient.grpc as triton
from tritonclient.grpc.model_config_pb2 import ModelConfig
from tritonclient.grpc.service_pb2 import ModelStatistics
from tritonclient.utils import InferenceServerException

from ensembay.base.words import did_you_mean
from ensembay.client.in_process import Address, InProcessEngine
from ensembay.client.statuses import as_tritons_errors, is_retryable, parse_refusal, status_of
from ensembay.client.streaming import AnswerStream, as_triton_inputs
from ensembay.client.supervision import Restarts, open_request, supervision_of
from ensembay.errors import EnsembayError, InputError, ServerError
from ensembay.steps.stop_notices import TAKES_NOTICES
from ensembay.triton.config import max_queue_size_of, needs, parameter
from ensembay.triton.splitting import in_parts, refused_limit

Client = TypeVar("Client", bound="Connection")

_CHANNEL_OPTIONS = [
    ("grpc.max_send_message_length", triton.MAX_GRPC_MESSAGE_SIZE),
    ("grpc.max_receive_message_length", triton.MAX_GRPC_MESSAGE_SIZE),
    # gRPC's own wait before it reconnects grows to two minutes, and is shared within a process.
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
    # A name with several addresses, such as a headless Kubernetes service's, uses them all.
    ("grpc.lb_policy_name", "round_robin"),
    ("grpc.use_local_subchannel_pool", 1),
]
_CONTROL_TIMEOUT_S = 10.0
_HANG_UP_S = 1.0  # a program other than Triton closes the connection sooner than this
_DEFAULT_BATCH_ROWS = (
    1000  # rows per request if the network has no preferred batch size, as on a GPU
)
_TRITON_MESSAGES = ("Exceeds maximum queue size", "is not healthy", "Server is stopping")
_LOCAL_ADDRESS = re.compile(r"(localhost|127(\.\d+){3}|0\.0\.0\.0|\[::1?\])(:\d+)?", re.IGNORECASE)
_MAX_RESTARTS = 3  # after this many restarts during one request, that request is the likely cause


class Connection:
    """Sends requests to one Triton server, or to the embedded engine.

    A request may take `timeout` seconds. If the server is overloaded or goes away, the request is
    sent again, with growing pauses, for up to `retry_for` seconds.

    `url` is HOST:GRPC_PORT, or https://HOST:GRPC_PORT for TLS. For a proxy, `token` defaults to
    $ENSEMBAY_TOKEN, and `ca_file`, the certificate to trust, to $ENSEMBAY_CA_FILE.

    `url` may also be what `ensembay.embedded` yields. A request then runs on the calling thread,
    once and with no time limit, so that it can wait at a breakpoint.
    """

    def __init__(
        self,
        url: Address,
        *,
        timeout: float = 300.0,
        retry_for: float = 120.0,
        token: str | None = None,
        ca_file: str | os.PathLike[str] | None = None,
    ) -> None:
        self.url = url
        self.timeout = timeout
        self.retry_for = retry_for
        self._configs: dict[str, ModelConfig] = {}
        self._is_closed = False
        if not isinstance(url, str):
            return
        scheme, _, address = url.rstrip("/").rpartition("://")
        self._new_client = functools.partial(
            triton.InferenceServerClient,
            address,
            ssl=scheme.lower() == "https",
            root_certificates=ca_file or os.environ.get("ENSEMBAY_CA_FILE") or None,
            channel_args=_channel_options(address),
        )
        self._triton = self._new_client()
        token = token or os.environ.get("ENSEMBAY_TOKEN")
        self._headers = {"authorization": f"Bearer {token}"} if token else {}
        supervision = supervision_of(url)
        self._restarts, self._reword = supervision or (Restarts(), str)
        self._has_seen_server = bool(supervision)  # whether there is evidence of a server at `url`

    def close(self) -> None:
        self._is_closed = True
        if isinstance(self.url, str):
            self._triton.close()

    def __enter__(self: Client) -> Client:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self.close()

    def models(self) -> list[str]:
        """Return the names of the models that are ready."""
        if isinstance(self.url, InProcessEngine):
            return sorted(self.url.configs())
        index = self._call(self._triton.get_model_repository_index, _CONTROL_TIMEOUT_S)
        return [model.name for model in index.models if model.state == "READY"]

    def config(self, model: str) -> ModelConfig:
        """Return a model's config. It is fetched once and then cached."""
        if model not in self._configs:
            self._configs[model] = self._read_config(model)
        return self._configs[model]

    def version(self) -> str:
        """Return the version of Triton that the server runs, or "embedded"."""
        if isinstance(self.url, InProcessEngine):
            return "embedded"
        return self._call(self._triton.get_server_metadata, _CONTROL_TIMEOUT_S).version

    def statistics(self) -> dict[str, ModelStatistics]:
        """Return Triton's counts and times for each model since the server started."""
        if isinstance(self.url, InProcessEngine):
            return self.url.statistics()
        reply = self._call(self._triton.get_inference_statistics, _CONTROL_TIMEOUT_S)
        return {model.name: model for model in reply.model_stats}

    def pace(self, model: str) -> tuple[int, int]:
        """Return the rows per request and the requests in flight that keep the network busy."""
        configs = [self.config(model)]
        for config in configs:
            configs += [self.config(name) for name in needs(config)]
        network = max(configs, key=lambda config: (_is_network(config), _instances(config)))
        rows = max(network.dynamic_batching.preferred_batch_size, default=_DEFAULT_BATCH_ROWS)
        # Each instance has one request to work on and one waiting. But a request in a bounded
        # queue moves only when another arrives, or after half a second, so none is left there.
        per_instance = 1 if max_queue_size_of(network) else 2
        rows = max(min(rows, configs[0].max_batch_size), 1)
        return rows, per_instance * max(_instances(network), 1)

    def require_contract(self, model: str, inputs: Iterable[str], outputs: Iterable[str]) -> None:
        """Raise InputError if the model lacks one of these tensors."""
        config = self.config(model)
        for side, names in (("input", inputs), ("output", outputs)):
            declared = [tensor.name for tensor in getattr(config, side)]
            if missing := [name for name in names if name not in declared]:
                raise InputError(
                    f"{model} is another kind of model: it has no {side} {missing[0]!r}, "
                    f"only {', '.join(declared)}"
                )

    def infer(
        self, model: str, inputs: Mapping[str, np.ndarray], outputs: Sequence[str] = ()
    ) -> dict[str, np.ndarray]:
        """Return the named outputs, or all outputs if none is named.

        More rows than the model's batch limit are sent in parts, and their answers joined in order.
        """
        try:
            return self._infer(model, inputs, outputs)
        except EnsembayError as error:
            if "decoupled transaction policy" in str(error):
                raise InputError(f"{model} streams its answers", fix="use `stream`") from error
            if not (limit := refused_limit(model, error)):
                raise
        return in_parts(model, inputs, limit, lambda part: self._infer(model, part, outputs))

    def stream(
        self, model: str, inputs: Mapping[str, np.ndarray], outputs: Sequence[str] = ()
    ) -> Generator[dict[str, np.ndarray], None, None]:
        """Send one request, and yield each answer as it comes. Closing this cancels the request.

        `timeout` is for each answer. The request is sent again only until its first has come.
        """
        if isinstance(self.url, InProcessEngine):
            with as_tritons_errors():
                yield from self.url.stream(model, inputs, outputs)
            return
        tensors, wanted = _request(inputs, outputs)
        with open_request(self.url):
            stream, answer = self._call(self._open_stream, self.timeout, model, tensors, wanted)
            try:
                with closing(stream):
                    while answer is not None:
                        yield answer
                        answer = stream.next_answer(self.timeout)
            except InferenceServerException as error:
                raise self._explain(error, self.timeout) from error

    def is_streaming(self, model: str) -> bool:
        """Return whether the model is decoupled, or is an ensemble with such a step."""
        configs = self.config(model), *self._steps(model)
        return any(config.model_transaction_policy.decoupled for config in configs)

    def _steps(self, model: str) -> Iterator[ModelConfig]:
        """Yield the configs of an ensemble's steps, and of their steps."""
        for step in self.config(model).ensemble_scheduling.step:
            yield self.config(step.model_name)
            yield from self._steps(step.model_name)

    def _open_stream(
        self, model: str, tensors: list[Any], wanted: list[Any], headers: Any, client_timeout: float
    ) -> tuple[AnswerStream, dict[str, np.ndarray] | None]:
        inner = [step for step in self._steps(model) if parameter(step, TAKES_NOTICES)]
        stream = AnswerStream(self._new_client(), headers, inner)
        try:
            stream.send(model, tensors, wanted)
            return stream, stream.next_answer(client_timeout)
        except BaseException:
            stream.close()
            raise

    def _infer(
        self, model: str, inputs: Mapping[str, np.ndarray], outputs: Sequence[str]
    ) -> dict[str, np.ndarray]:
        if isinstance(self.url, InProcessEngine):
            with as_tritons_errors():
                return self.url.infer(model, inputs, outputs)
        tensors, wanted = _request(inputs, outputs)
        with open_request(self.url):
            result = self._call(self._send, self.timeout, model, tensors, outputs=wanted)
        return {out.name: result.as_numpy(out.name) for out in result.get_response().outputs}

    def _send(self, model: str, tensors: list[Any], **options: Any) -> Any:
        return self._triton.infer(model, tensors, **options)

    def _read_config(self, model: str) -> ModelConfig:
        if model not in (served := self.models()):
            message = f"{self.url} does not serve {model!r}; {did_you_mean(model, served)}"
            raise ServerError(message, "NOT_FOUND")
        if isinstance(self.url, InProcessEngine):
            return deepcopy(self.url.configs()[model])
        return self._call(self._triton.get_model_config, _CONTROL_TIMEOUT_S, model).config

    def _call(self, method: Callable[..., Any], timeout: float, *args: Any, **kwargs: Any) -> Any:
        """Call a method of Triton's client, retrying with backoff while the server may recover."""
        # gRPC's own retry policy counts attempts, and knows nothing of a supervisor's restarts.
        deadline, pause, earlier_restarts = None, 0.05, len(self._restarts.causes)
        self._wait_for_restart()
        while True:
            sent = time.monotonic()
            try:
                result = method(*args, **kwargs, headers=self._headers, client_timeout=timeout)
            except InferenceServerException as error:
                deadline = deadline or time.monotonic() + self.retry_for
                # A server that never answered is more likely a wrong address than a restart.
                self._has_seen_server |= any(text in error.message() for text in _TRITON_MESSAGES)
                if self.retry_for and not self._has_seen_server:
                    self._has_seen_server = self._seems_frozen(error, time.monotonic() - sent)
                # An inference may time out just because it is slow. Any other call times out only
                # if the server is frozen.
                is_inference = method in (self._send, self._open_stream)
                is_frozen = status_of(error) == "DEADLINE_EXCEEDED" and not is_inference
                may_retry = self._has_seen_server and (is_frozen or is_retryable(error))
                if not may_retry or self._is_closed or time.monotonic() + pause > deadline:
                    raise self._explain(error, timeout) from error
                time.sleep(pause * random.uniform(0.5, 1))
                pause = min(2 * pause, 2.0)
                if self._wait_for_restart():
                    deadline = None
                if reason := self._reason_to_give_up(earlier_restarts):
                    raise ServerError(reason, "UNAVAILABLE") from error
            else:
                self._has_seen_server = True
                return result

    def _seems_frozen(self, error: InferenceServerException, waited_s: float) -> bool:
        """Return whether the error suggests a frozen server and not a wrong address.

        A frozen server accepts connections but never answers. It may have been killed since.
        """
        if status_of(error) != "DEADLINE_EXCEEDED":
            return waited_s > _HANG_UP_S and "Connection reset by peer" in error.message()
        with suppress(OSError, ValueError):
            address = urlsplit(f"//{str(self.url).rpartition('://')[2]}")
            socket.create_connection((address.hostname, address.port or 443), _HANG_UP_S).close()
            return True
        return False

    def _wait_for_restart(self) -> bool:
        """Wait for a running restart before retrying. Returns whether there was one."""
        has_waited = False
        while self._restarts.is_under_way and self.retry_for and not self._is_closed:
            has_waited = True
            time.sleep(0.05)
        return has_waited

    def _reason_to_give_up(self, earlier_restarts: int) -> str | None:
        """Return the reason to stop retrying, or None if a retry may still succeed."""
        causes = self._restarts.causes[earlier_restarts:]
        if len(causes) >= _MAX_RESTARTS:
            return f"the server failed {len(causes)} times under the same request: {causes[-1]}"
        return self._restarts.failure

    def _explain(self, error: InferenceServerException, timeout: float) -> EnsembayError:
        """Convert an error of Triton's client into ours, with advice where there is any."""
        status = status_of(error)
        if status == "INVALID_ARGUMENT":
            return parse_refusal(error.message())
        if status == "UNAUTHENTICATED":
            return ServerError(f"{self.url} wants another token; set ENSEMBAY_TOKEN", status)
        if status == "UNAVAILABLE" and not self._has_seen_server:
            return ServerError(
                f"no Triton answers at {self.url}; start one with `ensembay serve`, and give its "
                f"gRPC port, not the HTTP one ({error.message()})",
                status,
            )
        message = self._reword(error.message()).rstrip()
        if status == "DEADLINE_EXCEEDED":
            reason = f"{self.url} did not answer within {timeout:g} s ({status}: {message})"
            fix = "the server is overloaded, frozen or out of reach, so look at its log"
            return ServerError(reason, status, fix=fix)
        return ServerError(f"{self.url} failed with {status}: {message}", status)


def is_ready(url: str) -> bool:
    """Return whether a server answers at `url` and has loaded all its models."""
    with triton.InferenceServerClient(url, channel_args=_channel_options(url)) as client:
        try:
            return bool(client.is_server_ready(client_timeout=_CONTROL_TIMEOUT_S))
        except InferenceServerException:
            return False


def _channel_options(address: str) -> list[tuple[str, object]]:
    """Return gRPC's settings. By default it sends even a local call through $http_proxy."""
    is_remote = not _LOCAL_ADDRESS.fullmatch(address)
    return [*_CHANNEL_OPTIONS, ("grpc.enable_http_proxy", int(is_remote))]


def _request(
    inputs: Mapping[str, np.ndarray], outputs: Sequence[str]
) -> tuple[list[Any], list[Any]]:
    return as_triton_inputs(inputs), [triton.InferRequestedOutput(name) for name in outputs]


def _is_network(config: ModelConfig) -> bool:
    return config.backend not in ("python", "") and not needs(config)


def _instances(config: ModelConfig) -> int:
    return sum(group.count * max(len(group.gpus), 1) for group in config.instance_group)
