# SPDX-License-Identifier: MIT
"""Stock Tomcat on the `java` in PATH, and that JDK's flight recorder."""
import json
import tempfile
import time

from rig import WORKLOADS, Process

from . import PORT, Peer, Samples, Server

JARS = "annotations-api api catalina coyote jaspic-api jni juli servlet-api util util-scan"
CLASS_PATH = ":".join([str(WORKLOADS),
                       *(f"/usr/share/java/tomcat10-{name}.jar" for name in JARS.split())])
FOLDER = tempfile.TemporaryDirectory()


def flight_recorder(pid: int, seconds: int) -> Samples:
    """It samples only threads that are running Java: not the JVM, native code or the kernel."""
    file = f"{FOLDER.name}/samples.jfr"
    Process("jcmd", pid, "JFR.start", "name=peer", "settings=none",
            "+jdk.ExecutionSample#enabled=true", "+jdk.ExecutionSample#period=2ms").wait()
    time.sleep(seconds)
    Process("jcmd", pid, "JFR.stop", "name=peer", f"filename={file}").wait()
    printer = Process("jfr", "print", "--json", "--stack-depth", 1, file)
    printer.wait()
    methods = [event["values"]["stackTrace"]["frames"][0]["method"]
               for event in json.loads(printer.stdout())["recording"]["events"]
               if event["type"] == "jdk.ExecutionSample"]
    return Samples((f"{method['type']['name'].replace('/', '.')}.{method['name']}", "")
                   for method in methods)


SERVER = Server(
    title="Tomcat",
    commands=lambda jvms: [("java", "-cp", CLASS_PATH, "com.shop.ShopWeb", PORT + index,
                            f"{FOLDER.name}/{index}") for index in range(jvms)],
    computes="/catalog", waits="/checkout", waiting_function="com.shop.ShopWeb.askBank",
    mark="[java]",
    split=("java", "-cp", WORKLOADS, "com.shop.Shop", "split"),
    split_functions=("com.shop.Cart.total", "com.shop.Cart.tax"),
    many=5, processes=lambda jvms: jvms, warm_up_seconds=20,
    peer=Peer("jfr", flight_recorder, has_files=False, sees_native=False))
