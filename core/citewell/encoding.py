import chardet


def decode(data: bytes) -> str:
    """Text from bytes in any common encoding. Labels are often wrong, so only the bytes are asked."""
    found = chardet.detect(
        data,
        encoding_era=chardet.EncodingEra.MODERN_WEB,
        prefer_superset=True,
        max_bytes=len(data) + 1,
        # Without a byte order mark, a few stray NULs would pass for these.
        exclude_encodings=("utf-16-be", "utf-16-le", "utf-32-be", "utf-32-le"),
    )
    return data.decode(found["encoding"] or "utf-8", "replace")
