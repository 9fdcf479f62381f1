# A Ray cluster for dialaug on AWS: a CPU head that also serves MLflow, and GPU workers that come and go with the work.
# Create the stack of aws/stack.yaml first, then run `ray up cluster.yaml` in this folder. See docs/aws.md.

cluster_name: dialaug  # the head's role may touch only instances that are tagged with this name
max_workers: 4
idle_timeout_minutes: 5
auth_mode: token  # `ray up` copies ~/.ray/auth_token to the head, and the head to each worker

provider:
  type: aws
  region: us-east-2  # the stack's region
  cache_stopped_nodes: false  # terminate them: the head's role may not stop or start instances
  key_pair: {key_name: dialaug}  # the head gets the private key, so share it with no other cluster

auth:
  ssh_user: ubuntu

# Each node type takes its image, role and security groups from one of the stack's launch templates. Keep it so: given
# no group, the launcher opens SSH to everyone, whatever `provider.security_group` says; and given no role, it grants
# the head all of EC2 and S3. A template that is missing stops `ray up` before it creates anything.
head_node_type: head
available_node_types:
  head:
    resources: {CPU: 4}  # of 8; the rest are for Ray itself, MLflow and the jobs' drivers
    node_config:
      LaunchTemplate: {LaunchTemplateName: dialaug-head, Version: $Latest}
      InstanceType: m6i.2xlarge
      MetadataOptions: {HttpTokens: required}
      BlockDeviceMappings:
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 150, VolumeType: gp3, Encrypted: true}
  gpu:
    min_workers: 0
    resources: {}  # read from the instance type
    node_config:
      LaunchTemplate: {LaunchTemplateName: dialaug-worker, Version: $Latest}
      InstanceType: g5.xlarge  # one A10G, which has bf16
      MetadataOptions: {HttpTokens: required}
      BlockDeviceMappings:
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 150, VolumeType: gp3, Encrypted: true}

file_mounts:
  ~/setup/constraints.txt: constraints.txt
  ~/setup/pyproject.toml: pyproject.toml
  ~/setup/mlflow.service: aws/mlflow.service

# Only dialaug's dependencies are installed. Its own code comes with each job, as the working directory.
setup_commands:
  # A new machine's own updates may hold apt's locks.
  - for attempt in $(seq 30); do sudo apt-get update -qq && break; sleep 10; done
  - >-
    sudo DEBIAN_FRONTEND=noninteractive NEEDRESTART_MODE=l
    apt-get install -y -qq -o DPkg::Lock::Timeout=600 pipx
  # The image's own Python is too old.
  - pipx run uv venv --quiet --seed --allow-existing --python 3.14 ~/venv
  - >-
    python3 -c 'import sys, tomllib; print(*tomllib.load(sys.stdin.buffer)["project"]["dependencies"], sep="\n")'
    < ~/setup/pyproject.toml > ~/setup/requirements.txt
  - >-
    ~/venv/bin/pip install --quiet --no-cache-dir ray==2.61.0 torch==2.16.0
    --requirement ~/setup/requirements.txt --constraint ~/setup/constraints.txt
  - grep -qxF 'source ~/venv/bin/activate' ~/.bashrc || echo 'source ~/venv/bin/activate' >> ~/.bashrc

head_setup_commands:
  - mkdir -p ~/mlflow
  - sudo install -m 644 ~/setup/mlflow.service /etc/systemd/system/mlflow.service
  - sudo systemctl daemon-reload && sudo systemctl enable mlflow && sudo systemctl restart mlflow
  - curl -fsS --retry 60 --retry-delay 3 --retry-all-errors http://127.0.0.1:5001/health

# A job's driver runs on the head and inherits the environment of `ray start`.
head_start_ray_commands:
  - ray stop
  - >-
    ulimit -n 65536; MLFLOW_TRACKING_URI=http://127.0.0.1:5001
    ray start --head --port=6379 --dashboard-host=127.0.0.1 --disable-usage-stats
    --autoscaling-config=~/ray_bootstrap_config.yaml

worker_start_ray_commands:
  - ray stop
  - ulimit -n 65536; ray start --address=$RAY_HEAD_IP:6379
