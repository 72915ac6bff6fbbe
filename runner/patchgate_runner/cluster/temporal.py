"""The connection to Temporal."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from datetime import timedelta

from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client
from temporalio.envconfig import ClientConfig
from temporalio.runtime import LogForwardingConfig, LoggingConfig, Runtime, TelemetryConfig

from patchgate_runner.faults import Fault

logger = logging.getLogger(__name__)

PATIENCE = timedelta(seconds=10)


class Temporal:
    def __init__(self, address: str) -> None:
        """The namespace, API key and TLS settings are those of Temporal's own variables and profiles."""
        try:
            self._config = ClientConfig.load_client_connect_config()
        except (RuntimeError, OSError, ValueError) as error:
            raise Fault(
                f"Temporal's settings can't be read. See the TEMPORAL_* variables: {error}"
            ) from error
        self._config["target_host"] = self._address = address
        self._complaint = ""
        (theirs := logging.getLogger("temporalio")).setLevel(logging.WARNING)
        # Or else the library's core writes lines of its own format between ours.
        forwarded = LoggingConfig(LoggingConfig.default.filter, LogForwardingConfig(theirs))
        self._runtime = Runtime(telemetry=TelemetryConfig(logging=forwarded))

    async def keep(self, session: Callable[[Client], Awaitable[None]]) -> None:
        """Runs `session`, and again with a new connection whenever it fails. Never returns."""
        while True:
            try:
                client = await Client.connect(**self._config, runtime=self._runtime)
                await self.ping(client)
                logger.info("connected to Temporal at %s, namespace %s", self._address, client.namespace)
                self._complaint = ""
                await session(client)
            except Exception as error:
                if self._complaint != (complaint := str(error)):
                    self._complaint = complaint
                    logger.warning(
                        "waiting for Temporal at %s. If it is running, see the TEMPORAL_* variables: %s",
                        self._address,
                        complaint,
                    )
                await asyncio.sleep(1)

    @staticmethod
    async def ping(client: Client) -> None:
        request = DescribeNamespaceRequest(namespace=client.namespace)
        await client.workflow_service.describe_namespace(request, timeout=PATIENCE)
