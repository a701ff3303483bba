"""Derives independent random seeds from a single one."""

import hashlib


def derive_seed(*parts: int | str) -> int:
    """Hash integers and strings, such as ``(seed, "train", epoch)``, into a 63-bit seed."""
    digest = hashlib.blake2b("/".join(map(str, parts)).encode(), digest_size=8).digest()
    return int.from_bytes(digest, "little") >> 1
