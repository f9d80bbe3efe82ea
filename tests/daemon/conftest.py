from tests.rotation.conftest import clock, keyring

__all__ = ["clock", "keyring"]
