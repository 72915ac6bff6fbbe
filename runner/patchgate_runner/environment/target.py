"""The Python that packages are installed for."""

from __future__ import annotations

from dataclasses import dataclass

_NEWEST_GLIBC = 40
"""uv knows 2.17, 2.28, and 2.31 to this one."""


@dataclass(frozen=True, slots=True)
class Target:
    executable: str
    version: str
    glibc: str
    """Empty for musl."""
    machine: str
    site: str
    """Its folder for packages, three levels below the prefix that holds `bin`."""

    @property
    def minor(self) -> str:
        return self.version.rpartition(".")[0]

    @property
    def platform(self) -> str:
        """As uv names it."""
        if not self.glibc:
            return f"{self.machine}-unknown-linux-musl"
        glibc = int(self.glibc.split(".")[1])
        return f"{self.machine}-manylinux_2_{min(glibc, _NEWEST_GLIBC) if glibc > 30 else 28 if glibc > 27 else 17}"

    @property
    def markers(self) -> dict[str, str]:
        return {
            "implementation_name": "cpython",
            "implementation_version": self.version,
            "os_name": "posix",
            "platform_machine": self.machine,
            "platform_python_implementation": "CPython",
            "platform_release": "",
            "platform_system": "Linux",
            "platform_version": "",
            "python_full_version": self.version,
            "python_version": self.minor,
            "sys_platform": "linux",
        }
