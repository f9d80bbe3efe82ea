"""Which certificate authorities are trusted: the operating system's, and a company's own."""

from __future__ import annotations

import functools
import os
import ssl

from authsync.errors import UnreachableError
from authsync.model.environment import CA_FILES, Network


@functools.cache
def no_one() -> ssl.SSLContext:
    """For plain http, since loading the trust store is slow."""
    return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def context_for(network: Network) -> ssl.SSLContext:
    inherited = filter(os.path.isfile, (network.variables.get(name, "") for name in CA_FILES))
    ca_files = dict.fromkeys(filter(None, (network.ca_file, *inherited)))
    return _context(tuple(ca_files), network.variables.get("SSL_CERT_DIR"))


@functools.cache
def _context(ca_files: tuple[str, ...], ca_folder: str | None) -> ssl.SSLContext:
    """The OS trust store, and these authorities as well."""
    import truststore

    context = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    for path in ca_files:
        try:
            context.load_verify_locations(cafile=path)
        except OSError:
            raise UnreachableError(
                f"Cannot load the CA file {path}.", "It must exist and hold PEM certificates."
            ) from None
    if ca_folder:
        context.load_verify_locations(capath=ca_folder)
    return context
