# Checks eight nodes. `completions`, `parallelism` and WORLD_SIZE must agree.
#   kubectl create secret generic psbench --from-literal=token=$(openssl rand -hex 16)
#   kubectl apply -f check-job.yaml
#   kubectl logs -f --tail=-1 -l job-name=psbench,batch.kubernetes.io/job-completion-index=0
apiVersion: v1
kind: Service
metadata:
  name: psbench
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    job-name: psbench
---
apiVersion: batch/v1
kind: Job
metadata:
  name: psbench
spec:
  completionMode: Indexed
  completions: 8
  parallelism: 8
  # A pod that dies is a finding, and must not end the others.
  backoffLimitPerIndex: 0
  template:
    spec:
      subdomain: psbench
      restartPolicy: Never
      # The host network lets the check test the nodes' own NICs, and report the nodes' names.
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels:
                  job-name: psbench
      containers:
        - name: psbench
          image: psbench  # Replace this with the image that you pushed.
          args: [check]
          env:
            - {name: WORLD_SIZE, value: "8"}
            - {name: MASTER_ADDR, value: psbench-0.psbench}
            - name: PSBENCH_TOKEN
              valueFrom:
                secretKeyRef: {name: psbench, key: token}
          # For verbs, also ask for your RDMA device plugin's resource.
          securityContext:
            capabilities:
              add: [IPC_LOCK]
