# See docs/containers.md.

# An image that scripts/image built, such as registry.example/lnk:1.
image: ""
imagePullSecrets: []

# Where probes and Prometheus reach each agent. In a cluster with only IPv6, the host is "[::]".
metrics:
  host: 0.0.0.0
  port: 9464

# The agents, by name. Each takes the keys of `defaults`, and overrides them key by key.
agents: {}

defaults:
  # Keys of agent.toml.
  settings:
    sleep_after: 15m
    # Below the container's limit, so that Link ends one command before the kernel ends them all.
    limits:
      memory: 3GiB
  # Keys and tokens, from Secrets that you make, as VARIABLE: {name: SECRET, key: KEY}.
  # KEY is the variable's name unless you give it.
  secrets: {}
  # Variables for lnk itself, such as HTTPS_PROXY. The agent's own go in settings.env.
  env: {}
  # True removes the pod, and keeps the volume.
  stopped: false
  # Kubernetes does not let these change once the agent exists.
  volume:
    size: 10Gi
    storageClassName: ""
    # ReadWriteOnce, for storage without a CSI driver.
    accessMode: ReadWriteOncePod
  resources:
    requests:
      cpu: 10m
      memory: 256Mi
    limits:
      memory: 4Gi
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
