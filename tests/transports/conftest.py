from conformance.conftest import connect, peer, target

__all__ = ["connect", "peer", "target"]
