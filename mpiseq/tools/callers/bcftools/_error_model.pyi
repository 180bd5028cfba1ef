def wrap(htslib_path: bytes) -> None:
    """Name the library whose functions are wrapped, before bcftools first runs."""
