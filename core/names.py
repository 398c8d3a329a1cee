"""Makes users' names safe for places that cannot hold arbitrary text, such as file names and topics."""

import hashlib
import re
import unicodedata

_MAX_NAME = 40
_DOS_DEVICE = r"con|prn|aux|nul|com[0-9]|lpt[0-9]"


def safe_name(text: str) -> str:
    """Returns lower-case ASCII, which FAT and every locale can hold. A changed name gets a digest to stay unique."""
    plain = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode().lower()
    plain = re.sub(r"[^a-z0-9_]+", "-", plain).strip("-_")[:_MAX_NAME]
    if plain and plain == text and not re.fullmatch(_DOS_DEVICE, plain):
        return plain
    return f"{plain or 'x'}+{hashlib.sha256(text.encode(errors='replace')).hexdigest()[:10]}"
