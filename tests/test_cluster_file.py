"""cluster.yaml and aws/, put through Ray's own launcher and autoscaler code, with moto for AWS and no real SSH."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from fnmatch import fnmatchcase
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import boto3
import pytest
import yaml
from botocore.client import BaseClient
from botocore.exceptions import ClientError
from botocore.validate import validate_parameters
from moto import mock_aws
from packaging.requirements import Requirement
from ray.autoscaler._private import command_runner, commands
from ray.autoscaler._private.aws import config as aws_config
from ray.autoscaler._private.aws import node_provider, utils
from ray.autoscaler._private.util import prepare_config, validate_config
from ray.autoscaler.v2.instance_manager.config import FileConfigReader
from ray.autoscaler.v2.instance_manager.node_provider import NodeProviderAdapter
from ray.autoscaler.v2.instance_manager.ray_installer import RayInstaller
from ray.core.generated.instance_manager_pb2 import Instance

ROOT = Path(__file__).parent.parent
STACK = (ROOT / "aws/stack.yaml").read_text()
ADDRESS, BUCKET, TOKEN = "203.0.113.7", "my-dialogues", "a-token"


def cluster_file():
    return yaml.safe_load((ROOT / "cluster.yaml").read_text())


REGION = cluster_file()["provider"]["region"]
EC2_ARN = f"arn:aws:ec2:{REGION}:123456789012"


class Node:
    """Stands in for `subprocess` in Ray's updater: it keeps the commands, and copies files to a folder."""

    DEVNULL = subprocess.DEVNULL

    def __init__(self, home):
        self.home, self.commands = home, []

    def check_call(self, arguments, **_):
        if arguments[0] == "rsync":
            target = self.home / arguments[-1].partition(":~/")[2]
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(arguments[-2], target)
        else:
            self.commands.append(shlex.split(arguments[-1])[0])

    def check_output(self, arguments):
        self.check_call(arguments)
        return b""

    def command(self, words):
        return next(command for command in self.commands if words in command)


@pytest.fixture(scope="module")
def aws(tmp_path_factory):
    """An empty account, and a user who has a Ray token and works in the clone."""
    home = tmp_path_factory.mktemp("user")
    (home / ".ray").mkdir()
    (home / ".ray/auth_token").write_text(TOKEN)
    with pytest.MonkeyPatch.context() as monkeypatch:
        for name in [name for name in os.environ if name.startswith(("AWS_", "RAY_AUTH_"))]:
            monkeypatch.delenv(name)
        for name, value in {
            "HOME": str(home),
            "AWS_ACCESS_KEY_ID": "testing",
            "AWS_SECRET_ACCESS_KEY": "testing",
            "AWS_DEFAULT_REGION": REGION,
            "AWS_EC2_METADATA_DISABLED": "true",
            "RAY_USAGE_STATS_ENABLED": "0",
        }.items():
            monkeypatch.setenv(name, value)
        monkeypatch.chdir(ROOT)
        # Ray's loader keeps the first token that it reads for the life of the process, and so for other tests.
        monkeypatch.setattr(commands, "load_or_create_cluster_token", lambda: TOKEN)
        monkeypatch.setattr(command_runner.SSHCommandRunner, "_ensure_ssh_control_path", lambda _: None)
        monkeypatch.setattr(node_provider, "TAG_BATCH_DELAY", 0)
        with mock_aws():
            yield SimpleNamespace(ec2=boto3.client("ec2"), iam=boto3.client("iam"))
    utils.resource_cache.cache_clear()
    utils.client_cache.cache_clear()


def create_stack(name, **parameters):
    values = [{"ParameterKey": key, "ParameterValue": value} for key, value in parameters.items()]
    boto3.client("cloudformation").create_stack(
        StackName=name, TemplateBody=STACK, Parameters=values, Capabilities=["CAPABILITY_IAM"]
    )


@pytest.fixture(scope="module")
def cluster(aws, tmp_path_factory):
    """Create the stack and do what `ray up` does. Then, as the head's autoscaler, add a worker and remove it."""
    image = aws.ec2.describe_images(Owners=["amazon"])["Images"][0]["ImageId"]
    create_stack("dialaug", Address=ADDRESS, Bucket=BUCKET, Image=image)
    head, worker = (Node(tmp_path_factory.mktemp(name)) for name in ("head", "worker"))

    config = commands._bootstrap_config(cluster_file(), no_config_cache=True)
    provider = node_provider.AWSNodeProvider(config["provider"], config["cluster_name"])
    commands.get_or_create_head_node(config, "cluster.yaml", False, False, True, None, _provider=provider, _runner=head)

    calls, make_call = [], BaseClient._make_api_call

    def record(client, operation, parameters):
        calls.append((f"{client.meta.service_model.service_name}:{operation}", parameters))
        return make_call(client, operation, parameters)

    with patch.dict(os.environ, HOME=str(head.home)), patch.object(BaseClient, "_make_api_call", record):
        reader = FileConfigReader(str(head.home / "ray_bootstrap_config.yaml"), skip_content_hash=False)
        NodeProviderAdapter(provider, reader)._launch_nodes_by_type("gpu", 1, "request")
        [worker_id] = provider.non_terminated_nodes({"ray-node-type": "worker"})
        installer = RayInstaller(provider, reader.get_cached_autoscaling_config(), worker)
        installer.install_ray(Instance(instance_type="gpu", cloud_instance_id=worker_id), "172.31.0.2")
        for found in boto3.resource("ec2").instances.all():
            {"head": head, "worker": worker}[tags(found.tags)["ray-node-type"]].instance = found.meta.data
        provider.terminate_nodes([worker_id])
    return SimpleNamespace(config=config, head=head, worker=worker, calls=calls)


def tags(pairs, prefix=""):
    return {prefix + pair["Key"]: pair["Value"] for pair in pairs}


def listed(value):
    return value if isinstance(value, list) else [value]


def role(aws, node):
    name = node.instance["IamInstanceProfile"]["Arn"].rpartition("/")[2]
    [found] = aws.iam.get_instance_profile(InstanceProfileName=name)["InstanceProfile"]["Roles"]
    return found


def statements(aws, node):
    name = role(aws, node)["RoleName"]
    assert not aws.iam.list_role_policies(RoleName=name)["PolicyNames"]
    for policy in aws.iam.list_attached_role_policies(RoleName=name)["AttachedPolicies"]:
        version = aws.iam.get_policy_version(PolicyArn=policy["PolicyArn"], VersionId="v1")
        yield from version["PolicyVersion"]["Document"]["Statement"]


def allows(policy, action, resource, context):
    """As much of IAM's logic as the stack uses. Anything else in a statement is an error."""

    def matches(statement):
        assert statement["Effect"] == "Allow"
        [(operator, conditions)] = statement.get("Condition", {"StringEquals": {}}).items()
        assert operator == "StringEquals"
        return (
            any(fnmatchcase(action, pattern) for pattern in listed(statement["Action"]))
            and any(fnmatchcase(resource, pattern) for pattern in listed(statement["Resource"]))
            and conditions.items() <= context.items()
        )

    return any(matches(statement) for statement in policy)


def test_the_file_fits_rays_schema():
    validate_config(prepare_config(cluster_file()))


def test_the_launcher_reads_every_provider_key():
    """The schema lets any key through here, and the launcher then falls back on its default."""
    source = Path(aws_config.__file__).read_text() + Path(node_provider.__file__).read_text()
    read = set(re.findall(r'(?:\["provider"\]|provider_config)\s*(?:\.get\(|\[)"(\w+)"', source))
    assert set(cluster_file()["provider"]) - {"type"} <= read


def test_node_settings_fit_the_ec2_api(aws):
    shape = aws.ec2.meta.service_model.operation_model("RunInstances").input_shape
    for node_type in cluster_file()["available_node_types"].values():
        validate_parameters(node_type["node_config"] | {"MinCount": 1, "MaxCount": 1}, shape)


def test_a_cpu_head_and_gpu_workers_from_none(cluster):
    types = cluster.config["available_node_types"]
    head = types[cluster.config["head_node_type"]]
    assert head["resources"] == {"CPU": 4}
    assert head["max_workers"] == 0
    assert types["gpu"]["resources"]["GPU"] == 1
    assert types["gpu"]["min_workers"] == 0 < types["gpu"]["max_workers"]


def test_only_ssh_to_the_head_from_one_address_is_open(aws, cluster):
    def ingress(node):
        ids = [group["GroupId"] for group in node.instance["SecurityGroups"]]
        return {
            (rule["IpProtocol"], rule.get("FromPort"), rule.get("ToPort"), source[key])
            for group in aws.ec2.describe_security_groups(GroupIds=ids)["SecurityGroups"]
            for rule in group["IpPermissions"]
            for kind, key in (("IpRanges", "CidrIp"), ("Ipv6Ranges", "CidrIpv6"), ("UserIdGroupPairs", "GroupId"))
            for source in rule[kind]
        }

    [shared] = cluster.worker.instance["SecurityGroups"]
    between_nodes = ("-1", None, None, shared["GroupId"])
    assert ingress(cluster.worker) == {between_nodes}
    assert ingress(cluster.head) == {between_nodes, ("tcp", 22, 22, f"{ADDRESS}/32")}


def test_the_launcher_adds_no_group_and_no_role_of_its_own(aws, cluster):
    groups = {group["GroupName"] for group in aws.ec2.describe_security_groups()["SecurityGroups"]}
    assert groups == {"default"} | {group["GroupName"] for group in cluster.head.instance["SecurityGroups"]}
    roles = {found["RoleName"] for found in aws.iam.list_roles()["Roles"]}
    assert roles == {role(aws, node)["RoleName"] for node in (cluster.head, cluster.worker)}
    for name in roles:
        assert "FullAccess" not in json.dumps(aws.iam.list_attached_role_policies(RoleName=name))


def test_the_stack_grants_nothing_in_a_way_that_moto_ignores():
    assert not re.findall("ManagedPolicyArns|CidrIpv6|SourcePrefixListId", STACK)


def test_a_worker_reaches_one_bucket_and_the_head_no_other(aws, cluster):
    def grants(node):
        return {
            (action, resource)
            for statement in statements(aws, node)
            for action in listed(statement["Action"])
            for resource in listed(statement["Resource"])
        }

    on_objects = ("GetObject", "PutObject", "DeleteObject", "AbortMultipartUpload")
    bucket = {(f"s3:{action}", f"arn:aws:s3:::{BUCKET}/*") for action in on_objects}
    bucket.add(("s3:ListBucket", f"arn:aws:s3:::{BUCKET}"))
    assert grants(cluster.worker) == bucket
    assert bucket <= grants(cluster.head)
    # Beyond that, the head has the actions that its autoscaler was seen to call, and no others.
    used = {action for action, _ in cluster.calls} | {"iam:PassRole"}
    assert {action for action, _ in grants(cluster.head) - bucket} == used


def test_the_head_may_launch_its_workers_and_nothing_else(aws, cluster):
    policy = list(statements(aws, cluster.head))
    [launch] = [parameters for action, parameters in cluster.calls if action == "ec2:RunInstances"]
    [tagged] = launch["TagSpecifications"]
    context = tags(tagged["Tags"], "aws:RequestTag/")
    templates = {
        template["LaunchTemplateName"]: f"{EC2_ARN}:launch-template/{template['LaunchTemplateId']}"
        for template in aws.ec2.describe_launch_templates()["LaunchTemplates"]
    }
    instance = f"{EC2_ARN}:instance/*"
    for resource in (
        instance,
        templates.pop(launch["LaunchTemplate"]["LaunchTemplateName"]),
        f"arn:aws:ec2:{REGION}::image/{launch['ImageId']}",
        f"{EC2_ARN}:key-pair/{launch['KeyName']}",
        f"{EC2_ARN}:subnet/{launch['SubnetId']}",
        f"{EC2_ARN}:network-interface/*",
        f"{EC2_ARN}:volume/*",
    ):
        assert allows(policy, "ec2:RunInstances", resource, context), resource
    assert allows(policy, "ec2:CreateTags", instance, {"ec2:CreateAction": "RunInstances"})

    for other in ({"aws:RequestTag/ray-cluster-name": "other"}, {"aws:RequestTag/ray-node-type": "head"}):
        assert not allows(policy, "ec2:RunInstances", instance, context | other)
    assert not allows(policy, "ec2:RunInstances", templates["dialaug-head"], context)
    groups = [group["GroupId"] for group in aws.ec2.describe_security_groups()["SecurityGroups"]]
    usable = [group for group in groups if allows(policy, "ec2:RunInstances", f"{EC2_ARN}:security-group/{group}", {})]
    assert usable == launch["SecurityGroupIds"]
    to_ec2 = {"iam:PassedToService": "ec2.amazonaws.com"}
    assert allows(policy, "iam:PassRole", role(aws, cluster.worker)["Arn"], to_ec2)
    assert not allows(policy, "iam:PassRole", role(aws, cluster.head)["Arn"], to_ec2)


@pytest.mark.parametrize("action", ["ec2:CreateTags", "ec2:TerminateInstances"])
def test_the_head_may_tag_and_end_only_its_workers(aws, cluster, action):
    policy, instance = list(statements(aws, cluster.head)), f"{EC2_ARN}:instance/i-0"
    head, worker = (tags(node.instance["Tags"], "aws:ResourceTag/") for node in (cluster.head, cluster.worker))
    assert allows(policy, action, instance, worker)
    for other in (head, worker | {"aws:ResourceTag/ray-cluster-name": "other"}, {}):
        assert not allows(policy, action, instance, other)


def test_every_node_gets_the_token_and_requires_it(cluster):
    for node in (cluster.head, cluster.worker):
        assert (node.home / ".ray/auth_token").read_text() == TOKEN
        assert "export RAY_AUTH_MODE=token;" in node.command("ray start")


def test_the_dashboard_and_mlflow_are_on_loopback_where_jobs_look(cluster):
    start = cluster.head.command("ray start")
    assert re.findall(r"--dashboard-host=(\S+)", start) == ["127.0.0.1"]
    service = (cluster.head.home / "setup/mlflow.service").read_text()
    [port] = re.findall(r"mlflow server --host 127\.0\.0\.1 --port (\d+)", service)
    assert f"MLFLOW_TRACKING_URI=http://127.0.0.1:{port} ray start" in start
    assert f"http://127.0.0.1:{port}/health" in cluster.head.command("curl")


def test_commands_are_valid_shell_and_none_is_a_default_of_the_launcher(cluster):
    subprocess.run(
        ["bash", "-n"], input="\n".join(cluster.head.commands + cluster.worker.commands), text=True, check=True
    )
    for node in (cluster.head, cluster.worker):
        assert len({command for command in node.commands if "pip install" in command}) == 1
        assert "ray-wheels" not in "".join(node.commands)


def test_nodes_install_the_projects_dependencies_at_the_tested_versions(cluster):
    node = cluster.worker
    install = node.command("pip install")
    assert "--requirement ~/setup/requirements.txt --constraint ~/setup/constraints.txt" in install
    assert f"--python {(ROOT / '.python-version').read_text().strip()} ~/venv" in node.command("uv venv")
    pins = dict(re.findall(r"^([\w-]+)==(\S+)", (node.home / "setup/constraints.txt").read_text(), re.MULTILINE))
    assert dict(re.findall(r"([\w-]+)==(\S+)", install)) == {name: pins[name] for name in ("ray", "torch")}

    [listing] = [command for command in cluster_file()["setup_commands"] if "tomllib" in command]
    listing = listing.replace("python3", shlex.quote(sys.executable))
    subprocess.run(["bash", "-c", listing], env={"HOME": str(node.home)}, check=True)
    wanted = (node.home / "setup/requirements.txt").read_text().splitlines()
    assert wanted == tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    names = {Requirement(line).name.lower() for line in wanted}
    assert "boto3" in names, "the head's autoscaler imports it"
    assert not names - set(pins), "constraints.txt has no version for these"


def test_without_the_stack_the_launcher_creates_nothing(aws, cluster):
    config = cluster_file()
    config["provider"]["region"] = "eu-west-1"
    roles = aws.iam.list_roles()["Roles"]
    with pytest.raises(ClientError, match="LaunchTemplate"):
        aws_config.bootstrap_aws(prepare_config(config))
    ec2 = boto3.client("ec2", "eu-west-1")
    assert [group["GroupName"] for group in ec2.describe_security_groups()["SecurityGroups"]] == ["default"]
    assert not ec2.describe_key_pairs()["KeyPairs"]
    assert aws.iam.list_roles()["Roles"] == roles


@pytest.mark.parametrize("missing", ["Address", "Bucket", "Image"])
def test_the_stack_is_refused_without_a_parameter(aws, missing):
    parameters = {"Address": ADDRESS, "Bucket": BUCKET, "Image": "ami-12345678"}
    del parameters[missing]
    with pytest.raises(ClientError, match=f"Missing parameter {missing}"):
        create_stack(f"without-{missing}", **parameters)


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        ("Address", ADDRESS, ["", "ADDRESS", "$ADDRESS", "0.0.0.0", "0.0.0.0/0", f"{ADDRESS}/8", "::/0"]),
        ("Bucket", BUCKET, ["", "BUCKET", "$BUCKET", "*", "my-*", "my-?ucket", f"s3://{BUCKET}", f"{BUCKET}/run"]),
    ],
)
def test_placeholders_ranges_and_wildcards_do_not_fit_the_parameters(name, good, bad):
    """CloudFormation matches a whole value against its pattern. moto does not, so this test does."""
    pattern = yaml.load(STACK, yaml.BaseLoader)["Parameters"][name]["AllowedPattern"]
    assert [value for value in [good, *bad] if re.fullmatch(pattern, value)] == [good]
