AWSTemplateFormatVersion: "2010-09-09"
Description: The security groups, roles and launch templates that dialaug's cluster.yaml uses. See docs/aws.md.

# No parameter has a default, and no pattern admits a range or a wildcard.
Parameters:
  Address:
    Type: String
    Description: The one IPv4 address that may reach the head by SSH.
    AllowedPattern: '[1-9][0-9]{0,2}(\.[0-9]{1,3}){3}'
    ConstraintDescription: must be your public IPv4 address, without a prefix length
  Bucket:
    Type: String
    Description: The one S3 bucket that the nodes may read and write. The stack neither creates nor deletes it.
    AllowedPattern: "[a-z0-9][a-z0-9.-]{1,61}[a-z0-9]"
    ConstraintDescription: must be a bucket's name, without s3://
  Image:
    # An id, not the SSM path of the latest image: with that, any update of the stack could replace the head.
    Type: AWS::EC2::Image::Id
    Description: An x86-64 image of Ubuntu 24.04 with NVIDIA's driver.

Resources:
  # Both groups are in the region's default VPC.
  NodeGroup:
    Type: AWS::EC2::SecurityGroup
    Properties:
      GroupDescription: dialaug nodes, open only to each other
  BetweenNodes:
    Type: AWS::EC2::SecurityGroupIngress
    Properties:
      GroupId: !GetAtt NodeGroup.GroupId
      SourceSecurityGroupId: !GetAtt NodeGroup.GroupId
      IpProtocol: "-1"
  SshGroup:
    Type: AWS::EC2::SecurityGroup
    Properties:
      GroupDescription: SSH to the dialaug head from one address
      SecurityGroupIngress:
        - {IpProtocol: tcp, FromPort: 22, ToPort: 22, CidrIp: !Sub "${Address}/32"}

  BucketPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Roles: [!Ref HeadRole, !Ref WorkerRole]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: s3:ListBucket  # HeadBucket too
            Resource: !Sub arn:${AWS::Partition}:s3:::${Bucket}
          - Effect: Allow
            # PutObject covers conditional and multipart uploads, except for abandoning one.
            Action: [s3:GetObject, s3:PutObject, s3:DeleteObject, s3:AbortMultipartUpload]
            Resource: !Sub arn:${AWS::Partition}:s3:::${Bucket}/*

  # Ray tags each instance with its cluster's name and its kind, head or worker.
  AutoscalerPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Roles: [!Ref HeadRole]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: ListInstances  # IAM cannot narrow this one by tag
            Effect: Allow
            Action: ec2:DescribeInstances
            Resource: "*"
            Condition:
              StringEquals:
                aws:RequestedRegion: !Ref AWS::Region
          - Sid: LaunchWorkers
            Effect: Allow
            Action: ec2:RunInstances
            Resource: !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:instance/*
            Condition:
              StringEquals:
                aws:RequestTag/ray-cluster-name: dialaug
                aws:RequestTag/ray-node-type: worker
          - Sid: UseTheirParts  # a launch needs the right to each resource that it uses or makes
            Effect: Allow
            Action: ec2:RunInstances
            Resource:
              - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}::image/${Image}
              - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:launch-template/${WorkerTemplate}
              - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:security-group/${NodeGroup.GroupId}
              - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:key-pair/dialaug*
              - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:subnet/*
              - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:network-interface/*
              - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:volume/*
          - Sid: GiveThemTheirRole
            Effect: Allow
            Action: iam:PassRole
            Resource: !GetAtt WorkerRole.Arn
            Condition:
              StringEquals:
                iam:PassedToService: ec2.amazonaws.com
          - Sid: TagAtLaunch
            Effect: Allow
            Action: ec2:CreateTags
            Resource: !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:instance/*
            Condition:
              StringEquals:
                ec2:CreateAction: RunInstances
          - Sid: ManageWorkers
            Effect: Allow
            Action: [ec2:CreateTags, ec2:TerminateInstances]
            Resource: !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:instance/*
            Condition:
              StringEquals:
                aws:ResourceTag/ray-cluster-name: dialaug
                aws:ResourceTag/ray-node-type: worker

  HeadRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Action: sts:AssumeRole, Principal: {Service: ec2.amazonaws.com}}
  WorkerRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Action: sts:AssumeRole, Principal: {Service: ec2.amazonaws.com}}
  HeadProfile:
    Type: AWS::IAM::InstanceProfile
    Properties:
      Roles: [!Ref HeadRole]
  WorkerProfile:
    Type: AWS::IAM::InstanceProfile
    Properties:
      Roles: [!Ref WorkerRole]

  # The launcher takes security groups only by id, but templates by name. So cluster.yaml needs no editing.
  HeadTemplate:
    Type: AWS::EC2::LaunchTemplate
    Properties:
      LaunchTemplateName: dialaug-head
      LaunchTemplateData:
        ImageId: !Ref Image
        IamInstanceProfile: {Name: !Ref HeadProfile}
        SecurityGroupIds: [!GetAtt NodeGroup.GroupId, !GetAtt SshGroup.GroupId]
  WorkerTemplate:
    Type: AWS::EC2::LaunchTemplate
    Properties:
      LaunchTemplateName: dialaug-worker
      LaunchTemplateData:
        ImageId: !Ref Image
        IamInstanceProfile: {Name: !Ref WorkerProfile}
        SecurityGroupIds: [!GetAtt NodeGroup.GroupId]
