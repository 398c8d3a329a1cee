"""Messages as people read them."""

from sightd.core.messages import Message


def describe_detections(message: Message) -> str:
    found = [
        f"{it['label']} {it['score']:.2f} [{' '.join(f'{edge:.0f}' for edge in it['box'])}]"
        for it in message["detections"]
    ]
    return ", ".join(found) or "nothing"


def print_line(text: str) -> None:
    """Names come from files and from other programs, so they must not steer the terminal."""
    print("".join(char if char.isprintable() else "?" for char in text))
