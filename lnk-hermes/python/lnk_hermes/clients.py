"""Spares Hermes's HTTP clients the work that they would repeat for every model call."""

import functools
import importlib
import os
from typing import Any

# The fields of a request that grow with its chat.
BULKY = ("messages", "input", "tools")


def share_tls_contexts() -> None:
    """Each call makes a client, which would read every root certificate again for each proxy."""
    from agent import ssl_verify
    from httpx._transports import default

    create = default.create_ssl_context

    @functools.cache
    def shared(_roots: tuple[str | None, ...], trust_env: bool) -> Any:
        return create(trust_env=trust_env)

    def create_once(verify: Any = True, cert: Any = None, trust_env: bool = True) -> Any:
        if verify is not True or cert:
            return create(verify, cert, trust_env)
        return shared(tuple(map(os.environ.get, ("SSL_CERT_FILE", "SSL_CERT_DIR"))), trust_env)

    default.create_ssl_context = create_once
    # Hermes makes a context itself where a variable names the roots, as with secrets and on macOS.
    ssl_verify.resolve_httpx_verify = functools.cache(ssl_verify.resolve_httpx_verify)


@functools.cache
def skip_type_walk(sdk: str) -> None:
    """An SDK walks a whole request to encode its dates and files. Hermes gives plain JSON."""
    module: Any = importlib.import_module(f"{sdk}._utils._transform")
    walk = module.transform

    def transform(data: Any, expected_type: object) -> Any:
        if not isinstance(data, dict):
            return walk(data, expected_type)
        plain = {key: data[key] for key in BULKY if isinstance(data.get(key), list)}
        return walk(data | dict.fromkeys(plain, []), expected_type) | plain

    module.transform = transform
