# A pod that starts only if its GPUs pass `rdcd diag`. See docs/guide/testing-gpus.md.
apiVersion: v1
kind: Pod
metadata:
  name: train
spec:
  restartPolicy: Never
  initContainers:
    - name: test-gpus
      # Build the Dockerfile. For AMD, give it a ROCm image as BASE.
      image: rdcd
      # Status 1 is a GPU that failed. Status 2, "could not test", lets the pod start.
      command: [sh, -c, 'rdcd diag --standalone; [ $? -ne 1 ]']
      terminationMessagePolicy: FallbackToLogsOnError
      env:
        - {name: NVIDIA_DRIVER_CAPABILITIES, value: "compute,utility"}
      resources:
        # The kubelet gives an init container's GPUs on to the containers after it.
        limits: {nvidia.com/gpu: 8}
  containers:
    - name: train
      image: train
      resources:
        limits: {nvidia.com/gpu: 8}
