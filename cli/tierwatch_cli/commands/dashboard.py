"""`tierwatch dashboard`."""

from tierwatch.api.owner import owned_server
from tierwatch_cli.errors import Failed
from tierwatch_cli.options import DEFAULT_URL, Url, connect


def dashboard(url: Url = DEFAULT_URL) -> None:
    """Print the link that signs you in to the dashboard of a server that you run."""
    server = owned_server(connect(url, None).url)
    if server is None:
        raise Failed(
            f"this user runs no server at {url}, or it takes only named tokens. "
            "Sign in with one from `tierwatch token create`."
        )
    if not server.sign_in_link:
        raise Failed(f"the server at {url} runs no dashboard")
    print(server.sign_in_link)
