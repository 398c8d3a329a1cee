"""Joins a camera's URL with its login. No message here repeats a password or a path."""

from urllib.parse import quote, unquote_to_bytes, urlsplit

from sightd.core.errors import SourceError
from sightd.core.secret import Secret

# FFmpeg has little room for a login, so only what would end it is escaped.
_UNESCAPED = "!$&'()*+,;=:^`{|}<>\"\\"
_PORTS = {"rtsp": 554, "rtsps": 322, "rtmp": 1935, "rtmps": 443, "http": 80, "https": 443}
TLS_SCHEMES = ("rtsps", "rtmps", "https")


class CameraUrl:
    """`max_login` is the length of "user:password" that FFmpeg keeps. It silently drops the rest."""

    def __init__(
        self, address: str, username: Secret | None = None, password: Secret | None = None, max_login: int | None = None
    ) -> None:
        self.host, port = _host_and_port(address)
        parts = urlsplit(address)
        written, _, server = parts.netloc.rpartition("@")
        login = _login(written, username, password)
        if max_login and len(login.encode()) > max_login:
            raise SourceError(
                f"the user name and password pass FFmpeg's limit of {max_login - 1} characters together, "
                "where a space, each of @/?#%[] and each byte outside ASCII counts as three"
            )
        self.scheme, self.has_login = parts.scheme, bool(login)
        self.port, self.uses_tls = port or _PORTS.get(self.scheme, 0), self.scheme in TLS_SCHEMES
        # In "user:12/a?b=c@host", what looks like a port is a piece of the password.
        self.server = "the camera" if "@" in parts.query else server.lower()
        rest = address.partition("//")[2].removeprefix(parts.netloc)
        self.whole = Secret(f"{parts.scheme}://{login}{'@' if login else ''}{server}{rest}")
        self.without_login = Secret(f"{parts.scheme}://{server}{rest}")

    def login(self) -> tuple[bytes, bytes]:
        """The user name and the password."""
        user, _, password = urlsplit(self.whole.reveal()).netloc.rpartition("@")[0].partition(":")
        return unquote_to_bytes(user), unquote_to_bytes(password)

    def at_local_port(self, port: int) -> Secret:
        """The same login and path, without TLS."""
        netloc = urlsplit(self.whole.reveal()).netloc
        login, at, _ = netloc.rpartition("@")
        rest = self.whole.reveal().partition("//")[2].removeprefix(netloc)
        return Secret(f"{self.scheme.removesuffix('s')}://{login}{at}127.0.0.1:{port}{rest}")


def _host_and_port(url: str) -> tuple[str, int | None]:
    try:
        parts = urlsplit(url)
        # "user:12/ab@host" parses, as the host "user" and a path.
        cut_in_password = "@" in parts.path + parts.fragment or ("@" in parts.query and "=" not in parts.query)
        if parts.hostname and not cut_in_password and url.isprintable() and " " not in url:
            return parts.hostname, parts.port
    except ValueError:
        pass
    raise SourceError(
        'the URL must read scheme://host:port/path; give a login with "username" and "password", or before an @; '
        "in a URL's password or path, write @ as %40, / as %2F, # as %23, ? as %3F, % as %25 and a space as %20"
    )


def _login(written: str, username: Secret | None, password: Secret | None) -> str:
    if username is None and password is None:
        return written
    user, _, key = written.partition(":")
    if (user and username) or (key and password):
        twice = "username" if user and username else "password"
        raise SourceError(f'the URL holds what "{twice}" gives too; take it out of the URL')
    if username is None and not user:
        raise SourceError('"password" needs a "username"; for a camera that has none, write username: \'\'')
    if username and ":" in username.reveal():
        raise SourceError('a user name cannot hold a colon; give what follows it as "password"')
    user = quote(username.reveal(), _UNESCAPED) if username else user
    return f"{user}:{quote(password.reveal(), _UNESCAPED) if password else key}"
