"""The privacy rules of ``placer serve``. Every request goes to a server that the test started."""

import re
import signal
import subprocess
import sys
from contextlib import closing

import httpx
import pytest

from placer.errors import UsageError
from placer.web.server import LocalServer
from placer.web.uploads import sanitize_relative_path
from tests.processes import requires_posix
from tests.web.client import MAX_UPLOAD_BYTES, fetch_results, list_files, submit_job, wait_for_job


def test_it_listens_on_loopback_with_a_new_token_each_time(server, reference):
    other = LocalServer(reference, 0, 1)
    with closing(other._socket):
        assert other._socket.getsockname()[0] == "127.0.0.1"
    tokens = {re.fullmatch(r"http://127.0.0.1:\d+/(\w{32})/", s.url)[1] for s in (server, other)}
    assert len(tokens) == 2
    with pytest.raises(UsageError, match="--port 0"):
        LocalServer(reference, httpx.URL(server.url).port, 1)


def test_every_route_needs_the_token(client, server, barcode):
    job_url = submit_job(client, [("a.txt", barcode)])
    wait_for_job(client, job_url)
    origin, token, _ = server.url.rsplit("/", 2)
    routes = [("GET", ""), ("GET", "example.fasta"), ("POST", "jobs"), ("DELETE", job_url)]
    for method, path in [*routes, ("GET", job_url), ("GET", f"{job_url}/placer.fasta")]:
        for prefix in ("", f"{token[:-1]}/", f"{token}0/", "é/"):
            response = client.request(method, f"{origin}/{prefix}{path}")
            assert response.status_code == 403 and token not in response.text
    assert client.get(job_url).json()["state"] == "done"


@pytest.mark.parametrize(
    ("headers", "expected_status"),
    [
        ({"Host": "site.invalid"}, 403),
        ({"Host": "localhost.site.invalid"}, 403),
        ({"Origin": "http://site.invalid"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
        ({"Host": "localhost:9000", "Origin": "http://localhost:9000"}, 202),
    ],
)
def test_host_and_origin_are_checked(client, barcode, headers, expected_status):
    response = client.post("jobs", files={"files": ("a.txt", barcode)}, headers=headers)
    assert response.status_code == expected_status


def test_responses_are_not_cached_framed_or_allowed_other_sites(client):
    headers = client.get("").headers
    assert (headers["Cache-Control"], headers["Referrer-Policy"]) == ("no-store", "same-origin")
    for rule in ("default-src 'none'", "connect-src 'self'", "frame-ancestors 'self'"):
        assert rule in headers["Content-Security-Policy"]
    assert "Set-Cookie" not in headers and "Access-Control-Allow-Origin" not in headers


@pytest.mark.parametrize("has_length", [True, False])
def test_an_oversized_upload_is_rejected(client, has_length):
    request = client.build_request("POST", "jobs", files={"files": b"A" * MAX_UPLOAD_BYTES})
    content = request.read() if has_length else iter([request.read()])
    headers = {"Content-Type": request.headers["Content-Type"]}
    assert client.post("jobs", content=content, headers=headers).status_code == 413


def test_a_request_cannot_name_a_server_path(client, tmp_path, barcode):
    private_path = tmp_path / "private.fasta"
    private_path.write_bytes(b">private\n" + barcode)
    assert client.post("jobs", data={"files": str(private_path)}).status_code == 400
    (pasted,) = fetch_results(client, [("pasted.txt", str(private_path))])
    assert pasted["status"] == "failed"
    for name in (str(private_path), "../" * 12 + str(private_path), "-"):
        (result,) = fetch_results(client, [(name, b">uploaded\n" + barcode)])
        assert (result["query"], result["status"]) == ("uploaded", "placed")
    assert private_path.read_bytes().startswith(b">private")


@pytest.mark.parametrize(
    ("filename", "expected"),
    [
        ("C:\\data\\..\\a.fa", "C_/data/a.fa"),
        ("/run/./a\0.fa", "run/a_.fa"),
        ("NUL.fa", "_NUL.fa"),
        ("..", "upload"),
        ("é" * 300 + ".fa", "é" * 98 + ".fa"),
    ],
    ids=["drive", "absolute", "device", "parent", "long"],
)
def test_file_names_become_safe_relative_paths(filename, expected):
    assert sanitize_relative_path(filename).as_posix() == expected


def test_uploads_are_deleted_and_outputs_name_no_server_path(client, temporary_root, barcode):
    job_url = submit_job(client, [("a.txt", barcode), ("b.txt", b"")])
    wait_for_job(client, job_url)
    for suffix in ("html", "tsv", "json", "fasta"):
        assert "placer-serve-" not in client.get(f"{job_url}/placer.{suffix}").text
    failed = wait_for_job(client, submit_job(client, [("a.txt", barcode)], ("list.txt", b"%PDF-")))
    assert failed["error"].startswith("list.txt")
    assert [path for path in list_files(temporary_root) if path.suffix in (".txt", ".fasta")] == []


def test_cancelling_stops_the_job_and_deletes_its_upload(client, temporary_root, blocked_analysis):
    job_url = submit_job(client, [("cancelled.txt", b"ACGT")])
    while client.get(job_url).json()["stage"] != "Placing":
        pass
    assert len(list(temporary_root.rglob("cancelled.txt"))) == 1
    client.delete(job_url)
    assert blocked_analysis.wait(60) and client.get(job_url).status_code == 404
    assert list(temporary_root.rglob("cancelled.txt")) == []


AUDITED_COMMAND = """
import signal, sys
from placer.cli import run_console

signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores SIGINT.

def report_event(event, arguments):
    if event in ("os.fork", "socket.connect", "socket.sendto", "socket.getaddrinfo"):
        print("audit:", event, file=sys.stderr)

sys.addaudithook(report_event)
run_console()
"""


@requires_posix
def test_the_command_never_forks_or_connects_and_cleans_up(
    reference, tmp_path, genome, monkeypatch
):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    arguments = ["serve", "--port", "0", "--no-browser", "--threads", "2", "--db", reference.path]
    command = [sys.executable, "-c", AUDITED_COMMAND, *arguments]
    # More barcodes than ``place`` classifies before it forks.
    fasta = b"".join(b">q%d\n%s\n" % (index, genome[5500:5700]) for index in range(200))
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as run:
        try:
            url = run.stdout.readline().strip()
            with httpx.Client(base_url=url, timeout=120, trust_env=False) as client:
                assert len(fetch_results(client, [("many.fasta", fasta)])) == 200
            assert len(list(tmp_path.glob("placer-serve-*"))) == 1
        finally:
            run.send_signal(signal.SIGINT)
        messages = run.stderr.read()
    assert "audit:" not in messages and "Traceback" not in messages
    assert run.returncode == 130 and list(tmp_path.iterdir()) == []
