"""Helpers that submit jobs to the server of a test."""

MAX_UPLOAD_BYTES = 2_000_000


def submit_job(client, files, checklist=None, **fields):
    """Upload ``files``, a list of (name, content), and return the URL of the job."""
    parts = [("files", file) for file in files]
    parts += [("checklist", checklist)] if checklist else []
    response = client.post("jobs", files=parts, data=fields)
    assert response.status_code == 202, response.text
    return f"jobs/{response.json()['id']}"


def wait_for_job(client, job_url):
    """Return the final status of the job at ``job_url``."""
    while (status := client.get(job_url).json())["state"] == "running":
        pass
    return status


def fetch_results(client, files, **options):
    """Run a job as ``submit_job`` does, and return the results of its JSON output."""
    job_url = submit_job(client, files, **options)
    assert wait_for_job(client, job_url)["error"] is None
    return client.get(f"{job_url}/placer.json").json()["results"]


def list_files(directory):
    return [path for path in directory.rglob("*") if path.is_file()]
