"""Server limits and access settings."""

from pydantic import Field, SecretStr

from dunnock.core.settings import Settings

MEGABYTE = 2**20
MAX_BUFFERED_BODIES = 16
"""Memory limit for the bodies of all requests in progress, as a multiple of `max_body`."""
MAX_TEXTS = 100_000


class ServeSettings(Settings):
    max_body: float = Field(default=5, gt=0, description="Maximum request body size in megabytes.")
    queue: int = Field(default=1024, gt=0, description="Maximum number of requests in progress.")
    timeout: float = Field(default=60, gt=0, description="Request timeout in seconds.")
    api_key: SecretStr | None = Field(default=None, description="API key that clients must send.")
    origins: tuple[str, ...] = Field(default=(), description="Allowed CORS origins.")
    languages: dict[str, str] = Field(default={}, description="Language code by corrector name.")
    is_local: bool = Field(default=True, description="Whether the host is a loopback address.")

    @property
    def max_body_bytes(self) -> int:
        return int(self.max_body * MEGABYTE)
