"""Which certificate authorities are trusted: the operating system's, and a company's own."""

from __future__ import annotations

import functools
import os
import ssl
import sys

from authsync.errors import UnreachableError
from authsync.model.environment import CA_FILES, Network


@functools.cache
def no_one() -> ssl.SSLContext:
    """For plain http, since loading the trust store is slow."""
    return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def full_context(network: Network) -> ssl.SSLContext:
    """The OS trust store, and the network's own authorities as well.

    Never share one: truststore holds a lock through each handshake, so a server that stalled
    would hold up all the others.
    """
    import truststore

    context = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    return _trusting(context, _ca_files(network), _ca_folders(network))


def quick_context(network: Network) -> ssl.SSLContext:
    """Trusts no one whom `full_context` does not, but may miss some: try that after a refusal.

    On Linux, truststore parses the system's whole bundle for each connection. Most systems keep
    the same authorities in a folder too, from which OpenSSL reads only the one that it needs.
    """
    folder = ssl.get_default_verify_paths().capath if sys.platform == "linux" else None
    if folder and _holds_authorities(folder):
        return _from_folders(_ca_files(network), (folder, *_ca_folders(network)))
    return full_context(network)


@functools.cache
def _from_folders(files: tuple[str, ...], folders: tuple[str, ...]) -> ssl.SSLContext:
    return _trusting(ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), files, folders)


def _holds_authorities(folder: str) -> bool:
    """OpenSSL looks for each under a hash of its name, such as 5ad8a5d6.0."""
    return os.access(folder, os.R_OK) and any(name.endswith(".0") for name in os.listdir(folder))


def _ca_files(network: Network) -> tuple[str, ...]:
    inherited = filter(os.path.isfile, (network.variables.get(name, "") for name in CA_FILES))
    return tuple(dict.fromkeys(filter(None, (network.ca_file, *inherited))))


def _ca_folders(network: Network) -> tuple[str, ...]:
    folder = network.variables.get("SSL_CERT_DIR")
    return (folder,) if folder else ()


def _trusting(
    context: ssl.SSLContext, files: tuple[str, ...], folders: tuple[str, ...]
) -> ssl.SSLContext:
    for path in files:
        try:
            context.load_verify_locations(cafile=path)
        except OSError:
            raise UnreachableError(
                f"Cannot load the CA file {path}.", "It must exist and hold PEM certificates."
            ) from None
    for folder in folders:
        context.load_verify_locations(capath=folder)
    return context
