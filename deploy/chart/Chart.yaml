apiVersion: v2
name: lnk
description: Personal AI agents, each confined in a restricted pod with a volume of its own
version: 0.1.0
# For ReadWriteOncePod.
kubeVersion: ">=1.29.0-0"
