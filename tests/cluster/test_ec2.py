"""scripts/ec2-cluster and the real aws CLI, against moto on loopback. Nothing boots there, and its
addresses are made up, so they are only ever read."""

import http.server
import json
import os
import socket
import subprocess
import threading
import urllib.parse
import urllib.request

import pytest
from harness import ROOT, TOOLS, psbench, require, wait_for

pytestmark = pytest.mark.unsanitized
INSTANCE = "--image ami-03cf127a --type c5n.large"


class PlacementGroups(http.server.BaseHTTPRequestHandler):
    """A double for the one thing that moto lacks. All else is passed on to moto."""

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        request = dict(urllib.parse.parse_qsl(body.decode()))
        self.server.requests.append(request)
        if "PlacementGroup" in request["Action"]:
            answer = f"<Response>{self.answer(request)}</Response>".encode()
        else:
            passed = urllib.request.Request(self.server.moto, body, dict(self.headers))
            answer = (
                urllib.request.build_opener(urllib.request.ProxyHandler({})).open(passed).read()
            )
        self.send_response(200)
        self.end_headers()
        self.wfile.write(answer)

    def answer(self, request):
        groups = self.server.groups
        if request["Action"] == "CreatePlacementGroup":
            assert request["Strategy"] == "cluster"
            tag = (request[f"TagSpecification.1.Tag.1.{part}"] for part in ("Key", "Value"))
            groups[request["GroupName"]] = "<key>%s</key><value>%s</value>" % tuple(tag)
        elif request["Action"] == "DeletePlacementGroup":
            del groups[request["GroupName"]]
        name = request.get("Filter.1.Value.1")
        item = f"<groupName>{name}</groupName><tagSet><item>{groups.get(name)}</item></tagSet>"
        return f"<placementGroupSet>{f'<item>{item}</item>' * (name in groups)}</placementGroupSet>"

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def cloud():
    require((TOOLS / "moto_server").exists(), "needs moto and aws, which scripts/test installs")
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    command = [TOOLS / "moto_server", "-H", "127.0.0.1", "-p", str(port)]
    moto = subprocess.Popen(command, stderr=subprocess.DEVNULL)
    wait_for(lambda: socket.socket().connect_ex(("127.0.0.1", port)) == 0)
    server = http.server.HTTPServer(("127.0.0.1", 0), PlacementGroups)
    server.moto, server.groups, server.requests = f"http://127.0.0.1:{port}", {}, []
    server.environment = {
        "PATH": f"{TOOLS}:{os.environ['PATH']}",
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{server.server_port}",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "test",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_CONFIG_FILE": os.devnull,
    }
    threading.Thread(target=server.serve_forever, daemon=True).start()
    yield server
    moto.kill()
    moto.wait()


def run(cloud, program, arguments, status=0):
    done = subprocess.run(
        [program, *arguments.split()], env=cloud.environment, capture_output=True, text=True
    )
    assert done.returncode == status, done.stderr
    return done.stdout if status == 0 else done.stderr


def cluster(cloud, arguments, status=0):
    return run(cloud, ROOT / "scripts/ec2-cluster", arguments, status)


def test_a_cluster_is_made_grown_listed_and_ended_and_nothing_else_is(cloud, tmp_path):
    tag = "ResourceType=instance,Tags=[{Key=psbench-cluster,Value=a2}]"
    run(cloud, "aws", f"ec2 run-instances --image-id ami-03cf127a --tag-specifications {tag}")
    first = cluster(cloud, f"up a --count 2 {INSTANCE} --user admin").splitlines()
    run(cloud, "aws", f"ec2 stop-instances --instance-ids {first[0].split()[2]}")
    cluster(cloud, f"up a --count 3 {INSTANCE} --private --out {tmp_path}/hosts")
    launches = [each for each in cloud.requests if each["Action"] == "RunInstances"][1:]
    assert [(each["MinCount"], each["Placement.GroupName"]) for each in launches] == [
        ("2", "psbench-a"),
        ("1", "psbench-a"),
    ]
    listed = (tmp_path / "hosts").read_text()
    assert all(line.split()[2] in listed for line in first) and first[0].startswith("admin@")
    assert cluster(cloud, "hosts a --private") == listed
    plan = psbench(f"--cluster {tmp_path}/hosts --ps 2 --dry-run --out -").case
    assert [task["host"] for task in plan["tasks"]] == [n.split()[0] for n in listed.splitlines()]
    assert "not m5.large" in cluster(cloud, "up a --count 3 --type m5.large", 1)

    cluster(cloud, "down a")
    query = "ec2 describe-instances --query Reservations[].Instances[].State.Name"
    assert sorted(json.loads(run(cloud, "aws", query))) == ["running"] + ["terminated"] * 3
    assert cloud.groups == {}


def test_another_placement_group_or_a_wildcard_is_refused(cloud):
    cloud.groups["psbench-b"] = "<key>owner</key><value>other</value>"
    assert "not this script's" in cluster(cloud, f"up b --count 1 {INSTANCE}", 1)
    cluster(cloud, "down b")
    assert cloud.groups.pop("psbench-b")
    assert "use letters" in cluster(cloud, "down *", 2)
