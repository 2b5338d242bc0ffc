# A RayService for KubeRay 1.6 or later. docs/cluster.md has the steps.
# Both volumes are shared by all pods, and must support file locks and hard links, as NFS 4 does.
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: slatewise-catalog}  # slatewise.yaml and the catalogue
spec:
  accessModes: [ReadWriteMany]
  resources: {requests: {storage: 10Gi}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: slatewise-state}  # releases, the decision log and the counts
spec:
  accessModes: [ReadWriteMany]
  resources: {requests: {storage: 100Gi}}
---
apiVersion: ray.io/v1
kind: RayService
metadata: {name: slatewise}
spec:
  excludeHeadPodFromServeSvc: true
  # slatewise serve-config /catalog/slatewise.yaml --token-file /etc/slatewise/token
  serveConfigV2: |
    proxy_location: EveryNode
    http_options: {host: 0.0.0.0, port: 8000}
    grpc_options:
      port: 9000
      grpc_servicer_functions: [slatewise_serve.rpc.server.add_to_server]
    logging_config: {enable_access_log: false, log_level: WARNING}
    applications:
      - name: slatewise
        route_prefix: /
        import_path: slatewise_serve:build
        args: {config: /catalog/slatewise.yaml}
        runtime_env:
          env_vars: {SLATEWISE_TOKEN_FILE: /etc/slatewise/token}
  rayClusterConfig:
    rayVersion: 2.61.0
    authOptions: {mode: token}  # Ray's own ports; callers have another token
    headGroupSpec:
      rayStartParams: {num-cpus: "0"}
      template:
        spec:
          securityContext: &user {runAsNonRoot: true, runAsUser: 1000, fsGroup: 1000}
          volumes: &volumes
            - {name: catalog, persistentVolumeClaim: {claimName: slatewise-catalog}}
            - {name: state, persistentVolumeClaim: {claimName: slatewise-state}}
            - {name: token, secret: {secretName: slatewise-token}}
          containers:
            - &container
              name: ray
              image: slatewise:0.1.0  # the Dockerfile's image, under the name that you push it to
              env:
                - {name: RAY_SERVE_THROUGHPUT_OPTIMIZED, value: "1"}
                - {name: RAY_SERVE_ENABLE_HA_PROXY, value: "1"}
                - {name: RAY_SERVE_HAPROXY_NBTHREAD, value: "1"}
                - {name: RAY_SERVE_HAPROXY_METRICS_ENABLED, value: "0"}
              resources:
                requests: {cpu: "1", memory: 4Gi}
                limits: {memory: 4Gi}
              volumeMounts:
                - {name: catalog, mountPath: /catalog}
                - {name: state, mountPath: /catalog/slatewise.state}
                - {name: token, mountPath: /etc/slatewise, readOnly: true}
              ports:
                - {name: gcs-server, containerPort: 6379}
                - {name: dashboard, containerPort: 8265}
                - {name: serve, containerPort: 8000}
                - {name: serve-grpc, containerPort: 9000}
              livenessProbe: &node-is-well
                httpGet: {path: /api/healthz, port: 52365}
                timeoutSeconds: 5
                failureThreshold: 12
              readinessProbe: *node-is-well
    workerGroupSpecs:
      - groupName: replicas
        # Either pod has room for two replicas of each stage, should the other be lost.
        replicas: 2
        minReplicas: 2
        maxReplicas: 2
        rayStartParams: {num-cpus: "6"}
        template:
          spec:
            securityContext: *user
            volumes: *volumes
            containers:
              - <<: *container
                resources:
                  requests: {cpu: "6", memory: 8Gi}
                  limits: {memory: 8Gi}
                readinessProbe:
                  # Serve's proxy says yes once it has a warm replica, and no while it drains.
                  httpGet: {path: /-/healthz, port: 8000}
                  periodSeconds: 2
                  timeoutSeconds: 2
