# SPDX-License-Identifier: MIT
"""Python and node servers for the soak, each in a container, which compile new code as they go."""
import http.client
import shutil
import subprocess
import sys

from node_files import new_id

# Each prints its port. A request for /N calls a function of a new name, which takes N ms.
# For a stall node computes, since a long Atomics.wait() would pass for a long poll.
PYTHON = """
import itertools, socket, time
listener = socket.create_server(("127.0.0.1", 0))
print(listener.getsockname()[1], flush=True)
for serial in itertools.count():
    with listener.accept()[0] as client:
        ms = int(client.recv(4096).split()[1][1:])
        exec(f"def order_{serial}(): time.sleep({ms} / 1e3)\\norder_{serial}()", {"time": time})
        client.sendall(b"HTTP/1.1 204 -\\r\\n\\r\\n")
"""
NODE = """
const never = new Int32Array(new SharedArrayBuffer(4));
let serial = 0;
const server = require("net").createServer(client => client.once("data", request => {
    const ms = Number(String(request).split(" ")[1].slice(1));
    const work = ms < 100 ? `Atomics.wait(never, 0, 0, ${ms})`
        : `while (Date.now() < ${Date.now() + ms})`;
    eval(`(function order_${serial++}() { ${work}; })`)();
    client.end("HTTP/1.1 204 -\\r\\n\\r\\n");
})).listen(0, "127.0.0.1", () => console.log(server.address().port));
"""
RUNTIMES = {"python": [sys.executable, "-S", "-c", PYTHON], "node": ["node", "-e", NODE]}


class Service:
    """It is no Process or Cgroup of the harness, which would hold thousands until the end."""

    def __init__(self, node, runtime):
        id = new_id()
        self.name = f"{runtime}-{id[:8]}"
        self.config = node.docker_config(id)
        self.config.write_text(f'{{"Name":"/{self.name}"}}')
        self.cgroup = node.cgroup("docker").path / id
        self.cgroup.mkdir()
        self.process = subprocess.Popen(
            ["sh", "-ec", 'echo $$ > "$0/cgroup.procs"; exec "$@"', self.cgroup,
             *RUNTIMES[runtime]], stdout=subprocess.PIPE)
        self.port = int(self.process.stdout.readline())

    def get(self, ms):
        """On a connection of its own."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port)
        connection.request("GET", f"/{ms}")
        assert connection.getresponse().status == 204
        connection.close()

    def close(self):
        self.process.kill()
        self.process.communicate()
        self.cgroup.rmdir()
        shutil.rmtree(self.config.parent)
