# SPDX-License-Identifier: MIT
"""A node's cgroups and files, as the kubelet and the container runtimes name them."""
import json
import os
import uuid

from harness import Cgroup, temporary_directory

# The cgroups of a pod's container, from the top, by runtime and cgroup driver.
POD_CGROUPS = {
    "containerd": "kubepods.slice/kubepods-burstable-pod{slice}.slice/cri-containerd-{id}.scope",
    "containerd-cgroupfs": "kubepods/besteffort/pod{uid}/{id}",
    "crio": "kubepods.slice/kubepods-pod{slice}.slice/crio-{id}.scope/container",
    "crio-cgroupfs": "kubepods/pod{uid}/crio-{id}",
    "conmon": "kubepods.slice/kubepods-pod{slice}.slice/crio-conmon-{id}.scope",
}


def new_id():
    return os.urandom(32).hex()


class Node:
    """Give `under` to what is to see these files as /var/log and /var/lib."""

    def __init__(self):
        self.root = temporary_directory()
        self.cgroups = {"": Cgroup(None)}
        for folder in "log/containers", "log/pods", "lib/docker/containers", "lib/asp-record":
            (self.root / folder).mkdir(parents=True)
        self.under = ["unshare", "--mount", "sh", "-ec", 'mount -n --bind "$0/log" /var/log;'
                      'mount -n --bind "$0/lib" /var/lib; exec "$@"', self.root]

    def cgroup(self, path):
        parent, _, name = path.rpartition("/")
        if path not in self.cgroups:
            self.cgroups[path] = self.cgroup(parent).child(name)
        return self.cgroups[path]

    def link_log(self, id, namespace, pod, name):
        stem = f"{pod}_{namespace}_{name}-{id}"[:251]
        (self.root / f"log/containers/{stem}.log").symlink_to("/var/log/pods/gone")

    def pod(self, id, namespace, pod, name, runtime="containerd", uid=None):
        """Returns the container's cgroup. With no name it has no log, like a sandbox."""
        uid = uid or str(uuid.uuid4())
        (self.root / f"log/pods/{namespace}_{pod}_{uid}").mkdir()
        if name:
            self.link_log(id, namespace, pod, name)
        return self.cgroup(POD_CGROUPS[runtime].format(id=id, uid=uid, slice=uid.replace("-", "_")))

    def docker_config(self, id):
        (self.root / "lib/docker/containers" / id).mkdir()
        return self.root / "lib/docker/containers" / id / "config.v2.json"

    def docker(self, id, name, secret):
        self.docker_config(id).write_text(json.dumps({
            "State": {"Running": True}, "ID": id, "Path": "Name", "Args": ["Name", f"/{secret}"],
            "Config": {"Env": [f'KEY={secret}"}},"Name":"/{secret}\\'],
                       "Labels": {"Name": f"/{secret}"}},
            "Name": f"/{name}", "MountPoints": {"/data": {"Name": secret}}}))
        return self.cgroup(f"system.slice/docker-{id}.scope")
