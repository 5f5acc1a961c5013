import subprocess

import pytest

from tierwatch.decision.repository import repository_of


def git(folder, *words):
    who = ["-c", "user.name=t", "-c", "user.email=t@example.com"]
    subprocess.run(["git", "-C", folder, *who, *words], check=True, capture_output=True)


@pytest.mark.parametrize(
    "url",
    [
        "https://example.com/acme/site.git",
        "https://kim:s3cr3t@example.com:8443/acme/site/",
        "git@example.com:acme/site.git",
        "ssh://git@example.com:22/acme/site",
    ],
)
def test_a_repository_is_named_by_its_remote_without_credentials(tmp_path, url):
    git(tmp_path, "init")
    git(tmp_path, "remote", "add", "fork", "git@example.com:kim/site.git")
    git(tmp_path, "remote", "add", "origin", url)
    assert repository_of(str(tmp_path / "src")) == "acme/site"


def test_a_worktree_is_in_the_repository_that_it_was_made_from(tmp_path):
    git(tmp_path, "init", "main")
    git(tmp_path / "main", "remote", "add", "origin", "git@example.com:acme/site.git")
    git(tmp_path / "main", "commit", "--allow-empty", "-m", "first")
    git(tmp_path / "main", "worktree", "add", "../other")
    assert repository_of(str(tmp_path / "other")) == "acme/site"


def test_with_no_remote_the_folder_names_the_project(tmp_path):
    assert repository_of(str(tmp_path)) == str(tmp_path)
    git(tmp_path, "init")
    assert repository_of(str(tmp_path / "src")) == str(tmp_path)
