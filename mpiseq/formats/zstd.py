"""Quick zstd frames with checksums, for intermediate data. Each thread has its own codecs."""

import threading

import zstandard

_LEVEL = 1


class DamagedFrame(ValueError):
    """It differs from what was written."""


class _Codecs(threading.local):
    def __init__(self) -> None:
        self.compressor = zstandard.ZstdCompressor(_LEVEL, write_checksum=True)
        self.decompressor = zstandard.ZstdDecompressor()


codecs = _Codecs()


def compress(data: bytes | memoryview) -> bytes:
    return codecs.compressor.compress(data)


def decompress(frame: bytes) -> bytes:
    try:
        return codecs.decompressor.decompress(frame)
    except (
        MemoryError,
        OverflowError,
        zstandard.ZstdError,
    ) as error:  # A damaged header can ask for any amount.
        raise DamagedFrame(str(error)) from error
