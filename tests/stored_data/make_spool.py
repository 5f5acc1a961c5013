"""Writes the spool that an agent leaves when it dies in an outage. Run it with a release's code.

python tests/stored_data/make_spool.py FOLDER
"""

import os
import socket
import sys

import tierwatch
from tierwatch.library import runtime

if __name__ == "__main__":
    listener = socket.create_server(("127.0.0.1", 0))
    os.environ["TIERWATCH_SPOOL_DIR"] = sys.argv[1]
    endpoint = f"http://127.0.0.1:{listener.getsockname()[1]}"  # It never answers.
    tierwatch.configure(agent="stored", endpoint=endpoint, workspace="/project", environment="prod")
    for number in range(10):
        command = "git status" if number % 5 else "npm publish"
        with tierwatch.call("bash", {"command": command}, tool_call_id=number):
            pass
        if number == 4:
            runtime._export[1]._backlog.disk.seal()
    os._exit(0)
