"""The files in deploy/managed hold a real host to the hook, whatever its user's settings say."""

from pathlib import Path

import pytest

RECIPES = Path(__file__).parents[2] / "deploy/managed"


@pytest.mark.parametrize("name", ["claude-code", "codex"])
def test_a_user_cannot_switch_a_managed_hook_off(real_host, server, tmp_path, name):
    host = real_host(name, server)
    (recipe,) = (RECIPES / name).iterdir()
    text = recipe.read_text().replace("https://tierwatch.example.com", server.url)
    (tmp_path / recipe.name).write_text(text)
    # The host gets an /etc of its own, so the machine's stays as it is.
    host.network.enter += "bwrap", "--dev-bind", "/", "/", "--tmpfs", "/etc"
    host.network.enter += "--ro-bind", "/etc/passwd", "/etc/passwd"
    host.network.enter += "--ro-bind", "/etc/alternatives", "/etc/alternatives"
    host.network.enter += "--ro-bind", tmp_path, f"/etc/{name}"
    if name == "codex":
        host.config.write_text(host.config.read_text().replace("apps =", "hooks = false, apps ="))
    else:
        (host.home / ".claude").mkdir()
        (host.home / ".claude/settings.json").write_text('{"disableAllHooks": true}')

    host.run(look := host.shell("ls"), deploy := host.shell("wrangler deploy"))

    assert "src" in host.model.told(look)[0]
    assert "An approver can answer" in host.model.told(deploy)[0] and host.ran == []
