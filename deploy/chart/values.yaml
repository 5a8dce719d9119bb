# Required: the `service` image of deploy/Containerfile. deploy/deploy.sh sets it, and workers.image.
image: ""
# Names of Secrets. Workers need their own, in their namespace: see workers.pod.
imagePullSecrets: []

# Your own servers. All three URLs are required.
valkey:
  url: "" # redis://:PASSWORD@HOST:6379/0
postgres:
  url: "" # postgresql://USER:PASSWORD@HOST/DATABASE
objectStore:
  url: "" # https://BUCKET.s3.REGION.amazonaws.com/PREFIX or http://HOST:PORT/BUCKET/PREFIX
  region: us-east-1
  accessKeyId: ""
  secretAccessKey: ""

# Each is generated at the first install if empty, and then kept.
apiKey: ""
controllerToken: ""

# In place of valkey.url, postgres.url and the keys above: a Secret of yours with SANDBOX_REDIS_URL,
# SANDBOX_DATABASE_URL, SANDBOX_API_KEY and SANDBOX_CONTROLLER_TOKEN. The replicas also get whatever
# else it holds, such as SANDBOX_OBJECT_STORE_SECRET_ACCESS_KEY or SANDBOX_LLM_API_KEY.
existingSecret: ""

# Any others of docs/settings.md, such as SANDBOX_POOL_MAX_ALLOCATED or SANDBOX_WORKER_CPUS.
settings: {}

service:
  type: ClusterIP
  port: 7710
  annotations: {}

replicas:
  count: 3
  # A replica that is told to stop goes on as usual for lingerSeconds, until no new calls are sent
  # to it. Running calls then get drainSeconds, and open turns get commitSeconds to be committed.
  lingerSeconds: 5
  drainSeconds: 30
  commitSeconds: 90
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    limits: {memory: 2Gi}
  serviceAccountAnnotations: {}
  podAnnotations: {}
  # For files that settings name, such as SANDBOX_MCP_CONFIG.
  volumes: []
  volumeMounts: []
  nodeSelector: {}
  tolerations: []

controller:
  resources:
    requests: {cpu: 20m, memory: 32Mi}
    limits: {memory: 256Mi}
  nodeSelector: {}
  tolerations: []

workers:
  # Required: the `worker` image of the same build as `image`.
  image: ""
  # It must hold nothing else. Empty means NAMESPACE-RELEASE-workers, or NAMESPACE-workers if the
  # two names are the same.
  namespace: ""
  createNamespace: true
  # Such as gvisor or kata.
  runtimeClass: ""
  # nodeSelector, tolerations, affinity, priorityClassName and imagePullSecrets, as in a pod's spec.
  pod: {}
