"""The HTTP client for NCBI: rate limiting, retries, and resumable, verified downloads."""

import hashlib
import logging
import os
import re
import time
import urllib.request
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import tenacity

from placer import __version__
from placer.errors import NetworkError, UsageError
from placer.progress import Progress

EUTILS_URL = "https://eutils.ncbi.nlm.nih.gov/entrez/eutils"
REFSEQ_URL = "https://ftp.ncbi.nlm.nih.gov/refseq/release"

MAX_ATTEMPTS = 9
"""The delays between them add up to four minutes, which outlasts NCBI's usual timeouts."""
MAX_CONNECT_ATTEMPTS = 5
"""For a host that has never answered: 15 seconds, so that a user who is offline soon learns it."""
INITIAL_BACKOFF_SECONDS = 1.0
MAX_BACKOFF_SECONDS = 120.0
TIMEOUT = httpx.Timeout(120, connect=8)
REQUEST_INTERVAL_SECONDS = 0.37
KEYED_REQUEST_INTERVAL_SECONDS = 0.11
"""The two intervals stay within NCBI's limits: 3 requests per second, or 10 with an API key."""

RESUME_HINT = "Run the same command again later; the download will resume."
_MAX_EXCERPT_CHARACTERS = 200
_MIN_LOGGED_DELAY_SECONDS = 8
_ERROR_ELEMENT_PATTERN = re.compile(r"<ERROR>(.*?)</ERROR>", re.DOTALL)
_UNKNOWN_ID_PATTERN = re.compile(rb"(?i)failedto(understandid|retrievesequence)|idlistisempty")


class TransientError(Exception):
    """A failure that a retry may resolve, after the ``retry_after_seconds`` that NCBI requests."""

    def __init__(self, cause: str, retry_after_seconds: float = 0) -> None:
        super().__init__(cause)
        self.retry_after_seconds = retry_after_seconds


class UnreachableError(TransientError):
    """No connection to a host has succeeded yet. The text is the complete message for the user."""


class UnknownIdError(NetworkError):
    """NCBI reports that at least one requested id is unknown."""


def is_unknown_id_response(body: bytes) -> bool:
    """Return whether the response ``body`` reports an unknown id.

    The status code is not enough, because transient errors are HTTP 400 too. Whitespace is ignored,
    because NCBI sometimes inserts it between characters.

    >>> is_unknown_id_response(b"Error: F a i l e d  t o  u n d e r s t a n d  i d")
    True
    """
    return bool(_UNKNOWN_ID_PATTERN.search(re.sub(rb"[\s+]|%20", b"", body)))


class NcbiClient:
    """A client for NCBI, configured by environment variables (see docs/reference.md)."""

    def __init__(self) -> None:
        self._eutils = _create_http_client(_get_base_url("PLACER_EUTILS_URL", EUTILS_URL))
        self._refseq = _create_http_client(_get_base_url("PLACER_REFSEQ_URL", REFSEQ_URL))
        self._api_key = os.environ.get("NCBI_API_KEY", "").strip()
        identity = {
            "tool": "placer",
            "email": os.environ.get("NCBI_EMAIL"),
            "api_key": self._api_key,
        }
        self._identity_fields = {name: value for name, value in identity.items() if value}
        self._next_request_time = 0.0
        self._reached_hosts: set[str] = set()

    def close(self) -> None:
        self._eutils.close()
        self._refseq.close()

    def call_with_retries[T](self, operation: Callable[[], T]) -> T:
        """Call ``operation`` until it raises no TransientError, and return its result.

        Delays grow exponentially. Raises NetworkError after MAX_ATTEMPTS failures.
        """
        backoff = tenacity.wait_exponential(INITIAL_BACKOFF_SECONDS)

        def compute_delay(state: tenacity.RetryCallState) -> float:
            requested_delay = getattr(
                state.outcome and state.outcome.exception(), "retry_after_seconds", 0
            )
            return min(max(backoff(state), requested_delay), MAX_BACKOFF_SECONDS)

        def is_last_attempt(state: tenacity.RetryCallState) -> bool:
            is_unreachable = isinstance(
                state.outcome and state.outcome.exception(), UnreachableError
            )
            return state.attempt_number >= (
                MAX_CONNECT_ATTEMPTS if is_unreachable else MAX_ATTEMPTS
            )

        def log_delay(state: tenacity.RetryCallState) -> None:
            if state.upcoming_sleep >= _MIN_LOGGED_DELAY_SECONDS:
                logging.getLogger(__name__).info(
                    "The request to NCBI failed; retrying in %.0f seconds.", state.upcoming_sleep
                )

        try:
            return tenacity.Retrying(
                retry=tenacity.retry_if_exception_type(TransientError),
                stop=is_last_attempt,
                before_sleep=log_delay,
                wait=compute_delay,
                reraise=True,
            )(operation)
        except UnreachableError as error:
            raise NetworkError(str(error)) from error
        except TransientError as error:
            cause = self.sanitize_excerpt(str(error))
        raise NetworkError(f"NCBI failed {MAX_ATTEMPTS} times in a row: {cause}. {RESUME_HINT}")

    def retry_while_progressing(
        self, operation: Callable[[], None], get_progress: Callable[[], int]
    ) -> None:
        """Retry ``operation``; an increase in ``get_progress()`` resets the failure count."""

        def try_to_finish() -> bool:
            try:
                operation()
            except TransientError:
                if get_progress() <= previous_progress:
                    raise
                return False
            return True

        previous_progress = get_progress()
        while not self.call_with_retries(try_to_finish):
            previous_progress = get_progress()

    def sanitize_excerpt(self, text: str) -> str:
        """Return the ``<ERROR>`` elements of ``text``, or else its start, on one line.

        The API key, which NCBI's errors echo, is masked.
        """
        text = " ".join(_ERROR_ELEMENT_PATTERN.findall(text)) or text
        masked = text.replace(self._api_key, "***") if self._api_key else text
        return " ".join(masked.split())[:_MAX_EXCERPT_CHARACTERS]

    @contextmanager
    def call_eutility(self, name: str, **fields: str | int) -> Iterator[httpx.Response]:
        """Send ``fields`` to the E-utility ``name`` once, rate-limited, and yield the response.

        POST permits long id lists and keeps the API key out of URLs.
        """
        time.sleep(max(self._next_request_time - time.monotonic(), 0))
        try:
            form = fields | self._identity_fields
            with self._send_request(self._eutils, f"{name}.fcgi", form) as response:
                yield response
        finally:
            self._next_request_time = time.monotonic() + (
                KEYED_REQUEST_INTERVAL_SECONDS if self._api_key else REQUEST_INTERVAL_SECONDS
            )

    def fetch_release_text[T](self, path: str, parse: Callable[[str], T]) -> T:
        """Return ``parse`` applied to the text of the RefSeq release file at ``path``.

        ``parse`` may raise TransientError to request a retry.
        """

        def fetch_and_parse() -> T:
            with self._send_request(self._refseq, path) as response:
                return parse(response.read().decode(errors="replace"))

        return self.call_with_retries(fetch_and_parse)

    def fetch_release_size(self, paths: Sequence[str]) -> int | None:
        """Return the total bytes of the RefSeq release files at ``paths``, or None if unknown."""
        with suppress(httpx.HTTPError, KeyError, ValueError):
            responses = [self._refseq.head(path, follow_redirects=True) for path in paths]
            return sum(int(r.raise_for_status().headers["Content-Length"]) for r in responses)
        return None

    def download_release_file(self, path: str, md5: str, target: Path, progress: Progress) -> None:
        """Download the RefSeq release file at ``path`` to ``target``, and verify its ``md5``.

        A partial ``target`` is resumed.
        """

        def download_and_verify() -> None:
            if compute_md5(target) != md5:
                self.retry_while_progressing(
                    lambda: self._resume_download(path, target, progress),
                    lambda: _get_file_size(target),
                )
                if compute_md5(target) != md5:
                    target.unlink(missing_ok=True)
                    raise TransientError(f"{path} does not match its published MD5 sum")

        self.call_with_retries(download_and_verify)

    def _resume_download(self, path: str, target: Path, progress: Progress) -> None:
        """Append the rest of ``path`` to ``target``, or restart if the server ignores the range."""
        byte_count = _get_file_size(target)
        headers = {"Accept-Encoding": "identity"} | (
            {"Range": f"bytes={byte_count}-"} if byte_count else {}
        )
        with self._send_request(self._refseq, path, headers=headers) as response:
            if response.status_code == httpx.codes.REQUESTED_RANGE_NOT_SATISFIABLE:
                return
            if response.status_code != httpx.codes.PARTIAL_CONTENT:
                byte_count = 0
            content_length = response.headers.get("Content-Length")
            total_bytes = byte_count + int(content_length) if content_length else None
            with target.open("ab" if byte_count else "wb") as stream:
                for chunk in response.iter_raw():
                    byte_count += stream.write(chunk)
                    progress(f"Downloading {Path(path).name}", byte_count, total_bytes)

    @contextmanager
    def _send_request(
        self,
        http_client: httpx.Client,
        path: str,
        data: dict[str, str | int] | None = None,
        headers: dict[str, str] | None = None,
    ) -> Iterator[httpx.Response]:
        """Yield the streamed response for ``path``: a POST if there is form ``data``, else a GET.

        Transport errors become TransientError, or NetworkError if the certificate is not trusted.
        """
        host, method = http_client.base_url.host, "POST" if data else "GET"
        try:
            with http_client.stream(  # a redirected POST would send the API key to another URL
                method, path, data=data, headers=headers, follow_redirects=method == "GET"
            ) as response:
                self._reached_hosts.add(host)
                self._check_status(response)
                yield response
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError) as error:
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                raise NetworkError(
                    f"The certificate of {host} is not trusted ({error}). If your institution "
                    "inspects traffic, set SSL_CERT_FILE to its certificates. Else check the clock."
                ) from error
            if host in self._reached_hosts:
                raise TransientError(f"the connection was lost ({error})") from error
            raise UnreachableError(
                f"Cannot reach {host} ({error}). Check the network, and HTTPS_PROXY if you use a "
                "proxy. Or run placer fetch on another machine and copy its output here."
            ) from error
        except httpx.RequestError as error:
            raise TransientError(
                f"the response was interrupted ({error or 'timed out'})"
            ) from error

    def _check_status(self, response: httpx.Response) -> None:
        """Raise TransientError, UnknownIdError or NetworkError if ``response`` is a failure."""
        status = response.status_code
        if response.is_success or status == httpx.codes.REQUESTED_RANGE_NOT_SATISFIABLE:
            return
        cause = f"HTTP {status} for {Path(response.url.path).name}"
        body = self.sanitize_excerpt(response.read().decode(errors="replace"))
        if response.is_server_error or status in (408, 429):
            retry_after = response.headers.get("Retry-After", "")
            cause += f": {body!r}" if b"<ERROR>" in response.content else ""
            raise TransientError(cause, float(retry_after) if retry_after.isdecimal() else 0)
        if self._api_key and "api key" in body.lower():
            raise NetworkError("NCBI does not accept the key in NCBI_API_KEY. Correct or unset it.")
        if status == httpx.codes.BAD_REQUEST and not is_unknown_id_response(response.content):
            raise TransientError(f"{cause}: {body!r}")
        error_type = UnknownIdError if status == httpx.codes.BAD_REQUEST else NetworkError
        raise error_type(f"NCBI returned {cause}: {body!r}. {RESUME_HINT}")


def _create_http_client(base_url: str) -> httpx.Client:
    """Return an HTTP client for ``base_url`` that uses the environment's proxy settings.

    They are read with urllib, because httpx fails on IPv6 ranges in NO_PROXY.
    """
    url, proxies = httpx.URL(base_url), urllib.request.getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    if not proxy or urllib.request.proxy_bypass(url.netloc.decode()):
        proxy = None
    elif "://" not in proxy:
        proxy = f"http://{proxy}"
    try:
        transport = httpx.HTTPTransport(proxy=proxy)
    except OSError as error:
        raise NetworkError(
            f"The certificates in SSL_CERT_FILE cannot be read ({error.strerror}). Set it to a PEM "
            "file, or unset it."
        ) from error
    except ImportError, ValueError, httpx.InvalidURL:  # the error text may contain a password
        raise NetworkError(
            "The proxy in HTTPS_PROXY or ALL_PROXY cannot be used. Set it to an http:// "
            "address, or for SOCKS install httpx[socks]."
        ) from None
    headers = {"User-Agent": f"placer/{__version__}"}
    return httpx.Client(base_url=base_url, transport=transport, timeout=TIMEOUT, headers=headers)


def _get_file_size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def compute_md5(path: Path) -> str | None:
    """Return the hexadecimal MD5 digest of the file at ``path``, or None if there is no file."""
    if not path.is_file():
        return None
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()


def _get_base_url(variable: str, default: str) -> str:
    """Return the validated URL in the environment ``variable``, or ``default`` if it is unset."""
    url = (os.environ.get(variable) or default).rstrip("/")
    try:
        if httpx.URL(url).scheme in ("http", "https") and httpx.URL(url).host:
            return url
    except httpx.InvalidURL:
        pass
    raise UsageError(f"{variable} is not an http:// or https:// URL. Correct or unset it.")
